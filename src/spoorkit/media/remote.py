"""Files given by URL: on the web, or in a bucket."""

import io
import os
from collections.abc import Iterable
from datetime import timedelta
from functools import cache
from typing import IO, TYPE_CHECKING, Any, cast

from spoorkit.core.errors import MediaError, SpoorkitError, needs_extra
from spoorkit.core.limits import MAX_PHOTO_BYTES

if TYPE_CHECKING:
    from obstore.store import ClientConfig

_WEB = ("http://", "https://")
_CHUNK_BYTES = 256 * 1024
STALL_TIMEOUT_S = 30
_MIN_UPLOAD_BYTES_PER_S = 8_000
_VARIABLE_PREFIXES = {"s3": "AWS_", "gs": "GOOGLE_", "az": "AZURE_"}
_CLIENT_OPTIONS = (
    *("allow_http", "allow_invalid_certificates", "http1_only", "http2_only", "user_agent", "default_content_type"),
    *("proxy_url", "proxy_ca_certificate", "proxy_excludes", "connect_timeout", "read_timeout", "timeout"),
    *("http2_keep_alive_interval", "http2_keep_alive_timeout", "http2_keep_alive_while_idle"),
    *("pool_idle_timeout", "pool_max_idle_per_host", "randomize_addresses"),
)


def get_download_options(url: str) -> ClientConfig:
    """Time out a stalled download, but not a slow one. obstore's default allows 30 s for the whole response."""
    return _merge_environment(url, timeout=timedelta(days=1), read_timeout=timedelta(seconds=STALL_TIMEOUT_S))


def get_upload_options(url: str, size_bytes: int) -> ClientConfig:
    """Allow time for `size_bytes` on a very slow link. `read_timeout` would include the upload, so it stays unset."""
    return _merge_environment(url, timeout=timedelta(seconds=STALL_TIMEOUT_S + size_bytes / _MIN_UPLOAD_BYTES_PER_S))


def _merge_environment(url: str, **defaults: timedelta) -> ClientConfig:
    """obstore ignores variables such as `AWS_ALLOW_HTTP` once it is given any client option."""
    prefix = _VARIABLE_PREFIXES[url.partition(":")[0]]
    variables = {name: value for name in _CLIENT_OPTIONS if (value := os.environ.get(prefix + name.upper()))}
    return cast("ClientConfig", defaults | variables)


def is_remote(location: str) -> bool:
    return location.startswith((*_WEB, "s3://", "gs://", "az://"))


def fetch(url: str) -> bytes:
    if url.startswith(_WEB):
        import httpx2

        with httpx2.stream("GET", url, follow_redirects=True, timeout=60) as response:
            return _within_limit(response.raise_for_status().iter_bytes())
    store, key = _locate(url)
    return _within_limit(store.get(key))


def open_remote(url: str) -> IO[bytes]:
    """Of an object in a bucket, only the parts that are read are fetched."""
    return io.BytesIO(fetch(url)) if url.startswith(_WEB) else io.BufferedReader(_Ranges(url), _CHUNK_BYTES)


def objects_at(url: str) -> dict[str, tuple[int, int]]:
    """The size and time in nanoseconds of each file in or below a folder of a bucket, or of the one file, by URL."""
    store, key = _locate(url)
    try:
        entries = [entry for batch in store.list(key or None) for entry in batch]
        entries = entries or ([store.head(key)] if key else [])
    except FileNotFoundError:
        return {}
    except Exception as error:  # its other errors share no base with the system's
        raise SpoorkitError(f"{url} cannot be listed: {_first_line(error)}") from error
    bucket = url.removesuffix(key).rstrip("/")
    return {f"{bucket}/{one['path']}": (one["size"], int(one["last_modified"].timestamp() * 1e9)) for one in entries}


class _Ranges(io.RawIOBase):
    def __init__(self, url: str) -> None:
        (self._store, self._key), self._at = _locate(url), 0
        try:
            self._size: int = self._store.head(self._key)["size"]
        except Exception as error:
            raise MediaError(f"the file cannot be fetched: {_first_line(error)}") from error

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        length = max(0, min(len(buffer), self._size - self._at))
        try:
            buffer[:length] = self._store.get_range(self._key, start=self._at, length=length) if length else b""
        except Exception:  # which would crash GDAL's callback. It reports a short read by itself
            return 0
        self._at += length
        return length


def _locate(url: str) -> tuple[Any, str]:
    """Its bucket, and its key there."""
    scheme, _, bucket, key = [*url.split("/", 3), ""][:4]
    return _store(f"{scheme}//{bucket}"), key


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


@cache
def _store(url: str) -> Any:
    with needs_extra("cloud", "Reading from cloud storage"):
        import obstore
    return obstore.store.from_url(url, client_options=get_download_options(url))


def _within_limit(chunks: Iterable[bytes]) -> bytes:
    content = bytearray()
    for chunk in chunks:
        content += chunk
        if len(content) > MAX_PHOTO_BYTES:
            raise MediaError(f"the file is too large: the limit is {MAX_PHOTO_BYTES:,} bytes")
    return bytes(content)
