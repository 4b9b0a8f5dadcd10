"""Puts one wait into words, for the causes of a hang and of a timeout."""

import re
from collections.abc import Sequence

from tlslab.analysis import sites
from tlslab.analysis.awaited import OF_THE_NETWORK, Awaited
from tlslab.analysis.patch_authors import top_folder
from tlslab.base.text import plural
from tlslab.execution.events import Cancelled
from tlslab.results.model import Frame, Ledger, own_frame

_NETWORK = {
    "look-up": "for a name look-up",
    "connect": "for a connection to be set up",
    "handshake": "for a TLS handshake",
    "write": "to write to a socket",
    "read": "to read from a socket",
}
_AT_A_QUEUE = {"put": "for room in", "send": "for room in", "join": "for `task_done()` on every item of"}
_DAY = 86400
_AWAITS_AN_END = re.compile(r"^(join|wait|waitall|get|shutdown|__a?exit__|)$")
_BENEATH_A_CALL = ("gevent/", "eventlet/", "anyio/", "trio/")


def seconds(number: float) -> str:
    return f"{number / _DAY:.0f} days" if number >= 2 * _DAY else f"{round(number, 2):.10g} s"


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def in_function(frame: Frame) -> str:
    return f"`{frame.function}` at {frame}"


def where(wait: Awaited) -> str:
    """Return " at" and the user's line, or "" if the stack has none."""
    return f" at {sites.quoted(wait.stack)}" if own_frame(wait.stack) else ""


def what_for(wait: Awaited) -> str:
    """Return the words that follow "waiting"."""
    if wait.kind == "pool":
        return f"for a pool's connection ({wait.setting} = {wait.size} in {_class(wait)})"
    if wait.kind == "read" and wait.unanswered is not None:
        return "for the server's answer"
    if wait.kind in OF_THE_NETWORK:
        return _NETWORK[wait.kind]
    if wait.kind == "sleep":
        return f"in a sleep of {seconds(wait.seconds)}" if wait.seconds else "in a sleep"
    if wait.kind == "join" and wait.thing and not _AWAITS_AN_END.search(wait.method):
        return f"in `{wait.method}` of {_thing(wait)}"
    if wait.kind == "join":
        return f"for {_thing(wait)} to end" if wait.thing else "for others to end"
    if wait.kind == "queue":
        return f"{_AT_A_QUEUE.get(wait.method, 'for an item of')} {_thing(wait)}"
    return f"for the result of {_thing(wait)}" if wait.kind == "future" else f"for {_thing(wait)}"


def _class(wait: Awaited) -> str:
    return wait.thing.rpartition(".")[2].lstrip("_")


def _thing(wait: Awaited) -> str:
    """Name a lock or the like, with the line that made it, or the library's function that uses it."""
    noun = wait.kind if wait.kind == "lock" else _class(wait)
    text = f"the {noun} `{wait.name}`" if wait.name else f"{'an' if noun[:1] in 'AEIOU' else 'a'} {noun}"
    if wait.caller and wait.caller.owner != "script":
        return f"{text} in {in_function(wait.caller)}"
    return f"{text} (made at {wait.made})" if wait.made else text


def details(wait: Awaited, others: Sequence[Awaited], ledger: Ledger) -> list[str]:
    """Return the sentences that say why a sleep, a pool or the network kept the call waiting."""
    if wait.kind == "sleep":
        return _of_a_sleep(wait)
    if wait.kind == "pool":
        return of_a_pool(wait, others)
    if wait.unanswered is not None:
        lasted = sites.duration(wait.unanswered)
        if wait.port or sum(not span.answered for span in ledger.spans) == 1:
            request = "the request" if wait.count == 1 else "one of the requests"
            return [f"The server had had {request} for {lasted}, and had not finished its answer."]
        return [f"The oldest request that the server had not finished answering had been there for {lasted}."]
    if wait.is_answered:
        return ["The server had already answered every request that it got on that connection."]
    if wait.kind in ("handshake", "connect") and (count := ledger.handshake_ends.get("unfinished")):
        return [f"At the server, {plural(count, 'handshake')} had begun and not ended."]
    return []


