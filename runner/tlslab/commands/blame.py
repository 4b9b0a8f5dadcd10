"""`tlslab blame`: finds the fewest pins of a good freeze that cure a bad one."""

from dataclasses import dataclass, replace

from tlslab.analysis import ends
from tlslab.analysis.entries import DiagnosisResult
from tlslab.analysis.faults import faults_of
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.oracle import Outcome
from tlslab.base.errors import LabError, UsageError
from tlslab.base.text import plural
from tlslab.base.threads import parallel_map
from tlslab.engine import patch_file
from tlslab.engine.fix_checks import checks_for
from tlslab.engine.fix_options import DiagnosisOptions, FixOptions
from tlslab.engine.fixing import search_status
from tlslab.engine.library_change import add_library_change, seconds_for_it
from tlslab.engine.reproduction import baseline_of, looked_at
from tlslab.engine.scheduler import run_for_real
from tlslab.engine.session import Session
from tlslab.engine.suite import suite_of
from tlslab.engine.user_environment import UserEnvironment, exactly
from tlslab.fixes.records import fix_of
from tlslab.fixes.trial import FixTrial
from tlslab.fixes.versions import freeze_search
from tlslab.fixes.vetting import FixProver, mark_unchecked
from tlslab.reports.real_runs import NO_SEAL
from tlslab.results.model import NOT_RUN, Culprit, Results, Search
from tlslab.search.proof import Prover
from tlslab.search.runner import Run
from tlslab.search.trials import Baseline
from tlslab.spec.cell import Cell, Recipe
from tlslab.spec.change import applied

_TRIES_OF_THE_BAD_END = 3


@dataclass(frozen=True)
class BlameRequest:
    good: UserEnvironment
    bad: UserEnvironment
    fixing: FixOptions = FixOptions()  # noqa: RUF009


def blame(session: Session, request: BlameRequest) -> Results:
    """Find the culprits. The results have none if the bad end shows no fault that the good end lacks."""
    log, fixing = session.log, request.fixing
    session.allow_side_effects(fixing.allows_side_effects)
    fixing.check(request.bad.cell, [*request.good.requirements, *request.bad.requirements])
    suite = suite_of(session, request.bad.cell, DiagnosisOptions(test=fixing.test))
    both = [for_its_pins(request.good), request.bad]
    good_end, bad_end = parallel_map(lambda end: end.rebuilt(session), both, 2)
    was, now = (_pins(session, cell) for cell in (good_end, bad_end))
    lines = freeze_search.differences(was, now)
    if not lines:
        raise UsageError("--good and --bad install the same packages, so there is nothing to compare.")
    bad = exactly(session, bad_end)
    bad = bad if request.bad.run.choices.delay else bad.with_short_delay()
    good = applied(bad, lines).derived("good", "control", "the good freeze")
    if session.runs.seals.obstacle(bad):
        real = run_for_real(session, bad, is_watched=True)
        log.keep(bad, real, DiagnosisResult(search=Search(ended="side-effects", problems=[NO_SEAL])))
        return log.results
    session.progress.say(f"{plural(len(lines), 'pin')} changed; both ends first")
    session.expect_many_runs()
    good_result, bad_result = parallel_map(lambda cell: _end(session, cell), [good, bad], 2)
    subject = _faultiest(session, bad, bad_result)
    log.keep(bad, subject)
    log.keep(good, good_result)
    baseline = _baseline(bad, subject, good_result)
    if not baseline:
        if suite:
            session.progress.say("warning: there is no fault to cure, so --test was not used")
        return log.results

    def keep(trial: FixTrial) -> None:
        cell = trial.cell.derived(f"mixture-{len(log.results.cells) - 1}", "remedy", trial.name)
        if trial.result:
            log.keep(cell, trial.result)

    search = Search(ended="interrupted", budget=fixing.budget)
    log.keep(bad, subject, DiagnosisResult(search=search))
    prover = Prover(session)
    prover.begin_rate(baseline)()
    session.limit_to(fixing.budget)
    session.exit_budget = session.budget

    def status() -> str:
        return search_status(len(log.results.cells) - 2, session.budget)

    with session.progress.task("mixing", plural(len(lines), "pin"), status=status):
        found = freeze_search.culprits(prover, baseline, lines, keep)
    session.builder.check_servers()
    search.tried = len(log.results.cells) - 2
    search.ended = "budget" if session.budget.is_spent else "fix" if found.is_fix else "exhausted"
    names = [change.target or "" for change in found.changes] if found.is_fix else []
    if found.is_fix:  # only now: the pins are to blame even if it is unwise to put them back
        checker = FixProver(session, checks_for(session, suite))
        checker.find_cautions(found)
        checker.vet(found)
    if found.is_cut_short:
        search.ended = "budget"
        mark_unchecked([found])
    diagnosis = DiagnosisResult(fixes=[fix_of(found, None)], search=search)
    log.keep(bad, subject, diagnosis)
    log.results.culprits = [Culprit(name=name, good=was.get(name), bad=now.get(name)) for name in names]
    patch_file.write(session, [found] if found.is_fix else [], fixing, request.bad.requirements)
    if found.is_fix:
        add_library_change(session, [found], seconds_for_it(fixing.budget, session.budget.left), diagnosis)
        log.keep(bad, subject, diagnosis)
    return log.results


def for_its_pins(good: UserEnvironment) -> UserEnvironment:
    """Leave out a lock's own packages. Both ends run today's source, and an old lock may lie anywhere."""
    own = [line.name for line in good.freeze.unrebuildable if line.folder and line.name]
    return replace(good, skip=(*good.skip, *own)) if own else good


def _pins(session: Session, cell: Cell) -> dict[str, str]:
    assert isinstance(cell.environment, Recipe)
    return session.builder.locker.pins(cell.environment)


def _end(session: Session, cell: Cell) -> Judgement:
    result = looked_at(session, cell)
    if result.verdict in NOT_RUN:
        raise LabError(f"{cell.label.change or 'the bad freeze'} did not run: {result.error}")
    return result


def _faultiest(session: Session, cell: Cell, first: Judgement) -> Judgement:
    """Return the first run if it shows a fault. A race may need a few more, or as many as --repeat asks."""
    if faults_of(first):
        return first
    more = session.results(Run(cell, -n) for n in range(1, max(_TRIES_OF_THE_BAD_END, cell.sampling.samples)))
    return next((result for result in more if faults_of(result)), first)


def _baseline(cell: Cell, bad: Judgement, good: Judgement) -> Baseline | None:
    """Judge by the bad end's faults or, where it has none that a fix would, by a count that differs."""
    baseline = baseline_of(cell, bad)
    if baseline.oracle.judge(good).outcome == Outcome.CURED:
        return baseline
    criterion = ends.criterion_of(good, bad)
    is_an_improvement = not faults_of(good) or good.verdict != bad.verdict
    if criterion and is_an_improvement and not good.error:
        return Baseline(cell, bad, criterion.oracle)
    return None
