"""The deployment that a capture from a device or phone belongs to."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlalchemy import select

from spoorkit.cameratrap.events import camera_folder
from spoorkit.core.clock import to_seconds
from spoorkit.core.stored_keys import make_stored_key
from spoorkit.formats.cells import name_key
from spoorkit.formats.device_messages import Report
from spoorkit.project.deployments import deployment_id
from spoorkit.project.identity.placement import DEVICE_PREFIX, drop_former_positions
from spoorkit.project.schema import Record, deployments, sites
from spoorkit.project.sites import SAME_SPOT_M, find_covering, get_position, is_distant, same_spot
from spoorkit.project.store import Write

_FIXED = "fixed"
# Cameras that upload start a folder for each day or month, which is no new site.
_DATED_FOLDERS = re.compile(r"(^|/)(19|20)\d\d(\d{2,10}|[-_. T]\d[^/]*)?(/.*)?$")


@dataclass(frozen=True)
class Sender:
    key: str
    site: str
    position: tuple[float, float] | None = None
    device_id: int | None = None
    author: str | None = None


class Places:
    """A field sheet's deployment where the site has one; otherwise one for each camera folder and GPS spot."""

    def __init__(self, write: Write) -> None:
        self._write = write

    def __call__(self, sender: Sender, report: Report) -> int:
        below = _DATED_FOLDERS.sub("", camera_folder(report.name))
        site = sender.site if below in ("", ".") else f"{sender.site}/{below}"
        declared = next(
            (found for name in (site, *site.split("/")[::-1]) if (found := self._known[name_key(name)])), []
        )
        nearby = drop_former_positions(declared, sender.site, sender.position)
        number = find_covering(nearby, to_seconds(report.captured_at) if report.captured_at else None)
        sheet = [known for known in nearby if known.id == number or len(nearby) == 1]
        camera = f"{DEVICE_PREFIX}{make_stored_key(sender.key, site)}"
        own = self._known[camera]
        if report.position is None or (sender.position and same_spot(sender.position, report.position)):
            return sheet[0].id if sheet else self._find_fixed(camera, site, sender.position, declared)
        for known in (*sheet, *own):
            if known.latitude is not None and same_spot((known.latitude, known.longitude), report.position):
                return int(known.id)
        name = f"{site} #{len(own) + 1}" if own or declared or sender.position else site
        return self._add(camera, make_stored_key(report.position, self._write.revision), name, report.position)

    def _find_fixed(self, camera: str, site: str, position: tuple[float, float] | None, declared: list[Record]) -> int:
        """Return the deployment at the device's registered position. A distant position is a new site."""
        fixed = [known for known in self._known[camera] if known.key.endswith(_FIXED)]
        for known in reversed(fixed):
            stored = get_position(known)
            # A position that was typed in for the deployment stands while the device has none.
            if position is None or (stored and not is_distant(position, stored, SAME_SPOT_M)):
                return int(known.id)
        others = [known for known in (*fixed, *declared) if known.latitude is not None]
        nearby_names = [known.name for known in others if not is_distant(position, get_position(known))]
        name = (
            nearby_names[-1]
            if nearby_names
            else f"{site} #{len(self._known[camera]) + 2 - bool(fixed)}"
            if others
            else site
        )
        return self._add(camera, f"{self._write.revision}-{_FIXED}", name, position)

    @cached_property
    def _known(self) -> dict[str, list[Record]]:
        """Declared deployments by their site's name, and the field's own by their camera."""
        known = defaultdict(list)
        for row in self._read(deployments.c.folder.is_(None) | deployments.c.key.startswith(DEVICE_PREFIX)):
            known[name_key(row.name) if row.folder is None else row.key.rpartition(":")[0]].append(row)
        return known

    def _add(self, camera: str, spot: str, site: str, position: tuple[float, float] | None) -> int:
        latitude, longitude = position or (None, None)
        added = deployment_id(
            self._write, f"{camera}:{spot}", site, folder=site, latitude=latitude, longitude=longitude
        )
        self._known[camera] += self._read(deployments.c.id == added)
        return added

    def _read(self, chosen: Any) -> list[Record]:
        columns = deployments.c["id", "key", "folder", "latitude", "longitude", "starts", "ends"]
        return list(self._write.db.execute(select(*columns, sites.c.name).join(sites).where(chosen)))
