"""A cell's verdict in words, with the figures of the run that gave it."""

from tlslab.analysis.stuck_calls import HOUR
from tlslab.analysis.traffic import refusal
from tlslab.base.text import plural
from tlslab.reports import format, injection, load
from tlslab.results.model import BROKEN, NOT_RUN, SLOW, CellResult, Verdict, own_frame

_UNCAUGHT_IN = {"greenlet": " in a greenlet", "thread": " in a thread", "process": " in a child process"}


def has_probe(cell: CellResult) -> bool:
    return cell.ca_loads is not None


def is_attached(cell: CellResult) -> bool:
    """Check for a running process that was only looked at: the lab saw neither its start nor its end."""
    return "attached" in cell.notes and not has_probe(cell)


def sentence(cell: CellResult) -> str:
    return f"{_name(cell)} {predicate(cell)}"


def _name(cell: CellResult) -> str:
    if is_attached(cell):
        pid = cell.notes["attached"]
        return f"Process {int(pid) if isinstance(pid, float) else pid}"
    return "The run in your environment" if cell.id == "doctor" else cell.id


def predicate(cell: CellResult) -> str:
    """Return what follows the cell's name: one or more sentences."""
    if cell.verdict in NOT_RUN:
        return f"did not run: it is {cell.verdict}."
    if cell.load and cell.verdict == Verdict.ERROR and cell.error_source == "service":
        return load.failure(cell, cell.load)
    of_injection = [] if cell.verdict in BROKEN else injection.sentences(cell)
    of_load = load.sentence(cell, cell.load) if cell.load and not _was_waited_out(cell) else None
    return " ".join(filter(None, [_verdict(cell), *of_injection, of_load]))


def _was_waited_out(cell: CellResult) -> bool:
    """Check for a hang that was established on the moved clock."""
    injected = cell.server.injected
    if not (injected and cell.verdict == Verdict.HANG):
        return False
    return max([injected.silent, *(wait.seconds for wait in injected.waits if not wait.gave_up)]) >= HOUR


def _verdict(cell: CellResult) -> str:
    if is_attached(cell):
        return f"was watched from outside{f' for {format.seconds(cell.seconds)}' if cell.seconds else ''}."
    if cell.verdict in (Verdict.CONCURRENT, *SLOW):
        return _overlap(cell)
    if cell.verdict == Verdict.OK and injection.fails_requests(cell):
        return f"is ok under {cell.settings.inject}."
    if cell.verdict == Verdict.OK:
        return _ok(cell)
    if _was_waited_out(cell):
        return f"hangs under {cell.settings.inject}: it had not ended with its clock moved by an hour."
    if cell.verdict == Verdict.ERROR:
        return _error(cell)
    if cell.verdict == Verdict.HANG:
        done = "answered its load" if cell.load else "ended"
        return f"hangs: it had not {done} {_at_timeout(cell)}, and {_traffic(cell)}."
    if cell.verdict == Verdict.CRASH:
        return f"crashes{f' with {cell.error}' if cell.error else ''}{_place(cell)}."
    if cell.verdict == Verdict.INCONCLUSIVE:
        if not cell.server.requests:
            why = refusal(cell.server) or "no request reached the lab's server"
            return f"is inconclusive: {why}."
        return f"is inconclusive: it was still making progress {_at_timeout(cell)}."
    return f"is {cell.verdict}."


def _overlap(cell: CellResult) -> str:
    server = cell.server
    if not server.requests:
        return f"is {cell.verdict}."
    seconds = server.seconds
    if seconds is None and len(server.spans) == server.requests:
        seconds = max(span.end for span in server.spans)
    took = "arrived" if seconds is None else f"took {format.seconds(seconds)}"
    peak = server.peak_in_flight if server.timed_peak is None else server.timed_peak
    at_once = "one at a time" if peak == 1 else f"at most {peak} at a time"
    sentences = [f"is {cell.verdict}: {plural(server.requests, 'request')} {took}, {at_once}."]
    if format.is_gate_peak(cell):
        sentences.append(
            f"In a second run, where the server held its answers back, the peak was {server.gate_peak}."
        )
    if cell.verdict == Verdict.PARTIAL and server.stayed_alone:
        sentences.append(
            f"{server.alone} of the {server.delayed} delayed requests were alone at the server, and when "
            "another run held some of those back, no other request came."
        )
    elif cell.verdict == Verdict.PARTIAL and cell.settings.overlap and cell.settings.count:
        sentences.append(f"The declared count is {cell.settings.count} at once.")
    return " ".join(sentences)


def _ok(cell: CellResult) -> str:
    server = cell.server
    was_stopped = cell.exit_status is None and cell.attempts is not None
    ran = "raised no error that the lab saw before it was stopped" if was_stopped else "ran to its end"
    if not server.requests:
        return f"{ran}." if was_stopped else f"{ran}, and the lab saw no error."
    requests = plural(server.requests, "request")
    if server.answered < server.requests:
        return f"{ran}. The lab's server answered {server.answered} of its {requests}."
    return f"{ran}, with {requests} to the lab's server."


def _error(cell: CellResult) -> str:
    error = format.first_line(cell.error or "an error")
    if error.startswith("exit status"):
        return format.full_stop(f"ends with {error}")
    if error == refusal(cell.server):
        return f"fails: {error}. The script itself ended normally."
    said = format.full_stop(error)
    if cell.error_source == "request":
        return f"had a request fail{_place(cell)} with {said} {_ending(cell)}"
    if cell.error_source == "future":
        raised = f", raised{_place(cell)}" if _place(cell) else ""
        return f"left an error unread in a future or a task{raised}: {said}"
    return f"fails{_UNCAUGHT_IN.get(cell.error_source or '', '')}{_place(cell)} with {said}"


def _ending(cell: CellResult) -> str:
    if cell.exit_status is None:
        return "The error was caught."
    ended = "normally" if cell.exit_status == 0 else f"with exit status {cell.exit_status}"
    return f"The error was caught, and the script ended {ended}."


def _place(cell: CellResult) -> str:
    own = own_frame(cell.error_stack)
    return f" at {own}" if own else ""


def _at_timeout(cell: CellResult) -> str:
    return f"after {cell.settings.timeout:g} s" if cell.settings.timeout else "at the timeout"


def _traffic(cell: CellResult) -> str:
    server = cell.server
    if not server.requests:
        return refusal(server) or "no request had reached the lab's server"
    return f"the lab's server had answered {server.answered} of {plural(server.requests, 'request')}"
