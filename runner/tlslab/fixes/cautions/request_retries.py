"""Cautions for a change that may repeat a request which is not idempotent, or retries past its cause."""

import ast
from collections.abc import Iterator, Sequence

from tlslab.analysis.findings.shared_connection import SharedConnection
from tlslab.fixes.cautions.evidence.resending import Resender, resenders
from tlslab.fixes.cautions.evidence.send_counts import SendCounter
from tlslab.fixes.cure import Cure
from tlslab.fixes.source import callees, counterparts, imports, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import Function, SourceFile
from tlslab.fixes.state import http_methods

_HARM = "so a POST or PATCH that the server has acted on may be sent twice"
# Their calls show their methods, or send nothing.
_PLAIN = ("requests", "httpx", "aiohttp", "urllib3", "gevent", "eventlet", "trio", "anyio")


def find(cure: Cure) -> Iterator[str]:
    if not cure.edited:
        return
    before, after = cure.before.project, cure.after
    was_seen = http_methods.was_seen(cure.fault.result) or http_methods.was_seen(cure.result)
    new = _new_resenders(before, after, cure.edited)
    harmful = [one for one in new if _may_harm(cure, one, was_seen)]
    for resender in harmful:
        what = "may run a request again" if resender.repeated else "retries whatever the method"
        yield f"The code at {resender.site.source.place(_head(resender))} {what}, {_HARM}"
    if not harmful:
        yield from _further_sends(before, after, cure.edited)
    if new and cure.before.findings(SharedConnection):
        yield (
            f"The retry at {new[0].site} only hides a connection that processes or event loops share, "
            "on which one may still read another's answer"
        )


def _head(resender: Resender) -> ast.AST:
    """Return the node to name: for a setting its statement, so that one policy gets one caution."""
    source, node = resender.site
    return node if resender.repeated else source.statement(node)


def _new_resenders(before: Codebase, after: Codebase, edited: Sequence[str]) -> list[Resender]:
    files = counterparts.affected(before, after, edited)
    old, new = (_resenders(project, files) for project in (before, after))
    return counterparts.missing_from(old, new, lambda one: one.key)


def _resenders(project: Codebase, files: Sequence[str]) -> list[Resender]:
    return [one for source in project.named(files) for one in resenders(project, source)]


def _may_harm(cure: Cure, resender: Resender, was_seen: bool) -> bool:
    if resender.is_careful:
        return False
    if not resender.repeated:
        return was_seen or _posts_anywhere(cure)
    reached = _reached(cure.after, [Located(resender.site.source, part) for part in resender.repeated])
    if any(http_methods.is_unrepeatable(cure.after, *site) for site in reached):
        return True
    if any(_forwards_any_request(*site) for site in reached):
        return was_seen or _posts_anywhere(cure)
    return was_seen and any(_is_of_an_sdk(cure.after, *site) for site in reached)


def _posts_anywhere(cure: Cure) -> bool:
    """Check the whole project, since a file that did not run may use the same client."""
    posting = cure.files.mentioning(".post", ".patch", "POST", "PATCH")
    for project in (cure.after, posting):
        if any(http_methods.is_unrepeatable(project, *site) for site in project.reads()):
            return True
    return not cure.files.is_whole


def _reached(project: Codebase, parts: Sequence[Located[ast.AST]]) -> list[Located[ast.expr]]:
    """Return the names and attributes that the code reads, also in the user's functions that it names."""
    todo, found = list(parts), []
    seen = set(todo)
    for source, part in todo:
        for node in filter(names.is_read, source.find(ast.expr, part)):
            found.append(Located(source, node))
            functions = callees.own_functions(project, source, node)
            bodies = [Located[ast.AST](file, one) for file, function in functions for one in function.body]
            todo += [one for one in bodies if one not in seen]
            seen.update(bodies)
    return found


def _forwards_any_request(source: SourceFile, node: ast.expr) -> bool:
    """Check for `send(request)`, as a session, an adapter or a transport has it."""
    sends = ("send", "handle_request", "handle_async_request")
    return (
        isinstance(node, ast.Attribute) and node.attr in sends and isinstance(source.parent(node), ast.Call)
    )


def _is_of_an_sdk(project: Codebase, source: SourceFile, node: ast.expr) -> bool:
    """Check for a call into a library whose requests the text does not show."""
    libraries = set(map(names.package, callees.library_names(project, source, node))) - {"", *_PLAIN}
    return not all(map(imports.is_standard, libraries))


def _further_sends(before: Codebase, after: Codebase, edited: Sequence[str]) -> Iterator[str]:
    """Yield a caution if one run of a function, or of a module, passes more such requests than it did."""
    old, was, now = _bodies(before), SendCounter(before), SendCounter(after)
    for name, (source, node) in _bodies(after).items():
        if source.name not in edited or name not in old or _is_same(old[name], source, node):
            continue
        if now.in_block(source, node.body) > max(1, was.in_block(old[name].source, old[name].node.body)):
            where = f"{name[-1]}() at {source.place(node)}" if name[1:] else f"The code of {source.name}"
            yield f"{where} makes a request in more places than it did, {_HARM}"
            return


def _is_same(old: Located[Function | ast.Module], source: SourceFile, node: ast.AST) -> bool:
    return isinstance(node, Function) and source.of(node) == old.source.of(old.node)


def _bodies(project: Codebase) -> dict[counterparts.ScopeName, Located[Function | ast.Module]]:
    found: dict[counterparts.ScopeName, Located[Function | ast.Module]] = {**counterparts.functions(project)}
    return found | {(name,): Located(source, source.tree) for name, source in project.sources.items()}
