"""A fleet's own certificate authority, and its broker's certificate."""

import ipaddress
from datetime import datetime, timezone

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

# A recorder without a real-time clock boots in the past and must still trust the broker.
# Renewing a certificate would need a visit to every site.
_VALIDITY_PERIOD = (
    datetime(1970, 1, 1, tzinfo=timezone.utc),
    datetime(2099, 12, 31, tzinfo=timezone.utc),
)
_AUTHORITY_NAME = "edgesound fleet"
_KEY_USAGES = (
    "digital_signature", "content_commitment", "key_encipherment", "data_encipherment",
    "key_agreement", "key_cert_sign", "crl_sign", "encipher_only", "decipher_only",
)  # fmt: skip


def generate_private_key() -> str:
    return (
        ec.generate_private_key(ec.SECP256R1())
        .private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        .decode()
    )


def _load_private_key(pem: str) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(pem.encode(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return key


def _build_common_name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _build_alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())


def create_certificate(authority_key: str, key: str, hosts: list[str]) -> str:
    """Return a PEM certificate for `key`: the broker's, or without `hosts` the authority's."""
    signer, public_key, is_authority = (
        _load_private_key(authority_key),
        _load_private_key(key).public_key(),
        not hosts,
    )
    key_usage = "key_cert_sign" if is_authority else "digital_signature"
    builder = (
        x509.CertificateBuilder()
        .issuer_name(_build_common_name(_AUTHORITY_NAME))
        .subject_name(_build_common_name(_AUTHORITY_NAME if is_authority else "edgesound broker"))
        .public_key(public_key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(_VALIDITY_PERIOD[0])
        .not_valid_after(_VALIDITY_PERIOD[1])
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), True)
        .add_extension(x509.KeyUsage(**{name: name == key_usage for name in _KEY_USAGES}), True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public_key), False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False
        )
    )
    if hosts:
        builder = builder.add_extension(
            x509.SubjectAlternativeName(map(_build_alternative_name, hosts)), False
        )
    return builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
