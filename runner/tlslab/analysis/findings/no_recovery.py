"""A client that did not recover from an outage: it lost slots of a pool, waits for good, or only fails."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pydantic import Field

from tlslab.analysis import sites
from tlslab.analysis import wait_wording as words
from tlslab.analysis.error_identity import error_type, is_timeout
from tlslab.analysis.injection_effects import InjectedError
from tlslab.analysis.outage import FailedTries, Outage, PoolSlots, Slot, outage_of
from tlslab.analysis.patch_authors import top_folder
from tlslab.analysis.stuck_calls import HOUR
from tlslab.analysis.typed_finding import Evidence, TypedFinding
from tlslab.base.text import plural
from tlslab.results.model import Frame, own_frame

LEAST_TRIES = 3
_LONG_TRYING = 600.0
"""A circuit breaker also fails requests without sending them, but not for this long."""
_CLIENTS = ("http", "httplib", "xmlrpc", "urllib3", "requests", "httpx", "httpcore", "aiohttp")
_MOST_LINES = 3


class NoRecovery(TypedFinding):
    KIND = "no-recovery"
    RANK = 4
    INJECTION = "outage"
    IS_FIXABLE = True
    QUOTES_ONLY_CODE = True

    pool: str = Field("", title="the pool")
    size: int = Field(0, title="slots")
    state: str = Field("", title="the state of the lost slots")
    made_stack: list[Frame] = Field([], title="where the pool was made")
    unclosed: bool = False
    """The slots are with responses that were neither read to the end nor closed."""
    partial: bool = False
    """The pool still serves requests."""

    @classmethod
    def find(cls, evidence: Evidence) -> list["NoRecovery"]:
        outage = outage_of(evidence.seen.ledger)
        if not outage or not outage.struck:
            return []
        pools = [pool for pool in evidence.seen.of(PoolSlots) if not pool.is_replaced]
        found = []
        if outage.healed_for is not None:
            found = [one for pool in pools for one in _of_pool(pool, outage, evidence.seen.timed_out)]
            found.sort(key=lambda one: one.partial)
            found = found or [*_stuck_clients(evidence, outage), *_endless_wait(evidence, outage)]
        found += [one for pool in pools for one in _overflows(pool, outage)]
        first_at_each_line: dict[str, NoRecovery] = {}
        for one in found:
            first_at_each_line.setdefault(str(own_frame(one.stack)), one)
        return list(first_at_each_line.values())


def _of_pool(pool: PoolSlots, outage: Outage, was_ended: bool) -> Iterator[NoRecovery]:
    spoiled = [slot for slot in pool.slots if slot.is_due_to(outage)]
    lost = [slot for slot in spoiled if slot.holder == "nobody"]
    if spoiled and (fate := _fate_of_later_requests(pool, outage, was_ended)):
        slots = [*spoiled, *(slot for slot in pool.slots if slot not in spoiled)]
        taken = {1: "Its one slot is", 2: "Both its slots are"}.get(pool.size, f"All {pool.size} slots are")
        text = f"After the server healed, {fate} at {_named(pool)}. {taken} held{_by_whom(slots)}"
        return _findings(pool, spoiled, text)
    if lost and pool.last_began >= outage.heals_at:
        text = (
            f"The outage cost {_named(pool)} {len(lost)} of its {plural(pool.size, 'slot')} for good. "
            f"{'It is' if len(lost) == 1 else 'They are'} held{_by_whom(lost)} "
            "Further outages would take the rest."
        )
        return _findings(pool, lost, text, is_partial=True)
    return iter(())


def _overflows(pool: PoolSlots, outage: Outage) -> Iterator[NoRecovery]:
    """Yield a pool that gained slots, and raised an error for that. Before the healing it is a remark."""
    surplus = [slot for slot in pool.surplus if slot.began < outage.felt_until]
    if not (surplus and pool.overflowed_at):
        return
    is_late = pool.overflowed_at >= outage.heals_at
    text = (
        f"{'After the server healed' if is_late else 'In the outage'}, requests failed with FullPoolError at "
        f"{_named(pool)}. {plural(len(surplus), 'request')} at {sites.quoted(surplus[0].stack)} had been "
        "interrupted while waiting for a slot, and gave back one that they had never taken."
    )
    for found in _findings(pool, surplus, text, is_partial=True):
        found.remark = not is_late
        yield found


def _fate_of_later_requests(pool: PoolSlots, outage: Outage, was_ended: bool) -> str:
    """Say what became of the requests at a pool whose slots will not come back. Else return ""."""
    holders = {slot.holder for slot in pool.slots}
    is_stalled = any(not wait.gave_up and wait.seconds >= HOUR for wait in outage.waits)
    if pool.taken < pool.size or ("request" in holders and not is_stalled):
        return ""
    is_certain = holders == {"nobody"}
    refused = sum(at >= outage.heals_at for at in pool.refusals)
    if refused and (is_certain or pool.last_began >= outage.heals_at):
        return f"{plural(refused, 'request')} gave up waiting"
    if pool.waiting and (is_certain or (was_ended and outage.silent >= HOUR) or is_stalled):
        line = f" from {sites.line_of(pool.waiting_stack)}" if own_frame(pool.waiting_stack) else ""
        return f"{plural(pool.waiting, 'request')}{line} waited without end"
    return ""


def _named(pool: PoolSlots) -> str:
    package, name = pool.thing.partition(".")[0], pool.thing.rpartition(".")[2]
    made = f", made at {pool.made[-1]}" if pool.made else ""
    package = "urllib3" if ".urllib3." in pool.thing else package  # requests once had a copy
    owner = "" if package == "__main__" else f"{package}'s "
    return f"{owner}{name} ({pool.setting} = {pool.size}{made})"


def _by_whom(slots: Sequence[Slot]) -> str:
    """Return the rest of a sentence that ends in "held", and one on the state of the connections."""
    groups: dict[str, list[Slot]] = {}
    for slot in slots:
        groups.setdefault(_holders([slot]), []).append(slot)
    told = [f"{len(alike)} by {_holders(alike)}" for alike in list(groups.values())[:_MOST_LINES]]
    text = f": {'; '.join(told)}." if len(groups) > 1 else f" by {_holders(slots)}."
    states = " or ".join(dict.fromkeys(slot.state for slot in slots if slot.state))
    return f"{text} The pool lists {'it' if len(slots) == 1 else 'them'} as {states}." if states else text


def _holders(alike: Sequence[Slot]) -> str:
    """Name what holds these slots, which one line took in one way."""
    slot, line = alike[0], sites.quoted(alike[0].stack)
    noun = f"{slot.status} response" if slot.status else "request"
    who = f"{noun}s" if alike[1:] else f"a {noun}"
    if slot.holder == "request":
        return f"{who} at {line}, still waiting for the server"
    if slot.status:
        return (
            f"{who} from {line}, {'still open' if slot.holder == 'response' else 'dropped and never closed'}"
        )
    ending = "cancelled" if "Cancel" in (slot.error or "") else f"ended by {slot.error}"
    return f"{who} at {line}, {ending} and never cleared away"


def _findings(
    pool: PoolSlots, slots: Sequence[Slot], text: str, is_partial: bool = False
) -> Iterator[NoRecovery]:
    """Yield a finding for each line that lost slots, since each needs a fix. The first has the text."""
    lines = Counter(_line(slot) for slot in slots)
    for number, (line, count) in enumerate(lines.most_common(_MOST_LINES)):
        own = [slot for slot in slots if _line(slot) == line]
        stack = max((slot.stack for slot in pool.slots + pool.surplus if _line(slot) == line), key=len)
        told = f"More slots of {_named(pool)} are held{_by_whom(own)}" if number else text
        figures = {"made_stack": pool.made, "state": own[0].state, "unclosed": any(one.status for one in own)}
        yield NoRecovery.model_validate(
            {"text": told, "stack": stack, "count": count, "pool": pool.thing, "size": pool.size}
            | {name: value for name, value in (figures | {"partial": is_partial}).items() if value}
        )


def _line(slot: Slot) -> str:
    return str(sites.line_of(slot.stack))


def _stuck_clients(evidence: Evidence, outage: Outage) -> Iterator[NoRecovery]:
    """Yield the lines that failed in the outage, and whose later requests all failed without being sent."""
    unheard_from = outage.heals_at + max(0, (outage.healed_for or 0) - outage.silent)
    for line in [] if outage.arrived_after else evidence.seen.of(FailedTries):
        times = [at for at in line.times if at > unheard_from]
        if len(times) < LEAST_TRIES or (line.first_at > outage.felt_until and not outage.status):
            continue
        is_the_clients = any(
            top_folder(at).rstrip("2") in _CLIENTS for at in line.raised if at.owner != "script"
        )
        if (is_the_clients and not is_timeout(line.error)) or times[-1] - unheard_from >= _LONG_TRYING:
            before = f", after one had ended in {line.first_error}" if line.first_error != line.error else ""
            text = (
                f"After the server healed, no request reached it. Each one at {sites.quoted(line.stack)} "
                f"failed with {line.error} before it was sent{before}."
            )
            yield NoRecovery(text=text, stack=line.stack, count=len(times))


def _endless_wait(evidence: Evidence, outage: Outage) -> Iterator[NoRecovery]:
    """Yield a wait for what the outage left taken: a lock, a semaphore, or the queue of a dead worker."""
    seen = evidence.seen
    is_at_rest = seen.timed_out and outage.silent >= HOUR and all(wait.gave_up for wait in outage.waits)
    if outage.arrived_after or not is_at_rest:
        return
    waits = [wait for wait in evidence.result.awaited if not wait.moment and own_frame(wait.stack)]
    died = next(
        (error for error in seen.of(InjectedError) if error.source in ("thread", "greenlet", "future")), None
    )
    failed = next((line.stack for line in seen.of(FailedTries)), [])
    for wait in waits:
        is_for_a_worker = died and wait.kind == "queue" and wait.method in ("put", "join")
        if wait.kind in ("pool", "lock", "semaphore") or is_for_a_worker:
            text = (
                f"After the server healed, no request reached it: {wait.who} waited without end"
                f"{words.where(wait)} {words.what_for(wait)}."
            )
            if died:
                text += f" A worker had ended with {error_type(died.text)} at {sites.quoted(died.stack)}."
            elif failed:
                text += f" A request at {sites.quoted(failed)} had failed in the outage."
            yield NoRecovery(text=text, stack=died.stack if died else wait.stack, count=wait.count)
            return
