"""Cautions for a monkey patch that reaches further than the user meant, and for imports that move."""

import ast
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePosixPath

from tlslab.fixes.cautions.evidence.green_calls import with_code_first
from tlslab.fixes.cure import Cure
from tlslab.fixes.edits import hoisting, monkey_patches, start_up
from tlslab.fixes.source import counterparts, imports, names
from tlslab.fixes.source.codebase import CallSite, Codebase, Located
from tlslab.fixes.source.source_file import Function, Import, SourceFile, own_nodes
from tlslab.fixes.state import calls, effects

_Condition = tuple[str, Located[ast.AST]]


def find(cure: Cure) -> Iterator[str]:
    before, after = cure.before.project, with_code_first(cure)
    yield from _overridden_choice(cure, after)
    yield from islice(_lost_conditions(before, after), 1)
    yield from islice(_turned_green(cure, after), 1)
    for name in cure.edited:
        old, new = before.sources.get(name), after.sources.get(name)
        if old and new:
            yield from islice(_patched_importers(cure, old, new), 1)
            yield from islice(_reordered(before, old, new), 1)


def _overridden_choice(cure: Cure, after: Codebase) -> Iterator[str]:
    """Name the modules that the user's own patch leaves out, if the fault is not in them."""
    before = cure.before.project
    if own := monkey_patches.calls_in(before):
        added = monkey_patches.patched_by(after) - monkey_patches.patched_by(before)
        if unasked := sorted(added - monkey_patches.pointed_at(cure.before)):
            yield f"It patches {', '.join(unasked)}, which {own[0]} leaves out and the fault is not in"


def _turned_green(cure: Cure, after: Codebase) -> Iterator[str]:
    """Name what was made before `threading` was patched, and is now made after it.

    Where there was no such patch, only a thread counts: greenlets need their locks and queues patched.
    """
    before, entry = cure.before.project, cure.before.entry
    if not monkey_patches.calls_in(after) or not start_up.patch_among(now := start_up.loaded(after, entry)):
        return
    were = start_up.loaded(before, entry)
    old, new = start_up.made_unpatched(before, were), start_up.made_unpatched(after, now)
    for site in counterparts.unmatched(old, new, lambda one: (one.source.name, ast.dump(one.node))):
        if start_up.is_a_thread(before, site):
            yield f"The thread made at {site} now comes after the patch, so it runs only while others wait"
        elif start_up.patch_among(were):
            name = names.last_name(site.node.func)
            yield f"The `{name}` made at {site} now comes after the patch, and may not suit a real thread"


def _lost_conditions(before: Codebase, after: Codebase) -> Iterator[str]:
    """Name a condition that every patch of a library had, and that one now lacks."""
    for site in after.patch_calls():
        old = [_conditions(before, one) for one in before.patch_calls() if _library(one) == _library(site)]
        kept = {text for text, _ in _conditions(after, site)}
        lost = [[place for text, place in conditions if text not in kept] for conditions in old]
        if lost and all(lost):
            yield f"It patches with {_library(site)} also where the condition at {lost[0][0]} does not hold"


def _library(site: CallSite) -> str:
    return names.package(monkey_patches.name_of(site).lstrip("."))


def _conditions(project: Codebase, site: Located[ast.AST], depth: int = 0) -> list[_Condition]:
    """Return each test and `try` that leads to the node, also around the one call of its function."""
    source, node = site
    found: list[_Condition] = []
    for outer in source.ancestors(node):
        if isinstance(outer, ast.If) and not _is_main_test(outer.test):
            test = outer.test.operand if isinstance(outer.test, ast.UnaryOp) else outer.test
            found.append((ast.dump(test), Located(source, outer)))
        elif isinstance(outer, ast.Try) and outer.handlers:
            found.append(("try", Located(source, outer)))
        elif isinstance(outer, Function):
            callers = calls.mentions(project, source, outer)
            is_followed = len(callers) == 1 and depth < 5
            return found + (_conditions(project, callers[0], depth + 1) if is_followed else [])
    return found


def _is_main_test(test: ast.expr) -> bool:
    return isinstance(test, ast.Compare) and names.last_name(test.left) == "__name__"


