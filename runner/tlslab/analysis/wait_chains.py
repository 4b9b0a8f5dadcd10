"""Chooses the waits that explain a hang or a timeout: the one that matters, and who kept it waiting."""

from collections.abc import Sequence
from dataclasses import dataclass

from tlslab.analysis.awaited import FOR_ANOTHER, OF_THE_NETWORK, Awaited, Expiry
from tlslab.analysis.error_identity import error_type, is_timeout
from tlslab.analysis.findings.blocking import Blocking
from tlslab.analysis.judgement import Judgement
from tlslab.results.model import Verdict, own_frame

SENT_LATE = 0.8
"""A request that the server had for less than this share of its timeout spent the rest elsewhere."""

_GIVES_UP = ("Empty", "Full", "EmptyPoolError")
_MAIN = ("the main thread", "the main greenlet", "the main task")
_LOCKS = ("lock", "semaphore")


@dataclass(frozen=True)
class Chain:
    """Waits of which each is ended by whoever has the next."""

    waits: Sequence[Awaited]
    is_deadlock: bool = False
    """The last waits for the first."""


@dataclass(frozen=True)
class Timeout:
    wait: Awaited
    expiry: Expiry
    others: Sequence[Awaited]
    """The waits for a pool or the network that were going on beside it."""

    @property
    def queue(self) -> Awaited | None:
        """The others' wait for a pool, if this request was sent so late that it had only part of its time."""
        sent_for, allowed = self.wait.unanswered, self.expiry.seconds
        if sent_for is None or not allowed or sent_for > SENT_LATE * allowed:
            return None
        line = str(own_frame(self.wait.stack))
        pools = [wait for wait in self.others if wait.kind == "pool"]
        return min(pools, key=lambda wait: str(own_frame(wait.stack)) != line, default=None)


def at_the_hang(run: Judgement) -> list[Awaited]:
    """Return the waits of a hang that are part of the user's work, and no library's housekeeping."""
    if run.verdict != Verdict.HANG:
        return []
    return [wait for wait in run.awaited if not wait.moment and _is_work(wait)]


def _is_work(wait: Awaited) -> bool:
    if wait.kind in ("scheduler", "idle"):
        return False
    is_a_request = wait.kind in ("pool", "handshake") or wait.unanswered is not None
    return bool(own_frame(wait.stack)) or is_a_request or wait.is_for_retry_after


def is_brief(wait: Awaited, run: Judgement) -> bool:
    """Check for a sleep that is too short to account for the server's silence, as in a loop that polls."""
    return wait.kind == "sleep" and wait.seconds is not None and wait.seconds < run.server.idle / 2


def _rank(wait: Awaited, run: Judgement) -> int:
    """Order waits by how much they explain, the most first."""
    reasons = (
        wait.kind == "pool" and wait.unreturned > 0,
        wait.is_for_retry_after,
        wait.unanswered is not None,
        wait.kind in OF_THE_NETWORK,
        wait.kind == "pool",
        wait.kind in _LOCKS,
        wait.kind == "sleep" and not is_brief(wait, run),
        wait.kind in FOR_ANOTHER and wait.kind != "join",
        True,
    )
    return reasons.index(True)


def chain_from(first: Awaited, run: Judgement) -> Chain:
    """Follow a wait to its holder, and on, until there is none or one recurs."""
    waits = [first]
    while holders := [run.awaited[position] for position in waits[-1].holders]:
        fresh = [one for one in holders if not any(one is earlier for earlier in waits)]
        if fresh:
            waits.append(min(fresh, key=lambda one: _rank(one, run)))
            continue
        cycle = waits[min(n for n, one in enumerate(waits) if any(one is holder for holder in holders)) :]
        return Chain(cycle, is_deadlock=True) if _is_deadlock(cycle, run) else Chain(waits)
    return Chain(waits)


def _is_deadlock(cycle: Sequence[Awaited], run: Judgement) -> bool:
    """Check that nobody outside the cycle can end one of its waits. Tasks at one line may join each other."""
    locks = [wait for wait in cycle if wait.kind in _LOCKS]
    holders = [run.awaited[position] for wait in locks for position in wait.holders]
    is_closed = all(any(holder is wait for wait in cycle) for holder in holders)
    return is_closed and (bool(locks) or all(wait.count == 1 for wait in cycle))


