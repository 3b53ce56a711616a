"""A file that arrives in chunks, over any number of connections and restarts."""

from pathlib import Path
from typing import NamedTuple

from spoorkit.formats.files import sha256_of


class Part(NamedTuple):
    """It is never flushed: what a power cut spoils fails the checksum, and is fetched again."""

    path: Path
    sha256: str
    size: int

    @property
    def have(self) -> int:
        try:
            return self.path.stat().st_size
        except FileNotFoundError:
            return 0

    def add(self, offset: int, content: bytes) -> bool:
        """Whether it now has its full length. A chunk that does not go on from the end is ignored."""
        if offset == self.have:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("ab") as file:
                file.write(content[: max(0, self.size - offset)])
        return self.path.exists() and self.have >= self.size

    def checks_out(self) -> bool:
        """One that does not is thrown away."""
        if not (good := sha256_of(self.path) == self.sha256):
            self.path.unlink()
        return good
