"""Sessions on pyOpenSSL, whose wheel brings an OpenSSL that does not depend on the host's."""

import contextlib
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from cryptography.hazmat.bindings.openssl.binding import Binding
from OpenSSL import SSL, crypto

from tlslab_server.certificates import Chain
from tlslab_server.profiles import CurrentStack, Profile
from tlslab_server.tls.connection import OnHello, TlsFailure, TlsSession, ending_of
from tlslab_server.trust import Authority

_CHUNK = 64 * 1024
_VERIFY_POST_HANDSHAKE = 0x08


@cache
def sessions(
    authority: Authority, profile: Profile, alpn: tuple[str, ...]
) -> Callable[[OnHello], TlsSession]:
    assert isinstance(profile.tls, CurrentStack)
    chain = authority.chain(profile.certificate)
    context = SSL.Context(SSL.TLS_SERVER_METHOD)
    context.set_cipher_list(f"{profile.tls.suites}:!aNULL:@SECLEVEL=0".encode())
    if version := profile.tls.only_version:
        context.set_min_proto_version(version)
        context.set_max_proto_version(version)
    context.use_certificate(chain.leaf(*authority.names))
    context.use_privatekey(chain.key)
    for certificate in chain.sent:
        context.add_extra_chain_cert(certificate)
    context.set_session_id(b"tlslab")
    context.set_tlsext_servername_callback(lambda connection: connection.get_app_data().choose_certificate())
    if alpn:
        context.set_alpn_select_callback(partial(_choose_protocol, alpn))
    if profile.asks_for_certificate:
        store = context.get_cert_store()
        assert store
        store.add_cert(crypto.X509.from_cryptography(authority.root))
        # Before TLS 1.3, OpenSSL asks during the handshake instead.
        context.set_verify(SSL.VERIFY_PEER | _VERIFY_POST_HANDSHAKE)
        context.set_info_callback(lambda connection, *_: connection.get_app_data().note_state())
    return partial(_OpenSSLSession, context, chain)


def _choose_protocol(own: tuple[str, ...], _: SSL.Connection, offered: list[bytes]) -> Any:
    return next((name.encode() for name in own if name.encode() in offered), SSL.NO_OVERLAPPING_PROTOCOLS)


class _OpenSSLSession(TlsSession):
    def __init__(self, context: SSL.Context, chain: Chain, on_hello: OnHello) -> None:
        self._chain = chain
        self._on_hello = on_hello
        self._connection = SSL.Connection(context)
        self._connection.set_app_data(self)
        self._connection.set_accept_state()

    def choose_certificate(self) -> None:
        name = self._connection.get_servername()
        names = self._on_hello(name.decode("latin-1") if name else None)
        self._connection.use_certificate(self._chain.leaf(*names))

    def note_state(self) -> None:
        if self._connection.get_state_string().endswith(b"read finished"):
            self.is_asking = False
            self.has_certificate = self._connection.get_peer_certificate(as_cryptography=True) is not None

    def receive(self, data: bytes) -> bytes:
        connection, plain = self._connection, bytearray()
        connection.bio_write(data)
        try:
            if not self.version:
                connection.do_handshake()
                self.version = connection.get_protocol_version_name()
                self.alpn = connection.get_alpn_proto_negotiated().decode() or None
                self.resumed = bool(Binding.lib.SSL_session_reused(connection._ssl))
            while True:
                plain += connection.recv(_CHUNK)
        except SSL.WantReadError:
            pass
        except SSL.ZeroReturnError:
            self.is_over = True
        except SSL.Error as error:
            match error.args:
                case [[[_, _, str(reason)], *_]]:
                    raise TlsFailure(ending_of(reason)) from None
            raise TlsFailure(ending_of("unknown error")) from None
        return bytes(plain)

    def send(self, data: bytes) -> None:
        self._connection.sendall(data)

    def send_close_notify(self) -> None:
        with contextlib.suppress(SSL.Error):
            self._connection.shutdown()

    def outgoing(self) -> bytes:
        data = bytearray()
        with contextlib.suppress(SSL.WantReadError):
            while True:
                data += self._connection.bio_read(_CHUNK)
        return bytes(data)

    def ask_for_certificate(self) -> bool:
        """Ask through OpenSSL's binding, since pyOpenSSL has no method for it."""
        if not Binding.lib.SSL_verify_client_post_handshake(self._connection._ssl):
            Binding.lib.ERR_clear_error()
            return False
        self._connection.do_handshake()
        self.is_asking = True
        return True
