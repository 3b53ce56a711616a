"""Adding cards and imports from the browser. The folders are the server's, so this is for admins."""

import os
import string
import sys
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from spoorkit.core.errors import ConflictError, SpoorkitError
from spoorkit.core.options import DateOrder
from spoorkit.core.reporter import Reporter
from spoorkit.core.words import format_count
from spoorkit.formats.camtrap_dp import DESCRIPTOR
from spoorkit.formats.field_sheet import read_field_sheet
from spoorkit.hub.context import Admin, TheHub, UsersGate, is_admin
from spoorkit.hub.guard import SHEET_PATH
from spoorkit.hub.idempotency import IdempotentRoute
from spoorkit.hub.routes.parameters import ServerPath, Upload
from spoorkit.hub.tasks import TaskState
from spoorkit.jobs.built_in_models import BUILT_IN
from spoorkit.jobs.importing import import_into, import_sheet
from spoorkit.jobs.models import list_models
from spoorkit.jobs.run import run
from spoorkit.media.discover import MEDIA_SUFFIXES, natural_order, printable
from spoorkit.project.gate import GatedText

router = APIRouter(dependencies=[is_admin], route_class=IdempotentRoute)
_IMPORTS = {".json", ".zip", ".csv", ".tsv", ".xlsx", ".xls", ".ods", ".mbtiles"}
_MAX_FAILURES = 50
_MOST_ENTRIES = 500


class Addition(BaseModel):
    path: ServerPath
    model: str | None = None
    """None adds media unlabelled. A table, results or a map are imported whatever it says."""
    site: str | None = Field(None, max_length=200)
    country: str | None = None
    admin1: str | None = None


class StopRequest(BaseModel):
    id: str = Field(max_length=64)
    """The job that the user saw, so that a later one is not stopped in its place."""


@dataclass(frozen=True)
class DirectoryEntryResponse:
    name: GatedText
    path: GatedText
    folder: bool


@dataclass(frozen=True)
class DirectoryResponse:
    path: GatedText
    parent: GatedText
    entries: list[DirectoryEntryResponse]
    omitted_count: int
    media_count: int
    is_package: bool


@dataclass(frozen=True)
class ModelResponse:
    name: str
    installed: bool


@dataclass(frozen=True)
class TaskResponse:
    id: str
    kind: str
    state: TaskState
    step: str
    done: int
    total: int | None
    seconds_left: int | None
    messages: list[GatedText]
    failures: dict[GatedText, GatedText]
    """The causes by file name, for the first `_MAX_FAILURES` of `failure_count`."""
    failure_count: int


@dataclass(frozen=True)
class FieldSheetResponse:
    message: GatedText


@router.get("/api/folders")
def list_directory(gate: UsersGate, path: ServerPath | None = None) -> DirectoryResponse:
    directory = Path(path or Path.home()).absolute()
    try:
        # A name that is not text cannot travel to the page and back.
        names = [name for name in os.listdir(directory) if name[0] != "." and name == printable(name)]  # noqa: PTH208
    except OSError as error:
        raise SpoorkitError(f"Cannot open that folder: {error.strerror}.") from error
    paths = [directory / name for name in sorted(names, key=natural_order)]
    other_paths = [child for child in paths if child.suffix.lower() not in MEDIA_SUFFIXES]
    disclose = gate.require_exact_text
    entries = [
        DirectoryEntryResponse(disclose(child.name or child.drive), disclose(str(child)), is_directory)
        for child in (*_other_drives(directory), *other_paths)
        if (is_directory := os.path.isdir(child)) or child.suffix.lower() in _IMPORTS  # noqa: PTH112  (it never raises)
    ]
    return DirectoryResponse(
        path=disclose(str(directory)),
        parent=disclose(str(directory.parent)),
        entries=entries[:_MOST_ENTRIES],
        omitted_count=len(entries[_MOST_ENTRIES:]),
        media_count=len(paths) - len(other_paths),
        is_package=DESCRIPTOR in names,
    )


