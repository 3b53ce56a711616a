"""Errors that are the user's to act on. Each message gives the cause and, where there is one, the next step."""

from collections.abc import Iterator
from contextlib import contextmanager


class SpoorkitError(Exception):
    """The job cannot run."""


class MediaError(SpoorkitError):
    """One photo or video cannot be read; a job records this and goes on."""


class DownloadError(SpoorkitError):
    """A file could not be fetched whole."""


class MissingOptionError(ValueError):
    """Input is ambiguous without the option `parameter`. The message names no flag: each interface adds its own."""

    def __init__(self, message: str, parameter: str) -> None:
        super().__init__(message, parameter)
        self.parameter = parameter

    def __str__(self) -> str:
        return str(self.args[0])


class WriteError(OSError):
    """A file could not be written, and whatever had its name is untouched."""

    def __str__(self) -> str:
        return str(self.strerror)


class ConflictError(SpoorkitError):
    """Someone else changed the same thing first; nothing was saved."""


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import into the command that fixes it."""
    try:
        yield
    except ImportError as error:
        from spoorkit.core.extras import install_command  # its imports would slow down --help

        raise SpoorkitError(f"{purpose} needs the '{extra}' extra. To get it, run: {install_command(extra)}") from error
