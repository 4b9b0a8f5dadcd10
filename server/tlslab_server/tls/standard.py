"""The default server's TLS: the standard library's, as asyncio drives it."""

import ssl
from collections.abc import Callable
from functools import cache

from tlslab_server.tls.connection import OnHello, ending_of
from tlslab_server.trust import Authority


def context(
    authority: Authority, on_hello: OnHello, on_failure: Callable[[str], None], alpn: tuple[str, ...]
) -> ssl.SSLContext:
    class ReportsFailures(ssl.SSLObject):
        def do_handshake(self) -> None:
            try:
                super().do_handshake()
            except ssl.SSLError as error:
                if error.errno == ssl.SSL_ERROR_SSL:
                    on_failure(ending_of(error.reason or "unknown error"))
                raise

    @cache
    def serving(names: tuple[str, ...]) -> ssl.SSLContext:
        made = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.certificate(*names).configure_cert(made)
        made.set_alpn_protocols(alpn)
        return made

    def choose(connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: object) -> None:
        if (names := on_hello(name)) != authority.names:
            connection.context = serving(names)

    first = serving(authority.names)
    first.sni_callback = choose
    first.sslobject_class = ReportsFailures
    return first
