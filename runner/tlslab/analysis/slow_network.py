"""Reads what the server measured under `latency`, `slow-dns` and `dead-ipv6`."""

from typing import ClassVar, Self

from pydantic import BaseModel, ValidationError

from tlslab.results.model import Ledger


class _Figures(BaseModel):
    KEY: ClassVar[str]
    """Where the ledger's `injected` has them."""

    @classmethod
    def of(cls, ledger: Ledger) -> Self | None:
        """Return them, if the run had their injection."""
        figures = getattr(ledger.injected, cls.KEY, None)
        try:
            return None if figures is None else cls.model_validate(figures)
        except ValidationError:  # a later release wrote them
            return None


class Requests(BaseModel):
    requests: int
    each: int
    """The round trips of one, until its answer begins."""


class RoundTrips(_Figures):
    KEY = "round_trips"

    seconds: float
    """Of one."""
    new: Requests
    """The first requests of their connections."""
    pooled: Requests

    @property
    def total(self) -> int:
        return self.new.requests * self.new.each + self.pooled.requests * self.pooled.each

    @property
    def to_connect(self) -> int:
        """Those that a new connection adds to a request."""
        return max(0, self.new.each - 1)


class LookUps(_Figures):
    KEY = "look_ups"

    seconds: float
    """Of one."""
    at_once: int
    arrivals: list[float]
    """When the first 2000 reached the resolver, in Unix time."""


class Fallbacks(_Figures):
    """The connections over IPv4 that followed a try at the dead address, with the seconds since that."""

    KEY = "fallbacks"

    count: int
    least: float
    median: float


def has_delayed(ledger: Ledger) -> bool:
    """Check that one of these injections has kept the client waiting."""
    has_struck = bool(ledger.injected and ledger.injected.struck)
    return has_struck and any(kind.of(ledger) for kind in (RoundTrips, LookUps, Fallbacks))
