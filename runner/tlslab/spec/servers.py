"""The catalog of server profiles, in words. `tlslab_server.profiles` has how each is made."""

import difflib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tlslab.base.errors import UsageError

ALL = "all"


@dataclass(frozen=True)
class ProfileDescription:
    name: str
    does: str
    """What the server does, as a clause after "a server that"."""
    error: str
    """What users see."""
    pattern: str
    """Matches that error, and its other wordings, in lower case and with spaces for underscores."""
    advice: str
    """What the server's owner should change."""
    variables: tuple[str, ...] = ()
    """Those that a client is given beside TLSLAB_CA. Each names a PEM file."""


_CUT_OFF = "eof occurred in violation of protocol"

_HANDSHAKE = (
    ProfileDescription(
        "no-reneg-info",
        "speaks TLS 1.2, and leaves renegotiation_info out of its hello",
        "[SSL: UNSAFE_LEGACY_RENEGOTIATION_DISABLED] unsafe legacy renegotiation disabled",
        "unsafe legacy renegotiation disabled",
        "Update the server's TLS library, or that of the proxy before it, to one with secure renegotiation "
        "(RFC 5746) or TLS 1.3.",
    ),
    ProfileDescription(
        "sha1-sig",
        "signs its TLS 1.2 key exchange with SHA-1",
        "[SSL: WRONG_SIGNATURE_TYPE] wrong signature type",
        "wrong signature type",
        "Update the server's TLS library, so that it signs with a hash that the client offers.",
    ),
    ProfileDescription(
        "dh1024",
        "has only Diffie-Hellman, of 1024 bits",
        "[SSL: DH_KEY_TOO_SMALL] dh key too small",
        "dh key too small",
        "Turn on ECDHE suites, or give the server Diffie-Hellman parameters of 2048 bits or more.",
    ),
    ProfileDescription(
        "dh1024-first",
        "prefers Diffie-Hellman of 1024 bits, but has ECDHE too",
        "[SSL: DH_KEY_TOO_SMALL] dh key too small",
        "dh key too small",
        "Put the ECDHE suites first, or give the server Diffie-Hellman parameters of 2048 bits or more.",
    ),
    ProfileDescription(
        "tls10",
        "speaks only TLS 1.0",
        "[SSL: TLSV1_ALERT_PROTOCOL_VERSION] tlsv1 alert protocol version",
        "alert protocol version|(ssl: |', ')unsupported protocol|legacy sigalg disallowed",
        "Turn on TLS 1.2 or later.",
    ),
    ProfileDescription(
        "rsa-kx",
        "speaks TLS 1.2 with only RSA key exchange",
        "[SSL: SSLV3_ALERT_HANDSHAKE_FAILURE] sslv3 alert handshake failure",
        "alert handshake failure",
        "Turn on ECDHE suites, which have forward secrecy.",
    ),
    ProfileDescription(
        "big-hello",
        "never answers a hello over 1400 bytes, as OpenSSL 3.5's post-quantum one is",
        "The handshake operation timed out, ReadTimeout, or a hang",
        "handshake operation timed out|ssl handshake is taking longer|hangs in do handshake",
        "Update the server, or the firewall before it, so that it reads a hello that spans several packets.",
    ),
    ProfileDescription(
        "pha",
        "asks for the client's certificate after the request, in TLS 1.3",
        "HTTP Error 403: Forbidden",
        "http error 403|403 client error|'403 forbidden'|403, message='forbidden'",
        "Ask for the client's certificate during the handshake, for the whole host and not for one path.",
        ("TLSLAB_CLIENT_CERT",),
    ),
)