def _patched_importers(cure: Cure, old: SourceFile, new: SourceFile) -> Iterator[str]:
    """Name a program that is patched now, only because it imports a file that newly patches."""
    if _patches_on_import(old) or not _patches_on_import(new):
        return
    path = PurePosixPath(new.name)
    naming = cure.files.mentioning(path.parent.name if path.stem == "__init__" else path.stem)
    project = Codebase({name: one.data for name, one in naming.sources.items()} | {new.name: new.data})
    for site in project.importers(project.sources[new.name]):
        is_in_the_run = site.source.name in cure.fault.sources and _was_loaded(cure, site.source)
        if not (is_in_the_run or _is_a_test(site.source) or _patches_on_import(site.source)):
            yield f"The patch in {new.name} also reaches the program that imports it at {site}"


def _was_loaded(cure: Cure, source: SourceFile) -> bool:
    module = source.name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    loaded = cure.fault.result.modules
    return (
        source is cure.before.entry or not loaded or any(f".{module}".endswith(f".{one}") for one in loaded)
    )


def _is_a_test(source: SourceFile) -> bool:
    return any(part.startswith(("test", "conftest")) for part in PurePosixPath(source.name).parts)


def _patches_on_import(source: SourceFile) -> ast.AST | None:
    """Return a patch by gevent or eventlet that runs whenever the file is imported."""
    found: list[ast.AST] = [
        call
        for call in names.patch_calls(source)
        if _library(Located(source, call)) in monkey_patches.PATCHERS
    ]
    found += [
        node for node in source.body if isinstance(node, Import) and "grequests" in imports.modules_of(node)
    ]
    return next((node for node in found if not any(map(_is_skipped_on_import, source.ancestors(node)))), None)


def _is_skipped_on_import(node: ast.AST) -> bool:
    return isinstance(node, Function) or (isinstance(node, ast.If) and _is_main_test(node.test))


def _reordered(project: Codebase, old: SourceFile, new: SourceFile) -> Iterator[str]:
    """Name an import, or a patch's condition, that changed places with a statement that sets things up."""
    were, are = _order(old), _order(new)
    kept = {key: node for key, node in were.items() if key in are}
    for key, node in kept.items():
        for other_key, other in kept.items():
            was_first = old.start(node) < old.start(other)
            is_first = new.start(are[key]) < new.start(are[other_key])
            if was_first != is_first and _depends_on_set_up(old, node) and _sets_up(project, old, other):
                where = "before" if is_first else "after"
                yield f"{old.place(node)} now runs {where} {old.place(other)}, which may change what it finds"


def _order(source: SourceFile) -> dict[str, ast.AST]:
    """Return the imported names and other statements that run as the file loads, each by its meaning."""
    found: dict[str, ast.AST] = {}
    for statement in source.body:
        if isinstance(statement, Import):
            origin = imports.modules_of(statement)[0] if isinstance(statement, ast.ImportFrom) else ""
            for alias in statement.names:
                found.setdefault(f"{origin} {alias.name}", alias)
        elif not isinstance(statement, Function | ast.ClassDef):
            found.setdefault(ast.dump(statement), statement)
    for branch in source.find(ast.If):
        if any(names.patch_calls(source, branch)) and not _is_main_test(branch.test):
            found.setdefault(ast.dump(branch.test), branch.test)
    return found


def _depends_on_set_up(source: SourceFile, node: ast.AST) -> bool:
    """Check for an import of more than the standard library or the patcher, or a read of the environment."""
    if isinstance(node, ast.alias):
        module = names.imported(source, node)
        return not (
            imports.is_standard(module) or names.package(module) in (*monkey_patches.PATCHERS, "dotenv")
        )
    reads = (names.qualified(source, one) for one in ast.walk(node))
    return not hoisting.is_setting(source, node) and any(
        name in ("os.environ", "os.getenv") for name in reads
    )


def _sets_up(project: Codebase, source: SourceFile, node: ast.AST) -> bool:
    """Check for a setting, a call made for its effect, or an import of a file that has a setting."""
    if isinstance(node, ast.alias):
        dotted = names.imported(source, node)
        other = project.module(dotted, source) or project.module(dotted.rpartition(".")[0] or dotted, source)
        return other is not None and any(hoisting.is_setting(other, one) for one in own_nodes(other.tree))
    for part in (node, *own_nodes(node)):
        if hoisting.is_setting(source, part):
            return True
        if isinstance(part, ast.Expr) and isinstance(call := part.value, ast.Call):
            moved = calls.reached_from(project, source, call.func)
            patches = any(any(names.patch_calls(*one)) for one in [Located(source, part), *moved])
            if not (patches or effects.only_logs(project, source, call.func)):
                return True
    return False
