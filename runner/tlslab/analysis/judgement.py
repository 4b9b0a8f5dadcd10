"""The judgement of a run: what the oracle, the search and the fixes read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Self

from tlslab.analysis.awaited import Awaited
from tlslab.analysis.failure import Failure
from tlslab.analysis.made import Making
from tlslab.execution.behaviour import Behaviour
from tlslab.execution.events import Link, Swallowed
from tlslab.results import model
from tlslab.results.model import Frame
from tlslab.spec.cell import Value


@dataclass(frozen=True, kw_only=True)
class Judgement(Value):
    """What one run showed, or several samples of one cell. `but` gives a changed copy.

    It has no name, since equal cells share their runs. results/model.py describes each field that is stored.
    """

    # How it ended
    verdict: str
    error: str | None = None
    error_source: str | None = None
    error_stack: list[Frame] = field(default_factory=list)
    exit_status: int | None = None
    last_words: Sequence[str] = ()
    hang_stacks: Sequence[list[Frame]] = ()
    hang_owners: Sequence[str] = ()
    failure: Failure | None = None
    awaited: Sequence[Awaited] = ()
    findings: Sequence[model.Finding] = ()
    warnings: Sequence[str] = ()
    output: str = ""
    log: str | None = None

    # What it ran in
    settings: model.Settings = field(default_factory=model.Settings)
    backend: str | None = None
    lock: str | None = None
    python: str | None = None
    openssl: str | None = None
    cryptography_openssl: str | None = None
    packages: dict[str, str] = field(default_factory=dict)
    conflicts: Sequence[str] = ()

    # What it did
    server: model.Ledger = field(default_factory=model.Ledger)
    load: model.LoadResult | None = None
    classes: model.Classes = field(default_factory=model.Classes)
    attempts: int | None = None
    ca_loads: int | None = None
    contexts: int | None = None
    reached: Sequence[str] = ()
    unverified: bool = False
    leaks_judged: bool = False
    activity: model.Activity | None = None
    opened: Sequence[str] | None = None
    """The user's files that it read, if those were noted."""
    behaviour: Behaviour | None = field(default=None, repr=False, compare=False)
    """What a fix must leave as it is. It holds secrets, so it is never stored."""

    # What the timeline watcher saw
    timeline: Sequence[model.Rebinding] | None = None
    unpatched: Sequence[model.Unpatched] = ()
    stale: Sequence[model.Stale] = ()
    modules: Sequence[str] = ()
    """The names of those that were imported."""
    lines_run: dict[str, frozenset[int]] | None = None
    """Of each of the user's files that ran, or None if that is unknown."""
    makings: Sequence[Making] = ()

    # What it cost
    seconds: float | None = None
    cpu_seconds: float | None = None
    fastest_cpu_seconds: float | None = None
    parts: dict[str, model.Timing] = field(default_factory=dict)
    notes: dict[str, float | str] = field(default_factory=dict)
    profiles: dict[str, list[str]] = field(default_factory=dict)
    samples: Sequence[model.Sample] = ()
    comparison: model.Comparison | None = None

    @property
    def earlier_exceptions(self) -> Sequence[Link | Swallowed]:
        """Those that led to its error."""
        return self.failure.leading_to(self.error) if self.failure else ()

    @property
    def inner_error(self) -> str | None:
        """Its error, or the first member if that is a group, as a task group or a nursery raises."""
        named = self.failure.named(self.error) if self.failure else None
        members = list(takewhile(lambda link: link.relation == "member", named.chain if named else ()))
        return members[-1].text if members else self.error

    def with_warnings(self, *texts: str) -> Self:
        return self.but(warnings=[*self.warnings, *texts])
