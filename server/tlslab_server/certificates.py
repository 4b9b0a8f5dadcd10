"""Issues a server's certificates under the lab's root, correct or with a flaw that real ones have."""

import ipaddress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, lru_cache

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

Key = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey

_BEGINS, _EXPIRED, _ENDS = (datetime(year, 1, 1, tzinfo=UTC) for year in (2000, 2021, 2049))
_SHA256_WITH_RSA, _SHA1_WITH_RSA = (bytes.fromhex(f"06092a864886f70d0101{last}") for last in ("0b", "05"))
_LONGEST_COMMON_NAME = 64


@dataclass(frozen=True)
class Style:
    """How a certificate is made, and what is sent with it."""

    rsa_bits: int | None = 2048
    """None for an elliptic curve, which the old suites cannot use."""
    sha1: bool = False
    authority_key_id: bool = True
    alternative_names: bool = True
    omits_intermediate: bool = False
    expired_cross: bool = False


@dataclass(frozen=True)
class Issuer:
    certificate: x509.Certificate
    key: Key


def pem_of(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(Encoding.PEM)


class Chain:
    """One key, with a certificate for whichever names are asked for."""

    def __init__(self, root: Issuer, style: Style) -> None:
        self._style = style
        self._issuer = root
        self.key: Key = _rsa_key(style.rsa_bits, "leaf") if style.rsa_bits else _ec_key()
        self.sent: list[x509.Certificate] = []
        """What the server sends after its own certificate."""
        self.omitted: list[x509.Certificate] = []
        self.trusted: list[x509.Certificate] = []
        """What clients trust beside the root."""
        if style.sha1 or style.omits_intermediate:
            key = _rsa_key(2048, "issuer") if style.sha1 else _ec_key()
            self._issuer = _authority(_name("tlslab intermediate"), key, root)
            (self.omitted if style.omits_intermediate else self.sent).append(self._issuer.certificate)
        if style.expired_cross:
            expired = _authority(_name("tlslab expired root"), _ec_key(), None, _EXPIRED)
            self.sent.append(_authority(root.certificate.subject, root.key, expired).certificate)
            self.trusted.append(expired.certificate)
        self.leaf = lru_cache(maxsize=1024)(self._leaf)

    @property
    def key_pem(self) -> bytes:
        return self.key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())

    def _leaf(self, *names: str) -> x509.Certificate:
        style, issuer = self._style, self._issuer
        builder = (
            _builder(_name(names[0][:_LONGEST_COMMON_NAME]), self.key, issuer.certificate.subject, _ENDS)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(_usage(is_authority=False), critical=True)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        )
        if style.authority_key_id:
            builder = builder.add_extension(_key_id(issuer.key), critical=False)
        if style.alternative_names:
            builder = builder.add_extension(x509.SubjectAlternativeName(map(_host, names)), critical=False)
        certificate = builder.sign(issuer.key, hashes.SHA256())
        return _signed_with_sha1(certificate, issuer.key) if style.sha1 else certificate


@cache
def _rsa_key(bits: int, role: str) -> rsa.RSAPrivateKey:
    """Return the key of this size and role. One takes a tenth of a second, so chains share them."""
    return rsa.generate_private_key(65537, bits)


def _ec_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _host(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _key_id(key: Key) -> x509.AuthorityKeyIdentifier:
    return x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key())


def _usage(is_authority: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=not is_authority,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        encipher_only=False,
        decipher_only=False,
    )


def _builder(subject: x509.Name, key: Key, issuer: x509.Name, ends: datetime) -> x509.CertificateBuilder:
    return x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), _BEGINS, ends
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _authority(subject: x509.Name, key: Key, parent: Issuer | None, ends: datetime = _ENDS) -> Issuer:
    signer = parent.key if parent else key
    certificate = (
        _builder(subject, key, parent.certificate.subject if parent else subject, ends)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(_usage(is_authority=True), critical=True)
        .add_extension(_key_id(signer), critical=False)
        .sign(signer, hashes.SHA256())
    )
    return Issuer(certificate, key)


def _signed_with_sha1(certificate: x509.Certificate, key: Key) -> x509.Certificate:
    """Sign a certificate again with SHA-1, which the builder refuses. No part changes its length."""
    assert isinstance(key, rsa.RSAPrivateKey)
    content = certificate.tbs_certificate_bytes.replace(_SHA256_WITH_RSA, _SHA1_WITH_RSA)
    signature = key.sign(content, padding.PKCS1v15(), hashes.SHA1())
    unsigned = certificate.public_bytes(Encoding.DER)[: -len(signature)]
    return x509.load_der_x509_certificate(unsigned.replace(_SHA256_WITH_RSA, _SHA1_WITH_RSA) + signature)
