"""Pieces of messages."""

from collections.abc import Sequence


def listed(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def format_count(count: int, noun: str) -> str:
    """Return "1 file" or "1,200 files", for a `noun` whose plural adds an s."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
