"""Import records and duplicates."""

from dataclasses import dataclass

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from spoorkit.hub.context import Admin, TheHub, UsersGate, is_admin
from spoorkit.hub.idempotency import IdempotentRoute
from spoorkit.hub.routes.parameters import Id
from spoorkit.project import duplicates, imports
from spoorkit.project.gate import GatedText
from spoorkit.project.imports import ImportKind, ImportRecord
from spoorkit.project.reviews import NO_CONTROLS
from spoorkit.project.store import Write
from spoorkit.project.versions import Version, compute_version, require_version

router = APIRouter(prefix="/api/imports", dependencies=[is_admin], route_class=IdempotentRoute)
_LISTED_DUPLICATE_COUNT = 200


class ImportVersionRequest(BaseModel):
    version: Version


class MoveImportRequest(ImportVersionRequest):
    model_config = ConfigDict(str_strip_whitespace=True)

    from_site: str = Field(min_length=1, max_length=1_000)
    site: str = Field(min_length=1, max_length=200, pattern=NO_CONTROLS)


@dataclass(frozen=True)
class ImportSiteResponse:
    site: GatedText
    file_count: int


@dataclass(frozen=True)
class ImportResponse:
    id: int
    version: str
    kind: ImportKind
    path: GatedText
    author: GatedText
    created_at: str | None
    is_undone: bool
    file_count: int
    sites: list[ImportSiteResponse]
    relabelled_count: int
    deployment_count: int


@dataclass(frozen=True)
class DuplicateResponse:
    file: GatedText
    site: GatedText
    copy_file: GatedText
    copy_site: GatedText


@dataclass(frozen=True)
class DuplicatesResponse:
    version: str
    count: int
    rows: list[DuplicateResponse]
    """The first 200."""


@dataclass(frozen=True)
class ImportChangeResponse:
    message: GatedText


@router.get("")
def list_imports(hub: TheHub, gate: UsersGate) -> list[ImportResponse]:
    """Return the import records, newest first."""
    with hub.project.read() as db:
        records = imports.read_imports(db)
    disclose = gate.require_exact_text
    return [
        ImportResponse(
            id=record.id,
            version=_compute_import_version(record),
            kind=record.kind,
            path=disclose(record.source),
            author=disclose(record.author),
            created_at=record.created_at.isoformat() if record.created_at else None,
            is_undone=record.is_undone,
            file_count=record.file_count,
            sites=[ImportSiteResponse(disclose(site), count) for site, count in record.site_file_counts.items()],
            relabelled_count=record.relabelled_count,
            deployment_count=record.deployment_count,
        )
        for record in reversed(records)
    ]


@router.get("/duplicates")
def list_duplicates(hub: TheHub, gate: UsersGate) -> DuplicatesResponse:
    """Return the duplicates that stored hashes and paths show. No file is read."""
    with hub.project.read() as db:
        rows = duplicates.find_duplicates(db)
    disclose = gate.require_exact_text
    listed = [
        DuplicateResponse(disclose(row.file), disclose(row.site), disclose(row.copy_file), disclose(row.copy_site))
        for row in rows[:_LISTED_DUPLICATE_COUNT]
    ]
    return DuplicatesResponse(compute_version(rows), len(rows), listed)


@router.post("/duplicates/merge")
def merge_duplicates(hub: TheHub, gate: UsersGate, user: Admin, form: ImportVersionRequest) -> ImportChangeResponse:
    with hub.project.write() as write:
        require_version(form.version, compute_version(duplicates.find_duplicates(write.db)), "the duplicates")
        return ImportChangeResponse(gate.require_exact_text(duplicates.merge_duplicates(write, user.name)))


@router.post("/{import_id}/move")
def move_import(
    hub: TheHub, gate: UsersGate, user: Admin, import_id: Id, form: MoveImportRequest
) -> ImportChangeResponse:
    with hub.project.write() as write:
        _require_import(write, import_id, form.version)
        message = imports.move_import(write, import_id, form.site, form.from_site, user.name)
    return ImportChangeResponse(gate.require_exact_text(message))


@router.post("/{import_id}/undo")
def undo_import(
    hub: TheHub, gate: UsersGate, user: Admin, import_id: Id, form: ImportVersionRequest
) -> ImportChangeResponse:
    with hub.project.write() as write:
        _require_import(write, import_id, form.version)
        return ImportChangeResponse(gate.require_exact_text(imports.undo_import(write, import_id, user.name)))


@router.post("/{import_id}/restore")
def restore_import(
    hub: TheHub, gate: UsersGate, user: Admin, import_id: Id, form: ImportVersionRequest
) -> ImportChangeResponse:
    with hub.project.write() as write:
        _require_import(write, import_id, form.version)
        return ImportChangeResponse(gate.require_exact_text(imports.restore_import(write, import_id, user.name)))


def _compute_import_version(record: ImportRecord) -> str:
    return compute_version(record.is_undone, record.site_file_counts, record.relabelled_count)


def _require_import(write: Write, import_id: int, version: str) -> None:
    """Raise ConflictError if the import is no longer what the user saw."""
    for record in imports.read_imports(write.db):
        if record.id == import_id:
            require_version(version, _compute_import_version(record), "this import")
