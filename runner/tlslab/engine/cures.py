"""Trying remedies. Each is a cell that differs from the faulty one in that remedy alone."""

from collections.abc import Callable, Sequence

from tlslab.analysis import blocking, ratios
from tlslab.analysis.fixes import faults_of, fix_of, is_hidden_blocking
from tlslab.base.progress import say
from tlslab.base.threads import in_background, parallel_map
from tlslab.engine.scheduler import build_all
from tlslab.engine.session import Lab
from tlslab.engine.timing import measure
from tlslab.engine.trial import CANNOT_RUN, failed, run_cell, run_once
from tlslab.results.model import CellResult, Fix, Verdict
from tlslab.spec.cell import Cell, Host, Recipe
from tlslab.spec.remedies import changes_packages, with_remedy
from tlslab.spec.stage import Remedy

Rebuild = Callable[[Cell], Cell]

SAVING_SAMPLES = 4
RACE_SAMPLES = 3


def try_remedies(
    lab: Lab, cell: Cell, faulty: CellResult, remedies: Sequence[Remedy], rebuild: Rebuild | None
) -> list[Fix]:
    if not remedies:
        return []
    say("trying remedies")
    if isinstance(cell.environment, Host) and not rebuild:
        remedies = [remedy for remedy in remedies if not changes_packages(remedy)]
    cell = cell.but(expect=None, published=None)
    elsewhere = [remedy for remedy in remedies if rebuild and changes_packages(remedy)]
    in_copy = in_background(lambda: _try_in_copy(lab, cell, faulty, elsewhere, rebuild))
    if faulty.costs:
        in_copy.result()  # savings are timed alone
    return (
        _try(lab, cell, faulty, [remedy for remedy in remedies if remedy not in elsewhere]) + in_copy.result()
    )


def _try(lab: Lab, cell: Cell, faulty: CellResult, remedies: Sequence[Remedy]) -> list[Fix]:
    is_idle = parallel_map(lambda remedy: _changes_nothing(lab, cell, remedy), remedies, lab.pace.limit)
    remedies = [remedy for remedy, idle in zip(remedies, is_idle, strict=True) if not idle]
    cells = [with_remedy(cell, remedy) for remedy in remedies]
    if cells and set(faults_of(faulty)) <= {cost.kind for cost in faulty.costs}:
        return _try_savings(lab, cell, faulty, remedies, cells)
    lab.notebook.plan(cells)
    # A race that passes once proves nothing.
    is_threaded = any(frame.file.endswith(("threading.py", "/thread.py")) for frame in faulty.error_stack)
    samples = (
        max(cell.samples, RACE_SAMPLES) if is_threaded or faulty.verdict == Verdict.CRASH else cell.samples
    )
    run = _run_sampled if is_hidden_blocking(faulty) else run_cell
    results = parallel_map(
        lambda one: run(lab, one.but(measure=None, samples=samples)), cells, lab.pace.limit
    )
    return [fix_of(remedy, faulty, result) for remedy, result in zip(remedies, results, strict=True)]


def _changes_nothing(lab: Lab, cell: Cell, remedy: Remedy) -> bool:
    """An upgrade of what is the newest already. By chance, it could seem to cure a race."""
    before, after = cell.environment, with_remedy(cell, remedy).environment
    if remedy.code or not (isinstance(before, Recipe) and isinstance(after, Recipe)):
        return False
    try:
        return lab.locker.lock(before).id == lab.locker.lock(after).id
    except CANNOT_RUN:
        return False  # its run will say why


def _run_sampled(lab: Lab, cell: Cell) -> CellResult:
    try:
        result, seen = run_once(lab, cell.but(watch=("sampler",)))
        result.blocked_at = blocking.blocked_at(seen)
    except CANNOT_RUN as error:
        result = failed(lab, cell, error)
    return lab.notebook.record(result)


def _try_savings(
    lab: Lab, cell: Cell, faulty: CellResult, remedies: Sequence[Remedy], cells: Sequence[Cell]
) -> list[Fix]:
    control = cell.but(id=f"{cell.id}/unchanged", role="control")
    sides = [control, *(one.but(baseline=control.id) for one in cells)]
    build_all(lab, sides)
    timed = measure(lab, [side.but(measure="cpu", samples=SAVING_SAMPLES) for side in sides])
    before, *after = map(lab.notebook.record, timed)
    fixes = []
    for remedy, result in zip(remedies, after, strict=True):
        fixes.append(fix_of(remedy, faulty, result))
        saving = ratios.compare(before, result, "cpu")
        fixes[-1].saving = saving.cpu if saving else None
    return fixes


def _try_in_copy(
    lab: Lab, cell: Cell, faulty: CellResult, remedies: Sequence[Remedy], rebuild: Rebuild | None
) -> list[Fix]:
    """A remedy proves nothing in a copy that is healthy without it."""
    if not (remedies and rebuild):
        return []
    say("rebuilding the environment, for the remedies that change packages")
    try:
        copy = rebuild(cell)
        by_sampler = is_hidden_blocking(faulty)
        unchanged = copy.but(id=f"{cell.id}/rebuilt", role="control", samples=1)
        control = (_run_sampled if by_sampler else run_cell)(lab, unchanged)
    except CANNOT_RUN as error:
        why = f"the environment could not be rebuilt: {error}"
    else:
        if control.verdict == faulty.verdict and (control.blocked_at or not by_sampler):
            return _try(lab, copy, faulty.model_copy(update={"packages": control.packages}), remedies)
        why = f"a rebuilt copy does not show the fault: it is {control.verdict}"
    return [Fix(name=remedy.name, verdict=Verdict.SKIPPED, detail=why) for remedy in remedies]
