"""The settings of each server profile. A profile copies a flaw of real servers; the default has none."""

from dataclasses import dataclass

from tlslab_server.certificates import Style


@dataclass(frozen=True)
class CurrentStack:
    """Settings that a current OpenSSL, the one in pyOpenSSL's wheel, still accepts."""

    only_version: int | None = None
    suites: str = "DEFAULT"


@dataclass(frozen=True)
class OldStack:
    """A TLS 1.2 server from before some parts of a hello were defined, so that it ignores them."""

    unknown_extensions: tuple[int, ...] = ()
    unknown_suites: tuple[int, ...] = ()
    key_exchanges: tuple[str, ...] = ("ecdhe_rsa",)
    """The preferred one first. Diffie-Hellman has 1024 bits."""


@dataclass(frozen=True)
class Profile:
    tls: CurrentStack | OldStack = CurrentStack()
    certificate: Style = Style()  # noqa: RUF009
    longest_hello: int | None = None
    """A longer one is never answered."""
    hangs_up_on_hello: bool = False
    asks_for_certificate: bool = False
    ends_by_closing: bool = False
    """A body has no length, and the connection's end has no close_notify."""
    refuses_large_bodies: bool = False
    drops_second_request: bool = False


_TLS_1_0, _TLS_1_2 = 0x0301, 0x0303
_SIGNATURE_ALGORITHMS, _SUPPORTED_VERSIONS, _RENEGOTIATION_INFO = 13, 43, 0xFF01
_RENEGOTIATION_SCSV = 0x00FF

PROFILES = {
    "no-reneg-info": Profile(OldStack((_RENEGOTIATION_INFO,), (_RENEGOTIATION_SCSV,))),
    "sha1-sig": Profile(OldStack((_SIGNATURE_ALGORITHMS, _SUPPORTED_VERSIONS))),
    "dh1024": Profile(OldStack(key_exchanges=("dhe_rsa",))),
    "dh1024-first": Profile(OldStack(key_exchanges=("dhe_rsa", "ecdhe_rsa"))),
    "tls10": Profile(CurrentStack(_TLS_1_0, "ECDHE+AES")),
    "rsa-kx": Profile(CurrentStack(_TLS_1_2, "kRSA+AES")),
    "big-hello": Profile(longest_hello=1400),
    "pha": Profile(asks_for_certificate=True),
    "rsa1024": Profile(certificate=Style(rsa_bits=1024)),
    "sha1-cert": Profile(certificate=Style(sha1=True)),
    "no-aki": Profile(certificate=Style(authority_key_id=False)),
    "cn-only": Profile(certificate=Style(alternative_names=False)),
    "expired-cross": Profile(certificate=Style(expired_cross=True)),
    "no-intermediate": Profile(certificate=Style(omits_intermediate=True)),
    "ragged-eof": Profile(ends_by_closing=True),
    "hello-eof": Profile(hangs_up_on_hello=True),
    "early-413": Profile(refuses_large_bodies=True),
    "idle-race": Profile(drops_second_request=True),
}
