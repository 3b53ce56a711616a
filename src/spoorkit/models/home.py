"""Where packs and caches live, and file digests that are remembered between runs."""

import hashlib
from contextlib import suppress
from pathlib import Path

from spoorkit.formats.caches import CachePolicy, prune_cache
from spoorkit.formats.directories import get_cache_directory, get_data_directory
from spoorkit.formats.files import replacing, sha256_of

_QUICK_TO_HASH_BYTES = 1_000_000
_GB = 10**9
CACHE_POLICIES = {
    "compiled": CachePolicy(10 * _GB),
    "int8": CachePolicy(5 * _GB),
    "unpacked": CachePolicy(10 * _GB),
    "journals": CachePolicy(5 * _GB, max_idle_days=90),
    "downloads": CachePolicy(20 * _GB, max_idle_days=90),
    "training": CachePolicy(20 * _GB, max_idle_days=14),
    "digests": CachePolicy(0.01 * _GB),
    "verified": CachePolicy(0.01 * _GB),
    "drift": CachePolicy(0.01 * _GB),
}
"""`encoders` has no policy, because a laptop that is offline cannot download one again."""


def packs_folder() -> Path:
    return get_data_directory() / "packs"


def cache_folder(purpose: str) -> Path:
    """Return the cache directory for `purpose`, after applying its eviction policy."""
    directory = get_cache_directory() / purpose
    directory.mkdir(0o700 if purpose == "journals" else 0o777, parents=True, exist_ok=True)  # they hold GPS tags
    if policy := CACHE_POLICIES.get(purpose):
        prune_cache(directory, policy)
    return directory


def key_of(*parts: object) -> str:
    """A short name for a cache entry."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def digest(path: Path) -> str:
    """A file's SHA-256. That of a large one is computed again only when the file has changed."""
    status = path.stat()
    if status.st_size < _QUICK_TO_HASH_BYTES:
        return sha256_of(path)
    # Some network drives give every file the number 0. The number is better than the path, since it survives a move.
    identity = (status.st_dev, status.st_ino) if status.st_ino else path.resolve()
    memo = cache_folder("digests") / key_of(identity, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    with suppress(FileNotFoundError):
        return memo.read_text("ascii")
    found = sha256_of(path)
    with replacing(memo) as scratch:
        scratch.write_text(found, "ascii")
    return found
