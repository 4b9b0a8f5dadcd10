"""Tells the failures that a seal causes from the user's own, and compares sealed runs with a real one."""

import errno
import os
import re
from dataclasses import replace

from tlslab.analysis import injected_faults
from tlslab.analysis.error_identity import error_type, mentions_a_refused_connection, steady_text
from tlslab.analysis.faults import fails_alike, faults_of
from tlslab.analysis.judgement import Judgement
from tlslab.execution.events import Error, ProbeWarning, Reached
from tlslab.execution.observation import Observation
from tlslab.results.model import BROKEN, NOT_RUN, own_frame

_ADVICE = "If it needs that, and repeating it is harmless, pass --allow-side-effects"
_TRIED = "It tried to reach "
_CAUSES = {
    os.strerror(errno.EXDEV): "A sealed run cannot rename across its layers, as out of /tmp.",
    os.strerror(errno.EOVERFLOW): "A sealed run cannot write to what another user or group owns.",
    "database disk image is malformed": (
        "A sealed run cannot share a SQLite database with a process that is writing to it, so its copy "
        "may be torn while yours is sound."
    ),
}
"""By the words of the error that each leads to."""
_OWN_LOOPBACK = (
    "A connection was refused, and a sealed run cannot reach a service on your machine's loopback."
)
_OF_A_NETWORK = re.compile(
    r"SSL|Certificate|URLError|HTTP|Connect|Protocol|Retry|[Tt]imeout|gaierror|OSError|IOError|\berror$"
)
"""Types of error that depend on the peer."""
_OF_THE_SYSTEM = re.compile(r"Errno|connect|refused|unreachable", re.IGNORECASE)


def as_sealed(seen: Observation) -> Observation:
    """Add a warning for each thing that the seal blocked. Its `Reached` events were only attempts."""
    said = "\n".join([seen.output, *(error.text for error in seen.of(Error))])
    texts = [f"{cause} {_ADVICE}." for words, cause in _CAUSES.items() if words in said]
    if tried := sorted({event.what for event in seen.of(Reached)}):
        texts.append(f"{_TRIED}{', '.join(tried)}, which a sealed run cannot. {_ADVICE}.")
    elif mentions_a_refused_connection(said) and not seen.ledger.uncalled:
        texts.append(f"{_OWN_LOOPBACK} {_ADVICE}, with --network host.")
    events = [event for event in seen.events if event["kind"] != Reached.KIND]
    return replace(seen, events=[*events, *({"kind": ProbeWarning.KIND, "text": text} for text in texts)])


def may_have_failed_by_the_seal(run: Judgement) -> bool:
    return run.verdict in BROKEN and any(_ADVICE in warning for warning in run.warnings)


def has_failed_by_the_seal(run: Judgement) -> bool:
    """Check whether the seal certainly caused the error, so that no change of the user's could cure it."""
    error = run.error or ""
    has_tried = any(text.startswith(_TRIED) for text in run.warnings)
    was_turned_away = has_tried and mentions_a_refused_connection(error)
    return may_have_failed_by_the_seal(run) and bool(was_turned_away or any(map(error.__contains__, _CAUSES)))


def shows_fault_of(real: Judgement, sealed: Judgement) -> bool:
    """Check whether a sealed run has the fault that the account of the real run leads with."""
    if sealed.verdict in NOT_RUN or (sealed.verdict in BROKEN) != (real.verdict in BROKEN):
        return False
    if real.verdict in BROKEN and not injected_faults.found_in(real):
        return _failed_alike(real, sealed)
    faults = faults_of(real)
    leading = faults[:2] if faults[0].kind == "slow" else faults[:1]
    return bool(faults_of(sealed)) and all(fault.is_in(sealed) for fault in leading)


def _failed_alike(real: Judgement, sealed: Judgement) -> bool:
    """Check for the same error, or one of its type at the same line of the user's.

    The text may quote data that the real run used up. But an error of the network or the system says little
    by its type, so its text must agree. If a real host caused it, the lab's server is no witness at all.
    """
    errors = [run.error or "" for run in (real, sealed)]
    is_of_a_network = bool(_OF_A_NETWORK.search(error_type(real.error)))
    if is_of_a_network and real.reached and not real.server.connections:
        return False
    if fails_alike(real, sealed):
        return True
    if steady_text(errors[0]) == steady_text(errors[1]):  # with another verdict
        return False
    if is_of_a_network or _OF_THE_SYSTEM.search(errors[1]) or error_type(errors[0]) != error_type(errors[1]):
        return False
    line = own_frame(real.error_stack)
    return line is not None and line == own_frame(sealed.error_stack)


def is_a_repeat_of(real: Judgement, sealed: Judgement) -> bool:
    """Check whether a sealed run may count as a sample beside the real one.

    One that had less to do, since the real run did the work, may not. Nor may a failure that would take the
    place of the real run's, or that the seal may have caused.
    """
    if sealed.verdict not in BROKEN:
        return sealed.verdict in NOT_RUN or sealed.server.requests >= real.server.requests
    if real.verdict in BROKEN:
        return _failed_alike(real, sealed)
    return not may_have_failed_by_the_seal(sealed)
