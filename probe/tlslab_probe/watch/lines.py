"""The sampler's totals for one line."""

import os

from tlslab_probe import costs, frames
from tlslab_probe.events import text
from tlslab_probe.type_names import Any  # noqa: F401

MAX_CHAINS = 100
MAX_TESTS = 20


class LineTotals(object):
    """The time spent on one of the user's lines in one state, by the chain of calls that led there."""

    def __init__(self, scheduler, state):
        # type: (str, str) -> None
        self.scheduler, self.state = scheduler, state
        self.seconds = self.longest = 0.0
        self.held = 0.0  # of computing, in CPU seconds, which a busy machine does not stretch
        self.reported = (0.0, False)
        self.count = 0
        self.in_unit = False
        self.tests = []  # type: list[str]
        self.chains = {}  # type: dict[Any, list[Any]]  # each holds [seconds, stack]
        self.holds_others = None  # type: bool | None
        self.unjudged = 0.0  # the seconds since the last answer that are not in `held`
        self.ask_again = self.search_cost = 0.0
        self.asked_in = 0  # the number of a turn
        self.turn = None  # type: Any
        self.in_turn = self.counted_in_turn = 0.0

    def add(self, turn, stack, seconds, cpu):
        # type: (int, list[Any], float, float) -> None
        if turn != self.turn:
            self.turn, self.in_turn, self.counted_in_turn = turn, 0.0, 0.0
            self.count += 1
        self.seconds += seconds
        self.in_turn += seconds
        counted = cpu if self.state == "computing" else seconds
        self.counted_in_turn += counted
        self.unjudged += counted
        self.longest = max(self.longest, self.in_turn)
        chain = frames.identity(stack)
        if chain in self.chains or len(self.chains) < MAX_CHAINS:
            self.chains.setdefault(chain, [0.0, stack])[0] += seconds

    def judge(self, answer):
        # type: (tuple[bool, bool] | None) -> None
        """Add the latest seconds to `held` if others were ready. With no new answer, the last one stands."""
        if answer:
            if self.holds_others is False:  # that stands for the turns in between
                self.unjudged = min(self.unjudged, self.counted_in_turn)
            self.holds_others, self.in_unit = answer
        if self.holds_others:
            self.held += self.unjudged
            test = text(os.environ.get("PYTEST_CURRENT_TEST", "")).rsplit(" (", 1)[0]
            if test and test not in self.tests and len(self.tests) < MAX_TESTS:
                self.tests.append(test)
        if answer or self.holds_others:
            self.unjudged = 0.0

    def figures(self):
        # type: () -> dict[str, Any]
        main_chain = max(self.chains.values(), key=lambda chain: chain[0])[1]
        names = ("scheduler", "state", "seconds", "held", "longest", "count", "in_unit", "tests")
        figures = dict((name, getattr(self, name)) for name in names)
        return dict(figures, site=costs.site_of(main_chain, whole=True))
