"""A fresh certificate authority: what servers show, and what their clients are given to trust them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import trustme
from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from tlslab_server.certificates import Chain, Issuer, Key, Style, pem_of
from tlslab_server.profiles import PROFILES

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
OTHER_TENANT = "another-tenant.invalid"


@dataclass(frozen=True)
class Trust:
    ca: str
    files: dict[str, str]
    """The content of each further file, by the variable that names it."""


class Authority:
    def __init__(self, names: Sequence[str] = ()) -> None:
        self.names = (*names, *LOOPBACK_NAMES)
        self._ca = trustme.CA(organization_name="tlslab")
        self.pem = self._ca.cert_pem.bytes().decode()
        self.chain = cache(self._chain)
        self.certificate = cache(self._certificate)
        self.trust = cache(self._trust)

    @property
    def root(self) -> x509.Certificate:
        return x509.load_pem_x509_certificate(self.pem.encode())

    def _chain(self, style: Style) -> Chain:
        key = load_pem_private_key(self._ca.private_key_pem.bytes(), None)
        assert isinstance(key, Key)
        return Chain(Issuer(self.root, key), style)

    def _certificate(self, *names: str) -> trustme.LeafCert:
        """Return the default server's certificate for these names."""
        if names in (self.names, (OTHER_TENANT,)):
            return self._ca.issue_cert(*names)
        chain = self.chain(Style(rsa_bits=None))  # trustme refuses names that clients use, such as my_api
        return trustme.LeafCert(chain.key_pem, pem_of(chain.leaf(*names)), [])

    def names_for(self, sni: str | None, require_sni: bool, any_name: bool) -> tuple[str, ...]:
        """Return the names on the certificate that a client is shown. The first is its common name."""
        if not sni:
            return (OTHER_TENANT,) if require_sni else self.names
        return (sni,) if any_name and sni.isascii() and sni != self.names[0] else self.names

    def _trust(self, profile_name: str | None) -> Trust:
        if profile_name is None:
            return Trust(self.pem, {})
        profile = PROFILES[profile_name]
        chain = self.chain(profile.certificate)
        files = {"TLSLAB_INTERMEDIATE": pem_of(chain.omitted[0]).decode()} if chain.omitted else {}
        if profile.asks_for_certificate:
            client = self._ca.issue_cert("client.tlslab.test")
            files["TLSLAB_CLIENT_CERT"] = client.private_key_and_cert_chain_pem.bytes().decode()
        return Trust(self.pem + b"".join(map(pem_of, chain.trusted)).decode(), files)
