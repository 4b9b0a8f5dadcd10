"""The cause of a timeout: what the call was waiting for when its time ran out."""

import itertools
from collections.abc import Iterator

from tlslab.analysis import sites, wait_chains
from tlslab.analysis import wait_wording as words
from tlslab.analysis.awaited import Awaited
from tlslab.analysis.findings.blocking import Blocking
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.wait_chains import Timeout
from tlslab.results.model import Cause, Frame, own_frame

RANK = 10


def explain(run: Judgement) -> Cause | None:
    if blocked := wait_chains.blocker_of(run):
        found, allowed = blocked
        ran_out = f"The timeout of {words.seconds(allowed)} ran out at {sites.quoted(run.error_stack)}"
        text = f"{ran_out}, with no request left unanswered. {found.text} That time counts too."
        return Cause(text=text, stack=found.stack)
    timeout = wait_chains.timeout_of(run)
    if not timeout or not _explains(timeout, run):
        return None
    stack = _whole_stack(timeout.wait, run.error_stack)
    ran_out = f"{_named(timeout)} ran out at {sites.quoted(stack)}"
    return Cause(text=" ".join(_sentences(ran_out, timeout, run)), stack=stack)


def _whole_stack(wait: Awaited, of_the_error: list[Frame]) -> list[Frame]:
    """Return the wait's stack. A cancelled task may not show its callers, and then the error's stack does."""
    own = own_frame(wait.stack)
    places = [str(frame) for frame in of_the_error if frame.owner == "script"]
    if not places or (own and str(own) not in places[:-1]):
        return wait.stack
    last = max(depth for depth, frame in enumerate(of_the_error) if frame.owner == "script")
    return of_the_error[: last + 1] + list(
        itertools.dropwhile(lambda one: one.owner == "stdlib", wait.library)
    )


def _explains(timeout: Timeout, run: Judgement) -> bool:
    """Check that the wait is the reason. A blocked scheduler lets any timeout run out."""
    wait = timeout.wait
    if wait.kind == "pool" and wait.unreturned:
        return True
    allowed, blocked = timeout.expiry.seconds, Blocking.faults_among(run.findings)
    is_the_servers = allowed and (wait.unanswered or 0) >= wait_chains.SENT_LATE * allowed
    if blocked and not is_the_servers:
        return False
    if wait.kind == "read":
        return wait.unanswered is not None
    # A resolver that gives up by itself may never have waited.
    return not (wait.kind == "look-up" and wait.stack[-1].code.startswith("raise"))


def _named(timeout: Timeout) -> str:
    expiry = timeout.expiry
    seconds = expiry.seconds or timeout.wait.timeout
    setting = f"`{expiry.setting}` " if expiry.setting else ""
    return f"The {setting}timeout of {words.seconds(seconds)}" if seconds else "A timeout"


def _sentences(ran_out: str, timeout: Timeout, run: Judgement) -> Iterator[str]:
    wait = timeout.wait
    if wait.kind == "pool":
        queued = f"the request was still in the queue {words.what_for(wait)}"
        yield f"{ran_out} while {queued}, and had not been sent."
    else:
        yield f"{ran_out} while the call was waiting {words.what_for(wait)}."
    yield from words.details(wait, timeout.others, run.server)
    if pool := timeout.queue:
        queue = f"{pool.who} {'was' if pool.count == 1 else 'were'} still in the queue {words.what_for(pool)}"
        yield f"The timeout also counts the time before a request is sent: {queue}."
    elif wait.kind in ("pool", "queue", "event", "future", "join") and not wait.unreturned:
        for other in [one for one in timeout.others if one.unanswered is not None][:1]:
            verb = "was" if other.count == 1 else "were"
            yield f"Meanwhile {other.who} {verb} waiting{words.where(other)} {words.what_for(other)}."
