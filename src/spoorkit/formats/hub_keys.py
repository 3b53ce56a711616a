"""A hub's keys, all derived from one secret: for signing models, for TLS certificates, and for its broker account."""

import ipaddress
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID

from spoorkit.core.errors import SpoorkitError
from spoorkit.formats.device_messages import Offer, Release
from spoorkit.formats.envelope import derive

# A board with no clock battery wakes in 1970, and must still be able to connect and have that flagged.
_ALWAYS = datetime(1969, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)


@dataclass(frozen=True)
class HubKeys:
    secret: str

    @property
    def broker_login(self) -> tuple[str, str]:
        return f"hub-{derive(self.secret, 'name').hex()[:12]}", derive(self.secret, "broker").hex()

    @property
    def public_key(self) -> str:
        return self._signer.public_key().public_bytes_raw().hex()

    def sign(self, release: Release) -> Offer:
        text = release.model_dump_json()
        return Offer(release=text, signature=self._signer.sign(text.encode()).hex())

    @property
    def authority(self) -> str:
        """The project's own certificate authority, as PEM. Its devices trust it."""
        may_sign = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        builder = self._certificate(self._authority_name, self._authority_key, is_authority=True)
        return self._signed(builder.add_extension(may_sign, critical=True))

    def server_certificate(self, hosts: Iterable[str]) -> tuple[str, str]:
        """A certificate for these names and addresses, and its new private key, as PEM."""
        key = ec.generate_private_key(ec.SECP256R1())
        builder = (
            self._certificate(_name("spoorkit server"), key, is_authority=False)
            .add_extension(x509.SubjectAlternativeName(list(map(_host, dict.fromkeys(hosts)))), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        )
        return self._signed(builder), key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()

    def _certificate(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, is_authority: bool
    ) -> x509.CertificateBuilder:
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._authority_key.public_key())
        return (
            x509.CertificateBuilder(self._authority_name, subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(_ALWAYS[0])
            .not_valid_after(_ALWAYS[1])
            .add_extension(x509.BasicConstraints(is_authority, None), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(issuer, critical=False)
        )

    def _signed(self, builder: x509.CertificateBuilder) -> str:
        return builder.sign(self._authority_key, hashes.SHA256()).public_bytes(Encoding.PEM).decode()

    @property
    def _signer(self) -> ed25519.Ed25519PrivateKey:
        return ed25519.Ed25519PrivateKey.from_private_bytes(derive(self.secret, "models"))

    @property
    def _authority_key(self) -> ec.EllipticCurvePrivateKey:
        return ec.derive_private_key(1 + int.from_bytes(derive(self.secret, "authority")[:31]), ec.SECP256R1())

    @property
    def _authority_name(self) -> x509.Name:
        return _name(f"spoorkit {self.broker_login[0]}")


def verified(offer: Offer, public_key: str, device: str) -> Release:
    """The release in an offer that the hub signed for this device."""
    try:
        key = ed25519.Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key))
        key.verify(bytes.fromhex(offer.signature), offer.release.encode())
        release = Release.model_validate_json(offer.release)
    except InvalidSignature, ValueError:
        raise SpoorkitError("it does not carry the hub's signature") from None
    if release.device != device:
        raise SpoorkitError("it was signed for another device")
    return release


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())
