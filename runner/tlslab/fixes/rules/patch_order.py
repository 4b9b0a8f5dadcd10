"""Moves a patch, or the import that patches, ahead of the imports that it must precede."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tlslab.fixes.candidate import Candidate
from tlslab.fixes.edits import hoisting
from tlslab.fixes.edits.faulty_run import FaultyRun, other_stack, package_of
from tlslab.fixes.edits.offers import Drafts, offer
from tlslab.fixes.source import definitions, imports, names
from tlslab.fixes.source.codebase import Located
from tlslab.fixes.source.draft import dedented, moved_text
from tlslab.fixes.source.source_file import Function, Import, SourceFile
from tlslab.results.model import Frame

ORDER = 3


@dataclass(frozen=True)
class _Patch:
    steps: tuple[Located[ast.stmt], ...]  # the patch, then the statement that leads to it in each other file
    promise: float
    loading: str = ""  # for an import statement, the package whose import patched

    @property
    def library(self) -> str:
        source, node = self.steps[0]
        if isinstance(node, Import):
            packages = [names.package(module.lstrip(".")) for module in imports.modules_of(node)]
            return self.loading if self.loading in packages else packages[0]
        return names.package(names.qualified(source, source.find(ast.Call, node)[0].func))


def propose(run: FaultyRun) -> Iterator[Candidate]:
    if not (run.broken or run.slow or run.findings("stale-reference")):
        return
    if run.only_queues:
        return
    patches = _patches(run)
    for patch in patches:
        early = _early_import(run, patch)
        name = f"patch before importing {early}" if early else "patch first"
        if isinstance(patch.steps[0].node, Import):
            name = f"import {patch.library} " + (f"before {early}" if early else "first")
        moves = list(offer(name, patch.promise, partial(_move, patch, patches, early)))
        if any(move.refused for move in moves):
            write = partial(_delay_imports, patch)
            moves = [*offer(f"import {early} after the patch", patch.promise, write), *moves]
        yield from moves
        if len(patches) > 1:
            yield from offer(
                f"let {patch.library} patch first", patch.promise - 0.2, partial(_move, patch, [], early)
            )
        if run.entry is not None and run.entry is not patch.steps[0].source:
            write = partial(_repeat_in, run.entry, patch, early)
            yield from offer(f"patch at the top of {run.entry.name}", patch.promise - 0.1, write)


def _patches(run: FaultyRun) -> list[_Patch]:
    """The statements that the run saw patch, and those that say so by their name."""
    result = run.result
    proven = [other_stack(finding, "patch_stack") for finding in run.findings("stale-reference")]
    stale = {one.name for one in result.stale}
    usual = 0.7 if "RecursionError" in (result.error or "") + result.output else 0.45
    stacks = [(stack, 0.95) for stack in proven]
    stacks += [(one.stack, 0.82 if one.name in stale else usual) for one in result.timeline or []]
    found: dict[ast.stmt, _Patch] = {}
    for stack, promise in sorted(stacks, key=lambda pair: -pair[1]):
        if steps := _steps(run, stack):
            below = run.project.positions(stack)[0].below
            found.setdefault(steps[0].node, _Patch(steps, promise, package_of(below[0]) if below else ""))
    for source in run.project.sources.values():
        written = [source.statement(call) for call in names.patch_calls(source)]
        written += [n for n in source.body if isinstance(n, Import) and "grequests" in imports.modules_of(n)]
        for node in written:
            found.setdefault(node, _Patch(_imports_of(run, Located(source, node)), usual, "grequests"))
    return list(found.values())


def _steps(run: FaultyRun, stack: list[Frame]) -> tuple[Located[ast.stmt], ...]:
    """The innermost statement in each file. None if the patch is a side effect of the script's work."""
    steps: dict[SourceFile, Located[ast.stmt]] = {}
    positions = run.project.positions(stack)
    for position in positions:
        if node := position.statement:
            steps.setdefault(position.source, Located(position.source, node))
    if not steps:
        return ()
    source, node = next(iter(steps.values()))
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        called = names.qualified(source, node.value.func)
        # Running a server patches too, but many calls further down.
        direct = len(positions[0].below) < 8 and not any(
            "run" in frame.function for frame in positions[0].below
        )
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
    """The module that is imported too early: as the run saw it, or else the first library above the patch."""
    stacks = [finding.stack for finding in run.findings("stale-reference")]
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
    first = "the other imports" if patch.library in hoisting.GREEN or not early else f"{early} is imported"
    return f"Patch before {first}."


