"""Format 3. Each function is one independent schema change."""

import json
import re
from typing import Any
from urllib.parse import unquote

import sqlalchemy as sa
from alembic import op

from spoorkit.media.discover import natural_order
from spoorkit.project.health import check_camera

revision = "3"
down_revision = "2"


def upgrade() -> None:
    _index_observations_by_media()
    _create_stored_responses()
    _create_clock_corrections()
    _add_webhook_format_and_label_revision()
    _add_survey_identity()
    _add_import_records()
    _recheck_cameras()


def _index_observations_by_media() -> None:
    op.create_index(op.f("ix_observations_media_id"), "observations", ["media_id"], unique=False)


def _create_stored_responses() -> None:
    op.create_table(
        "stored_responses",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest"),
    )
    op.create_index(op.f("ix_stored_responses_created_at"), "stored_responses", ["created_at"], unique=False)


def _add_webhook_format_and_label_revision() -> None:
    op.add_column("webhooks", sa.Column("body_format", sa.Text(), nullable=False, server_default="auto"))
    op.add_column("labels", sa.Column("revision", sa.BigInteger(), nullable=True))


def _add_survey_identity() -> None:
    for name in ("image_digests", "layer_models"):
        op.add_column("surveys", sa.Column(name, sa.Text(), nullable=True))
    for name in ("detected_latitude", "detected_longitude"):
        op.add_column("survey_finds", sa.Column(name, sa.Double(), nullable=True))
    op.execute("UPDATE survey_finds SET detected_latitude = latitude, detected_longitude = longitude")