def _of_a_sleep(wait: Awaited) -> list[str]:
    caller, own, said = wait.caller, own_frame(wait.stack), []
    is_a_librarys = bool(caller and caller.owner != "script")
    if is_a_librarys:
        asker = next((one for one in reversed(wait.library) if _asks_for_a_sleep(one)), caller)
        said += [f"{in_function(asker)} asked for it{_purpose(wait)}."] if asker else []
        said += _of_a_subclass(wait)
    if wait.is_for_retry_after:
        said.append(
            f"That is as long as the Retry-After header of the server's {wait.status or 'answer'} says."
        )
    elif wait.retry_after and wait.seconds is None:
        said.append(
            f"That code had a response whose Retry-After header asks for {seconds(wait.retry_after)}."
        )
    elif wait.status and _purpose(wait):
        said.append(f"The server had answered with status {wait.status}.")
    if is_a_librarys and own and "timeout=" in own.code and "wait_for(" not in own.code:
        said.append("The call's `timeout=` does not cover this sleep.")
    return said


def _of_a_subclass(sleep: Awaited) -> list[str]:
    """Name the sleeping object's class, if it is not from the package whose code sleeps."""
    module, code = sleep.thing.partition(".")[0], sleep.stack[-1]
    is_foreign = module and code.owner == "package" and module != top_folder(code)
    return [f"It did so as a method of {sleep.thing}."] if is_foreign else []


def _purpose(sleep: Awaited) -> str:
    """Say what a library sleeps for, as far as the names of its files and functions tell."""
    names = " ".join(f"{frame.file} {frame.function}" for frame in sleep.library).lower()
    if sleep.is_for_retry_after:
        return ""
    if re.search(r"back_?off", names):
        return ", as a back-off before another try"
    return ", as a pause before another try" if re.search(r"retr(y|ies)|tenacity", names) else ""


def _asks_for_a_sleep(frame: Frame) -> bool:
    """Tell the function that wants a pause from those that only carry it out."""
    is_plumbing = frame.owner == "stdlib" or frame.file.startswith(_BENEATH_A_CALL)
    return not is_plumbing and frame.function.strip("_") != "sleep"


def of_a_pool(pool: Awaited, others: Sequence[Awaited]) -> list[str]:
    """Say who has a pool's connections."""
    if pool.cancelled and pool.cancelled.count >= pool.kept:
        which = _some_connections(pool.unreturned, pool.size)
        verb = "was" if pool.unreturned == 1 else "were"
        return [f"{which} {verb} still held for {cancelled_requests(pool.cancelled)}."]
    if not pool.kept:
        return []
    which = _some_connections(pool.kept, pool.size)
    keepers = "was kept by a response that was" if pool.kept == 1 else "were kept by responses that were"
    lines = " and ".join(sites.quoted(one.stack) for one in pool.opened[:2] if one.stack)
    state = "still being read" if pool.is_read_by(others) else "neither read to the end nor closed"
    return [f"{which} {keepers} {state}" + (f", opened at {lines}." if lines else ".")]


def _some_connections(count: int, size: int) -> str:
    if size == 1:
        return "Its one connection"
    return f"All {size} of its connections" if count == size else f"Of its connections, {count}"


def cancelled_requests(cancelled: Cancelled) -> str:
    requests = "a request" if cancelled.count == 1 else "requests"
    at = f" at {sites.quoted(cancelled.stack)}" if cancelled.stack else ""
    return f"{requests} that had been cancelled{at}"


def in_library(wait: Awaited) -> str:
    """Return ", in" and the innermost function of a package that is neither a scheduler nor Python's own."""
    packages = (one for one in reversed(wait.library) if one.owner == "package")
    frame = next(
        (one for one in packages if not one.file.removeprefix("src/").startswith(_BENEATH_A_CALL)), None
    )
    return f", in {in_function(frame)}" if frame else ""