def _move(patch: _Patch, others: list[_Patch], early: str, drafts: Drafts) -> None:
    """Hoists each step in its own file. Earlier patches among `others` stay ahead."""
    for source, node in patch.steps:
        if source.function(node) and node is not patch.steps[-1].node and not _called_here(source, node):
            continue  # the call of its function moves instead
        earlier = [
            source.top(step.node)
            for other in others
            for step in other.steps
            if step.source is source and step.node.lineno < source.top(node).lineno
        ]
        index = hoisting.top_of(source, earlier, standard_too=patch.library in hoisting.GREEN)
        comment = _comment(patch, early)
        if isinstance(node, Import):
            comment = "Importing this patches, so it comes " + (f"before {early}." if early else "first.")
        if isinstance(node, ast.Import) and len(node.names) > 1 and node in source.body[index:]:
            wanted = [patch.library, *(Path(step.source.name).stem for step in patch.steps)]
            moved = [alias for alias in node.names if set(alias.name.split(".")) & set(wanted)]
            lines = [f"# {comment}", *(imports.alias_text(source, alias) for alias in moved)]
            definitions.insert_paragraph(drafts[source], source.body[index], "\n".join(lines))
            imports.remove_alias(drafts[source], moved)
        elif index < len(source.body):
            hoisting.hoist(drafts[source], node, index, comment)


def _delay_imports(patch: _Patch, drafts: Drafts) -> None:
    """Where the patch cannot move up, the imports that nothing needs until then move below it."""
    for source, node in patch.steps:
        top = source.top(node)
        running = [top]
        while isinstance(top, Function) and len(running) < 5 and (calls := names.uses(source, top)):
            running.append(top := source.top(calls[0]))
        if isinstance(top, Function) or top is source.body[-1]:
            continue
        index = source.body.index(top)
        earlier = source.body[hoisting.top_of(source) : index]
        needed = {
            name.id
            for statement in (*earlier, *running)
            for name in source.find(ast.Name, statement)
            if statement in running or not source.function(name)
        }
        late = [
            statement
            for statement in earlier
            if isinstance(statement, Import)
            and not needed & {names.bound_name(alias) for alias in statement.names}
            and not hoisting.is_harmless(statement, standard_too=True)
        ]
        if late:
            lines = ["# Imported once the patch is in place.", *(moved_text(source, one) for one in late)]
            definitions.insert_paragraph(drafts[source], source.body[index + 1], "\n".join(lines))
        for statement in late:
            drafts[source].remove(statement)


def _called_here(source: SourceFile, node: ast.stmt) -> bool:
    function = source.function(node)
    return isinstance(function, Function) and bool(names.uses(source, function))


def _repeat_in(entry: SourceFile, patch: _Patch, early: str, drafts: Drafts) -> None:
    """Makes the same call first thing in the entry file. The original stays, for its file's other users."""
    source, node = patch.steps[0]
    binders = [
        binder for name in names.reads(source, node) for binder in names.bindings(source, name.id, name)
    ]
    aliases = [binder for binder in binders if isinstance(binder, ast.alias)]
    if len(aliases) < len(binders) or any(hoisting.is_conditional(*step) for step in patch.steps):
        return
    for alias in [*aliases, *source.find(ast.alias, node)]:
        clashing = names.bindings(entry, names.bound_name(alias) or "", entry.tree)
        if any(
            not isinstance(b, ast.alias) or names.imported(entry, b) != names.imported(source, alias)
            for b in clashing
        ):
            return
    lines = [imports.alias_text(source, alias) for alias in aliases]
    text = "\n".join(
        [*lines, *([""] if lines else []), f"# {_comment(patch, early)}", dedented(source, node)]
    )
    index = hoisting.top_of(entry, standard_too=patch.library in hoisting.GREEN)
    definitions.insert_paragraph(drafts[entry], next(iter(entry.body[index:]), None), text)