def _create_clock_corrections() -> None:
    op.create_table(
        "clock_corrections",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("deployment_id", sa.Integer(), nullable=False),
        sa.Column("shifted_deployment_id", sa.Integer(), nullable=True),
        sa.Column("shift_s", sa.BigInteger(), nullable=False),
        sa.Column("moved_count", sa.Integer(), nullable=False),
        sa.Column("media_ids", sa.Text(), nullable=False),
        sa.Column("times_digest", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )


def _add_import_records() -> None:
    def create_table(name: str, *columns: sa.Column[Any]) -> sa.Table:
        return op.create_table(name, sa.Column("id", sa.Integer, primary_key=True, autoincrement=False), *columns)

    def require(name: str, column_type: Any, *constraints: Any, **options: Any) -> sa.Column[Any]:
        return sa.Column(name, column_type, *constraints, nullable=False, **options)

    imports = create_table(
        "imports",
        *(require(name, sa.Text) for name in ("kind", "source", "author")),
        *(sa.Column(name, sa.BigInteger) for name in ("created_at", "undone_at")),
        sa.Column("deployment_changes", sa.Text),
    )
    sources = create_table(
        "sources",
        require("key", sa.Text, unique=True),
        *(require(name, sa.Text) for name in ("site_name", "directory", "serial_number")),
        require("is_declared", sa.Boolean),
        *(sa.Column(name, sa.Double) for name in ("latitude", "longitude")),
    )
    create_table(
        "media_versions",
        require("media_id", sa.Integer, sa.ForeignKey("media.id"), index=True),
        require("sha256", sa.Text, index=True),
    )
    create_table(
        "archived_rows",
        sa.Column("import_id", sa.Integer, sa.ForeignKey("imports.id"), index=True),
        require("table_name", sa.Text),
        require("row_id", sa.Integer),
        *(sa.Column(name, sa.Integer, index=True) for name in ("event_id", "media_id")),
        *(sa.Column(name, sa.Text, index=True) for name in ("sha256", "picture_sha256")),
        require("content", sa.Text),
    )
    op.create_index("ix_archived_rows_table_name_row_id", "archived_rows", ["table_name", "row_id"])
    op.add_column("state", sa.Column("removal_revision", sa.BigInteger))
    op.add_column("deployments", sa.Column("serial_number", sa.Text))
    op.add_column("deployments", sa.Column("attributes", sa.Text))
    op.add_column("events", sa.Column("source_id", sa.Integer, index=True))
    op.add_column("media", sa.Column("import_id", sa.Integer, index=True))
    op.add_column("media", sa.Column("picture_sha256", sa.Text, index=True))
    op.add_column("media", sa.Column("byte_count", sa.BigInteger))
    op.add_column("media", sa.Column("camera", sa.Text))
    op.add_column("media", sa.Column("path_key", sa.Text, index=True))
    op.add_column("observations", sa.Column("retired_by", sa.Integer, index=True))
    _record_earlier_imports(imports, sources)
    _fill_path_keys()


def _record_earlier_imports(imports: sa.Table, sources: sa.Table) -> None:
    """Add an import and a source for each deployment's camera directory. No event changes its deployment."""
    db = op.get_bind()
    query = """
        SELECT e.id, e.key AS event_key, d.key, d.folder, d.latitude, d.longitude, s.name,
            (SELECT MIN(location) FROM media WHERE event_id = e.id) AS location
        FROM events e JOIN deployments d ON d.id = e.deployment_id JOIN sites s ON s.id = d.site_id
        WHERE NOT EXISTS (SELECT 1 FROM media WHERE event_id = e.id AND key LIKE 'field:%') ORDER BY e.id
    """
    import_ids: dict[tuple[str, str], int] = {}
    assignments = []
    for row in db.execute(sa.text(query)).all():
        parent = unquote(row.location or "").replace("\\", "/").rpartition("/")[0]
        directory = "" if row.event_key else row.folder or re.sub(r"(?i)/DCIM/\d{3}\w{5}$", "", parent)
        if (row.key, directory) not in import_ids:
            import_id = import_ids[row.key, directory] = len(import_ids) + 1
            kind = "package" if row.event_key else "media"
            db.execute(imports.insert().values(id=import_id, kind=kind, source=directory or row.name, author=""))
            if not row.event_key:
                is_declared = row.folder is None
                source = {"key": f"format-2:{import_id}" if is_declared else row.key, "site_name": row.name}
                source |= {} if is_declared else {"latitude": row.latitude, "longitude": row.longitude}
                source |= {"is_declared": is_declared, "directory": directory, "serial_number": ""}
                db.execute(sources.insert().values(id=import_id, **source))
        import_id = import_ids[row.key, directory]
        assignments.append({"event": row.id, "import": import_id, "source": None if row.event_key else import_id})
    if assignments:
        db.execute(sa.text("UPDATE events SET source_id = :source WHERE id = :event"), assignments)
        db.execute(sa.text("UPDATE media SET import_id = :import WHERE event_id = :event"), assignments)


def _fill_path_keys() -> None:
    """Files with no picture hash yet are found by their location; results without files, by site and name."""
    db = op.get_bind()
    db.execute(sa.text("UPDATE media SET path_key = location WHERE sha256 IS NOT NULL AND location != ''"))
    query = """
        SELECT m.id, m.name, s.name FROM media m JOIN events e ON e.id = m.event_id
        JOIN deployments d ON d.id = e.deployment_id JOIN sites s ON s.id = d.site_id WHERE m.sha256 IS NULL
    """
    if path_keys := [
        {"id": media_id, "path_key": f"{site}/{name.rpartition('/')[2]}".casefold()}
        for media_id, name, site in db.execute(sa.text(query))
    ]:
        db.execute(sa.text("UPDATE media SET path_key = :path_key WHERE id = :id"), path_keys)


def _recheck_cameras() -> None:
    """Effort now rests on the health findings, so those of earlier rules are replaced. Runaway findings still hold."""
    db = op.get_bind()
    files_query = sa.text(
        "SELECT media.name, media.time FROM media JOIN events ON events.id = media.event_id "
        "WHERE events.deployment_id = :id AND media.time IS NOT NULL"
    )
    for deployment_id, starts, ends, health in db.execute(
        sa.text("SELECT id, starts, ends, health FROM deployments")
    ).all():
        files = sorted(
            db.execute(files_query, {"id": deployment_id}), key=lambda row: (natural_order(row.name), row.time)
        )
        findings = check_camera([row.time for row in files], [False] * len(files), starts, ends)
        rows = [[finding.kind, finding.starts, finding.ends, finding.files] for finding in findings]
        rows += [row for row in json.loads(health or "[]") if row[0] == "runaway"]
        update = sa.text("UPDATE deployments SET health = :health WHERE id = :id")
        db.execute(update, {"health": json.dumps(rows), "id": deployment_id})
