"""What security a cure gives up, where its candidate does not say so itself.

A client that refuses something weak gets through only by accepting it, whichever change makes it do so.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from packaging.version import InvalidVersion, Version

from tlslab.analysis.judgement import Judgement
from tlslab.analysis.refusals import AFTER_THE_HANDSHAKE, Refusal, refusals_in, uses_pyopenssl
from tlslab.base.text import version_numbers
from tlslab.spec.change import Change, CodeFirst, SourceEdit, needs_building
from tlslab.spec.pins import changed_pins

RENEGOTIATION = (
    "it accepts a server without secure renegotiation (RFC 5746), so an attacker on the path "
    "may put data of their own in front of a request"
)
SMALL_KEYS = "it accepts keys as small as 1024 bits, which a well-funded attacker can break"
STRICT_CHECK = (
    "it accepts certificates that break RFC 5280's rules of form; the chain and the name are still checked"
)
COMMON_NAME = (
    "it accepts a certificate that has the host's name only as its common name; "
    "the chain and the name are still checked"
)
LARGE_HELLO = "it gives up post-quantum key exchange, so recorded traffic could be read one day"
RAGGED_END = "an answer without a length can be cut short by an attacker on the path, and look complete"

# For these, no cure is free.
_ALWAYS = {
    Refusal.RENEGOTIATION: RENEGOTIATION,
    Refusal.WEAK_SIGNATURE: "it accepts signatures made with SHA-1, which can be forged",
    Refusal.WEAK_KEY: SMALL_KEYS,
    Refusal.STRICT_CHECK: STRICT_CHECK,
}
_LOOSENS = re.compile(
    r"SECLEVEL=[01]|TLSv1(_1)?\b|set_ciphers\((?!.*!)|ciphers=(?!.*!)|CIPHERS\s*\+?=(?!.*!)"
    r"|set_ecdh_curve|checks_common_name|IGNORE_UNEXPECTED_EOF"
)
_OLD_VERSIONS = {"TLSv1", "TLSv1.1"}


def is_unavoidable(faulty: Judgement) -> bool:
    """Check whether only the server's owner can cure the fault without weakening anything."""
    return any(refusal in _ALWAYS for refusal in refusals_in(faulty))


def of_cure(before: Judgement, after: Judgement, changes: Sequence[Change]) -> str | None:
    """Say what the changes give up to get past a TLS refusal. None for any other fault."""
    refusals = [refusal for refusal in refusals_in(before) if refusal not in AFTER_THE_HANDSHAKE]
    if not refusals:
        return None
    costs = [_ALWAYS[refusal] for refusal in refusals if refusal in _ALWAYS]
    if old := sorted(_OLD_VERSIONS.intersection(after.server.tls_versions)):
        costs.append(f"it connects with {' and '.join(old)}, which has known attacks")
    if needs_building(changes) and (held := list(_held_back(before, after))):
        costs.append(
            f"it holds back {' and '.join(held)}, so every connection keeps the older TLS defaults, "
            "and goes without later security fixes"
        )
    if costs:
        return "; ".join(costs)
    if uses_pyopenssl(before) != uses_pyopenssl(after) and _is_about_policy(before, refusals):
        return "every connection gets the defaults of another TLS library, which accept what was refused"
    if any(map(_loosens, changes)):
        return "it loosens the client's TLS settings, to accept what was refused"
    return None


def _is_about_policy(before: Judgement, refusals: Sequence[Refusal]) -> bool:
    """Check that the client refused on purpose: it is not just too old, and did not build the wrong chain."""
    is_recent = version_numbers(before.openssl or "") >= (1, 1, 1)
    return is_recent and not {Refusal.PARTIAL_CHAIN, Refusal.NO_ISSUER}.issuperset(refusals)


def _held_back(before: Judgement, after: Judgement) -> Iterator[str]:
    runtimes = [("Python", before.python, after.python), ("OpenSSL", before.openssl, after.openssl)]
    for name, was, now in runtimes:
        if was and now and _release(now) < _release(was):
            yield name
    older = changed_pins(after.packages, before.packages)
    for name, now in changed_pins(before.packages, after.packages).items():
        with suppress(InvalidVersion):
            if now and (was := older[name]) and Version(now) < Version(was):
                yield name


def _release(text: str) -> tuple[tuple[int, ...], str]:
    """Order the releases of Python and OpenSSL, letters and all: 1.1.1d comes before 1.1.1e."""
    letters = re.search(r"\d\.\d+([a-z]+)\b", text)
    return version_numbers(text), letters[1] if letters else ""


def _loosens(change: Change) -> bool:
    lines = change.code.splitlines() if isinstance(change, CodeFirst) else []
    if isinstance(change, SourceEdit):
        added = set(change.after.splitlines()) - set(change.before.splitlines())
        lines = [line.decode(errors="replace") for line in added]
    return any(map(_LOOSENS.search, lines))