_CERTIFICATE = (
    ProfileDescription(
        "rsa1024",
        "has a certificate with an RSA key of 1024 bits",
        "certificate verify failed: EE certificate key too weak",
        "ee certificate key too weak",
        "Reissue the certificate with an RSA key of 2048 bits or more, or an ECDSA key.",
    ),
    ProfileDescription(
        "sha1-cert",
        "has a certificate that is signed with SHA-1",
        "certificate verify failed: CA signature digest algorithm too weak",
        "signature digest algorithm too weak",
        "Have the certificate reissued, signed with SHA-256.",
    ),
    ProfileDescription(
        "no-aki",
        "has a certificate with no authority key identifier",
        "certificate verify failed: Missing Authority Key Identifier",
        "missing authority key identifier",
        "Have the certificate reissued with an authority key identifier, as RFC 5280 requires.",
    ),
    ProfileDescription(
        "cn-only",
        "has a certificate that names its host only as the common name",
        "certificate verify failed: Hostname mismatch, certificate is not valid for ...",
        "hostname mismatch|no appropriate subjectaltname",
        "Have the certificate reissued with the host's name as a subjectAltName.",
    ),
    ProfileDescription(
        "expired-cross",
        "also sends its root, cross-signed by an expired root that the client still trusts",
        "certificate verify failed, or: certificate has expired",
        r"certificate has expired|certificate verify failed(?![:\]])",
        "Stop sending the cross-signed root.",
    ),
    ProfileDescription(
        "no-intermediate",
        "sends its certificate without the intermediate that signed it",
        "certificate verify failed: unable to get local issuer certificate",
        r"unable to get local issuer certificate|certificate verify failed(?![:\]])",
        "Send the intermediate certificate after the server's own.",
        ("TLSLAB_INTERMEDIATE",),
    ),
)

_CLOSING = (
    ProfileDescription(
        "ragged-eof",
        "ends a body that has no length by closing, with no close_notify",
        "read error: unexpected eof while reading",
        "read error.*(unexpected eof|ssl routines)|krb5 s tkt nyv",
        "Send a Content-Length or chunks, or a close_notify before closing.",
    ),
    ProfileDescription(
        "hello-eof",
        "reads the hello, and closes",
        "[SSL: UNEXPECTED_EOF_WHILE_READING] EOF occurred in violation of protocol",
        rf"{_CUT_OFF}|connection has been closed \(eof\)|bad handshake.*unexpected eof|\[errno 0\] error",
        "Find out from the server's log, or the firewall's, why it drops this client.",
    ),
    ProfileDescription(
        "early-413",
        "answers a body over 100 KB with 413, and closes without reading it",
        "SSLEOFError: EOF occurred in violation of protocol, or Broken pipe",
        rf"(?<!reading\] ){_CUT_OFF}|(connection aborted|urlopen error|writeerror).*(broken pipe|epipe)",
        "Raise the limit on a body's size, or read the rest of a refused body before closing.",
    ),
    ProfileDescription(
        "idle-race",
        "closes a kept-alive connection just as its second request arrives",
        "RemoteDisconnected: Remote end closed connection without response",
        r"remotedisconnected|remote end closed connection|server ?disconnected|badstatusline\W+(\)|$)",
        "Keep idle connections open for longer than clients do, or answer with Connection: close.",
    ),
)

GROUPS = {"handshake": _HANDSHAKE, "certificate": _CERTIFICATE, "closing": _CLOSING}
PROFILES = {profile.name: profile for group in GROUPS.values() for profile in group}


def nearest_names(word: str, names: Collection[str], within: Sequence[str]) -> str:
    """Offer the names that resemble a word, and those of `within`. With none, offer all."""
    nearest = list(dict.fromkeys([*difflib.get_close_matches(word, names, cutoff=0.5), *within]))
    return f"The {'nearest' if nearest else 'choices'} are: {', '.join(nearest or names)}"


def checked_name(text: str, or_all: bool = False) -> str:
    """Return the name if a profile has it. Otherwise raise, with the nearest names."""
    if text in PROFILES or (or_all and text == ALL):
        return text
    if text == ALL:
        raise UsageError("--server all goes with run, repro and doctor. Name one profile here.")
    word = text.strip().lower()
    within = [name for name in PROFILES if len(word) > 1 and word in name]
    choices = nearest_names(word, PROFILES, within)
    raise UsageError(f"unknown server profile {text!r}. {choices}. `tlslab list --servers` describes them.")


def matching(error: str) -> list[ProfileDescription]:
    """Return the profiles against which clients get this error."""
    text = error.lower().replace("_", " ")
    return [profile for profile in PROFILES.values() if re.search(profile.pattern, text)]
