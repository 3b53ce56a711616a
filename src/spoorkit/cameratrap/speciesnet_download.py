"""Fetch SpeciesNet's files from their makers."""

import shutil
import tarfile
import zlib
from gzip import BadGzipFile
from pathlib import Path

from spoorkit.cameratrap.speciesnet_pack import INFO, build_speciesnet, read_info
from spoorkit.core.errors import DownloadError
from spoorkit.core.limits import MAX_PACK_BYTES, MAX_PACK_FILES
from spoorkit.core.reporter import Reporter
from spoorkit.formats.files import safe_name, sha256_of
from spoorkit.formats.scratch import open_scratch_directory
from spoorkit.models.download import download, download_path, hub_url, mirror

HANDLES = {
    "speciesnet": "kaggle:google/speciesnet/pyTorch/v4.0.3a/1",
    "speciesnet-full-image": "kaggle:google/speciesnet/pyTorch/v4.0.3b/1",
}
_MEGADETECTOR_FILE = "md_v5a.0.1.pt"
_MEGADETECTOR_SHA256 = "fe3e90e4b1955821ab7c1f88b446dc0c8cb25e109fdd1872916a55305294a5ef"
# SHA-256 by handle and role, not by file name, because the names come from the download itself.
# No hash has been published for the full-image classifier.
PINNED_PICKLES = {
    HANDLES["speciesnet"]: {
        "classifier": "d099632044e92a0446869e06e5eb282e24706d5266b4acf5b42f5f23e2b50ade",
        "detector": _MEGADETECTOR_SHA256,
    },
    HANDLES["speciesnet-full-image"]: {"detector": _MEGADETECTOR_SHA256},
}


class _UnexpectedPickleError(DownloadError):
    """A downloaded pickle does not have its pinned hash."""


def is_handle(model: str) -> bool:
    return model.startswith(("kaggle:", "hf:"))


def build_from_handle(handle: str, folder: Path, reporter: Reporter) -> None:
    """Download the model and convert it into `folder`. The downloads stay cached until that has worked."""
    site, name = handle.split(":", 1)
    reporter.say("Fetching SpeciesNet and MegaDetector from their makers (about 500 MB), once.")
    with open_scratch_directory(folder.parent) as scratch:
        source = scratch
        downloads = (_from_kaggle if site == "kaggle" else _from_hub)(name, source, reporter)
        try:
            build_from_folder(source, handle, folder, reporter)
        except _UnexpectedPickleError:
            _delete_files(downloads)
            raise
    _delete_files(downloads)


def build_from_folder(source: Path, origin: str, folder: Path, reporter: Reporter) -> None:
    """Convert the model in `source` into `folder`, downloading its detector unless `source` has it.

    If `origin` is a built-in model's handle, its pickles are opened only if they have the pinned hashes.
    """
    info = read_info(source)
    pinned = PINNED_PICKLES.get(origin, {})
    _verify_pickle(source / info.classifier, pinned.get("classifier"))
    if info.detector_url is None or (source / info.detector_file).is_file():
        _verify_pickle(source / info.detector_file, pinned.get("detector"))
        build_speciesnet(source, source / info.detector_file, origin, folder, reporter)
        return
    is_megadetector = info.detector_url.endswith(f"/{_MEGADETECTOR_FILE}")
    sha256 = pinned.get("detector", _MEGADETECTOR_SHA256 if is_megadetector else None)
    try:
        detector = download(info.detector_url, reporter, sha256 and f"sha256:{sha256}")
    except DownloadError as error:
        raise DownloadError(f"{error}; a copy in the model's folder must be named {info.detector_file}") from error
    build_speciesnet(source, detector, origin, folder, reporter)
    detector.unlink(missing_ok=True)


def _verify_pickle(path: Path, expected_sha256: str | None) -> None:
    if expected_sha256 is None:
        return
    actual = sha256_of(path) if path.is_file() else "none: it is missing"
    if actual != expected_sha256:
        raise _UnexpectedPickleError(
            f"{path.name} is not the published file (SHA-256 {actual}, expected {expected_sha256}), "
            "so it was deleted without being opened"
        )


def _delete_files(paths: list[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)


def _from_kaggle(name: str, folder: Path, reporter: Reporter) -> list[Path]:
    url = f"{mirror('KAGGLE_API_ENDPOINT', 'https://www.kaggle.com')}/api/v1/models/{name}/download"
    try:
        with tarfile.open(download(url, reporter)) as archive:
            for count, member in enumerate(archive, 1):
                if count > MAX_PACK_FILES or member.offset_data + member.size > MAX_PACK_BYTES:
                    raise tarfile.TarError("it is over the limits for a pack")
                archive.extract(member, folder, filter="data")
            while archive.fileobj.read(1 << 20):  # gzip checks its CRC only at the very end
                pass
    except (tarfile.TarError, zlib.error, EOFError, BadGzipFile) as error:
        download_path(url).unlink()
        cause = str(error).partition("\n")[0].rstrip(":")
        raise DownloadError(f"{url} did not give a whole archive ({cause}), so it was thrown away") from error
    return [download_path(url)]


def _from_hub(name: str, folder: Path, reporter: Reporter) -> list[Path]:
    def fetch(file: str) -> Path:
        if safe_name(file) != file:
            raise DownloadError(f"hf:{name} names {file!r}, which is not a plain file name")
        cached = download(hub_url(name, file), reporter)
        shutil.copyfile(cached, folder / file)
        return cached

    return [fetch(INFO), *map(fetch, read_info(folder).files)]
