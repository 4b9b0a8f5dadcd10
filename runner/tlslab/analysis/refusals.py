"""Reads from a failed run what the client and the server did not agree on."""

import re
from enum import Enum, auto

from tlslab.analysis.error_identity import is_timeout
from tlslab.analysis.findings.handled_error import HandledError
from tlslab.analysis.judgement import Judgement
from tlslab.base.text import version_numbers
from tlslab.results.model import BROKEN, CellResult, Verdict


class Refusal(Enum):
    RENEGOTIATION = auto()
    SMALL_DH = auto()
    WEAK_SIGNATURE = auto()
    WEAK_KEY = auto()
    VERSION = auto()
    STRICT_CHECK = auto()
    COMMON_NAME = auto()
    PARTIAL_CHAIN = auto()
    NO_ISSUER = auto()
    CERTIFICATE = auto()
    """It failed its check for no given reason, as pyOpenSSL and old versions of OpenSSL report it."""
    HANDSHAKE = auto()
    """The server ended the handshake, and did not say what it lacked."""
    STALLED_HELLO = auto()
    RAGGED_END = auto()
    FORBIDDEN = auto()
    """The handshake passed, and the answer was 401 or 403."""
    STALE_CONNECTION = auto()


# pyOpenSSL gives only OpenSSL's reason, and Python gives both that and its code.
_TEXTS = {
    Refusal.RENEGOTIATION: r"unsafe legacy renegotiation disabled",
    Refusal.SMALL_DH: r"dh key too small",
    Refusal.WEAK_SIGNATURE: r"wrong signature type|digest algorithm too weak|ca md too weak",
    Refusal.WEAK_KEY: r"(ee|ca) (certificate )?key too (weak|small)",
    Refusal.VERSION: r"alert protocol version|unsupported protocol(?! scheme| ['\"])|wrong ssl version"
    r"|legacy sigalg|no protocols available|alert insufficient security|ssl routines.*internal error"
    r"|ssl: internal error",
    Refusal.STRICT_CHECK: r"missing (authority|subject) key identifier|not marked critical"
    r"|does not include key usage|key usage keycertsign|path length given without|empty subject alternative",
    Refusal.COMMON_NAME: r"hostname mismatch|no appropriate subjectaltname",
    Refusal.PARTIAL_CHAIN: r"unable to get issuer certificate",
    Refusal.NO_ISSUER: r"unable to get local issuer certificate|unable to verify the first certificate",
    Refusal.CERTIFICATE: r"certificate verify failed(?!:)",
    Refusal.HANDSHAKE: r"alert handshake failure|alert insufficient security|no shared cipher",
    Refusal.FORBIDDEN: r"\b40[13]\b.{0,30}(forbidden|unauthorized)",
}
# These come after a handshake that passed, so no rule of TLS need be behind them.
AFTER_THE_HANDSHAKE = (Refusal.FORBIDDEN, Refusal.STALE_CONNECTION)
_HUNG_UP = re.compile(
    r"unexpected eof|eof occurred|has been closed \(eof\)|connection ?reset|remote ?disconnected"
    r"|badstatusline|server ?disconnected|broken ?pipe|read error|readerror|econnreset"
)
_OF_A_HANDSHAKE = re.compile(r"handshake|start_tls|wrap_socket|_create_connection")
_FIRST_WITH_LARGE_HELLO = (3, 5)


def refusals_in(result: Judgement | CellResult) -> list[Refusal]:
    """Return what the run's errors, caught ones too, may mean. Most failures mean none of these."""
    if result.verdict not in BROKEN:
        return []
    errors = _errors(result)
    text = "\n".join(errors).lower().replace("_", " ")
    if named := [refusal for refusal, pattern in _TEXTS.items() if re.search(pattern, text)]:
        return named
    is_in_handshake = _is_in_handshake(result, text)
    if result.verdict == Verdict.HANG or any(map(is_timeout, errors)):
        is_large = openssl_of(result) >= _FIRST_WITH_LARGE_HELLO
        return [Refusal.STALLED_HELLO] if is_in_handshake and is_large else []
    if not _HUNG_UP.search(text):
        return []
    if is_in_handshake:
        return [Refusal.HANDSHAKE]
    is_ragged = "eof" in text or (uses_pyopenssl(result) and "read error" in text)
    return [Refusal.RAGGED_END, Refusal.STALE_CONNECTION] if is_ragged else [Refusal.STALE_CONNECTION]


def _errors(result: Judgement | CellResult) -> list[str]:
    if isinstance(result, CellResult):
        behind = [result.cause.text] if result.cause else []
    else:
        behind = [error.text for error in result.failure.behind(result.error)] if result.failure else []
    return [result.error or "", *behind, *(caught.error for caught in HandledError.among(result.findings))]


def _is_in_handshake(result: Judgement | CellResult, errors: str) -> bool:
    """Check whether the server's ledger, the errors or their stacks place the failure in a handshake."""
    if result.server.connections and not result.server.handshakes and result.settings.proto != "http":
        return True
    caught = HandledError.among(result.findings)
    stacks = [result.error_stack, *result.hang_stacks, *(finding.stack for finding in caught)]
    functions = [frame.function for stack in stacks for frame in stack]
    return any(map(_OF_A_HANDSHAKE.search, [errors, *functions]))


def uses_pyopenssl(result: Judgement | CellResult) -> bool:
    return "PyOpenSSL" in (result.classes.ssl_context or "") or bool(result.classes.pyopenssl_connection)


def openssl_of(result: Judgement | CellResult) -> tuple[int, ...]:
    """Return the version of the OpenSSL that made the connections, or () if it is not known."""
    return version_numbers((result.cryptography_openssl if uses_pyopenssl(result) else result.openssl) or "")
