"""The interface of one connection's TLS, under a profile. It works on bytes, and touches no socket."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable

OnHello = Callable[[str | None], tuple[str, ...]]
"""Takes the client's SNI, and returns the names for the certificate."""


class TlsFailure(Exception):
    """The session has failed. The message says how, in the ledger's words."""


def client_alert(description: str) -> str:
    return f"client sent alert: {_words(description)}"


def server_refusal(reason: str) -> str:
    return f"server refused: {_words(reason)}"


def ending_of(openssl_reason: str) -> str:
    """Return how a handshake ended, given the reason in OpenSSL's error."""
    alert = re.search(r"(?:tls|ssl)\S* alert (.+)", _words(openssl_reason))
    return client_alert(alert[1]) if alert else server_refusal(openssl_reason)


def _words(text: str) -> str:
    return text.lower().replace("_", " ")[:100]


class TlsSession(ABC):
    version: str | None = None
    """Set when the handshake is complete."""
    resumed = False
    alpn: str | None = None
    """The protocol that the handshake agreed on."""
    is_over = False
    """The client has sent close_notify."""
    is_asking = False
    """The client has been asked for its certificate, and has not answered."""
    has_certificate = False

    @abstractmethod
    def receive(self, data: bytes) -> bytes:
        """Take bytes from the client, and return those of the request among them. May raise TlsFailure."""

    @abstractmethod
    def send(self, data: bytes) -> None: ...

    @abstractmethod
    def send_close_notify(self) -> None: ...

    @abstractmethod
    def outgoing(self) -> bytes:
        """Return the bytes that are now due to the client."""

    def ask_for_certificate(self) -> bool:
        """Ask after the handshake. Return False if the client cannot be asked."""
        return False
