"""Add, find and remove model packs."""

import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from spoorkit.cameratrap.small_detectors import build_tree, tree_in
from spoorkit.cameratrap.speciesnet_download import build_from_folder
from spoorkit.cameratrap.speciesnet_pack import PACK_NAMES, is_speciesnet_folder, read_info, source_digest
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.formats.model_manifests import find_manifest
from spoorkit.jobs.built_in_models import BUILT_IN, build_download, downloaded_name
from spoorkit.models import store
from spoorkit.models.engines.choose import choose_engine
from spoorkit.models.labels import PackLabels
from spoorkit.models.manifest import Manifest, pack_name
from spoorkit.models.pack import MANIFEST, Pack, open_model_zip, unpack

Fill = Callable[[Path], object]
"""Writes a pack into an empty folder."""
_JOINED = "joined from"


def list_models() -> list[Manifest]:
    """The installed packs."""
    return store.installed()


def show_model(model: str | Path) -> Manifest:
    """The manifest of an installed pack, or of a pack's folder or file, after checking its files."""
    return store.open_pack(str(model)).manifest


def export_model(model: str | Path, file: str | Path) -> None:
    """Write a pack as one new file, which `add_model` and `--model` take on any machine."""
    if Path(file).is_dir():
        raise SpoorkitError(f"{file} is a folder. Name a file, such as {Path(file, Path(model).stem)}.spoorpack")
    if Path(file).exists():
        raise SpoorkitError(f"{file} exists already. Choose another name, or delete it.")
    store.open_pack(str(model)).export(Path(file))


def remove_model(name: str, *, permanent: bool = False) -> None:
    """Uninstall a pack. Unless `permanent`, it stays in the history with its gallery, for `restore_model`."""
    store.remove(name, keep_previous=not permanent)


def add_model(
    source: str | Path, *, name: str | None = None, replace: bool = False, reporter: Reporter = SILENT
) -> Pack:
    """Install a built-in pack, a pack's folder or file, an ONNX model with a manifest, or SpeciesNet's folder.

    `A+B` joins the detector of one pack to the classifier of another.
    SpeciesNet's format holds pickles, and converting it runs their code: add only what you trust.
    """
    source, path = str(source), Path(source)
    if _is_pair(source):
        return _add_pair(source, name, replace, reporter)
    if (usual := downloaded_name(source)) and not _is_pack(path):
        if name is None and store.is_installed(usual) and not replace:
            return store.open_pack(usual)
        name, fill = name or usual, partial(build_download, source, reporter=reporter)
    elif is_speciesnet_folder(path):
        if name is None and not replace:
            if converted := _converted(path):
                return converted
            name = _own_name(path) if store.is_installed(PACK_NAMES[read_info(path).type]) else None
        fill = partial(build_from_folder, path, f"folder {path.resolve().name}", reporter=reporter)
    else:
        return _install(_filler(path, reporter), name, replace, reporter)
    if name and store.is_installed(name) and not replace:  # said now, not after the download and the conversion
        raise store.name_taken(name)
    return _install(fill, name, replace, reporter)


def resolve_model(model: str | Path, reporter: Reporter, may_unpickle: Callable[[str], bool] = lambda _: False) -> Pack:
    """The pack that `--model` names. A built-in one is fetched on first use; other pickles need `may_unpickle`."""
    model, path = str(model), Path(model)
    if store.is_installed(model) or (path / MANIFEST).is_file():
        return store.open_pack(model)
    if is_speciesnet_folder(path):
        model, name, known = str(path.absolute()), _own_name(path), _converted(path)
    elif (usual := downloaded_name(model)) and not _is_pack(path):
        if usual in BUILT_IN or store.is_installed(usual):
            return add_model(model, reporter=reporter)
        name, known = usual, None
    elif _is_pair(model):
        return _add_pair(model, None, False, reporter)
    elif _is_onnx_model(path) or _is_pickle(path):
        raise SpoorkitError(f'{model} is not a pack yet. Make one of it, once, with: spoorkit models add "{model}"')
    else:
        return store.open_pack(model)
    if known is None and not may_unpickle(model):
        raise SpoorkitError(
            f"{model} is in SpeciesNet's format, and opening it runs code from its files. "
            f'If you trust it, convert it once with: spoorkit models add "{model}"'
        )
    # Under a name of its own, so that trying a model never changes the default one.
    return known or add_model(model, name=name, replace=True, reporter=reporter)


