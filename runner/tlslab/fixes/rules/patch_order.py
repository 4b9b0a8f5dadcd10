"""Moves a patch, or the import that patches, ahead of the imports that it must precede."""

import ast
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tlslab.analysis.findings.stale_reference import StaleReference
from tlslab.fixes.edits import hoisting, monkey_patches, start_up
from tlslab.fixes.edits.faulty_run import FaultyRun, package_of
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import definitions, imports, names
from tlslab.fixes.source.codebase import Codebase, Located, Position
from tlslab.fixes.source.draft import Draft, dedented, moved_text
from tlslab.fixes.source.source_file import Function, Import, Loop, SourceFile
from tlslab.results.model import Frame

ORDER = 3


class _Patch(NamedTuple):
    steps: tuple[Located[ast.stmt], ...]  # the patch, then the statement that leads to it in each other file
    priority: Priority
    loading: str = ""  # for an import statement, the package whose import patched

    @property
    def library(self) -> str:
        source, node = self.steps[0]
        if isinstance(node, Import):
            packages = imports.packages_of(node)
            return self.loading if self.loading in packages else packages[0]
        return names.package(names.qualified(source, source.find(ast.Call, node)[0].func))


def propose(run: FaultyRun) -> Candidates:
    if run.only_queues or not (run.broken or run.slow or run.findings(StaleReference)):
        return
    patches = _patches(run)
    passes_threads = bool(patches and start_up.made_before_patch(run.project, run.entry))
    for patch in patches:
        early, best = _early_import(run, patch), patch.priority
        moves = list(offer(_name(patch, early), best, partial(_move, patch, patches, early)))
        if passes_threads or any(move.refused for move in moves):
            delay = partial(_delay_imports, run.project, patch)
            late = "the libraries" if passes_threads else early
            yield from offer(f"import {late} after the patch", best, delay)
        yield from moves
        if len(patches) > 1:
            alone = partial(_move, patch, [], early)
            yield from offer(f"let {patch.library} patch first", best.lower(2), alone)
        if run.entry is not None and run.entry is not patch.steps[0].source:
            write = partial(_repeat_in, run.entry, patch, early)
            yield from offer(f"patch at the top of {run.entry.name}", best.lower(), write)


def _name(patch: _Patch, early: str) -> str:
    if isinstance(patch.steps[0].node, Import):
        return f"import {patch.library} before {early}" if early else f"import {patch.library} first"
    return f"patch before importing {early}" if early else "patch first"


def _patches(run: FaultyRun) -> list[_Patch]:
    """Return the statements that the run saw patch, and those that say so by their name."""
    usual = Priority(Tier.PLAUSIBLE, 4) if run.recursed else Priority(Tier.UNLIKELY, 10)
    found: dict[ast.stmt, _Patch] = {}
    for stack, priority in _patching_stacks(run, usual):
        positions = run.project.positions(stack)
        if steps := _steps(positions):
            below = positions[0].below
            found.setdefault(steps[0].node, _Patch(steps, priority, package_of(below[0]) if below else ""))
    for source in run.project.sources.values():
        written = [source.statement(call) for call in names.patch_calls(source)]
        written += [n for n in source.body if isinstance(n, Import) and "grequests" in imports.modules_of(n)]
        for node in (one for one in written if run.has_run(source, one)):
            found.setdefault(node, _Patch(_imports_of(run, Located(source, node)), usual, "grequests"))
    return list(found.values())


def _patching_stacks(run: FaultyRun, usual: Priority) -> list[tuple[list[Frame], Priority]]:
    """Return the stack of each patch that the run saw, the most suspect first."""
    stale = {one.name for one in run.result.stale}
    stacks = [(one.patch_stack, Priority(Tier.EVIDENT, 6)) for one in run.findings(StaleReference)]
    for one in run.result.timeline or []:
        stacks.append((one.stack, Priority(Tier.PLAUSIBLE) if one.name in stale else usual))
    return sorted(stacks, key=lambda pair: pair[1].key)


def _steps(positions: list[Position]) -> tuple[Located[ast.stmt], ...]:
    """Return the innermost statement in each file, or () if the patch is a side effect of other work."""
    steps: dict[SourceFile, Located[ast.stmt]] = {}
    for position in positions:
        if node := position.statement:
            steps.setdefault(position.source, Located(position.source, node))
    if not steps:
        return ()
    source, node = next(iter(steps.values()))
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        called = names.qualified(source, node.value.func)
        # Running a server patches too, but many calls further down.
        below = positions[0].below
        direct = len(below) < 8 and not any("run" in frame.function for frame in below)
        return tuple(steps.values()) if called and direct else ()
    return tuple(steps.values()) if isinstance(node, Import) else ()


def _imports_of(run: FaultyRun, patch: Located[ast.stmt]) -> tuple[Located[ast.stmt], ...]:
    steps = [patch]
    while steps[-1].source is not run.entry and not steps[-1].source.function(steps[-1].node):
        importers = run.project.importers(steps[-1].source)
        unseen = [site for site in importers if site.source not in [step.source for step in steps]]
        if not unseen:
            break
        steps.append(next((site for site in unseen if site.source is run.entry), unseen[0]))
    return tuple(steps)


