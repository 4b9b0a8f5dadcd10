"""Cautions for a change that reads once what was read for each call, though the program changes it."""

import ast
import re
from collections.abc import Iterable, Iterator

from tlslab.analysis.findings.ca_loads import CaLoads
from tlslab.fixes.cautions.evidence import keeping, rewrites
from tlslab.fixes.cure import Cure
from tlslab.fixes.edits import call_sites
from tlslab.fixes.source import arguments, counterparts, names, reach, statement_changes
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import SourceFile
from tlslab.fixes.suite_edits import OF_TESTS
from tlslab.spec.change import CodeFirst

_NAMES_CERTIFICATES = re.compile(
    r"verify|cafile|capath|ca_certs|ca_cert_dir|ca_bundle|(client_)?(cert|key_?file|cert_?file)|client_key"
)
_LOADS_CERTIFICATES = ("load_verify_locations", "load_cert_chain")
_READ_BY_CONTEXTS = ("SSL_CERT_FILE", "SSL_CERT_DIR")
_READ_BY_DEFAULT = {*_READ_BY_CONTEXTS, "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "certifi"}
_NOTICES_A_CHANGE = ("getmtime", "st_mtime", "st_mtime_ns")
_MOST_PARSED = 300
_Site = Located[ast.AST]


def find(cure: Cure) -> Iterator[str]:
    runs_code_first = any(isinstance(one, CodeFirst) for one in cure.changes)
    if not (cure.edited or runs_code_first):
        return
    reads = _now_read_once(cure)
    keeps_tls = (
        bool(cure.before.findings(CaLoads)) or _has_fewer_connections(cure) or keeping.keeps_more_tls(cure)
    )
    paths = [*_files_among(reads), *(_certificates(cure.after) if keeps_tls else ())]
    if not (reads or keeps_tls):
        return
    wanted = {
        mark
        for path in paths
        for mark in rewrites.marks(cure.after, path.source, path.node, with_folders=True)
    }
    wanted |= _READ_BY_DEFAULT if keeps_tls else set()
    project = _whole_project(cure, [*wanted, *(names.last_name(one.node) for one in reads)])
    if not _notices_changes(cure):
        written = (one for one in rewrites.written_paths(project) if wanted & rewrites.marks(project, *one))
        if site := _first_at_run_time(cure, project, written):
            yield f"A file that was read for each call is now read once, though {site} writes it"
    for name, changes in _settings(project, reads, keeps_tls):
        if site := _first_at_run_time(cure, project, changes):
            yield f"`{name}` was read for each call and is now read once, though {site} changes it"


def _has_fewer_connections(cure: Cure) -> bool:
    """Check for far fewer, since their number varies a little by chance."""
    return (
        not cure.before.broken and 2 * cure.result.server.connections < cure.before.result.server.connections
    )


def _whole_project(cure: Cure, words: list[str]) -> Codebase:
    files = cure.files
    found = Codebase(files.python) if len(files.python) <= _MOST_PARSED else files.mentioning(*words)
    return Codebase({name: one.data for name, one in found.sources.items() if not OF_TESTS.search(name)})


def _now_read_once(cure: Cure) -> list[Located[ast.expr]]:
    """Return the reads that go into a value which is now kept, and that a function or a loop made before."""
    before, after = cure.before.project, cure.after
    was, now = (
        [(one.source.of(one.node), one) for one in keeping.kept_values(found)]
        for found in (statement_changes.statements(side, cure.edited) for side in (before, after))
    )
    gone, new = (counterparts.unmatched(*sides, lambda one: one[0]) for sides in ((was, now), (now, was)))
    new = [one for one in new if not _is_renewed(*one[1])]
    kept = {_key(*read) for _, (source, value) in gone for read in reach.mentions(before, source, [value])}
    fresh = {_key(*read) for read in before.reads()} - kept if new else set()
    found = (read for _, (source, value) in new for read in reach.mentions(after, source, [value]))
    return [read for read in dict.fromkeys(found) if _key(*read) in fresh]


def _is_renewed(source: SourceFile, value: ast.AST) -> bool:
    """Check for an attribute that its method sets at each call, and not only when it is missing."""
    target, method = names.target_of(source, value), source.function(value)
    if not isinstance(target, ast.Attribute) or method is None or method.name == "__init__":
        return False
    tests = (source.of(one.test) for one in source.find(ast.If, method))
    return not any(target.attr in test for test in tests)


def _key(source: SourceFile, read: ast.expr) -> str:
    return _variable(source, read) or names.last_name(read)


def _variable(source: SourceFile, read: ast.expr) -> str:
    outer = source.parent(read)
    return rewrites.variable_read(source, outer) if outer else ""


def _files_among(reads: Iterable[Located[ast.expr]]) -> Iterator[_Site]:
    for source, read in reads:
        if (call := names.call_of(source, read)) and names.last_name(read) in (
            "open",
            "read_text",
            "read_bytes",
        ):
            is_a_method = isinstance(read, ast.Attribute) and not names.qualified(source, read).endswith(
                "io.open"
            )
            paths = [read.value] if is_a_method and isinstance(read, ast.Attribute) else call.args[:1]
            is_written = any(
                re.fullmatch(r"['\"][wax]b?['\"]", source.of(one)) for one in arguments.values(call)
            )
            yield from () if is_written else (Located(source, one) for one in paths)


def _certificates(project: Codebase) -> Iterator[_Site]:
    """Yield the expressions that name CAs, a client's certificate or its key."""
    for source, call in project.calls():
        if names.last_name(call.func) in _LOADS_CERTIFICATES:
            yield from (Located(source, one) for one in arguments.values(call))
        named = (one.value for one in call.keywords if _NAMES_CERTIFICATES.fullmatch(one.arg or ""))
        yield from (Located(source, one) for one in named)
    for source, target in project.find(ast.Attribute):
        if _NAMES_CERTIFICATES.fullmatch(target.attr) and (value := names.assigned(source, target)):
            yield Located(source, value)


def _settings(
    project: Codebase, reads: Iterable[Located[ast.expr]], keeps_tls: bool
) -> Iterator[tuple[str, Iterable[_Site]]]:
    for name in _READ_BY_CONTEXTS if keeps_tls else ():
        found = rewrites.changes_of_variable(project, name)
        yield name, (one for one in found if name in one.source.of(one.node))
    for source, read in reads:
        if name := _variable(source, read):
            yield name, rewrites.changes_of_variable(project, name)
        elif source is project.sources.get(source.name):
            yield names.last_name(read), rewrites.changes_of_setting(project, source, read)


def _notices_changes(cure: Cure) -> bool:
    before, after = (
        sum(len(project.mentions_of(name)) for name in _NOTICES_A_CHANGE)
        for project in (cure.before.project, cure.after)
    )
    return after > before


def _first_at_run_time(cure: Cure, project: Codebase, sites: Iterable[_Site]) -> _Site | None:
    """Return a change that is no part of the start-up, and after which no cache is cleared."""
    new = {one.node for one in statement_changes.only_in(cure.after, cure.before.project, cure.edited)}
    for source, node in sites:
        function = source.function(node)
        clears = function is not None and "cache_clear" in source.of(function)
        if not (clears or source.statement(node) in new or _is_start_up(cure, project, source, node)):
            return Located(source, node)
    return None


def _is_start_up(cure: Cure, project: Codebase, source: SourceFile, node: ast.AST) -> bool:
    """Check that the node runs once, in this program, before any request or anything that is now kept."""
    if source.name not in cure.after.sources or call_sites.is_repeated(project, source, node):
        return False
    if source.name not in cure.edited and not cure.before.has_run(source, node):
        return False
    while True:
        function = source.function(node)
        earlier = [
            one
            for one in (function or source.tree).body
            if source.end(one) < source.start(node) and not hasattr(one, "name")
        ]
        if reach.outward_calls(project, source, earlier):
            return False
        if function is None:
            return not _is_read_at_import(cure, source, node)
        source, node = call_sites.callers(project, source, function)[0]


def _is_read_at_import(cure: Cure, source: SourceFile, node: ast.AST) -> bool:
    """Check for a new value of a module's that may be worked out before the node runs."""
    new = statement_changes.only_in(cure.after, cure.before.project, cure.edited)
    return any(
        file is not source or file.start(one) < source.start(node)
        for file, one in new
        if isinstance(one, ast.Assign) and not file.function(one) and "Adapter" not in file.of(one)
        if source.name == getattr(cure.before.entry, "name", None)
    )
