"""Patches what gevent or eventlet was left to block on, and undoes pyOpenSSL's injection."""

import ast
from collections.abc import Iterator
from functools import partial

from tlslab.fixes.candidate import Candidate
from tlslab.fixes.edits import hoisting, remedy
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Drafts, offer
from tlslab.fixes.source import arguments, definitions, imports, names
from tlslab.fixes.source.codebase import Located
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import SourceFile

ORDER = 4
_PATCH_ALL = ("gevent.monkey.patch_all", "eventlet.monkey_patch", "eventlet.patcher.monkey_patch")
_PYOPENSSL = "urllib3.contrib.pyopenssl"


def propose(run: FaultyRun) -> Iterator[Candidate]:
    if not (run.slow or run.broken):
        return
    calls = [Located(s, call) for s in run.project.sources.values() for call in names.patch_calls(s)]
    whole = [site for site in calls if _name(site) in _PATCH_ALL]
    for site in whole:
        yield from _widen(run, site)
    entry = run.entry
    if entry is None:
        return
    if not whole:
        yield from _add(run, entry, calls)
    yield from _without_pyopenssl(run, entry, calls)


def _name(site: Located[ast.Call]) -> str:
    return names.qualified(site.source, site.node.func)


def _unpatched(run: FaultyRun) -> list[str]:
    """The modules left unpatched, those on the fault's stack first."""
    modules = dict.fromkeys(names.package(one.name) for one in run.result.unpatched)
    return sorted(modules, key=lambda module: module not in _innermost(run))


def _innermost(run: FaultyRun) -> str:
    """The text of the places where the fault's stacks end, with calls named after their modules."""
    text = " ".join(f"{stack[-1].file} {stack[-1].code}" for stack in run.stacks if stack)
    return text.replace("poll", "select").replace("sleep", "time")


def _widen(run: FaultyRun, site: Located[ast.Call]) -> Iterator[Candidate]:
    """Edits a call that leaves modules out."""
    source, call = site
    unpatched = _unpatched(run)
    promise = 0.9 if run.slow else 0.4
    constant = {k: k.value.value for k in call.keywords if isinstance(k.value, ast.Constant)}
    off = [k for k, value in constant.items() if not value and k.arg not in ("httplib", "sys", "aggressive")]
    off.sort(key=lambda k: unpatched.index(k.arg) if k.arg in unpatched else len(unpatched))

    def drop(unwanted: list[ast.keyword], drafts: Drafts) -> None:
        arguments.remove(drafts[source], call, unwanted)

    def add(module: str, drafts: Drafts) -> None:
        arguments.put(drafts[source], call, module, "True")

    if _name(site).startswith("eventlet") and any(constant.values()):  # it then patches only those named
        for module in dict.fromkeys("socket" if one == "ssl" else one for one in unpatched):
            yield from offer(f"patch {module} too", promise, partial(add, module))
            promise -= 0.1
        yield from offer("patch everything", promise - 0.1, partial(drop, list(constant)))
        return
    for one in off:
        seen = one.arg in unpatched or f"{one.arg}" in _innermost(run)
        yield from offer(f"drop {source.of(one)}", promise - (0 if seen else 0.3), partial(drop, [one]))
    if len(off) > 1:
        yield from offer("patch everything", promise - 0.15, partial(drop, off))


def _add(run: FaultyRun, entry: SourceFile, calls: list[Located[ast.Call]]) -> Iterator[Candidate]:
    """Adds a patch to a script that leaves patching to a library, or that patches only a part."""
    late = bool(run.result.stale) or "RecursionError" in (run.result.error or "") + run.result.output
    promise = 0.8 if (run.slow and not run.only_queues) or late else 0.4
    unpatched = _unpatched(run)
    if run.uses("gevent") or run.uses("grequests"):
        narrow = unpatched or (["select"] if run.uses("grequests") else [])
        if run.slow and narrow and "socket" not in narrow:
            write = partial(_patch_first, entry, "gevent.monkey", f"patch_{narrow[0]}", [])
            yield from offer(f"patch {narrow[0]}", 0.86, write)
        parts = [site for site in calls if _name(site).startswith("gevent.monkey.") and site.source is entry]
        write = partial(_patch_first, entry, "gevent.monkey", "patch_all", [site.node for site in parts])
        yield from offer("patch_all() first", promise, write)
    if run.uses("eventlet"):
        write = partial(_patch_first, entry, "eventlet", "monkey_patch", [])
        yield from offer("eventlet.monkey_patch() first", promise - 0.01, write)


def _patch_first(
    entry: SourceFile, module: str, function: str, replaced: list[ast.Call], drafts: Drafts
) -> None:
    """Calls the function at the top. The file's own import of its module moves up with it."""
    draft = drafts[entry]
    index = hoisting.top_of(entry)
    parent, _, last = module.rpartition(".")
    own = [
        alias
        for alias in entry.find(ast.alias)
        if entry.statement(alias) in entry.body and module in (names.imported(entry, alias), alias.name)
    ]
    if own:
        bound = names.imported(entry, own[0])
        line, name = imports.alias_text(entry, own[0]), f"{names.bound_name(own[0])}{module[len(bound) :]}"
        imports.remove_alias(draft, own[:1])
    else:
        name = draft.fresh(last, f"{parent or 'green'}_{last}")
        line = (
            (f"from {parent} " if parent else "") + f"import {last}" + (f" as {name}" if name != last else "")
        )
    text = f"{line}\n\n# Patch before the other imports.\n{name}.{function}()"
    definitions.insert_paragraph(draft, next(iter(entry.body[index:]), None), text)
    for call in replaced:
        if entry.statement(call) in entry.body:
            draft.remove(entry.statement(call))


def _without_pyopenssl(
    run: FaultyRun, entry: SourceFile, calls: list[Located[ast.Call]]
) -> Iterator[Candidate]:
    """Lets urllib3 use the standard library's TLS, which has SNI from 2.7.9 on."""
    if run.python < (2, 7, 9) and run.python != (2, 7):
        return
    own = [site for site in calls if _name(site).endswith(f"{_PYOPENSSL}.inject_into_urllib3")]
    on_stack = any("pyopenssl" in frame.file for stack in run.stacks for frame in stack)
    promise = 0.6 if on_stack else 0.3

    def remove_calls(drafts: Drafts) -> None:
        for source, call in own:
            drafts[source].remove(source.statement(call))
            imports.remove_if_unused(drafts[source], [call])

    def extract(module: str, drafts: Drafts) -> None:
        draft: Draft = drafts[entry]
        code = f"from {module} import extract_from_urllib3\n\nextract_from_urllib3()"
        remedy.insert(draft, code, "first request")

    if own:
        yield from offer("do not inject pyOpenSSL", promise, remove_calls)
    for module in (_PYOPENSSL, f"requests.packages.{_PYOPENSSL}"):
        if run.uses(module):
            yield from offer("extract_from_urllib3()", promise - 0.01, partial(extract, module))
            break
