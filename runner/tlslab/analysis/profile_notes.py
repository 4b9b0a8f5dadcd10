"""What a result says of server profiles: which may reproduce its error, and what a profile did not test."""

from tlslab.analysis.findings.handled_error import HandledError
from tlslab.analysis.judgement import Judgement
from tlslab.results.model import HEALTHY, SLOW, CellResult
from tlslab.spec.servers import matching

PASSED = (*HEALTHY, *SLOW)
"""The verdicts of a run that no server broke, however its requests overlapped."""


def warnings(result: Judgement) -> list[str]:
    return [text for text in (_lookalikes(result), unexercised(result)) if text]


def _errors(result: Judgement) -> list[str]:
    """Return what went wrong, in the words that the catalog's patterns are for."""
    waits = [f"hangs in {stack[-1].function}" for stack in result.hang_stacks if stack]
    caught = [finding.text for finding in HandledError.among(result.findings)]
    return [result.error or "", *(one.text for one in result.earlier_exceptions), *waits, *caught]


def _lookalikes(result: Judgement) -> str | None:
    """Name the profiles that give an error which the script met at some other server."""
    if result.server.connections and not result.reached:
        return None
    found = dict.fromkeys(profile for error in _errors(result) for profile in matching(error))
    if not (profiles := [profile for profile in found if profile.name != result.settings.server]):
        return None
    choices = "; or ".join(f"`--server {one.name}` is a server that {one.does}" for one in profiles)
    return f"The lab may reproduce this error, with the script's requests pointed at TLSLAB_URL: {choices}."


def unexercised(result: Judgement | CellResult) -> str | None:
    """Say why a run tells nothing of the fault that its profile is for."""
    ledger = result.server
    statuses = {error.partition(" ")[0] for error in ledger.errors}
    passed = result.verdict in PASSED
    match result.settings.server:
        case "pha" if "403" in statuses:
            return (
                "This server answers 403 unless the client offers post-handshake authentication and has "
                "the certificate in the file TLSLAB_CLIENT_CERT."
            )
        case "early-413" if passed and "413" not in statuses:
            return "Untested: no request had a body over 100 KB, which this server refuses."
        case "idle-race" if passed and ledger.answered == ledger.requests:
            return "Untested: no connection was used for a second request, at which this server closes it."
        case str() if passed and not ledger.handshake_ends:
            return "Untested: the lab's server got no HTTPS connection, and a profile changes only HTTPS."
    return None
