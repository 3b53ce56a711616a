"""Count what a pack's detector finds in a survey's images, and write the finds out."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import shapely

from spoorkit.aerial.crops import CROP_SIDE, crop_with_mark
from spoorkit.aerial.image import AerialImage, Reading
from spoorkit.aerial.inventory import Finds, Inventory, ModelRole
from spoorkit.core.errors import MediaError, SpoorkitError
from spoorkit.core.limits import MAX_COUNTED
from spoorkit.core.observations import Kind, kind_of_name
from spoorkit.formats.files import writing_text
from spoorkit.formats.results_csv import OBSERVATION_COLUMNS
from spoorkit.formats.table import write_table
from spoorkit.formats.vectors import GEOJSON_SIGNATURE, Feature, write_geojson
from spoorkit.jobs.flight import Flight, tile_keys
from spoorkit.media.raster import Canvas, Patch
from spoorkit.models.detector import Detector
from spoorkit.models.looker import Looker
from spoorkit.models.manifest import ClassifierStage, DetectorStage, Resolution
from spoorkit.models.objects import Matrix, Objects
from spoorkit.models.pack import Pack
from spoorkit.models.tiles import Tile

_COLUMNS = (*OBSERVATION_COLUMNS, "latitude", "longitude", "field", "repeat", "model")
FINDS_SIGNATURES = {".csv": rb",repeat,model\r?\n", ".geojson": GEOJSON_SIGNATURE}
"""By the suffix of the file that `write_finds` writes."""
_SHRUNK_FROM = 2


def count_objects(
    flight: Flight, pack: Pack, reading: Reading, min_score: float | None, cluster: str | None = None
) -> None:
    stage, inventory, total = pack.stage(DetectorStage), flight.inventory, 0
    if min_score is not None:
        stage = stage.model_copy(update={"trusted_from": dict.fromkeys(stage.categories, min_score)})
    if pack.stages(ClassifierStage):
        flight.note("Only the pack's detector is used for counting, so the labels are its own.")
    detector = Detector(stage, flight.load(pack, stage.graph, ModelRole.COUNTS))
    reading = reading.as_trained(stage.counting.resolution) if stage.counting else reading
    if cluster:
        _share_out(flight, cluster, pack, detector, reading)

    def work(image: AerialImage) -> Objects:
        return find_objects(flight, detector, image, (pack.id, reading), trusted)

    def trusted(found: Objects) -> Objects:
        nonlocal total
        if (total := total + len(found := detector.trusted(found))) > MAX_COUNTED:
            raise SpoorkitError(f"There are more finds than the limit of {MAX_COUNTED:,}. Count the survey in parts.")
        return found

    found = flight.each("Counting", reading, work)
    each = [found.get(at, Objects.of([])) for at in range(len(inventory.sheets))]
    # The error range was measured at the pack's own threshold.
    unmeasured: dict[str, object] = {} if min_score is None else {"errors": {}}
    counting = stage.counting and stage.counting.model_copy(update=unmeasured)
    kinds = [kind_of_name(label, Kind(stage.subject)) for label in stage.categories]
    inventory.finds = Finds.merged(stage.categories, kinds, inventory.sheets, each, counting, inventory.surveyed)
    if sum(not sheet.ground for sheet in inventory.sheets) > 1:
        flight.note("Images with no place are counted one by one: whatever shows in two of them counts twice.")
    if resurveyed_count := len(inventory.finds.resurveyed):
        flight.note(
            f"Not counted: {resurveyed_count:,} seen on ground that an earlier flight or map had covered. "
            "For a total of each flight, count each by itself."
        )


def find_objects(
    flight: Flight, detector: Detector, image: AerialImage, what: object, keep: Callable[[Objects], Objects]
) -> Objects:
    """In the image's own pixels. `keep` picks from each tile's finds."""
    canvas = _canvas(flight, detector.stage, image)
    tiles = flight.tiles(
        "Counting", image, canvas, detector.tiles(canvas), what, lambda *seen: detector.in_tile(*seen).rows
    )
    return detector.joined([keep(Objects(rows)) for _, rows in tiles]).scaled(*np.reciprocal(canvas.scale))


def _share_out(flight: Flight, address: str, pack: Pack, detector: Detector, reading: Reading) -> None:
    """Have a cluster fill the journal. Tiles are read here and sent, so its workers need no access to the images."""
    from spoorkit.jobs.cluster import open_cluster

    def jobs() -> Generator[tuple[str, Tile, Patch]]:
        for media in flight.files:
            with suppress(MediaError), reading.open(media) as image:  # it is reported when the tiles are joined
                canvas = _canvas(flight, detector.stage, image)
                keys = tile_keys(image, canvas, detector.tiles(canvas), (pack.id, reading))
                for tile in (tile for tile, key in keys.items() if not flight.journal.has_tile(key)):
                    if (patch := canvas.read(tile.window)).valid.any():
                        yield keys[tile], tile, patch
                    else:
                        flight.keep(keys[tile], Objects.of([]).rows)

    with (
        open_cluster(address, pack, (), flight.device, flight.reporter) as cluster,
        flight.reporter.task("Counting on the cluster", None, "tiles") as advance,
        closing(jobs()) as waiting,
    ):
        for (key, *_), rows in cluster.map(_find_in_tile, waiting, "fp32"):
            flight.keep(key, rows)
            advance(1)


def _find_in_tile(job: tuple[str, Tile, Patch], look: Looker) -> Matrix:
    assert look.detector
    return look.detector.in_tile(*job[1:]).rows


def _canvas(flight: Flight, stage: DetectorStage, image: AerialImage) -> Canvas:
    if stage.counting:
        return flight.canvas(image, stage.counting.resolution)
    # It learnt from whole photos, so it is shown whole photos. Only a map is cut up for it.
    fit = stage.long_side / max(image.raster.size)
    if fit < 1 / _SHRUNK_FROM and not image.raster.grid:
        flight.note(
            f"The pack sees each photo whole, at {stage.long_side} px, and will miss small animals. For those, "
            "train one with: spoorkit train detector --tiles"
        )
    return flight.canvas(image, Resolution(scale=float(np.clip(max(fit, bool(image.raster.grid)), 0.001, 16))))


def crops_of(inventory: Inventory, rows: Sequence[int], reading: Reading) -> dict[int, bytes]:
    """A JPEG for each of these finds whose image can still be read."""
    finds, crops = inventory.finds, {}
    assert finds
    reading = reading.as_trained(finds.counting.resolution) if finds.counting else reading
    in_file_order = sorted(rows, key=lambda row: (finds.sheets[row], finds.objects.centres[row, 1]))
    for at, own in groupby(in_file_order, key=lambda row: int(finds.sheets[row])):
        try:
            with reading.open(inventory.sheets[at].media) as image:
                around = partial(image.raster.around, side=CROP_SIDE)
                for row in own:
                    box = finds.objects.rows[row, :4].tolist()
                    crops[row] = crop_with_mark(
                        around, box, finds.counting.size_px(image.pixel_m) if finds.counting else 8
                    )
        except MediaError:
            continue
    return crops


def write_finds(path: Path, inventory: Inventory) -> None:
    """The CSV has every find, and GeoJSON a point for each animal."""
    if path.suffix.lower() == ".csv":
        with writing_text(path) as stream:
            write_table(stream, _COLUMNS, ([row.get(name) for name in _COLUMNS] for row in _rows(inventory)))
        return
    counted = (row for row in _rows(inventory) if row.get("repeat") == "false" or row["kind"] is Kind.ERROR)
    write_geojson(path, map(_as_point, counted))


def _as_point(row: dict[str, object]) -> Feature:
    place = row.pop("longitude", None), row.pop("latitude", None)
    row.pop("repeat", None)
    return Feature(None if None in place else shapely.Point(place), row)


def _rows(inventory: Inventory) -> Iterator[dict[str, object]]:
    finds = inventory.finds
    assert finds
    starts, fields = np.searchsorted(finds.sheets, np.arange(len(inventory.sheets) + 1)), inventory.field_of_finds
    is_counted = np.isin(np.arange(len(finds.objects)), finds.best)
    for at, sheet in enumerate(inventory.sheets):
        if sheet.media.name in inventory.failures:
            continue
        size, time = (sheet.capture.width, sheet.capture.height), sheet.capture.captured_at
        shared = {
            "file": sheet.media.name,
            "captured_at": time and time.isoformat(),
            "model": inventory.models[ModelRole.COUNTS],
        }
        digits, own = len(str(max(size))) + 2, finds.objects[starts[at] : starts[at + 1]]
        if not len(own):
            yield shared | {"kind": Kind.BLANK, "label": Kind.BLANK.value}
        for row, found in enumerate(own.detections(finds.labels, size), starts[at]):
            animal, (longitude, latitude) = int(finds.animals[row]), finds.places[row].round(8).tolist()
            yield shared | {
                "kind": finds.kinds[finds.labels.index(found.category)],
                "label": found.category,
                "score": round(found.confidence, 4),
                **{side: round(value, digits) for side, value in found.box.to_columns().items()},
                "track": animal + 1,
                **({"latitude": latitude, "longitude": longitude} if sheet.ground else {}),
                "field": fields[row] or None,
                "repeat": str(not is_counted[row]).lower(),
            }
    for name, cause in inventory.failures.items():
        yield {"file": name, "kind": Kind.ERROR, "error": cause}
