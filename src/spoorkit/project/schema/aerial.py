"""Aerial surveys."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text

from spoorkit.project.schema.columns import link, required, table

surveys = table(
    "surveys",
    required("key", Text, unique=True),  # of `image_digests`; in format 2, of file stamps, packs and settings
    required("name", Text),
    Column("flown_on", Text),
    required("models", Text),
    *(required(name, Double) for name in ("hectares", "west", "south", "east", "north")),
    required("left_out", Integer),  # images that failed, or have no place
    required("picture", LargeBinary),  # WebP, in Web Mercator
    required("shapes", Text),  # land cover, trails and fields, as GeoJSON
    Column("image_digests", Text),  # JSON list; null for a survey stored in format 2
    Column("layer_models", Text),  # JSON object: the model that made each layer
)

survey_finds = table(
    "survey_finds",
    link("survey_id", "surveys", nullable=False, index=True),
    required("label", Text),
    required("kind", Text),
    *(required(name, Double) for name in ("score", "latitude", "longitude")),
    required("rejected", Boolean),  # as its latest review says
    # Where the model put it, even if a person has moved it since. Null for a find that a person added.
    *(Column(name, Double) for name in ("detected_latitude", "detected_longitude")),
)

survey_crops = table(
    "survey_crops", link("find_id", "survey_finds", nullable=False, index=True), required("jpeg", LargeBinary)
)

# Rows are added, never edited.
survey_reviews = table(
    "survey_reviews",
    link("find_id", "survey_finds", nullable=False, index=True),
    required("rejected", Boolean),
    required("author", Text),
    required("made_at", BigInteger),
)
