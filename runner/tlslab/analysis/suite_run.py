"""One run of the user's own tests: which passed, and how the command ended."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from tlslab.base.masking.secrets import redact
from tlslab.execution.events import Event, ProbeWarning
from tlslab.execution.observation import Observation

THE_COMMAND = ""
"""In place of a test's name: the whole command, which passes if its exit status is 0."""
_QUOTED_LINES = 3
_LONGEST_LINE = 200


class _Test(Event):
    KIND = "suite-test"
    name: str
    outcome: str


class _Runner(Event):
    KIND = "suite-runner"


class _Python(Event):
    KIND = "suite-python"
    other: str = ""
    """Its path, unless it is the cell's own."""


class _Copy(Event):
    KIND = "suite-copy"
    name: str
    path: str


@dataclass(frozen=True)
class SuiteRun:
    failure: str = ""
    """How the command ended, unless it succeeded: "ends with status 1", for example."""
    passed: frozenset[str] = frozenset()
    failed: frozenset[str] = frozenset()
    skipped: frozenset[str] = frozenset()
    has_runner: bool = False
    """pytest or unittest ran, so that what passed is known test by test."""
    is_cut_short: bool = False
    seconds: float = 0
    last_words: str = ""
    """The end of its output on one line, masked."""
    other_python: str = ""
    """The Python that ran the tests, if that was not the cell's."""
    other_copies: tuple[tuple[str, str], ...] = ()
    """Each edited file of which another version was imported, with that one's path."""

    @classmethod
    def of(cls, seen: Observation, limit: float) -> Self:
        tests, ending = seen.of(_Test), seen.ending
        failed, skipped, passed = (
            frozenset(test.name for test in tests if test.outcome == outcome and test.name)
            for outcome in ("failed", "skipped", "passed")
        )
        failure = f"ends with status {ending.status}" if ending.status else ""
        if is_cut_short := seen.timed_out or seen.stopped:
            failure = f"does not end within its limit of {limit:.0f} s"
        elif ending.signal:
            failure = f"is ended by {ending.signal}"
        return cls(
            failure,
            passed - failed - skipped,
            failed,
            skipped - failed,
            bool(tests or seen.of(_Runner)),
            is_cut_short,
            ending.seconds,
            _last_words(seen),
            _other_python(seen.of(_Python), {test.pid for test in tests}),
            tuple(sorted({(copy.name, copy.path) for copy in seen.of(_Copy)})),
        )

    @property
    def passes(self) -> frozenset[str]:
        """The tests that passed, with `THE_COMMAND` if that did."""
        return self.passed if self.failure else self.passed | {THE_COMMAND}

    @cached_property
    def _cases_passed(self) -> Counter[str]:
        return Counter(_without_parameters(name) for name in self.passed)

    def still_passes(self, name: str, earlier: "SuiteRun") -> bool:
        """Check a test that passed in an earlier run.

        Its parameters may hold a port or a time. So one that is gone passes if as many of its cases do.
        """
        if name in self.passes or name in self.failed or name in self.skipped:
            return name in self.passes
        test = _without_parameters(name)
        return test != name and self._cases_passed[test] >= earlier._cases_passed[test]


def _without_parameters(name: str) -> str:
    return name.partition("[")[0]


def _last_words(seen: Observation) -> str:
    lines = [" ".join(line.strip("=-_! \t").split()) for line in redact(seen.output, True).splitlines()]
    quoted = [line[:_LONGEST_LINE] for line in lines if line][-_QUOTED_LINES:]
    hints = [warning.text.removesuffix(".") for warning in seen.of(ProbeWarning)]
    return " | ".join([*quoted, *hints[:1]])


def _other_python(pythons: list[_Python], testing: set[int]) -> str:
    """Return the Python of the processes that ran tests, or else of all, if none was the cell's own."""
    paths = [python.other for python in pythons if python.pid in testing] or [one.other for one in pythons]
    return paths[0] if paths and all(paths) else ""