@router.get("/api/models")
def list_card_models(hub: TheHub) -> list[ModelResponse]:
    """The project's own comes first."""
    adopted = hub.snapshots.latest().settings.model
    installed = sorted(
        (pack.name for pack in list_models() if pack.task in ("cameratrap", "classification", "detection")),
        key=lambda name: name != adopted,
    )
    return [ModelResponse(name, name in installed) for name in dict.fromkeys([*installed, *BUILT_IN])]


def require_listed(hub: TheHub, model: str) -> None:
    """Or the name could be the path of any folder on the server."""
    if model not in {pack.name for pack in list_card_models(hub)}:
        raise SpoorkitError("Choose one of the listed models.")


@router.post("/api/task")
def start(hub: TheHub, user: Admin, wanted: Addition) -> None:
    source, folder = Path(wanted.path), hub.project.folder
    if not os.path.exists(source):  # noqa: PTH110  (it never raises)
        raise SpoorkitError(f"{source} does not exist on the computer that runs spoorkit. Check the path.")
    is_media = not (source / DESCRIPTOR).is_file() if source.is_dir() else source.suffix.lower() in MEDIA_SUFFIXES
    model = wanted.model if is_media else None
    if model:
        require_listed(hub, model)

    def job(reporter: Reporter) -> tuple[str, dict[str, str]]:
        if not model:
            imported = import_into(folder, source, site=wanted.site, by=user.name, reporter=reporter)
            return imported.message, imported.failures
        place = wanted.model_dump(include={"site", "country", "admin1"})
        done = run(source, model=model, project=folder, by=user.name, reporter=reporter, **place)
        counts = ", ".join(f"{label} {files:,}" for label, files in done.files.most_common(8))
        return (
            f"{format_count(done.files.total(), 'file')}, {done.new_in_project:,} of them new: {counts}.",
            done.failures,
        )

    hub.project.log(user.name, "start adding", model or "import")
    hub.tasks.start("add", job)


@router.get("/api/task")
def get_task(hub: TheHub, gate: UsersGate) -> TaskResponse:
    progress, disclose = hub.tasks.progress, gate.require_exact_text
    failures = islice(progress.failures.items(), _MAX_FAILURES)
    return TaskResponse(
        id=progress.id,
        kind=progress.kind,
        state=progress.state,
        step=progress.step,
        done=progress.done,
        total=progress.total,
        seconds_left=progress.seconds_left,
        messages=[disclose(message) for message in progress.messages],
        failures={disclose(printable(name)): disclose(printable(cause)) for name, cause in failures},
        failure_count=len(progress.failures),
    )


@router.delete("/api/task")
def stop_task(hub: TheHub, form: StopRequest) -> None:
    if form.id != hub.tasks.progress.id:
        raise ConflictError("That job has ended, and someone has started another, which was not stopped.")
    hub.tasks.stop()


@router.post(SHEET_PATH)
def field_sheet(
    hub: TheHub,
    gate: UsersGate,
    user: Admin,
    name: Annotated[str, Query(pattern=r"(?i)\.(csv|tsv|txt|xlsx?|ods)$", max_length=255)],
    content: Upload,
    date_order: DateOrder | None = None,
    move_sites: bool = False,
) -> FieldSheetResponse:
    with hub.project.scratch() as scratch:
        (sheet := scratch / f"sheet.{name.rpartition('.')[2]}").write_bytes(content)
        try:
            rows = read_field_sheet(sheet, date_order)
        except SpoorkitError as error:
            raise SpoorkitError(str(error).replace(str(sheet), name)) from error
    summary = import_sheet(hub.project, rows, user.name, name, move_sites)
    return FieldSheetResponse(gate.require_exact_text(summary.message))


def _other_drives(folder: Path) -> list[Path]:
    """On Windows a card is a drive of its own, which no folder leads to."""
    at_the_top = sys.platform == "win32" and folder == folder.parent
    return [drive for letter in string.ascii_uppercase * at_the_top if (drive := Path(f"{letter}:/")) != folder]
