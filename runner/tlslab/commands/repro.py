"""`tlslab repro`: rebuilds a user's environment, diagnoses a script in it, and hands over the results."""

from dataclasses import dataclass, replace
from pathlib import Path

from tlslab.analysis.entries import entry_of
from tlslab.base.errors import LabError, UsageError
from tlslab.base.text import plural
from tlslab.engine import patch_file, server_grid
from tlslab.engine.diagnosis import Diagnosis
from tlslab.engine.fix_options import FixOptions
from tlslab.engine.session import Session
from tlslab.engine.user_environment import UserEnvironment, exactly
from tlslab.results.model import Results
from tlslab.search.budget import Budget
from tlslab.spec.cell import Cell
from tlslab.spec.change import applied


@dataclass(frozen=True)
class ReproRequest:
    environment: UserEnvironment
    fixing: FixOptions = FixOptions()  # noqa: RUF009
    save: Path | None = None
    shrink: bool = False


def _check(request: ReproRequest) -> None:
    given = request.environment
    if request.shrink and not request.save:
        raise UsageError("--shrink makes a saved stage smaller, so it needs --save DIR.")
    if given.run.choices.is_grid:
        server_grid.check_grid(given.cell, given.run.choices, request.fixing, bool(request.save))
    if request.save and given.is_in_image:
        raise UsageError(
            "--save cannot hold an image. Share the image and this command, or use -r and --python."
        )
    if request.save:
        from tlslab.sharing.save import check_destination

        check_destination(request.save, given.cell)


def repro(session: Session, request: ReproRequest) -> Results:
    given, fixing = request.environment, request.fixing
    session.allow_side_effects(fixing.allows_side_effects)
    session.progress.has_details = given.run.choices.is_grid
    session.exit_budget = Budget()
    _check(request)
    diagnosis_options = fixing.for_diagnosis(given.cell, [path for path, _ in given.freeze.files])
    try:
        if not given.is_in_image:
            cell = given.rebuilt(session)
        else:
            from tlslab.engine import image_cell

            diagnosis_options = replace(diagnosis_options, rebuild=image_cell.no_copy)
            cell = image_cell.cell_in_image(session, given)
    except LabError as error:
        session.log.record(entry_of(given.cell, session.runs.failed(given.cell, error)))
        raise
    if given.run.choices.is_grid:
        return server_grid.run_grid(session, cell, given.run.choices)
    if request.save:
        cell = cell.but(workload=cell.workload.but(notes_opened_files=bool(cell.workload.files)))
    diagnosis = Diagnosis(session, cell, diagnosis_options)
    with patch_file.writing(session, diagnosis, fixing, given.requirements):
        result = diagnosis.run()
    if request.save and result.lock:
        from tlslab.sharing.save import save

        cell = _shrunk(session, diagnosis, cell, fixing.budget) if request.shrink else cell
        save(session, request.save, given, cell, result)
        if fixing.test:
            session.progress.say(
                "the stage does not hold --test, which checks a fix and is no part of the run"
            )
    return session.log.results


def _shrunk(session: Session, diagnosis: Diagnosis, cell: Cell, budget: float | None) -> Cell:
    from tlslab.fixes.versions import freeze_search

    baseline, result = diagnosis.baseline, diagnosis.result
    if not baseline:
        has_fault = diagnosis.found.search
        why = "each try would repeat its side effects" if has_fault else "it shows no fault to keep"
        session.listener.note(f"The stage was not shrunk: {why}.")
        return cell
    baseline.cell = exactly(session, baseline.cell)
    session.limit_to(budget or None)  # 0 turns off the search for a fix, and not this
    session.exit_budget = session.budget
    with session.progress.task("shrinking", plural(len(result.packages), "package")):
        removals = freeze_search.needless(session, baseline)
    kept = len(result.packages) - len(removals)
    said = "The budget ended with" if session.budget.is_spent else "The same fault needs"
    session.listener.note(f"{said} {kept} of the {plural(len(result.packages), 'package')}.")
    return applied(exactly(session, cell), removals)
