"""Size limits for the caches in a project's directory."""

from pathlib import Path

from spoorkit.formats.caches import CachePolicy, prune_cache

_GB = 10**9
_POLICIES = {
    "pictures": CachePolicy(5 * _GB),
    "originals": CachePolicy(5 * _GB),
    "embeddings": CachePolicy(2 * _GB),
    "runs": CachePolicy(5 * _GB, max_idle_days=90),
    "scratch": CachePolicy(float("inf"), max_idle_days=7),  # for directories of releases up to 0.3.0
}


def prune_project_caches(project_directory: Path) -> None:
    for name, policy in _POLICIES.items():
        prune_cache(project_directory / "cache" / name, policy)
