"""Sessions on tlslite-ng, for what no current OpenSSL will do as a server.

An old server is made by deleting what it would not know from the parsed hello. The transcript holds
the bytes as they came, so the handshake still completes.
"""

import errno
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

from cryptography import x509
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.serialization import Encoding
from tlslite import X509, HandshakeSettings, TLSConnection, X509CertChain, errors, parsePEMKey, recordlayer
from tlslite.constants import AlertDescription, CipherSuite, ExtensionType
from tlslite.mathtls import FFDHE_PARAMETERS
from tlslite.messages import ClientHello

from tlslab_server.certificates import Chain
from tlslab_server.profiles import OldStack, Profile
from tlslab_server.tls.connection import OnHello, TlsFailure, TlsSession, client_alert, server_refusal
from tlslab_server.trust import Authority

_SUITES = {"dhe_rsa": CipherSuite.dheCertSuites, "ecdhe_rsa": CipherSuite.ecdheCertSuites}
_NAMED_DH_GROUPS = range(256, 512)


class _FastGcm:
    """cryptography's AES-GCM behind tlslite's interface. tlslite's own takes seconds for a megabyte."""

    isBlockCipher, isAEAD, nonceLength, tagLength, implementation = False, True, 12, 16, "cryptography"

    def __init__(self, key: bytearray, _implementations: object = None) -> None:
        self.name = f"aes{8 * len(key)}gcm"
        self._cipher = AESGCM(bytes(key))

    def seal(self, nonce: bytearray, plaintext: bytearray, data: bytearray) -> bytearray:
        return bytearray(self._cipher.encrypt(nonce, plaintext, data))

    def open(self, nonce: bytearray, ciphertext: bytearray, data: bytearray) -> bytearray | None:
        try:
            return bytearray(self._cipher.decrypt(nonce, ciphertext, data))
        except InvalidTag:
            return None


recordlayer.createAESGCM = _FastGcm


@cache
def sessions(
    authority: Authority, profile: Profile, alpn: tuple[str, ...]
) -> Callable[[OnHello], TlsSession]:
    assert isinstance(profile.tls, OldStack)
    chain = authority.chain(profile.certificate)
    settings = HandshakeSettings()
    settings.minVersion = settings.maxVersion = (3, 3)
    settings.cipherNames = ["aes256gcm", "aes128gcm", "aes256", "aes128"]
    settings.keyExchangeNames = list(profile.tls.key_exchanges)
    settings.dhParams = FFDHE_PARAMETERS["RFC2409 group 2"]
    key = parsePEMKey(chain.key_pem.decode(), private=True, implementations=["python"])
    return partial(_TlsliteSession, profile.tls, settings, key, chain, authority.names, alpn)


class _MemorySocket:
    """A non-blocking socket whose two directions are buffers."""

    def __init__(self) -> None:
        self.incoming, self.outgoing = bytearray(), bytearray()

    def recv(self, size: int) -> bytes:
        if not self.incoming:
            raise BlockingIOError(errno.EWOULDBLOCK, "nothing has come")
        data = bytes(self.incoming[:size])
        del self.incoming[:size]
        return data

    def send(self, data: bytes) -> int:
        self.outgoing += data
        return len(data)

    sendall = send

    def close(self) -> None:
        pass


class _Connection(TLSConnection):  # type: ignore[misc]
    def __init__(self, buffers: _MemorySocket, on_hello: Callable[[ClientHello], None]) -> None:
        super().__init__(buffers)
        self._on_hello = on_hello

    def _getMsg(self, *args: Any, **options: Any) -> Iterator[Any]:
        for message in super()._getMsg(*args, **options):
            if isinstance(message, ClientHello):
                self._on_hello(message)
            yield message


def _parsed(certificate: x509.Certificate) -> X509:
    parsed = X509()
    parsed.parseBinary(certificate.public_bytes(Encoding.DER))
    return parsed


def _drop_unknown_parts(hello: ClientHello, stack: OldStack) -> None:
    # The name has been read already, and tlslite refuses some that clients send, such as my_api.
    unknown = (ExtensionType.server_name, *stack.unknown_extensions)
    if hello.extensions:
        hello.extensions = [each for each in hello.extensions if each.extType not in unknown]
    if groups := hello.getExtension(ExtensionType.supported_groups):
        groups.groups = [group for group in groups.groups if group not in _NAMED_DH_GROUPS]
    suites = [suite for suite in hello.cipher_suites if suite not in stack.unknown_suites]
    preferred, *others = (set(_SUITES[name]) for name in stack.key_exchanges)
    if preferred.intersection(suites):
        suites = [suite for suite in suites if not any(suite in other for other in others)]
    hello.cipher_suites = suites


class _TlsliteSession(TlsSession):
    def __init__(
        self,
        stack: OldStack,
        settings: HandshakeSettings,
        key: object,
        chain: Chain,
        names: tuple[str, ...],
        alpn: tuple[str, ...],
        on_hello: OnHello,
    ) -> None:
        def certificates(names: tuple[str, ...]) -> list[X509]:
            return [_parsed(each) for each in (chain.leaf(*names), *chain.sent)]

        def read_hello(hello: ClientHello) -> None:
            shown.x509List = certificates(on_hello(hello.server_name.decode("latin-1") or None))
            _drop_unknown_parts(hello, stack)
            if offer := hello.getExtension(ExtensionType.alpn):  # tlslite would go by the client's order
                offer.protocol_names.sort(key=lambda name: name != b"h2")

        shown = X509CertChain(certificates(names))
        self._buffers = _MemorySocket()
        self._connection = _Connection(self._buffers, read_hello)
        protocols = [bytearray(name.encode()) for name in alpn] or None
        handshake = self._connection.handshakeServerAsync(
            certChain=shown, privateKey=key, settings=settings, alpn=protocols
        )
        self._steps = self._run(handshake)

    def _run(self, handshake: Iterator[int]) -> Iterator[bytes | int]:
        """Yield bytes of the request, or a number when more must come first."""
        yield from handshake
        self.version = "TLSv1.2"
        self.alpn = (self._connection.session.appProto or b"").decode() or None
        while not self._connection.closed:
            yield from self._connection.readAsync()

    def receive(self, data: bytes) -> bytes:
        self._buffers.incoming += data
        plain = bytearray()
        try:
            for step in self._steps:
                if isinstance(step, int):
                    break
                plain += step
            else:
                self.is_over = True
        except errors.TLSRemoteAlert as alert:
            raise TlsFailure(client_alert(AlertDescription.toStr(alert.description))) from None
        except errors.TLSLocalAlert as alert:
            reason = alert.message or AlertDescription.toStr(alert.description)
            raise TlsFailure(server_refusal(reason)) from None
        except (errors.BaseTLSException, SyntaxError) as error:
            raise TlsFailure(server_refusal(str(error) or "not TLS")) from None
        return bytes(plain)

    def send(self, data: bytes) -> None:
        self._connection.write(data)

    def send_close_notify(self) -> None:
        self._connection.close()

    def outgoing(self) -> bytes:
        data = bytes(self._buffers.outgoing)
        self._buffers.outgoing.clear()
        return data