def refresh_model(model: str, reporter: Reporter) -> None:
    """Download and convert again an installed model that came from its makers; any other is left as it is."""
    if store.is_installed(downloaded_name(model) or ""):
        add_model(model, replace=True, reporter=reporter)


def _filler(path: Path, reporter: Reporter) -> Fill:
    """For a file or folder that needs no download."""
    if _is_pickle(path):
        if tree := tree_in(path):
            return partial(build_tree, tree, path, reporter=reporter)
        raise SpoorkitError(
            f"{path} is not one of MegaDetector v1000's files, and opening it would run code from it. Export it to "
            "ONNX with its own tools, and add that with a manifest, as the manual's page on ONNX models shows."
        )
    if _is_onnx_model(path):
        from spoorkit.jobs.foreign_models import build_from_onnx  # the ONNX library is slow to load

        return partial(build_from_onnx, path)
    if path.is_file() or (path / MANIFEST).is_file():
        return partial(unpack, path)
    raise SpoorkitError(
        f"'{path}' is not a pack's file or folder, a SpeciesNet model folder, an ONNX model with its manifest, "
        f"or one of {', '.join(BUILT_IN)}."
    )


def _add_pair(pair: str, name: str | None, replace: bool, reporter: Reporter) -> Pack:
    """Under its own name, it is made again whenever either pack has changed."""
    first, second = (resolve_model(part.strip(), reporter) for part in pair.split("+"))
    own_name = pack_name(f"{first.manifest.name[:46]}-with-{second.manifest.name[:46]}", "joined")
    origin = f"{_JOINED} {first.id} and {second.id}"
    if name is None and not replace and store.is_installed(own_name):
        known = store.open_pack(own_name)
        if known.manifest.source == origin:
            return known
        replace = known.manifest.source.startswith(_JOINED)
    from spoorkit.jobs.foreign_models import build_joined

    return _install(partial(build_joined, first, second, name=own_name, origin=origin), name, replace, reporter)


def _install(fill: Fill, name: str | None, replace: bool, reporter: Reporter) -> Pack:
    """A pack that cannot be loaded is refused before it replaces one that can."""

    def fill_and_load(folder: Path) -> None:
        fill(folder)
        pack = Pack.open(folder)
        labels = PackLabels(pack)
        _ = labels.taxa, labels.taxonomy, labels.ranges
        for graph in pack.graphs:  # which also compiles them, so that the first run starts as quickly as later ones
            engine = choose_engine("cpu", graph, reporter)
            engine.load(graph, "fp32")
            if engine.half:
                engine.load(graph, engine.half)

    return store.install(fill_and_load, name, replace)


def _own_name(folder: Path) -> str:
    return f"speciesnet-{source_digest(folder)[:8]}"


def _converted(folder: Path) -> Pack | None:
    wanted = source_digest(folder)
    return next((store.open_pack(known.name) for known in store.installed() if known.source_digest == wanted), None)


def _is_pack(path: Path) -> bool:
    return (path / MANIFEST).is_file() or (path.is_file() and zipfile.is_zipfile(path))


def _is_pair(model: str) -> bool:
    parts = model.split("+")
    return len(parts) == 2 and all(map(str.strip, parts)) and not Path(model).exists()


def _is_pickle(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in (".pt", ".pth")


def _is_onnx_model(path: Path) -> bool:
    if path.is_file() and path.suffix.lower() not in (".onnx", ".toml", ".pt", ".pth"):
        with open_model_zip(path) as archive:
            names = [Path(name).name.lower() for name in archive.namelist()]
        return MANIFEST not in names and any(name.endswith(".toml") for name in names)
    return not (path / MANIFEST).is_file() and find_manifest(path) is not None
