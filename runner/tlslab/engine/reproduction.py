"""Finds a run that shows a fault, and makes of it the baseline that changes are compared with."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from tlslab.analysis.faults import with_close_look
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.oracle import Intent, Oracle
from tlslab.analysis.seal_effects import shows_fault_of
from tlslab.base.data import SCRIPTS
from tlslab.engine.session import Session
from tlslab.results.model import BROKEN, NOT_RUN
from tlslab.search.proof import RUNS_FOR_A_RATE
from tlslab.search.runner import Run, Watch
from tlslab.search.trials import Baseline
from tlslab.spec import entry_module
from tlslab.spec.cell import Cell, Workload
from tlslab.spec.change import source_of

RUNS_FOR_A_RACE = 20
"""These catch a fault of one run in six 97 times in 100. A rarer one allows no proof."""
_AT_ONCE = 5
_LONG_WAIT = 5.0
_SKIPS_CHECKS = re.compile(
    rb"((verify|ssl|verify_ssl|validate_cert)\s*=\s*False|CERT_NONE)\b(?![ \t]+if\b)|_create_unverified"
)


def looked_at(session: Session, cell: Cell) -> Judgement:
    """Run the cell timed and watched, and return the timed result with the watchers' findings."""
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
        names += [*entry_module.named_by(workload.command), *own_files(result)]
    return names


def own_files(result: Judgement) -> list[str]:
    """Return the user's files on the stacks of the faults, the outermost first."""
    stacks = [result.error_stack, *(found.stack for found in result.findings), *result.hang_stacks]
    return [frame.file for stack in stacks for frame in stack if frame.owner == "script"]


def sealed_baseline(session: Session, cell: Cell, real: Judgement) -> tuple[Baseline | None, list[Judgement]]:
    """Return a baseline of sealed runs with the real run's fault, if one shows it, and those that did not."""
    short = cell.with_short_delay()
    for_rate = _begin_rate_early(session, short, real)
    if short != cell and shows_fault_of(real, twin := looked_at(session, short)):
        return baseline_of(short, twin), []
    session.abandon(run for run in for_rate if run.cell != cell)
    look = Run(cell, watch=Watch.CLOSELY)
    session.start(look)
    # Watchers could hide a race that fails, and no other fault shows without them.
    watch = Watch.NOTHING if real.verdict in BROKEN else Watch.CLOSELY
    runs: list[Judgement] = []
    for results in batches(session, cell, watch):
        runs += results
        if found := next((result for result in results if shows_fault_of(real, result)), None):
            seen = found if watch == Watch.CLOSELY else with_close_look(found, session.result(look))
            baseline = baseline_of(cell, seen)
            baseline.unchanged += [result for result in runs if result is not found]
            return baseline, []
    return None, runs


def _begin_rate_early(session: Session, cell: Cell, real: Judgement) -> list[Run]:
    """Begin the runs that will give a failure's rate, if each would mostly wait, as in a hang."""
    if real.verdict not in BROKEN or (real.seconds or 0) - (real.cpu_seconds or 0) < _LONG_WAIT:
        return []
    runs = [Run(cell, number) for number in range(1, RUNS_FOR_A_RATE + 1)]
    for run in [Run(cell), Run(cell, watch=Watch.CLOSELY), *runs]:
        session.start(run)
    return runs


def batches(session: Session, cell: Cell, watch: Watch = Watch.NOTHING) -> Iterator[list[Judgement]]:
    """Yield sealed runs of a cell, enough to catch a race. The first are its samples, if it has several."""
    total = max(RUNS_FOR_A_RACE, cell.sampling.samples)
    first, end = 0, max(1, cell.sampling.samples - 1) if watch == Watch.NOTHING else 1
    while first < total:
        # A search numbers its fresh runs upwards, so it never meets these.
        yield (results := session.results(Run(cell, -number, watch) for number in range(first, end)))
        if all(result.verdict in NOT_RUN for result in results):
            return
        first, end = end, min(end + _AT_ONCE, total)
