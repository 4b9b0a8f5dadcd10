"""Cautions against a change that sets a limit which the project may set itself, in another deployment.

A limit that a run leaves at its default is the library's only if no other value can reach it.
"""

import ast
import re
from collections.abc import Iterator

from tlslab.fixes.cure import Cure
from tlslab.fixes.edits import call_sites, default_pools, known_pools
from tlslab.fixes.project_files import ProjectFiles
from tlslab.fixes.source import arguments, counterparts, names
from tlslab.fixes.source.codebase import CallSite, Codebase, Located
from tlslab.fixes.source.source_file import SourceFile

# What sets a scheduler's own pool, and the words by which the project would do so too.
_OF_DEFAULT_POOLS = {
    "set_default_executor": ("set_default_executor",),
    "total_tokens": ("total_tokens",),
    "set_num_threads": ("tpool.set_num_threads", "eventlet_threadpool_size"),
    "threadpool.maxsize": ("threadpool.maxsize", "threadpool.size", "threadpool_size"),
}
_MERGES_CONFIGS = ("merge", "set_default_client_config")
_FAMILIES = {"boto3": "botocore"}
_LIMIT_WORDS = re.compile(r"(?i)limit|pool|max|default|__init__")
_COMMENT = re.compile(r"(^|\s)#.*")
_Added = tuple[CallSite, str, str]
"""A call, its kind, and the keyword of a limit that it is given."""


def find(cure: Cure) -> Iterator[str]:
    if not cure.edited:
        return
    for name, places in _new_limits(cure):
        if place := next(places, None):
            yield f"It sets `{name}`, and so overrides any limit that {place} gives it outside this run"


def _new_limits(cure: Cure) -> Iterator[tuple[str, Iterator[str]]]:
    """Yield each limit that the change starts to set, with the places that may set it already."""
    seen = _kinds_seen(cure)
    before, after = _given(cure.before.project, seen), _given(cure.after, seen)
    for site, kind, keyword in counterparts.unmatched(after, before, _in_its_scope, _in_its_file):
        yield keyword, _setters(cure, site, kind, keyword)
    for member, words in _OF_DEFAULT_POOLS.items():
        is_new = _count(cure.after, member) > _count(cure.before.project, member)
        if is_new or (member == "set_default_executor" and _leaves_the_default_executor(cure)):
            yield member, _naming(cure.fault.files, *words)


def _in_its_scope(one: _Added) -> tuple[counterparts.ScopeName, str]:
    return counterparts.scope_name(*one[0]), one[2]


def _in_its_file(one: _Added) -> tuple[str, str]:
    return one[0].source.name, one[2]


def _given(project: Codebase, seen: dict[str, str]) -> list[_Added]:
    """Return the limits that calls are given. `seen` has the kinds of the callees that only a run shows."""
    found = []
    for site in project.calls():
        kind = seen.get(site.source.of(site.node.func)) or call_sites.kind(project, site)
        parameters = known_pools.POOLS[kind].parameters if kind in known_pools.POOLS else ()
        found += [(site, kind, one.keyword) for one in parameters if one.given_in(site.node)]
        if kind in known_pools.OPTIONS and arguments.keyword(site.node, known_pools.OPTIONS[kind].keyword):
            found.append((site, kind, known_pools.OPTIONS[kind].keyword))
    return found


def _kinds_seen(cure: Cure) -> dict[str, str]:
    project = cure.before.project
    return {
        site.source.of(site.node.func): call_sites.kind_made(project, site, making)
        for site, making in call_sites.makings(cure.before).items()
        if making.classes and not call_sites.kind(project, site)
    }


def _family(kind: str) -> str:
    return _FAMILIES.get(names.package(kind), names.package(kind))


