"""A runner that starts no process: a function of the cell gives each result, and time is counted in runs."""

from concurrent.futures import Future
from dataclasses import replace

from judgements import judgement
from tlslab.analysis.oracle import Intent, Oracle
from tlslab.fixes.candidate import Candidate, CandidateSource, FaultContext
from tlslab.fixes.fix_search import FixSearch
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.problem import Problem
from tlslab.results.model import Ledger
from tlslab.search.runner import Runner
from tlslab.search.trials import Baseline
from tlslab.spec.cell import Cell, Label, Recipe
from tlslab.spec.change import Pin

CELL = Cell(Label("app.py"), Recipe("3.12"))


def result(verdict="ok", error=None, requests=3, **fields):
    server = Ledger(requests=requests, answered=requests)
    return judgement(verdict=verdict, error=error, server=server, **fields)


OK = result()
FAILED = result("error", "KeyError: 'primary'")
UNBUILT = result("unbuilt", "no such release")


class FakeRunner(Runner):
    def __init__(self, behave):
        self.made = []
        self._behave = behave
        super().__init__(clock=lambda: len(self.made))

    def _begin(self, run, unwanted):
        self.made.append(run)
        future = Future()
        future.set_result(self._behave(run.cell))
        return future

    def timed(self, cells):
        return [self._behave(cell) for cell in cells]

    @property
    def environments(self):
        return {run.cell.environment for run in self.made}


def pinned(cell):
    return set(cell.environment.install)


def pin(*texts, **fields):
    return Candidate(" ".join(texts), tuple(map(Pin, texts)), **fields)


def baseline(faulty=FAILED, cell=CELL):
    return Baseline(cell, faulty, Oracle.of(faulty, Intent()))


def searched(behave, listed=(), propose=None, faulty=FAILED, budget=10_000, observation="seen", **more):
    """Run a whole search. `propose` takes a FaultContext, as a source of candidates does."""
    runner = FakeRunner(behave)

    def observed(context):
        return (replace(one, observation=one.observation or observation) for one in propose(context))

    sources = [CandidateSource(observed, Priority(Tier.TLS_SETTING))] if propose else []
    problem = Problem(
        baseline(faulty),
        lambda cell, seen: FaultContext(cell, seen, {}),
        listed,
        budget=budget,
        sources=sources,
        **more,
    )
    search = FixSearch(runner, problem)
    search.run()
    return search, runner
