"""Import records, the origin of each event, and rows that were removed recoverably."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Text

from spoorkit.project.schema.columns import link, required, table

imports = table(
    "imports",
    required("kind", Text),
    required("source", Text),  # the path that was imported
    required("author", Text),
    Column("created_at", BigInteger),  # null for media from before format 3
    Column("undone_at", BigInteger),
    Column("deployment_changes", Text),  # of a field sheet or package, as JSON: {key: [row before, row after]}
)

# One camera's files in one directory. It outlives placement, so that a corrected field sheet can place them again.
sources = table(
    "sources",
    required("key", Text, unique=True),  # also the key of its undeclared deployment
    required("site_name", Text),
    required("is_declared", Boolean),  # a user gave `site_name`
    required("directory", Text),
    required("serial_number", Text),
    Column("latitude", Double),
    Column("longitude", Double),
)

# Content hashes of the other versions of a file, which differ only in metadata.
media_versions = table(
    "media_versions", link("media_id", "media", nullable=False, index=True), required("sha256", Text, index=True)
)

# Their ids stay reserved. A later migration that adds a required column must add it to `content` too.
archived_rows = table(
    "archived_rows",
    link("import_id", "imports", index=True),  # null for a merged duplicate
    required("table_name", Text),
    required("row_id", Integer),
    Column("event_id", Integer, index=True),
    Column("media_id", Integer, index=True),
    Column("sha256", Text, index=True),
    Column("picture_sha256", Text, index=True),
    required("content", Text),  # the row, as JSON
)
Index("ix_archived_rows_table_name_row_id", archived_rows.c.table_name, archived_rows.c.row_id)
