"""A Camtrap DP package's datapackage.json, from the project's settings and an imported package's metadata."""

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, get_args

from spoorkit.core.options import SamplingDesign
from spoorkit.core.taxon import RANKS
from spoorkit.formats.camtrap_dp import COLUMNS, PROFILE, resource
from spoorkit.project.gate import Gate
from spoorkit.project.label_hierarchy import HIGHER_RANKS
from spoorkit.project.labels import Label
from spoorkit.project.publication import ContributorRole
from spoorkit.project.store import Settings

# Metadata that credits and licenses the data. Titles and descriptions often name the location.
_CREDIT_KEYS = ("contributors", "licenses", "sources")
_DESIGN_KEYS = ("samplingDesign", "captureMethod", "individualAnimals", "observationLevel")


def build_descriptor(
    gate: Gate,
    deployments: Sequence[Mapping[str, Any]],
    taxa: Mapping[str, Label],
    levels: Collection[str],
    has_individuals: bool,
) -> dict[str, Any]:
    """Return the descriptor for the rows of `deployments` and the `taxa`, by scientific name, that were written.

    A setting takes precedence over imported metadata, and that over a default.
    """
    settings = gate.snapshot.settings
    imported = settings.package if gate.access.exact else _select_credit(settings.package)
    imported_project = dict(settings.package.get("project") or {})
    design = {key: value for key, value in imported_project.items() if gate.access.exact or key in _DESIGN_KEYS}
    if design.get("samplingDesign") not in get_args(SamplingDesign):
        design.pop("samplingDesign", None)
    imported_taxa = {taxon.get("scientificName"): taxon for taxon in settings.package.get("taxonomic", [])}
    taxonomic = (imported_taxa if gate.access.exact else {}) | {
        name: imported_taxa.get(name) or _describe_taxon(name, label) for name, label in taxa.items()
    }
    longitudes, latitudes = ([row[axis] for row in deployments] for axis in ("longitude", "latitude"))
    west, south, east, north = min(longitudes), min(latitudes), max(longitudes), max(latitudes)
    start = min(row["deploymentStart"][:10] for row in deployments)
    end = max(row["deploymentEnd"][:10] for row in deployments)

    defaults = {
        "title": settings.title,
        "description": f"Observations of {len(deployments):,} camera-trap deployments, from {start} to {end}.",
        "created": f"{datetime.now(UTC):%Y-%m-%d}T00:00:00Z",
        "contributors": [{"title": settings.title, "role": "contact"}],
    }
    default_design = {
        "title": settings.title,
        "samplingDesign": "opportunistic",
        "captureMethod": ["activityDetection"],
        "individualAnimals": has_individuals,
    }
    project = default_design | design | _drop_empty({"samplingDesign": settings.publication.sampling_design})
    project["observationLevel"] = list(dict.fromkeys([*design.get("observationLevel", []), *sorted(levels)])) or [
        "media"
    ]
    descriptor: dict[str, Any] = defaults | imported | _describe_settings(settings)
    descriptor |= {
        "profile": PROFILE,
        # Other resources come back only where the descriptor holds their data itself.
        "resources": [*map(resource, COLUMNS), *(item for item in imported.get("resources", []) if "data" in item)],
        "contributors": [_normalize_role(contributor) for contributor in descriptor["contributors"]],
        "project": project,
        "spatial": {
            "type": "Polygon",
            "coordinates": [[[west, south], [east, south], [east, north], [west, north], [west, south]]],
        },
        "temporal": {"start": start, "end": end},
        "taxonomic": list(taxonomic.values()),
    }
    return descriptor | _drop_empty({"coordinatePrecision": gate.grid_degrees})


def list_missing_settings(settings: Settings) -> list[str]:
    """Return the names of what GBIF needs and neither the settings nor an imported package supply."""
    is_set = {
        "title": _has_title(settings) or settings.package.get("title"),
        "licence": settings.publication.license or settings.package.get("licenses"),
        "contributors": settings.publication.contributors or settings.package.get("contributors"),
        "sampling design": settings.publication.sampling_design
        or (settings.package.get("project") or {}).get("samplingDesign"),
    }
    return [name for name, value in is_set.items() if not value]


def _has_title(settings: Settings) -> bool:
    return settings.title != Settings().title


def _describe_settings(settings: Settings) -> dict[str, Any]:
    contributors = [
        _drop_empty({"title": contributor.name} | contributor.model_dump(exclude={"name"}))
        for contributor in settings.publication.contributors
    ]
    return _drop_empty(
        {
            "title": _has_title(settings) and settings.title,
            "description": settings.publication.description,
            "licenses": settings.publication.license
            and [{"name": settings.publication.license, "scope": scope} for scope in ("data", "media")],
            "contributors": contributors,
        }
    )


def _drop_empty(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}


def _normalize_role(contributor: dict[str, Any]) -> dict[str, Any]:
    is_valid = contributor.get("role", "contributor") in get_args(ContributorRole)
    return contributor if is_valid else contributor | {"role": "contributor"}


def _select_credit(package: dict[str, Any]) -> dict[str, Any]:
    return {
        key: [{name: value for name, value in item.items() if name != "email"} for item in package[key]]
        for key in _CREDIT_KEYS
        if key in package
    }


def _describe_taxon(scientific_name: str, label: Label) -> dict[str, Any]:
    taxon = label.parsed_taxon
    description: dict[str, Any] = {"scientificName": scientific_name}
    if label.taxon and taxon.is_organism:
        higher_taxa = zip(HIGHER_RANKS, map(str.capitalize, taxon.lineage), strict=False)
        description |= {"taxonRank": RANKS[len(taxon.lineage)], "kingdom": "Animalia"} | _drop_empty(dict(higher_taxa))
    return description | ({"vernacularNames": {"eng": label.name}} if label.name != scientific_name else {})
