"""Connections that waited out a dead IPv6 address, before they tried IPv4."""

from pydantic import Field

from tlslab.analysis import sites
from tlslab.analysis.findings.blocking import Blocking
from tlslab.analysis.look_up_queue import LookUp
from tlslab.analysis.slow_network import Fallbacks
from tlslab.analysis.typed_finding import Evidence, TypedFinding
from tlslab.execution.events import Event

LITTLE_SECONDS = 0.9
"""Happy Eyeballs waits about 0.25 s, and a short connect timeout costs little more."""
KERNELS_PATIENCE = 2.9
"""The sandbox's kernel gives up after 3 s."""


class DeadConnect(Event):
    KIND = "dead-connect"
    site: int
    timeout: float | None
    """The socket's. An event loop's is 0."""


class LateFallback(Event):
    """An event loop connected elsewhere only once all its tries at the dead address had ended."""

    KIND = "late-fallback"


class DeadAddress(TypedFinding):
    KIND = "dead-address"
    RANK = 45
    WATCHERS = ("connections",)
    QUOTES_ONLY_CODE = True
    INJECTION = "dead-ipv6"
    IS_FIXABLE = True
    ONLY_SLOWS = True

    each: float = Field(0, title="lost by each connection")
    timeout: float | None = None
    """The connect timeout, if the socket had one."""

    @property
    def needs_fix(self) -> bool:
        """Another release may race the addresses, if a package connects on an event loop."""
        is_a_packages = any(at.owner == "package" and getattr(at, "coroutine", False) for at in self.stack)
        return super().needs_fix and is_a_packages

    @classmethod
    def find(cls, evidence: Evidence) -> list["DeadAddress"]:
        seen = evidence.seen
        lost, tries = Fallbacks.of(seen.ledger), seen.of(DeadConnect)
        if not (lost and lost.median >= LITTLE_SECONDS and _goes_in_turn(evidence, lost)):
            return []
        tries = [each for each in tries if each.timeout != 0] or tries
        places = [each.site for each in tries] or [each.site for each in seen.of(LookUp)]
        stack = sites.commonest_stack(seen, places)
        known = sites.stacks(seen)
        timeout = next((each.timeout for each in tries if known.get(each.site) == stack), 0)
        which = "The connection" if lost.count == 1 else f"Each of {lost.count} connections"
        text = f"{which}{f' from {sites.quoted(stack)}' if stack else ''} lost {sites.duration(lost.median)}"
        text += f" at the dead IPv6 address before it tried IPv4. {_elsewhere(lost.median, timeout)}"
        found = cls(
            text=f"{text} A client with Happy Eyeballs tries both, and loses about 0.25 s.",
            stack=stack,
            seconds=round(lost.count * lost.median, 4),
            count=lost.count,
            each=lost.median,
        )
        if timeout:
            found.timeout = timeout
        return [found]


def _goes_in_turn(evidence: Evidence, lost: Fallbacks) -> bool:
    """Check that the client waits for each try to end, since a busy machine delays Happy Eyeballs too."""
    if tries := evidence.seen.of(DeadConnect):
        return any(each.timeout != 0 for each in tries) or bool(evidence.seen.of(LateFallback))
    # It connects in C. Only the end of the try, or a loop that stood still, can take that long each time.
    return lost.least >= KERNELS_PATIENCE and not Blocking.find(evidence)


def _elsewhere(lost: float, timeout: float | None) -> str:
    """Say what a connection loses where the kernel is as patient as usual."""
    if lost < KERNELS_PATIENCE or (timeout and timeout <= lost):
        return "That is its connect timeout."
    if timeout:
        whole = f"its connect timeout of {timeout:g} s" if timeout < 120 else "about two minutes"
    else:
        whole = "about two minutes" + ("" if timeout is None else ", or a timeout that is set around it")
    return f"The lab cuts that wait short: elsewhere it is {whole}."
