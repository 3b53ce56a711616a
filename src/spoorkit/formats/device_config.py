"""`device.toml`: where a device's hub is, its credential, and its settings."""

import ipaddress
import ssl
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self
from urllib.parse import unquote, urlsplit

import tomli_w
from pydantic import BeforeValidator, ConfigDict, Field, ValidationError

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.stored_model import StoredModel
from spoorkit.formats.documents import read_toml
from spoorkit.formats.envelope import Seal
from spoorkit.formats.files import first_problem, write_secret

FORMAT_VERSION = 1
EXCHANGE_PATH = "/field/exchange"
_PORTS = {"http": 80, "https": 443, "mqtt": 1883, "mqtts": 8883}
_HEADING = "# A spoorkit field device. Keep this file secret: whoever has it can send captures as this device.\n"


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    login: tuple[str, str] | None = None
    """For a broker whose accounts are managed elsewhere."""

    @classmethod
    def parse(cls, url: str, plain_text: bool) -> Self:
        """An address off this machine needs TLS, unless `plain_text` is asked for."""
        try:
            parts = urlsplit(url)
            if not parts.hostname or not url.isprintable() or " " in url:
                raise ValueError
            parts.hostname.encode("idna")
            login = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
            address = cls(parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme], login)
        except KeyError, ValueError:
            address = None
        if address is None or address.scheme not in _PORTS:
            raise SpoorkitError("The address must look like https://host:port or mqtts://host:port.")
        if not (address.has_tls or plain_text or is_loopback(address.host)):
            raise SpoorkitError(
                f"{address} has no TLS. Use {address.scheme}s://, or give --plain-text if you trust that network."
            )
        return address

    @property
    def has_tls(self) -> bool:
        return self.scheme.endswith("s")

    @property
    def is_broker(self) -> bool:
        return self.scheme.startswith("mqtt")

    def __str__(self) -> str:
        return f"{self.scheme}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def trusting(authority: str) -> ssl.SSLContext:
    """Trusts the public authorities, and the PEM certificates in `authority`."""
    context = ssl.create_default_context()
    try:
        if authority:
            context.load_verify_locations(cadata=authority)
    except (ssl.SSLError, TypeError, ValueError) as error:
        raise SpoorkitError("The certificate authority is not a certificate in PEM format.") from error
    return context


def topic(device: str, direction: str) -> str:
    """`direction` is `up`, to the hub, or `down`."""
    return f"spoorkit/{device}/{direction}"


def _listed(names: object) -> object:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


class DeviceConfig(StoredModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)

    format_version: int = Field(FORMAT_VERSION, alias="format_version")
    hub: str = Field(alias="hub")
    plain_text: bool = Field(False, alias="plain_text")
    priority: Annotated[list[str], BeforeValidator(_listed)] = Field([], alias="priority")
    keep_blanks: bool = Field(False, alias="keep_blanks")
    remove_delivered: bool = Field(False, alias="remove_delivered")
    file_times: bool = Field(False, alias="file_times")
    country: str = Field("", alias="country")
    admin1: str = Field("", alias="admin1")
    spare_memory: bool = Field(True, alias="spare_memory")
    preview_pixels: int = Field(320, ge=0, le=640, alias="preview_pixels")
    heartbeat_s: float = Field(300, ge=0.1, le=86_400, alias="heartbeat_s")
    timeout_s: float = Field(5, ge=0.1, le=600, alias="timeout_s")
    patience_s: float = Field(30, ge=0, le=86_400, alias="patience_s")
    device: str = Field(pattern=r"^[0-9a-f]{16}$", alias="device")
    secret: str = Field(pattern=r"^[0-9a-f]{64}$", repr=False, alias="secret")
    hub_key: str = Field(pattern=r"^[0-9a-f]{64}$", alias="hub_key")
    """Checks the hub's signature on a model."""
    authority: str = Field("", alias="authority")

    @property
    def seal(self) -> Seal:
        return Seal(self.device, self.secret)

    @property
    def address(self) -> Address:
        return Address.parse(self.hub, self.plain_text)


def read_config(path: Path, **overrides: Any) -> DeviceConfig:
    """`overrides` go by the file's keys. Those that are None leave the file's value."""
    what = "a device's configuration"
    values = {name.lower(): value for name, value in read_toml(path, what).items()}
    if isinstance(version := values.get("format_version"), int) and version > FORMAT_VERSION:
        raise SpoorkitError(f"{path} has format {version}, from a newer spoorkit. Upgrade spoorkit to use it.")
    try:
        return DeviceConfig(**values | {name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:  # it quotes the secret
        raise SpoorkitError(f"{path} is not {what}: {first_problem(error)}") from None


def write_config(path: Path, config: DeviceConfig) -> None:
    write_secret(path, _HEADING + tomli_w.dumps(config.model_dump(), multiline_strings=True))