def best_chain(waits: Sequence[Awaited], run: Judgement) -> Chain | None:
    """Return a deadlock, or else the chain whose end explains the most. Of equals, the longest."""
    chains = [chain_from(wait, run) for wait in waits]
    return min(
        chains,
        key=lambda one: (not one.is_deadlock, _rank(one.waits[-1], run), -len(one.waits)),
        default=None,
    )


def leading_chain(run: Judgement) -> Chain | None:
    """Return the chain that explains a hang: the main thread's, unless that only waits for the others."""
    waits = at_the_hang(run)
    main = next((chain_from(wait, run) for wait in waits if wait.who in _MAIN), None)
    if not main or (main.waits[-1].kind == "join" and not main.is_deadlock):
        return best_chain(waits, run)
    if main.is_deadlock or main.waits[0].kind != "join":
        return main
    behind = (one for one in waits if one.kind != "join" and chain_from(one, run).waits[-1] is main.waits[-1])
    return best_chain(list(behind), run) or main


def timeout_of(run: Judgement) -> Timeout | None:
    """Return the wait that the run's error ended, if that error is a timeout's."""
    error = error_type(run.inner_error)
    if run.verdict != Verdict.ERROR or not (is_timeout(run.inner_error) or error.endswith(_GIVES_UP)):
        return None
    places = {str(frame) for frame in run.error_stack if frame.owner == "script"}
    ended = [wait for wait in run.awaited if wait.expiries and wait.kind]
    here = [wait for wait in ended if str(own_frame(wait.stack)) in places]
    alike = [wait for wait in ended if any(one.error == error for one in wait.expiries)]
    # Python 2 has no chain of exceptions, so there the wait is known only by its line.
    wait = next(
        iter([one for one in here if one in alike] or (alike if len(alike) == 1 else here[-1:])), None
    )
    if wait is None:
        return None
    expiry = max(wait.expiries, key=lambda one: (bool(one.seconds), one.error == error))
    return Timeout(
        wait, expiry, [one for one in run.awaited if one.moment == wait.moment and one is not wait]
    )


def blocker_of(run: Judgement) -> tuple[Blocking, float] | None:
    """Return another line that blocked the scheduler for half of the timeout, and the timeout's length.

    The server must have answered all that it got, or else it may have been the slow one.
    """
    if run.verdict != Verdict.ERROR or not is_timeout(run.inner_error):
        return None
    error = error_type(run.inner_error)
    ended = [(wait, one.seconds) for wait in run.awaited for one in wait.expiries if one.error == error]
    lengths = {seconds for wait, seconds in ended if seconds and wait.kind != "pool"}
    if len(lengths) != 1 or run.server.answered < run.server.requests:
        return None
    (allowed,), lines = lengths, {str(own_frame(wait.stack)) for wait, _ in ended}
    others = (one for one in Blocking.faults_among(run.findings) if str(own_frame(one.stack)) not in lines)
    return next(((one, allowed) for one in others if (one.longest or 0) >= allowed / 2), None)


def is_used_up(run: Judgement) -> bool:
    """Check for a pool that lost connections to cancellations, or all of them to unread responses."""
    if any(wait.cancelled for wait in run.awaited):
        return True
    pools = [wait for wait in run.awaited if wait.kind == "pool" and wait.kept >= wait.size]
    return any(
        not pool.is_read_by([one for one in run.awaited if one.moment == pool.moment]) for pool in pools
    )


def waits_only_on_own_code(run: Judgement) -> bool:
    """Check that a hang is wholly at locks, queues, events or sleeps which the user's own lines call.

    No release or setting ends such a wait. It is not so if anything failed or blocked a scheduler first.
    """
    waits = at_the_hang(run)
    has_another_reason = run.error or any(
        not found.remark and found.kind != "queueing" for found in run.findings
    )
    if has_another_reason or run.server.answered < run.server.requests:
        return False
    return any(wait.kind != "join" for wait in waits) and all(map(_is_own, waits))


def _is_own(wait: Awaited) -> bool:
    is_called_by_the_user = wait.caller is not None and wait.caller.owner == "script"
    if wait.kind == "future":  # a library may have made it
        return is_called_by_the_user and bool(wait.made or wait.holders or wait.is_unstarted)
    return wait.kind == "join" or (is_called_by_the_user and wait.kind in (*FOR_ANOTHER, "sleep"))
