"""Runs as many of a grid's cells as its rules need, and records what is known however that ends."""

from collections.abc import Sequence
from dataclasses import dataclass

from tlslab.analysis.outcome import parts_of
from tlslab.base.text import plural
from tlslab.engine.matrix.grid_runs import GridRuns, Question, close_look, faults_beside_health
from tlslab.engine.matrix.plan import Plan
from tlslab.engine.session import Session
from tlslab.reports.matrix.account import Account, account_of, not_run, outcome_at, space_of
from tlslab.results.model import HEALTHY, NOT_RUN, CellResult, GridCell, Matrix
from tlslab.search.budget import OutOfTime
from tlslab.search.grids.exploration import Exploration
from tlslab.search.grids.fitting import majority
from tlslab.search.grids.space import Point
from tlslab.spec.shard import part_of

MOST_ENTRIES = 2000
"""Of the cells that ran, so many have an entry in `cells`. The grid has the verdicts of all."""
_MOST_EXPLAINED = 12


@dataclass
class Survey:
    session: Session
    plan: Plan
    runs: GridRuns
    matrix: Matrix
    runs_all: bool
    kinds: tuple[str, ...]
    """The findings that count as outcomes: those of --fail-on, or else those of the user's own cell."""

    def __post_init__(self) -> None:
        plan, shard = self.plan, self.matrix.shard
        points = plan.possible[part_of(shard)] if shard else plan.possible
        first = [plan.own_point] if plan.own_point and plan.own_point in points else []
        self._exploration = Exploration(space_of(self.matrix.axes, points), HEALTHY, self.runs_all, first)
        self._has_points = bool(points)
        self._asked: list[Question] = []
        self._looked_at: dict[str, Point] = {}

    def run(self) -> None:
        """Explore, and then watch one cell of each rule. Ctrl-C passes through, and `account` still holds."""
        self.matrix.ended = "interrupted"
        try:
            with self.session.progress.task("running", "the grid", status=self._status):
                if self._has_points:
                    self._explore()
                self.matrix.ended = "unsteady" if self._exploration.is_capped else "done"
                self.matrix.checked = self._exploration.checked
                self._explain()
        except OutOfTime:
            self.matrix.ended = "budget" if self.matrix.ended == "interrupted" else self.matrix.ended

    def _status(self) -> str:
        answered = sum(question in self.runs.answers for question in self._asked)
        return f"{answered} of {plural(len(self._asked), 'run')} so far"

    def _explore(self) -> None:
        points = self._exploration.next_runs()
        self.kinds = self.kinds or self._own_kinds(points)
        while points:
            questions = [
                Question(one, len(self._exploration.runs.get(one, ())), self.kinds) for one in points
            ]
            self._asked += questions
            self.runs.answer(questions)
            for question in questions:
                outcome = self.runs.answers[question].outcome
                self._exploration.record(question.point, outcome)
                self._begin_look(outcome, question.point)
            points = self._exploration.next_runs() or self._unconfirmed_nearest()

    def _own_kinds(self, first_round: Sequence[Point]) -> tuple[str, ...]:
        """Return the faults that two watched runs show beside a healthy verdict, in the user's own cell.

        A grid without that cell has its first stand in. The first round begins meanwhile, unwatched.
        """
        point = self.plan.own_point or self.plan.possible[0]
        self._asked = [Question(one, 0) for one in first_round]
        self.runs.answer([close_look(point)], meanwhile=self._asked)
        self._asked = []
        look = self.runs.answers[close_look(point)]
        self._looked_at[look.outcome] = point
        if not (kinds := tuple(sorted(faults_beside_health(look)))):
            return ()
        self.runs.answer([again := Question(point, 0, kinds)])
        verdict, cause = parts_of(self.runs.answers[again].outcome)
        return tuple(cause.split(", ")) if cause and verdict in HEALTHY else ()

    def _begin_look(self, outcome: str, point: Point) -> None:
        """Watch the first cell with each fault now, so that its rule need not wait for that at the end."""
        is_fault = outcome not in (*HEALTHY, *NOT_RUN)
        if is_fault and outcome not in self._looked_at and len(self._looked_at) < _MOST_EXPLAINED:
            self._looked_at[outcome] = point
            if not self.session.budget.is_spent:
                self.runs.start(close_look(point))

    def _unconfirmed_nearest(self) -> list[Point]:
        """Return the healthy cell nearest to the user's own, if it is only inferred."""
        if self.runs_all or self._exploration.is_capped or not any(axis.own for axis in self.matrix.axes):
            return []
        values = self.account().matrix.nearest_healthy
        point = values and tuple(axis.values.index(values[axis.name]) for axis in self.matrix.axes)
        return [point] if point and point not in self._exploration.runs else []

    def _explain(self) -> None:
        self.runs.answer([close_look(point) for point in self._looked_at.values()])
        account = self.account()
        points = {cell.cell: point for point, cell in zip(self.plan.points, account.grid, strict=True)}
        faults = [rule for rule in account.rules if outcome_at(rule) not in (*HEALTHY, *NOT_RUN)]
        self.runs.answer(
            [close_look(points[rule.example]) for rule in faults[:_MOST_EXPLAINED] if rule.example]
        )

    def account(self) -> Account:
        """State the rules for the answers so far."""
        answers = self.runs.answers.copy()
        answered: dict[Point, list[Question]] = {}
        for question in filter(answers.__contains__, self._asked):
            answered.setdefault(question.point, []).append(question)
        entries: dict[Point, CellResult] = {}
        outcomes = {point: [answers[one].outcome for one in asked] for point, asked in answered.items()}
        for point, asked in answered.items():
            usual = majority(outcomes[point], HEALTHY)
            look = answers.get(close_look(point))
            is_alike = look and (look.outcome == usual or (self.kinds and look.outcome == parts_of(usual)[0]))
            if look and is_alike:
                entries[point] = look.entry
            elif len(entries) < MOST_ENTRIES:
                entries[point] = answers[asked[outcomes[point].index(usual)]].entry
        grid = [self._cell(point, outcomes.get(point, []), entries.get(point)) for point in self.plan.points]
        return account_of(self.matrix, grid, [entries[point] for point in sorted(entries)])

    def _cell(self, point: Point, outcomes: list[str], entry: CellResult | None) -> GridCell:
        values = {axis.name: axis.values[index] for axis, index in zip(self.matrix.axes, point, strict=True)}
        cell = not_run(values, self.plan.impossible.get(point))
        if outcomes:
            cell.runs, cell.cell = outcomes, entry.id if entry else None
        return cell
