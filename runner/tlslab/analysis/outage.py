"""Reads what the server and the probe report of an outage. All times are on the client's wall clock."""

from typing import Literal

from pydantic import Field, ValidationError

from tlslab.execution.events import Event, Part
from tlslab.execution.observation import Observation
from tlslab.results.model import Frame, InjectedWait, Ledger

_SLACK = 0.1


class Outage(Part):
    """The server's report."""

    struck: int
    heals_at: float
    status: int | None = None
    """What it answered until it healed. None if it was silent."""
    healed_for: float | None = None
    """The seconds from then to the run's end. None if the run ended first."""
    arrived_after: int = 0
    silent: float = 0
    waits: list[InjectedWait] = Field([])
    lost_slots: int = 0
    """Those that it cost for good, even if the run ended too early for a finding."""
    last_round: "Outage | None" = None
    """The run with an error status, if neither it nor this one has a fault."""

    @property
    def felt_until(self) -> float:
        """When the last request that it did not answer had been given up, at the latest."""
        return self.heals_at + max((wait.seconds for wait in self.waits if wait.gave_up), default=0) + _SLACK


def outage_of(ledger: Ledger) -> Outage | None:
    """Return the report, or None if the run had no outage or sent no request."""
    try:
        return Outage.model_validate(ledger.injected.model_dump()) if ledger.injected else None
    except ValidationError:
        return None


class Slot(Part):
    """A taken slot of a pool, with the request that took it."""

    began: float
    holder: Literal["request", "response", "nobody"]
    """Who can give it back: a request that goes on, or a response that the script still has."""
    status: int | None = None
    error: str | None = None
    state: str = ""
    """The library's word for the connection's state."""
    stack: list[Frame] = Field([])

    def is_due_to(self, outage: Outage) -> bool:
        if self.status:
            return self.status == outage.status and self.began < outage.heals_at
        return self.began < (outage.heals_at if self.holder == "request" else outage.felt_until)


class PoolSlots(Event):
    """A pool at its end, or when it began to refuse every request."""

    KIND = "pool-slots"
    at: float
    thing: str
    setting: str
    size: int
    made: list[Frame] = Field([])
    taken: int
    slots: list[Slot]
    """The oldest of those that are taken."""
    surplus: list[Slot] = Field([])
    """The requests that gave back a slot which they had not got."""
    overflowed_at: float | None = None
    """When it last raised an error for having too many."""
    waiting: int = 0
    waiting_stack: list[Frame] = Field([])
    refusals: list[float] = Field([])
    """When the latest requests failed with no slot, since its last answer."""
    last_began: float = 0
    is_replaced: bool = False
    """The script went on with a new pool."""


class FailedTries(Event):
    """The requests of one line that raised."""

    KIND = "failed-tries"
    stack: list[Frame]
    first_error: str
    first_at: float
    times: list[float]
    """Of the latest."""
    error: str
    raised: list[Frame] = Field([])
    """The frame that raised the last error."""


def lost_slots(seen: Observation) -> int:
    """Count the slots that an outage cost, and that nobody can give back."""
    outage = outage_of(seen.ledger)
    slots = [slot for pool in seen.of(PoolSlots) if not pool.is_replaced for slot in pool.slots]
    return sum(slot.holder == "nobody" and slot.is_due_to(outage) for slot in slots) if outage else 0


def has_recovered(before: Ledger, after: Ledger) -> bool:
    """Check that a changed run did better than a faulty one, in the same kind of outage.

    A larger pool lets a short script end before it is exhausted, and a script that ends sooner shows less.
    """
    was, now = outage_of(before), outage_of(after)
    now = now.last_round if now and was and now.status != was.status else now
    if not (was and now) or now.lost_slots:
        return False
    reached = now.struck + now.arrived_after
    return reached > was.struck + was.arrived_after or bool(was.lost_slots and now.arrived_after)
