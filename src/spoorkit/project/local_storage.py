"""Refuse a new SQLite project where its database can be corrupted: in a synced directory or on a network drive."""

import os
import re
from pathlib import Path

from spoorkit.core.errors import SpoorkitError

_SYNC_ROOT = re.compile(
    r"/(OneDrive( - [^/]+)?|Dropbox( \([^/]+\))?|My Drive|Shared drives|iCloudDrive"
    r"|Library/(CloudStorage|Mobile Documents))(?=/)"
)
# Dropbox, Syncthing, and the journal of Nextcloud or ownCloud. Dropbox's `.dropbox` is also in the home directory.
_SYNC_MARKERS = ".dropbox.cache", ".stfolder", ".sync_*.db"
_NETWORK_FILE_SYSTEMS = {"nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "webdav", "fuse.sshfs", "fuse.rclone"}


def require_local_directory(directory: Path) -> None:
    """Raise SpoorkitError if `directory`, which need not exist, is synced or on a network drive."""
    path = directory.resolve()
    if sync_root := _find_sync_root(path):
        cause = f"is in {sync_root}, which is synced. That can corrupt a project's database, and uploads its positions"
    elif _is_on_network_drive(path):
        cause = "is on a network drive, which can corrupt a project's database"
    else:
        return
    raise SpoorkitError(
        f"{directory} {cause}. Choose a directory on a local disk that is not synced, and keep a copy elsewhere with: "
        "spoorkit project backup"
    )


def _find_sync_root(path: Path) -> Path | None:
    if match := _SYNC_ROOT.search(path.as_posix()):
        return Path(match.string[: match.end()])
    return next((parent for parent in path.parents if any(any(parent.glob(name)) for name in _SYNC_MARKERS)), None)


def _is_on_network_drive(path: Path) -> bool:
    if os.name == "nt" and path.drive.startswith("\\\\"):  # `resolve` turns a mapped drive into its UNC path
        return True
    import psutil  # slow to import

    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    innermost = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return bool(innermost and innermost.fstype in _NETWORK_FILE_SYSTEMS)
