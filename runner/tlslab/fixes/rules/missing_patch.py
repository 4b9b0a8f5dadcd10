"""Patches what gevent or eventlet was left to block on, and undoes pyOpenSSL's injection."""

import ast
from functools import partial

from tlslab.fixes.edits import hoisting, monkey_patches, remedy
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.monkey_patches import name_of
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import arguments, definitions, imports, names
from tlslab.fixes.source.codebase import CallSite
from tlslab.fixes.source.source_file import SourceFile

ORDER = 4
_PYOPENSSL = "urllib3.contrib.pyopenssl"


def propose(run: FaultyRun) -> Candidates:
    if not (run.slow or run.broken) or (run.only_queues and not run.result.stale):
        return
    calls = run.project.patch_calls()
    whole = [site for site in calls if name_of(site) in monkey_patches.PATCH_ALL]
    for site in (one for one in whole if run.has_run(*one)):
        yield from _widen(run, site)
    if (entry := run.entry) is None:
        return
    if not whole:
        yield from _add(run, entry, calls)
    yield from _without_pyopenssl(run, entry, calls)


def _unpatched(run: FaultyRun) -> list[str]:
    """Return the modules left unpatched, those on the fault's stack first."""
    modules = dict.fromkeys(names.package(one.name) for one in run.result.unpatched)
    pointed_at = monkey_patches.pointed_at(run)
    return sorted(modules, key=lambda module: module not in pointed_at)


def _widen(run: FaultyRun, site: CallSite) -> Candidates:
    """Have a call patch what it leaves out, if the fault is in that. The user's other choices stay."""
    wanted = monkey_patches.pointed_at(run) - monkey_patches.modules_of(site)
    best = Priority(Tier.LIKELY, 1) if run.slow else Priority(Tier.UNLIKELY, 15)
    seen = f"a stack of the fault ends in a call that {site} leaves unpatched"
    flags = {one: one.value.value for one in site.node.keywords if isinstance(one.value, ast.Constant)}
    if name_of(site).startswith("eventlet") and any(flags.values()):  # it then patches only those named
        for rank, module in enumerate(sorted(wanted & {"socket", "select", "time", "thread"})):
            write = partial(_turn_on, site, module)
            yield from offer(f"patch {module} too", best.lower(rank), write, observation=seen)
    elif off := [one for one, is_on in flags.items() if not is_on and one.arg in wanted]:
        name = f"drop {', '.join(map(site.source.of, off))}"
        yield from offer(name, best, partial(_drop, site, off), observation=seen)


def _turn_on(site: CallSite, module: str, drafts: Drafts) -> None:
    arguments.put(drafts[site.source], site.node, module, "True")


def _drop(site: CallSite, unwanted: list[ast.keyword], drafts: Drafts) -> None:
    arguments.remove(drafts[site.source], site.node, unwanted)


def _add(run: FaultyRun, entry: SourceFile, calls: list[CallSite]) -> Candidates:
    """Add a patch to a script that leaves patching to a library, or that patches only a part."""
    fits = run.slow or run.result.stale or run.recursed
    priority = Priority(Tier.PLAUSIBLE, 1) if fits else Priority(Tier.UNLIKELY, 15)
    if run.uses("gevent") or run.uses("grequests"):
        if module := _one_module(run):
            write = partial(_patch_first, entry, "gevent.monkey", f"patch_{module}", [])
            yield from offer(f"patch {module}", Priority(Tier.LIKELY, 5), write)
        parts = [
            one.node for one in calls if name_of(one).startswith("gevent.monkey.") and one.source is entry
        ]
        write = partial(_patch_first, entry, "gevent.monkey", "patch_all", parts)
        yield from offer("patch_all() first", priority, write)
    if run.uses("eventlet"):
        write = partial(_patch_first, entry, "eventlet", "monkey_patch", [])
        yield from offer("eventlet.monkey_patch() first", priority.after(), write)


def _one_module(run: FaultyRun) -> str | None:
    """Return the module whose patch alone may cure a slow run."""
    modules = _unpatched(run) or (["select"] if run.uses("grequests") else [])
    return modules[0] if run.slow and modules and "socket" not in modules else None


def _patch_first(
    entry: SourceFile, module: str, function: str, replaced: list[ast.Call], drafts: Drafts
) -> None:
    """Call the function at the top. The file's own import of its module moves up with it."""
    draft = drafts[entry]
    parent, _, last = module.rpartition(".")
    at_top = (alias for alias in entry.find(ast.alias) if entry.statement(alias) in entry.body)
    own = [alias for alias in at_top if module in (names.imported(entry, alias), alias.name)]
    if own:
        bound = names.imported(entry, own[0])
        line, name = imports.alias_text(entry, own[0]), f"{names.bound_name(own[0])}{module[len(bound) :]}"
        imports.remove_alias(draft, own[:1])
    else:
        name = draft.fresh(last, f"{parent or 'green'}_{last}")
        line = f"from {parent} import {last}" if parent else f"import {last}"
        line += f" as {name}" if name != last else ""
    text = f"{line}\n\n# Patch before the other imports.\n{name}.{function}()"
    definitions.insert_paragraph(draft, hoisting.top_of(entry), text)
    for statement in map(entry.statement, replaced):
        if statement in entry.body:
            draft.remove(statement)


def _without_pyopenssl(run: FaultyRun, entry: SourceFile, calls: list[CallSite]) -> Candidates:
    """Let urllib3 use the standard library's TLS, which has SNI from 2.7.9 on."""
    if run.python < (2, 7, 9) and run.python != (2, 7):
        return
    injections = (site for site in calls if name_of(site).endswith(f"{_PYOPENSSL}.inject_into_urllib3"))
    own = [site for site in injections if run.has_run(*site)]
    on_stack = any("pyopenssl" in frame.file for stack in run.stacks for frame in stack)
    priority = Priority(Tier.POSSIBLE, 6) if on_stack else Priority(Tier.UNLIKELY, 25)

    def remove_calls(drafts: Drafts) -> None:
        for source, call in own:
            drafts[source].remove(source.statement(call))
            drafts[source].superseded.append(call)

    def extract(module: str, drafts: Drafts) -> None:
        code = f"from {module} import extract_from_urllib3\n\nextract_from_urllib3()"
        remedy.insert(drafts[entry], code, "first request")

    if own:
        yield from offer("do not inject pyOpenSSL", priority, remove_calls)
    if module := next(filter(run.uses, (_PYOPENSSL, f"requests.packages.{_PYOPENSSL}")), None):
        yield from offer("extract_from_urllib3()", priority.after(), partial(extract, module))
