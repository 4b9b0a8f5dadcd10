"""Finding a cause by experiment: look closely, then change one thing at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tlslab.analysis import blocking, costs, patches
from tlslab.analysis.fixes import faults_of
from tlslab.base.data import SCRIPTS
from tlslab.base.progress import say
from tlslab.base.threads import in_background, parallel_map
from tlslab.engine.cures import Rebuild, try_remedies
from tlslab.engine.scheduler import get_ready, run_cells
from tlslab.engine.session import Lab
from tlslab.engine.trial import CANNOT_RUN, observe, run_cell
from tlslab.execution.observation import Observation
from tlslab.results.model import NOT_RUN, CellResult
from tlslab.spec.cell import Cell
from tlslab.spec.remedies import Symptoms, applicable
from tlslab.spec.stage import Remedy

_FINDINGS = ("timeline", "unpatched", "stale", "blocked_at", "costs", "import_order", "fixes")


@dataclass(frozen=True)
class Inquiry:
    remedies: Sequence[Remedy] = ()
    """The stage's own, beside the lab's."""
    rebuild: Rebuild | None = None
    """Gives a copy of an environment that is not the lab's to change."""
    on_verdict: Callable[[CellResult], None] = lambda _: None


def add_findings(result: CellResult, patching: Observation, sampling: Observation) -> None:
    result.timeline = patches.timeline(patching)
    result.unpatched = patches.unpatched(patching)
    result.stale = patches.stale(patching)
    result.blocked_at = blocking.blocked_at(sampling)
    result.costs = costs.findings(sampling)


def explain(lab: Lab, cell: Cell, inquiry: Inquiry) -> CellResult:
    cell = cell.but(baseline=None)
    get_ready(lab, [cell])

    def run_subject() -> CellResult:
        (result,) = run_cells(lab, [cell])
        inquiry.on_verdict(result)
        return result

    subject = in_background(run_subject)
    # While the subject waits out its delays, a hastened twin can already be examined.
    if cell.with_short_delay() != cell and not cell.measure and _can_run(lab, cell):
        twin = cell.with_short_delay().but(id=f"{cell.id}/unchanged", role="control", expect=None, samples=1)
        control = in_background(lambda: run_cell(lab, twin))
        examined = _examine(lab, twin.but(id=cell.id), control.result, inquiry)
        if examined.verdict == subject.result().verdict:
            for name in _FINDINGS:
                setattr(subject.result(), name, getattr(examined, name))
            return lab.notebook.record(subject.result())
    if subject.result().verdict in NOT_RUN:
        return subject.result()
    return lab.notebook.record(_examine(lab, cell, subject.result, inquiry))


def _can_run(lab: Lab, cell: Cell) -> bool:
    try:
        return bool(lab.place(cell))
    except CANNOT_RUN:
        return False


def _examine(lab: Lab, cell: Cell, unchanged: Callable[[], CellResult], inquiry: Inquiry) -> CellResult:
    if cell.program:
        return unchanged()
    say("looking closely")
    patching, sampling, import_order = _look(lab, cell)
    result = unchanged().model_copy(deep=True)
    add_findings(result, patching, sampling)
    result.import_order = import_order
    symptoms = Symptoms(
        faults_of(result),
        patches.modules(patching),
        result.packages,
        result.python or "",
        result.error or "",
    )
    result.fixes = try_remedies(lab, cell, result, applicable(symptoms, inquiry.remedies), inquiry.rebuild)
    lab.check_servers()
    return result


def _look(lab: Lab, cell: Cell) -> tuple[Observation, Observation, dict[str, str]]:
    """The timeline slows imports, which the sampler would take for blocking. So each has a run."""
    runs = [cell.but(watch=("timeline",)), cell.but(watch=("sampler",))]
    if {"gevent", "urllib3"} <= {name.lower() for name in lab.place(cell).packages}:
        script = SCRIPTS / "import_order.py"
        runs.append(cell.but(script=script, args=(), files=(), setup=(), in_place=False))
    patching, sampling, *order = parallel_map(lambda run: observe(lab, run), runs, len(runs))
    notes = {event["name"]: str(event["value"]) for seen in order for event in seen.of("note")}
    return patching, sampling, notes
