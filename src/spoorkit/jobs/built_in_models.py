"""The packs that spoorkit can fetch from their makers by name."""

from pathlib import Path

from spoorkit.cameratrap.small_detectors import TREES, ZOO, build_tree, url_of
from spoorkit.cameratrap.speciesnet_download import HANDLES, build_from_handle, is_handle
from spoorkit.cameratrap.starter_pack import build_starter
from spoorkit.core.errors import DownloadError, SpoorkitError
from spoorkit.core.reporter import Reporter
from spoorkit.core.stored_keys import make_stored_key
from spoorkit.formats.archives import DamagedZipError
from spoorkit.models.download import download, download_path

BUILT_IN = ("starter", *HANDLES, *TREES, *ZOO)
_BY_HANDLE = {handle: name for name, handle in HANDLES.items()}


def downloaded_name(model: str) -> str | None:
    """The name under which a built-in pack, or a `kaggle:` or `hf:` model, is installed. None for anything else."""
    if is_handle(model):
        return _BY_HANDLE.get(model) or f"speciesnet-{make_stored_key(model)[:8]}"
    return model if model in BUILT_IN else None


def build_download(model: str, folder: Path, reporter: Reporter) -> None:
    """`model` is anything that has a `downloaded_name`."""
    is_speciesnet = model in HANDLES or is_handle(model)
    try:
        if is_speciesnet:
            build_from_handle(HANDLES.get(model, model), folder, reporter)
        elif model == "starter":
            build_starter(folder, reporter)
        else:
            _build_detector(model, folder, reporter)
    except DownloadError as error:
        ways = [
            "Run the same command again, which goes on with the download.",
            "Bring the model, or an exported pack, from another machine: spoorkit models add FOLDER_OR_FILE",
        ]
        if is_speciesnet:
            ways.append("Use the general-purpose pack, which names families at best: --model starter")
        if Path(model).exists():
            ways.insert(0, f"If you meant the {model} that lies here: spoorkit models add ./{model}")
        listed = "".join(f"\n  {number}. {way}" for number, way in enumerate(ways, 1))
        raise SpoorkitError(f"{model} could not be downloaded: {error}. Ways on:{listed}") from error


def _build_detector(model: str, folder: Path, reporter: Reporter) -> None:
    url = url_of(model)
    if model in TREES:
        build_tree(model, download(url, reporter, f"md5:{TREES[model].md5}"), folder, reporter)
    else:
        from spoorkit.jobs.foreign_models import build_from_onnx  # the ONNX library is slow to load

        about = f"MegaDetector v6 ({ZOO[model].architecture}): animal, human or vehicle."
        try:
            build_from_onnx(download(url, reporter), folder, description=about, licence=ZOO[model].licence)
        except DamagedZipError as error:
            download_path(url).unlink()
            raise DownloadError(f"{url} did not give a whole archive, so it was thrown away") from error
    download_path(url).unlink(missing_ok=True)
