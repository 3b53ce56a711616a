"""A raster or a drone photo, opened together with its place on the ground."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Self

from spoorkit.aerial.ground import Ground, locate
from spoorkit.core.choices import check_ground_resolution
from spoorkit.core.errors import MediaError, SpoorkitError
from spoorkit.core.observations import Media
from spoorkit.media.raster import Raster, is_tiff, open_raster
from spoorkit.models.manifest import Resolution


@dataclass(frozen=True)
class AerialImage:
    media: Media
    raster: Raster
    ground: Ground | None
    lack: str
    """Why there is no `ground`."""
    pixel_m: tuple[float, float] | None


@dataclass(frozen=True)
class Reading:
    """How the user wants images read."""

    bands: Sequence[int] = ()
    gsd_cm: float | None = None
    """The size of a pixel on the ground, in place of what the files say."""
    relief: bool = False
    least_span: float = 0.0
    """Thermal frames are stretched over no smaller a range of values than this."""

    def __post_init__(self) -> None:
        check_ground_resolution(self.gsd_cm)
        if len(self.bands) not in (0, 1, 3):
            raise SpoorkitError("Name one band for grey, or three for red, green and blue, such as 3,2,1.")

    def as_trained(self, trained: Resolution) -> Self:
        return replace(self, bands=tuple(self.bands or trained.bands))

    def for_flight(self, files: Sequence[Media], trained: Resolution) -> Self:
        """Each thermal frame is stretched by itself, which would turn an empty field's faint noise into animals.

        So none is stretched more than a labelled one was in training. If no frame of the flight has that much
        contrast, and none has values like the training frames, the units may differ: the one with most sets the limit.
        """
        reading, widest = self.as_trained(trained), 0.0
        for media in files:
            if widest < trained.least_span and is_tiff(media.name):
                with suppress(MediaError), reading.open(media) as image:  # it is reported when it is surveyed
                    if _has_same_units(image.raster.median_value, trained.median_value):
                        return replace(self, least_span=trained.least_span)
                    widest = max(widest, image.raster.span or 0.0)
        return replace(self, least_span=min(widest, trained.least_span))

    @contextmanager
    def open(self, media: Media) -> Iterator[AerialImage]:
        with open_raster(media.location, self.bands, self.relief, self.least_span) as raster:
            found = locate(raster, media.location)
            ground, lack = (None, found) if isinstance(found, str) else (found, "")
            pixel_m = (self.gsd_cm / 100,) * 2 if self.gsd_cm else ground.pixel_m if ground else None
            yield AerialImage(media, raster, ground, lack, pixel_m)


def _has_same_units(median_value: float | None, trained_median_value: float | None) -> bool:
    """Thermal units (degrees, kelvins, their tenths and hundredths) differ by far more than a factor of two."""
    return bool(median_value and trained_median_value and 0.5 < median_value / trained_median_value < 2)
