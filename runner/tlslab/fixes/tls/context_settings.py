"""The settings of an SSL context that may get past each refusal, the narrowest first."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tlslab.analysis.refusals import Refusal, openssl_of, refusals_in, uses_pyopenssl
from tlslab.fixes import weakening
from tlslab.fixes.edits.faulty_run import FaultyRun

INTERMEDIATE = "TLSLAB_INTERMEDIATE"


@dataclass(frozen=True)
class TlsSetting:
    """A change to an SSL context. In its code, `{context}` is that, and `{ssl}` and `{os}` are modules."""

    name: str
    weakens: str = ""
    exposure: int = 0
    lines: tuple[str, ...] = ()
    ciphers: tuple[str, ...] = ()  # words to add to the context's cipher list
    arguments: tuple[str, ...] = ()  # for create_urllib3_context: pyOpenSSL ignores what is set later
    why: str = ""  # for the comment on a setting that weakens nothing
    caution: str = ""
    refused: str = ""

    def __add__(self, other: "TlsSetting") -> "TlsSetting":
        return TlsSetting(
            f"{self.name}, {other.name}",
            "; ".join(filter(None, [self.weakens, other.weakens])),
            self.exposure + other.exposure,
            self.lines + other.lines,
            self.ciphers + other.ciphers,
            self.arguments + other.arguments,
        )


# Without RSA key exchange either, so that the server cannot fall back to what is worse.
_NO_DHE = TlsSetting(
    "leave out the DHE cipher suites",
    ciphers=("!kDHE", "!kRSA"),
    why="The server's DH group is too small, so have it choose ECDHE.",
)
_LEVEL_1 = TlsSetting("lower the security level to 1", weakening.SMALL_KEYS, 20, ciphers=("@SECLEVEL=1",))
_LEVEL_0 = TlsSetting(
    "lower the security level to 0",
    "it accepts keys of any size and signatures made with SHA-1, which can be broken or forged",
    50,
    ciphers=("@SECLEVEL=0",),
)
_CBC = "a CBC cipher suite with SHA-1, a design with a history of padding attacks"
_NO_SECRECY = "it gives up forward secrecy, so whoever gets the server's key can read recorded traffic"
_ECDHE_CBC = TlsSetting(
    "allow ECDHE with AES-CBC and SHA-1", f"it allows {_CBC}", 8, ciphers=("ECDHE+AES+SHA1",)
)
_RSA_GCM = TlsSetting("allow RSA key exchange", _NO_SECRECY, 25, ciphers=("kRSA+AESGCM",))
_RSA_CBC = TlsSetting(
    "allow RSA key exchange with AES-CBC",
    f"{_NO_SECRECY}, and it allows CBC cipher suites, a design with a history of padding attacks",
    33,
    ciphers=("kRSA+AES",),
)
_COMMON_NAME = TlsSetting(
    "match the certificate's common name",
    weakening.COMMON_NAME,
    5,
    ("{context}.hostname_checks_common_name = True",),
)
_LATE_CERTIFICATE = TlsSetting(
    "turn on post-handshake authentication",
    lines=("{context}.post_handshake_auth = True",),
    why="On TLS 1.3, the server asks for the client's certificate after the handshake.",
)
_INTERMEDIATE = TlsSetting(
    "add the missing intermediate certificate",
    lines=(f'{{context}}.load_verify_locations({{os}}.environ["{INTERMEDIATE}"])',),
    why="The server does not send its intermediate certificate.",
    caution=f"{INTERMEDIATE} is the lab's copy of it. Get yours from the CA that issued the server's "
    "certificate, and check it: from Python 3.13 on, it is trusted as a root is",
)
_FOR_ANY_CLIENT = {
    Refusal.SMALL_DH: [_NO_DHE, _LEVEL_1, TlsSetting(_NO_DHE.name, ciphers=("!kDHE",)) + _RSA_GCM, _LEVEL_0],
    Refusal.WEAK_KEY: [_LEVEL_1, _LEVEL_0],
}


def settings_for(run: FaultyRun) -> list[TlsSetting]:
    client = _SettingsForClient(run)
    found = [setting for refusal in refusals_in(run.result) for setting in client.against(refusal)]
    return sorted(dict.fromkeys(found), key=lambda setting: setting.exposure)


class _SettingsForClient:
    """The settings as this Python and this TLS library take them."""

    def __init__(self, run: FaultyRun) -> None:
        self._run = run
        self._openssl = openssl_of(run.result)
        self._is_pyopenssl = uses_pyopenssl(run.result)

    def against(self, refusal: Refusal) -> list[TlsSetting]:
        match refusal:
            case Refusal.RENEGOTIATION:
                name = "allow a server without secure renegotiation"
                option = self._bit("options", "OP_LEGACY_SERVER_CONNECT", "0x4", (3, 12))
                return [TlsSetting(name, weakening.RENEGOTIATION, 15, option)]
            case Refusal.WEAK_SIGNATURE:
                return [self._level_for_sha1()]
            case Refusal.VERSION:
                return list(self._old_protocols(("TLSv1_1", "TLSv1")))
            case Refusal.HANDSHAKE:
                dhe = TlsSetting("allow DHE", ciphers=("kDHE+aRSA+AES",)) + _LEVEL_1
                return [_ECDHE_CBC, dhe, _RSA_GCM, _RSA_CBC, *self._old_protocols(("TLSv1",))]
            case Refusal.STRICT_CHECK:
                return [self._not_strict()]
            case Refusal.COMMON_NAME:  # every other client does so already
                return [_COMMON_NAME] if self._run.version("urllib3") >= (2,) else []
            case Refusal.PARTIAL_CHAIN:
                return [self._partial_chain()]
            case Refusal.NO_ISSUER:
                return [*self._intermediate(), self._partial_chain()]
            case Refusal.CERTIFICATE:
                return [*self._intermediate(), *self._for_any_certificate()]
            case Refusal.STALLED_HELLO:
                return [self._small_hello()]
            case Refusal.RAGGED_END if self._openssl >= (3,):
                option = self._bit("options", "OP_IGNORE_UNEXPECTED_EOF", "0x80", (3, 10))
                return [TlsSetting("accept an end without close_notify", weakening.RAGGED_END, 10, option)]
            case Refusal.FORBIDDEN if self._shows_a_certificate() and not self._is_pyopenssl:
                return [_LATE_CERTIFICATE]
        return _FOR_ANY_CLIENT.get(refusal, [])

    def _bit(self, attribute: str, name: str, number: str, since: tuple[int, int]) -> tuple[str]:
        value = f"{{ssl}}.{name}" if self._run.python >= since else f"{number}  # {name}"
        return (f"{{context}}.{attribute} |= {value}",)

    def _level_for_sha1(self) -> TlsSetting:
        """Return the level that allows SHA-1, which OpenSSL 3 moved from 1 to 0."""
        if self._openssl >= (3,):
            return _LEVEL_0
        cost = f"it accepts signatures made with SHA-1, which can be forged; {_LEVEL_1.weakens}"
        return TlsSetting(_LEVEL_1.name, cost, 30, ciphers=_LEVEL_1.ciphers)

    def _old_protocols(self, versions: tuple[str, ...]) -> Iterator[TlsSetting]:
        """Yield each old version, also with the SHA-1 signatures and suites that it may need."""
        if self._run.python < (3, 7):
            return
        for minimum in map(self._minimum, versions):
            with_sha1 = minimum + self._level_for_sha1()
            for setting in [with_sha1] if self._openssl >= (3, 1) else [minimum, with_sha1]:
                yield from (setting, setting + _ECDHE_CBC, setting + _RSA_CBC)

    def _minimum(self, version: str) -> TlsSetting:
        number = "1.0" if version == "TLSv1" else "1.1"
        value = f"{{ssl}}.TLSVersion.{version}"
        lines: tuple[str, ...] = (f"{{context}}.minimum_version = {value}",)
        if () < self._run.version("httpx") < (0, 24):  # which turns them off by option as well
            lines += ("{context}.options &= ~({ssl}.OP_NO_TLSv1 | {ssl}.OP_NO_TLSv1_1)",)
        is_argument = self._is_pyopenssl and self._run.version("urllib3") >= (2,)
        return TlsSetting(
            f"allow TLS {number}",
            f"it allows TLS {number}, which is withdrawn and has known attacks",
            45 if version == "TLSv1" else 40,
            () if self._is_pyopenssl else lines,
            arguments=(f"ssl_minimum_version={value}",) if is_argument else (),
        )

    def _not_strict(self) -> TlsSetting:
        setting = TlsSetting("turn off the strict form checks of X.509", weakening.STRICT_CHECK, 5)
        if self._is_pyopenssl:
            return replace(setting, arguments=("verify_flags={ssl}.VERIFY_X509_PARTIAL_CHAIN",))
        return replace(setting, lines=("{context}.verify_flags &= ~{ssl}.VERIFY_X509_STRICT",))

    def _flag(self, name: str, number: str, since: tuple[int, int]) -> tuple[str]:
        if self._is_pyopenssl:  # urllib3's wrapper has no public way to the store
            return (f"{{context}}._ctx.get_cert_store().set_flags({number})  # {name}",)
        return self._bit("verify_flags", name, number, since)

    def _partial_chain(self) -> TlsSetting:
        return TlsSetting(
            "let a trusted intermediate end the chain",
            lines=self._flag("VERIFY_X509_PARTIAL_CHAIN", "0x80000", (3, 10)),
            why="The trusted certificate is an intermediate, and not a root.",
        )

    def _intermediate(self) -> list[TlsSetting]:
        if self._run.has_variable(INTERMEDIATE):
            return [_INTERMEDIATE]
        how = f"if the server leaves one out, get it from the issuing CA, and pass --env {INTERMEDIATE}=FILE"
        return [replace(_INTERMEDIATE, refused=how)] if self._run.result.reached else []

    def _for_any_certificate(self) -> Iterator[TlsSetting]:
        if self._openssl < (1, 1):
            yield TlsSetting(
                "look for the issuer among the trusted roots first",
                lines=self._flag("VERIFY_X509_TRUSTED_FIRST", "0x8000", (2, 7)),
                why="The server's own chain leads to a root that has expired.",
            )
        yield self._partial_chain()
        if self._is_pyopenssl and self._run.python >= (3, 13) and self._run.version("urllib3") >= (2, 4):
            yield self._not_strict()
        if self._openssl >= (1, 1):
            yield from (_LEVEL_1, _LEVEL_0)

    def _small_hello(self) -> TlsSetting:
        if self._is_pyopenssl:  # which cannot choose a client's groups
            cost = f"it gives up TLS 1.3; {weakening.LARGE_HELLO}"
            return TlsSetting("stop at TLS 1.2", cost, 12, ("{context}.options |= {ssl}.OP_NO_TLSv1_3",))
        line = '{context}.set_ecdh_curve("prime256v1")'
        name = "offer only the P-256 group, for a smaller hello"
        return TlsSetting(name, weakening.LARGE_HELLO, 6, (line,))

    def _shows_a_certificate(self) -> bool:
        words = ("load_cert_chain", "cert_file", "cert=")
        return any(word in source.code for source in self._run.project.sources.values() for word in words)