def _early_import(run: FaultyRun, patch: _Patch) -> str:
    """Return the module imported too early: as the run saw it, or else the first library above the patch."""
    stacks = [finding.stack for finding in run.findings(StaleReference)]
    stacks += [stale.stack for stale in run.result.stale]
    seen = [found[-1].statement for stack in stacks if (found := run.project.positions(stack))]
    above = [node for source, step in patch.steps[::-1] for node in source.body if node.lineno <= step.lineno]
    modules = [
        (node not in seen[:1] and imports.is_standard(module), module.lstrip("."))
        for node in [*seen, *above]
        if isinstance(node, Import)
        for module in imports.modules_of(node)
        if names.package(module) not in (patch.library, "os", "sys", "__future__")
    ]
    return names.package(min(modules, key=lambda pair: pair[0])[1]) if modules else ""


def _comment(patch: _Patch, early: str) -> str:
    is_green = patch.library in monkey_patches.PATCHERS
    first = "the other imports" if is_green or not early else f"{early} is imported"
    return f"Patch before {first}."


def _move(patch: _Patch, others: list[_Patch], early: str, drafts: Drafts) -> None:
    """Hoist each step in its own file. Earlier patches among `others` stay ahead."""
    for source, node in patch.steps:
        function = source.function(node)
        if function and node is not patch.steps[-1].node and not names.uses(source, function):
            continue  # the call of its function moves instead
        rivals = [step.node for other in others for step in other.steps if step.source is source]
        earlier = [source.top(one) for one in rivals if one.lineno < source.top(node).lineno]
        index = hoisting.top_of(source, earlier, standard_too=patch.library in monkey_patches.PATCHERS)
        if index < len(source.body):
            _hoist(drafts[source], patch, node, index, early)


def _hoist(draft: Draft, patch: _Patch, node: ast.stmt, index: int, early: str) -> None:
    source, comment = draft.source, _comment(patch, early)
    if isinstance(node, Import):
        comment = "Importing this patches, so it comes " + (f"before {early}." if early else "first.")
    if isinstance(node, ast.Import) and len(node.names) > 1 and node in source.body[index:]:
        wanted = {patch.library, *(Path(step.source.name).stem for step in patch.steps)}
        moved = [alias for alias in node.names if wanted.intersection(alias.name.split("."))]
        lines = [f"# {comment}", *(imports.alias_text(source, alias) for alias in moved)]
        definitions.insert_paragraph(draft, index, "\n".join(lines))
        imports.remove_alias(draft, moved)
    else:
        hoisting.hoist(draft, node, index, comment)


def _delay_imports(project: Codebase, patch: _Patch, drafts: Drafts) -> None:
    """Move the imports that nothing needs until then below the patch. One that starts a thread stays."""
    for source, node in patch.steps:
        running = [top := source.top(node)]
        while isinstance(top, Function) and len(running) < 5 and (calls := names.uses(source, top)):
            running.append(top := source.top(calls[0]))
        if isinstance(top, Function) or top is source.body[-1]:
            continue
        index = source.body.index(top)
        spare = _spare_imports(source, source.body[hoisting.top_of(source) : index], running)
        if late := [one for one in spare if not start_up.is_made_by(project, source, one)]:
            lines = ["# Imported once the patch is in place.", *(moved_text(source, one) for one in late)]
            definitions.insert_paragraph(drafts[source], index + 1, "\n".join(lines))
        for statement in late:
            drafts[source].remove(statement)


def _spare_imports(source: SourceFile, earlier: list[ast.stmt], running: list[ast.stmt]) -> list[Import]:
    """Return the imports among `earlier` that neither those statements nor the `running` ones need."""
    needed = {name.id for node in running for name in source.find(ast.Name, node)}
    needed |= {n.id for node in earlier for n in source.find(ast.Name, node) if not source.function(n)}
    found = [node for node in earlier if isinstance(node, Import) and not hoisting.is_harmless(node, True)]
    return [node for node in found if needed.isdisjoint(map(names.bound_name, node.names))]


def _repeat_in(entry: SourceFile, patch: _Patch, early: str, drafts: Drafts) -> None:
    """Make the same call first thing in the entry file. The original stays, for its file's other users."""
    source, node = patch.steps[0]
    binders = names.needed_by(source, node)
    aliases = [binder for binder in binders if isinstance(binder, ast.alias)]
    around = (outer for step in patch.steps for outer in step.source.ancestors(step.node))
    is_conditional = any(isinstance(outer, ast.If | ast.Try | Function | Loop) for outer in around)
    if len(aliases) < len(binders) or is_conditional:
        return
    for alias in [*aliases, *source.find(ast.alias, node)]:
        meanings = names.bindings(entry, names.bound_name(alias) or "", entry.tree)
        if not all(imports.is_import_of(entry, one, names.imported(source, alias)) for one in meanings):
            return
    lines = [*(imports.alias_text(source, alias) for alias in aliases), ""] if aliases else []
    text = "\n".join([*lines, f"# {_comment(patch, early)}", dedented(source, node)])
    index = hoisting.top_of(entry, standard_too=patch.library in monkey_patches.PATCHERS)
    definitions.insert_paragraph(drafts[entry], index, text)
