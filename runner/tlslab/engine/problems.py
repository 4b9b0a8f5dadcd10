"""Gathers what the search is given: the baseline, the user's sources, and the listed changes."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tlslab.analysis import findings
from tlslab.analysis.faults import waits_of, with_close_look
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.oracle import Intent, Oracle
from tlslab.base.data import SCRIPTS
from tlslab.engine.session import Session
from tlslab.fixes.candidate import Candidate, FaultContext
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.versions.catalog import Catalog
from tlslab.results.model import BROKEN, SLOW, Verdict
from tlslab.search.runner import Run, Watch
from tlslab.search.trials import Baseline
from tlslab.spec import entry_module, remedies
from tlslab.spec.cell import Cell, Recipe, Workload
from tlslab.spec.change import Change, CodeFirst, needs_building, source_of
from tlslab.spec.stage import Remedy

_OF_A_REMEDY = Priority(Tier.PLAUSIBLE, 1)
_SKIPS_CHECKS = re.compile(
    rb"((verify|ssl|verify_ssl|validate_cert)\s*=\s*False|CERT_NONE)\b(?![ \t]+if\b)|_create_unverified"
)


def looked_at(session: Session, cell: Cell) -> Judgement:
    """Return the cell's timed result with its findings."""
    timed, look = session.results([Run(cell), Run(cell, watch=Watch.CLOSELY)])
    return with_close_look(timed, look)


def baseline_of(cell: Cell, result: Judgement) -> Baseline:
    script = source_of(cell, cell.workload.script_name or "")
    code = b"\n".join([script, *sources_of(cell, result).values()])
    # A script that also names the lab's CA skips the checks only as a fallback.
    skips_checks = bool(_SKIPS_CHECKS.search(code)) and b"TLSLAB_CA" not in code
    names_the_lab = b"TLSLAB_URL" in (code if cell.workload.command else script)
    intent = Intent((names_the_lab or bool(result.attempts)) and cell.load.traffic, skips_checks)
    return Baseline(cell, result, Oracle.of(result, intent))


def sources_of(cell: Cell, result: Judgement) -> Mapping[str, bytes]:
    """Return the user's Python files, by their names in the working folder."""
    workload = cell.workload
    if not workload.command and (not workload.script or workload.script.is_relative_to(SCRIPTS)):
        return {}
    names = _file_names(workload, result)
    own = (name for name in names if name == workload.script_name or name.endswith(".py"))
    return {name: code for name in own if not os.path.isabs(name) and (code := source_of(cell, name))}


def _file_names(workload: Workload, result: Judgement) -> list[str]:
    names = [*filter(None, [workload.script_name]), *(name for name, _ in workload.edits)]
    for root, path in workload.files:
        names += [str(Path(root, file.relative_to(path))) for file in path.rglob("*.py")] or [root]
    if workload.folder:  # it may hold anything, so only what the run imported counts
        folder = os.path.dirname(workload.script_name or "")
        modules = (os.path.join(folder, *module.split(".")) for module in result.modules)
        names += [name for module in modules for name in (f"{module}.py", f"{module}/__init__.py")]
        names += [*entry_module.named_by(workload.command), *_own_files(result)]
    return names


def _own_files(result: Judgement) -> list[str]:
    """Return the user's files on the stacks of the faults, the outermost first."""
    stacks = [result.error_stack, *(found.stack for found in result.findings), *result.hang_stacks]
    return [frame.file for stack in stacks for frame in stack if frame.owner == "script"]


def context_of(session: Session, cell: Cell, result: Judgement) -> FaultContext:
    sources = sources_of(cell, result)
    script = cell.workload.script_name or entry_module.of(cell.workload.command, sources, _own_files(result))
    context = FaultContext(cell, result, sources, script if script in sources else None)
    return replace(context, catalog=_catalog(session, cell, context))


def _catalog(session: Session, cell: Cell, context: FaultContext) -> Catalog | None:
    from tlslab.environments.index_catalog import IndexCatalog
    from tlslab.fixes.edits.locks import queues_only_at_own_locks

    # No release makes a script concurrent that sends its requests one after another, or takes a lock.
    is_plainly_serial = context.result.verdict in SLOW and not (waits_of(context.result) or cell.load.overlap)
    if not isinstance(cell.environment, Recipe) or is_plainly_serial or queues_only_at_own_locks(context):
        return None
    builder = session.builder
    return IndexCatalog(builder.downloads, cell.environment, builder.locker.lock(cell.environment))


def listed_remedies(result: Judgement, own: Sequence[Remedy], can_build: bool) -> Iterator[Candidate]:
    symptoms = remedies.Symptoms(
        _remedy_faults(result), result.modules, result.packages, result.python or "", result.error or ""
    )
    for remedy in remedies.applicable(symptoms, own):
        changes = remedies.changes_of(remedy)
        if can_build or not needs_building(changes):
            yield Candidate(remedy.name, changes, priority=_OF_A_REMEDY, note=remedy.hint)


def _remedy_faults(result: Judgement) -> list[str]:
    """Return the faults of the worst class, by the names that remedies have for them."""
    if result.verdict in BROKEN:
        return ["failure", "blocking"] if result.verdict == Verdict.HANG else ["failure"]
    if result.verdict in SLOW or waits_of(result):
        return ["blocking"]
    return [findings.remedy_fault(found.kind) for found in result.findings if findings.fault_class(found)]


def written(context: FaultContext, candidate: Candidate) -> Candidate | None:
    """Return the candidate with its code written into the user's script, if that can take it."""
    from tlslab.fixes.edits.remedy import remedy_edit

    changes: list[Change | None] = [
        remedy_edit(context, change.code, change.when, candidate.name)
        if isinstance(change, CodeFirst)
        else change
        for change in candidate.changes
    ]
    return replace(candidate, changes=tuple(filter(None, changes))) if all(changes) else None