def _setters(cure: Cure, site: CallSite, kind: str, keyword: str) -> Iterator[str]:
    files, family = cure.fault.files, _family(kind)
    project = files.mentioning(family, names.package(kind)).overlaid_with(cure.before.project)
    is_shared = _has_shared_settings(files, family)
    for other in project.calls():
        if _takes_unseen_options(project, other, family) and (
            is_shared or counterparts.scope_name(*other) == counterparts.scope_name(*site)
        ):
            yield str(other)
    yield from _behind_the_callee(cure.after, site, keyword)
    for source, node in project.find(ast.Attribute):
        is_replaced = isinstance(node.ctx, ast.Store) and _family(names.qualified(source, node)) == family
        if is_replaced and _LIMIT_WORDS.search(node.attr) and not re.search("(?i)cipher|ssl|ca_", node.attr):
            yield source.place(node)
    if is_shared and kind in known_pools.POOLS:
        yield from _naming(files, keyword)


def _has_shared_settings(files: ProjectFiles, family: str) -> bool:
    """Check that what one call is given can reach another's pool, as Tornado's and merged Configs do."""
    if family != "botocore":
        return family == "tornado"
    project = files.mentioning("boto")
    return any(project.mentions_of(name) for name in _MERGES_CONFIGS)


def _takes_unseen_options(project: Codebase, site: CallSite, family: str) -> bool:
    """Check for a call that makes or configures a pool, perhaps through `partial`, with `**options`."""
    source, call = site
    if arguments.are_written_out(call):
        return False
    kinds = [call_sites.kind(project, site)]
    kinds += [call_sites.short_name(names.qualified(source, first)) for first in call.args[:1]]
    return any(_family(one) == family for one in kinds if one in (*known_pools.POOLS, *known_pools.OPTIONS))


def _behind_the_callee(project: Codebase, site: CallSite, keyword: str) -> Iterator[str]:
    """Yield where a `partial`, a factory or a base class of the user's may give the limit."""
    if call_sites.kind(project, site) and not project.classes(*site):
        return
    reached: list[Located[ast.AST]] = [*project.binders(site.source, site.node.func)]
    for source, binder in reached:
        body = names.assigned(source, binder) or binder
        for call in source.find(ast.Call, body):
            if keyword in source.of(body) or any(_is_unseen(source, one) for one in call.keywords):
                yield source.place(call)
        inner = body.bases if isinstance(body, ast.ClassDef) else source.find(ast.Name, body)
        if not isinstance(body, ast.FunctionDef):
            more = (one for name in inner for one in project.binders(source, name))
            reached += [one for one in dict.fromkeys(more) if one not in reached]


def _is_unseen(source: SourceFile, keyword: ast.keyword) -> bool:
    """Check for `**options` that are more than the function's own, passed on."""
    own = getattr(getattr(source.function(keyword), "args", None), "kwarg", None)
    return keyword.arg is None and source.of(keyword.value) != getattr(own, "arg", None)


def _count(project: Codebase, member: str) -> int:
    return sum(source.code.count(member) for source in project.sources.values())


def _leaves_the_default_executor(cure: Cure) -> bool:
    was, now = (
        sum(
            names.last_name(call.func) == "to_thread" or default_pools.is_in_the_default_executor(call)
            for _, call in project.calls()
        )
        for project in (cure.before.project, cure.after)
    )
    return now < was


def _naming(files: ProjectFiles, *words: str) -> Iterator[str]:
    """Yield the lines of code that have one of the words outside a comment, and the settings named by one.

    In a file of settings the word must be part of a key or a flag, since a value may be prose.
    """
    named = "|".join(re.escape(word).replace("_", "[_-]") for word in words)
    in_code = re.compile(named, re.IGNORECASE)
    as_a_key = re.compile(
        rf"""(?<![(\w.-])[\w.-]*(?:{named})[\w.-]*["']?\s*[:=]|(?:--|\$\{{?|ENV |name: )[\w.-]*(?:{named})""",
        re.IGNORECASE,
    )
    for pattern, contents in ((in_code, files.python), (as_a_key, files.configuration)):
        for name, content in contents.items():
            text = content.decode(errors="replace")
            for number, line in enumerate(text.splitlines() if in_code.search(text) else (), 1):
                if pattern.search(_COMMENT.sub("", line)):
                    yield f"{name}:{number}"
