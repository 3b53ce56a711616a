"""Copies of media, kept under the SHA-256 of their content."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Protocol

from spoorkit.core.errors import SpoorkitError, needs_extra
from spoorkit.formats.files import replacing, sha256_of, sync_folder
from spoorkit.media.remote import get_download_options, get_upload_options

_PART_BYTES, _CONCURRENT_PARTS = 5 * 2**20, 4


class MediaStore(Protocol):
    def put(self, sha256: str, source: Path) -> None:
        """Returns once the copy is safely stored."""

    def move_in(self, sha256: str, source: Path) -> None:
        """As `put`, for a checked file in the project's folder, which is gone afterwards."""

    def get(self, sha256: str, copies: Path) -> Path:
        """A local file with that content. Where that takes a copy, it is made once, in the folder `copies`."""


def open_media_store(choice: str, project_folder: Path) -> MediaStore | None:
    """None where media stay in place."""
    if choice == "in-place":
        return None
    if choice == "folder":
        return FolderStore(project_folder / "media")
    if choice.startswith("s3://"):
        return BucketStore(choice)
    raise SpoorkitError(f"Media can be kept 'in-place', in a 'folder' or at an s3:// URL, but not '{choice}'.")


def _key(sha256: str) -> str:
    return f"{sha256[:2]}/{sha256}"


class FolderStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lasting: set[Path] = set()

    def put(self, sha256: str, source: Path) -> None:
        self._make_lasting(self.copy_in(sha256, source).parent)

    def copy_in(self, sha256: str, source: Path) -> Path:
        """As `put`, but the copy's name survives a power cut only after `sync_directories`. Returns its path."""
        target = self.path(sha256)
        if not target.exists():
            with replacing(target) as scratch:
                shutil.copyfile(source, scratch)
                if sha256_of(scratch) != sha256:
                    raise SpoorkitError(f"{source} changed while it was being copied. Run the command again.")
        return target

    def sync_directories(self, hashes: Iterable[str]) -> None:
        """Flush the names of the copies with these hashes, once for each directory."""
        if directories := [self._folder / prefix for prefix in {sha256[:2] for sha256 in hashes}]:
            for directory in (*directories, self._folder, self._folder.parent):
                sync_folder(directory)

    def move_in(self, sha256: str, source: Path) -> None:
        target = self.path(sha256)
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.stat().st_dev != target.parent.stat().st_dev:  # the store is a link to another drive
            self.put(sha256, source)
            source.unlink()
            return
        with source.open("r+b") as written:
            os.fsync(written.fileno())
        source.replace(target)
        self._make_lasting(target.parent)

    def _make_lasting(self, subfolder: Path) -> None:
        """Flush the names that lead to a file, any of which may be new."""
        sync_folder(subfolder)
        if subfolder not in self._lasting:
            sync_folder(self._folder)
            sync_folder(self._folder.parent)
            self._lasting.add(subfolder)

    def get(self, sha256: str, copies: Path) -> Path:
        return self.path(sha256)

    def path(self, sha256: str) -> Path:
        return self._folder / _key(sha256)


class BucketStore:
    """Credentials and the endpoint come from the usual `AWS_` variables."""

    def __init__(self, url: str) -> None:
        self._url = url
        with needs_extra("cloud", "Keeping media in S3"):
            from obstore.store import S3Store
        create_client = partial(S3Store.from_url, url, retry_config={"max_retries": 3})
        self._get_uploader = cache(lambda size_bytes: create_client(client_options=get_upload_options(url, size_bytes)))
        with self._errors():
            self._bucket = create_client(client_options=get_download_options(url))

    def put(self, sha256: str, source: Path) -> None:
        with self._errors():
            try:
                self._bucket.head(_key(sha256))
            except FileNotFoundError:
                # The timeout is per client. Rounding sizes up to a power of two keeps clients, and connections, few.
                in_flight_bytes = min(2 ** source.stat().st_size.bit_length(), _PART_BYTES * _CONCURRENT_PARTS)
                uploader = self._get_uploader(in_flight_bytes)
                uploader.put(_key(sha256), source, chunk_size=_PART_BYTES, max_concurrency=_CONCURRENT_PARTS)

    def move_in(self, sha256: str, source: Path) -> None:
        self.put(sha256, source)
        source.unlink()

    def get(self, sha256: str, copies: Path) -> Path:
        if not (copy := copies / sha256).exists():
            with self._errors(), replacing(copy) as scratch, scratch.open("wb") as file:
                file.writelines(self._bucket.get(_key(sha256)))
        return copy

    @contextmanager
    def _errors(self) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, FileNotFoundError) as error:
            raise SpoorkitError(f"{self._url} cannot be used: {str(error).splitlines()[0]}") from error
