"""Runs the cells of a grid, or recalls their runs, and names the outcome of each."""

import contextlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tlslab.analysis import findings
from tlslab.analysis.entries import entry_of
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.outcome import outcome_of
from tlslab.analysis.result import combined
from tlslab.base.threads import Once, in_background, parallel_map
from tlslab.engine.builder import CANNOT_RUN
from tlslab.engine.matrix.memory import Answer, Memory
from tlslab.engine.matrix.plan import Plan
from tlslab.engine.reproduction import looked_at
from tlslab.engine.session import Session
from tlslab.engine.shown_sources import shown_sources, withhold_ignored
from tlslab.results.model import HEALTHY, NOT_RUN
from tlslab.results.redaction import redacted
from tlslab.search.grids.space import Point
from tlslab.search.runner import Run, Watch
from tlslab.spec.cell import Cell

_CLOSE_LOOK = -1


@dataclass(frozen=True)
class Question:
    point: Point
    number: int
    """Which run of the cell it is, from 0. The one that explains a rule has a number of its own."""
    kinds: tuple[str, ...] = ()
    """The findings that count as outcomes. With any, the run is watched."""


class GridRuns:
    def __init__(self, session: Session, plan: Plan, memory: Memory, keeps_delay: bool) -> None:
        self._session = session
        self._plan = plan
        self._memory = memory
        self._keeps_delay = keeps_delay
        self._begun: Once[None] = Once()
        self.answers: dict[Question, Answer] = {}
        """Those that have come, even of a round that was cut short."""
        self.recalled: set[Question] = set()

    def cell(self, point: Point) -> Cell:
        cell = self._plan.cell(point)
        return cell if self._keeps_delay else cell.with_short_delay()

    def answer(self, questions: Sequence[Question], meanwhile: Sequence[Question] = ()) -> None:
        """Wait for the answers, and begin those of `meanwhile`. Raise OutOfTime if the budget ends first."""
        session = self._session
        if session.budget.is_spent:
            self._recall_all([*questions, *meanwhile])
        elif meanwhile:
            in_background(partial(self._wait_for, [*questions, *meanwhile]))
        if missing := [one for one in questions if one not in self.answers]:
            session.in_time(partial(self._wait_for, missing), session.budget)

    def _wait_for(self, questions: Sequence[Question]) -> None:
        parallel_map(self._answered, questions, self._session.runs.limits.most_running)

    def _answered(self, question: Question) -> None:
        self._begun(question, partial(self._answer, question))

    def start(self, question: Question) -> None:
        in_background(partial(self._answered, question))

    def _recall_all(self, questions: Iterable[Question]) -> None:
        for question in questions:
            self._recall(question, self._path(question))

    def _path(self, question: Question) -> Path | None:
        cell, is_unsealed = self.cell(question.point), self._session.runs.seals.record.side_effects_allowed
        with contextlib.suppress(*CANNOT_RUN):  # the run says why
            return self._memory.path(
                cell, question.number, question.kinds, cell.sampling.samples, is_unsealed
            )
        return None

    def _recall(self, question: Question, path: Path | None) -> bool:
        if answer := path and self._memory.recall(path):
            self.answers[question] = answer
            self.recalled.add(question)
        return bool(answer)

    def _answer(self, question: Question) -> None:
        self._session.cancellation.check()
        if question in self.answers or self._recall(question, path := self._path(question)):
            return
        cell = self.cell(question.point)
        run = self._judged(cell, question)
        self._session.builder.check_servers()
        self._session.cancellation.check()  # a run that was cut short says nothing of its cell
        entry = entry_of(cell, run)
        withhold_ignored(cell, entry)
        entry.sources = shown_sources(cell, entry) if question.number == _CLOSE_LOOK else {}
        self.answers[question] = answer = Answer(
            outcome=outcome_of(run, question.kinds), entry=redacted(entry)
        )
        if path and run.verdict not in NOT_RUN:
            self._memory.keep(path, answer)

    def _judged(self, cell: Cell, question: Question) -> Judgement:
        if question.number == _CLOSE_LOOK:
            return looked_at(self._session, cell)
        count, watch = cell.sampling.samples, Watch.FINDINGS if question.kinds else Watch.NOTHING
        first = question.number * count
        # A watched run with a number above 0 has no gate run, so these count downwards.
        runs = self._session.results(Run(cell, -number, watch) for number in range(first, first + count))
        return combined(runs) if runs[1:] else runs[0]


def close_look(point: Point) -> Question:
    """Return the question for a watched run, which gives a cell's cause."""
    return Question(point, _CLOSE_LOOK)


def faults_beside_health(answer: Answer) -> Collection[str]:
    """Return the kinds of fault that a close look found in a run with a healthy verdict."""
    found = findings.typed(answer.entry.findings) if answer.entry.verdict in HEALTHY else []
    return {one.kind for one in found if one.needs_fix}
