"""The cause of a hang: what the call was waiting for, and who held it."""

from collections.abc import Iterator, Sequence

from tlslab.analysis import sites, wait_chains
from tlslab.analysis import wait_wording as words
from tlslab.analysis.awaited import FOR_ANOTHER, OF_THE_NETWORK, Awaited
from tlslab.analysis.error_identity import error_type
from tlslab.analysis.findings.blocking import Blocking
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.wait_chains import Chain
from tlslab.results.model import Cause

RANK = 10
MOST_LINKS = 3
_SHARED = ("shared-object", "shared-connection")


def explain(run: Judgement) -> Cause | None:
    chain = wait_chains.leading_chain(run)
    if not chain or not any(wait.kind not in ("", "join") for wait in chain.waits):
        return _of_joins(chain, run)
    last = chain.waits[-1]
    if last.kind in OF_THE_NETWORK and any(found.kind in _SHARED for found in run.findings):
        return None  # another reader may have taken the answer
    sentences = [*_told(chain, run)]
    if not chain.is_deadlock:
        sentences += _who_else(chain, run)
    return Cause(text=" ".join(sentences), stack=last.stack)


def _of_joins(chain: Chain | None, run: Judgement) -> Cause | None:
    """Explain threads that wait for each other's end. Any other chain of joins says nothing."""
    if not (chain and chain.is_deadlock):
        return None
    return Cause(text=" ".join(_told(chain, run)), stack=chain.waits[0].stack)


def _told(chain: Chain, run: Judgement) -> Iterator[str]:
    """Yield a sentence for each wait, and then why the last one lasted."""
    waits = list(chain.waits)
    if chain.is_deadlock:
        yield "It is a deadlock."
        links = list(zip(waits, [*waits[1:], waits[0]], strict=True))[: MOST_LINKS + 1]
        yield from (_waiting(wait, holder) for wait, holder in links)
        return
    while waits[0].kind == "join" and waits[1:]:
        del waits[0]
    waits = waits[-MOST_LINKS:]
    yield from (_waiting(wait, holder) for wait, holder in zip(waits, [*waits[1:], None], strict=True))
    yield from _why(waits[-1], run)


def _waiting(wait: Awaited, holder: Awaited | None) -> str:
    subject = f"{words.capitalized(wait.who)} {'was' if wait.count == 1 else 'were'}"
    if not wait.kind:
        return f"{subject} at {sites.quoted(wait.stack)}{words.in_library(wait)}."
    text = f"{subject} waiting{words.where(wait)}"
    if holder and wait.kind == "join":
        return f"{text} for {holder.who} to end."
    return f"{text} {words.what_for(wait)}{_held_by(wait, holder) if holder else ''}."


def _held_by(wait: Awaited, holder: Awaited) -> str:
    who = holder.who if holder.count == 1 or wait.kind == "semaphore" else f"one of {holder.who}"
    if holder is wait:
        who = "it" if wait.count == 1 else "they" if wait.kind == "semaphore" else "one of them"
    if wait.kind == "future":
        return f", which {who} had to give"
    again = " already" if holder is wait else ""
    return f", which {who} had{again} taken at {wait.taken}" if wait.taken else f", which {who}{again} held"


def _why(wait: Awaited, run: Judgement) -> Iterator[str]:
    yield from words.details(wait, wait_chains.at_the_hang(run), run.server)
    if wait.unanswered is not None and wait.timeout and wait.unanswered > 1.5 * wait.timeout:
        timeout = words.seconds(wait.timeout)
        yield f"The socket's timeout of {timeout} had not ended the wait{words.in_library(wait)}."
    elif wait.kind in OF_THE_NETWORK and wait.has_no_timeout:
        yield "The socket has no timeout."
    if wait_chains.is_brief(wait, run):
        yield f"One such sleep does not explain why the server had heard nothing for {run.server.idle:.0f} s."
    if wait.is_unstarted and wait.thing.startswith("concurrent."):
        yield "No worker had begun that job."
    line = sites.line_of(wait.stack)
    if any(str(sites.line_of(found.stack)) == str(line) for found in Blocking.faults_among(run.findings)):
        yield "That call does not give way, so no other greenlet or task of its thread could run."


def _who_else(chain: Chain, run: Judgement) -> Iterator[str]:
    """Say what the others did, where the wait is for one of them and none is known to be it."""
    last = chain.waits[-1]
    has_no_holder = last.kind == "pool" and not last.unreturned
    if not (last.kind in FOR_ANOTHER or wait_chains.is_brief(last, run) or has_no_holder):
        return
    others = [wait for wait in wait_chains.at_the_hang(run) if not _leads_into(wait, chain.waits, run)]
    if meanwhile := wait_chains.best_chain([wait for wait in others if wait.kind != "join"], run):
        first, *rest = _told(meanwhile, run)
        yield " ".join([f"Meanwhile {first[:1].lower()}{first[1:]}", *rest])
    elif last.kind == "pool":
        yield "No other call was seen to use the pool, so its connections had been taken and not given back."
        if run.error_source == "request":
            line = sites.line_of(run.error_stack)
            yield f"Earlier, a request at {line} had failed with {error_type(run.error)}."
    elif last.kind in FOR_ANOTHER and not last.is_unstarted:
        is_alone = all(
            _leads_into(wait, chain.waits, run) or wait.kind == "scheduler" for wait in run.awaited
        )
        yield "No other thread, greenlet or task " + (
            "was left to end that wait." if is_alone else "was running your code, except to wait for others."
        )
    if run.error and run.error_source != "request":
        failed = "the script" if run.error_source == "script" else f"a {run.error_source}"
        yield f"Earlier, {failed} had failed with {error_type(run.error)} at {sites.quoted(run.error_stack)}."


def _leads_into(wait: Awaited, told: Sequence[Awaited], run: Judgement) -> bool:
    """Check that a wait has been told of, or only waits for one that has."""
    return any(one is other for one in wait_chains.chain_from(wait, run).waits for other in told)
