"""Says in a sentence what a client refused in a TLS handshake."""

import re
from collections.abc import Sequence

from tlslab.analysis.judgement import Judgement
from tlslab.analysis.refusals import Refusal, openssl_of, refusals_in

_REFUSED = {
    Refusal.RENEGOTIATION: "refused a server that lacks secure renegotiation",
    Refusal.SMALL_DH: "refused the server's Diffie-Hellman key as too small",
    Refusal.WEAK_SIGNATURE: "refused the server's signature, whose algorithm it holds too weak",
    Refusal.WEAK_KEY: "refused a key in the server's certificates as too small",
    Refusal.VERSION: "agreed with the server on no version of TLS that it could use",
    Refusal.STRICT_CHECK: "refused the server's certificates under its strict X.509 checks",
    Refusal.COMMON_NAME: "refused the server's certificate, in which it found no name that fits the host",
    Refusal.PARTIAL_CHAIN: "refused the server's chain, since the CA that it trusts there is no root",
    Refusal.NO_ISSUER: "refused the server's certificate, since it found no chain to a CA that it trusts",
    Refusal.CERTIFICATE: "refused the server's certificate, and gave no reason",
    Refusal.HANDSHAKE: "had its handshake ended by the server, which gave no reason",
}
_WRONG_NAME = re.compile(r"hostname .* (doesn't match|mismatch)|hostname mismatch", re.IGNORECASE)
_CHECK = re.compile(r"certificate verify failed: ([a-z][a-z -]+[a-z])", re.IGNORECASE)


def refused(run: Judgement, errors: Sequence[str]) -> str | None:
    """Return the sentence for the errors of one chain, or None if they show no refusal."""
    text = "\n".join(errors)
    if _WRONG_NAME.search(text) and run.server.sni and not any(each.name for each in run.server.sni):
        return (
            "The client sent no server name (SNI), and refused the certificate that it got as another host's."
        )
    found = [each for each in refusals_in(run.but(error=text, findings=(), failure=None)) if each in _REFUSED]
    if "alert internal error" in text.lower().replace("_", " "):  # a server may send that for any reason
        found = [Refusal.HANDSHAKE]
    if found:
        what = _REFUSED[found[0]]
    elif check := _CHECK.search(text):
        what = f"refused the server's certificate: {check[1]}"
    else:
        return None
    version = ".".join(map(str, openssl_of(run)))
    return f"The client{f', with OpenSSL {version},' if version else ''} {what}."
