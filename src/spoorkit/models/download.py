"""Downloads that go on where they broke off and are checked before use."""

import base64
import hashlib
import os
import re
from http import HTTPStatus
from pathlib import Path

from filelock import FileLock

from spoorkit.core.errors import DownloadError
from spoorkit.core.limits import MAX_PACK_BYTES
from spoorkit.core.proxies import normalize_proxy_variables
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.models.home import cache_folder, key_of

_TRIES_WITHOUT_PROGRESS = 3
_WORTH_A_BAR = 1_000_000


def download(url: str, reporter: Reporter, checksum: str | None = None) -> Path:
    """Fetch `url` into the cache, unless it is there already.

    `checksum` is `algorithm:hex`. Without one, the length is checked, and the MD5 if the server gives it.
    """
    import httpx2  # slow to load, and most runs download nothing

    normalize_proxy_variables()
    path = download_path(url)
    part = path.with_suffix(".part")
    with FileLock(path.with_suffix(".lock")):
        if path.exists():
            _verify(url, path, checksum)  # an earlier caller may have given no checksum
            return path
        part.touch()
        failures = 0
        while True:
            had = part.stat().st_size
            try:
                served_checksum = _fetch_rest(url, part, reporter)
                break
            except httpx2.HTTPStatusError as error:
                raise DownloadError(f"{url} answered with status {error.response.status_code}") from error
            except httpx2.InvalidURL as error:
                raise DownloadError(f"{url} is not an address ({error})") from error
            except ValueError as error:  # such as a proxy of an unknown scheme
                raise DownloadError(f"{url} cannot be requested ({error})") from error
            except httpx2.RequestError as error:
                failures += part.stat().st_size <= had
                if failures >= _TRIES_WITHOUT_PROGRESS or not part.stat().st_size:
                    raise DownloadError(f"{url} cannot be reached ({str(error) or 'timed out'})") from error
        _verify(url, part, checksum or served_checksum)
        part.replace(path)
    return path


def download_path(url: str) -> Path:
    return cache_folder("downloads") / key_of(url)


def hub_url(repository: str, file: str) -> str:
    """A file on Hugging Face, or on the mirror that `HF_ENDPOINT` names."""
    return f"{mirror('HF_ENDPOINT', 'https://huggingface.co')}/{repository}/resolve/main/{file}"


def mirror(variable: str, usual: str) -> str:
    """The address that the user's environment gives in place of the usual one."""
    return (os.environ.get(variable) or usual).rstrip("/")


def _fetch_rest(url: str, part: Path, reporter: Reporter) -> str | None:
    import httpx2

    have, version = part.stat().st_size, part.with_suffix(".etag")
    headers = {"Accept-Encoding": "identity"}
    if have:
        headers["Range"] = f"bytes={have}-"
        if version.exists():  # so that a file that has changed since is sent whole
            headers["If-Range"] = version.read_text("utf-8")
    timeout = httpx2.Timeout(120, connect=15)
    with httpx2.stream("GET", url, headers=headers, follow_redirects=True, timeout=timeout) as response:
        if have and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            part.write_bytes(b"")
            return _fetch_rest(url, part, reporter)
        response.raise_for_status()
        # Checked before the part is touched, so that a lodge's sign-in page costs none of what has arrived.
        if response.headers.get("Content-Type", "").startswith("text/html"):
            raise DownloadError(f"{url} gave a web page in place of the file. The network may want a sign-in")
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            have = 0
        if etag := response.headers.get("ETag"):
            version.write_text(etag, "utf-8")
        length = int(response.headers.get("Content-Length", 0))
        title = f"Downloading {url.rsplit('/', 1)[-1]}"
        if 0 < length < _WORTH_A_BAR:
            reporter = SILENT
        with (
            reporter.task(title, have + length if length else None, "bytes", have) as advance,
            part.open("ab" if have else "wb") as file,
        ):
            for chunk in response.iter_bytes():
                advance(file.write(chunk))
                if max(file.tell(), have + length) > MAX_PACK_BYTES:
                    file.truncate(0)
                    raise DownloadError(f"{url} is larger than the limit of {MAX_PACK_BYTES // 10**9} GB")
        md5 = re.search(r"md5=([\w+/]{22}==)", response.headers.get("X-Goog-Hash", ""))
        return f"md5:{base64.b64decode(md5[1]).hex()}" if md5 else None


def _verify(url: str, part: Path, checksum: str | None) -> None:
    if checksum is None:
        return
    algorithm, expected = checksum.split(":")
    with part.open("rb") as content:
        found = hashlib.file_digest(content, algorithm).hexdigest()
    if found != expected:
        part.unlink()
        raise DownloadError(f"{url} arrived damaged (its {algorithm} is wrong), and was thrown away")
