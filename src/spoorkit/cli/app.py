"""The `spoorkit` command."""

import errno
import gc
import io
import sys
from typing import Annotated

import typer

from spoorkit.cli import (
    aerial,
    devices,
    doctor,
    dropin,
    field,
    history,
    imports,
    individuals,
    lameness,
    models,
    pose,
    project,
    run,
    train,
    users,
)
from spoorkit.core.errors import MissingOptionError, SpoorkitError
from spoorkit.core.proxies import normalize_proxy_variables

_NEXT_STEPS = {
    errno.ENOSPC: "Free some space, then run the same command again.",
    errno.EACCES: "Close any program that has the file open, or choose a folder that you may use.",
    errno.EROFS: "Choose a folder that can be written to. A memory card may be locked.",
    errno.ENOENT: "Check the spelling, and put quotes around a path that has spaces.",
    errno.EIO: "The disk or card may be failing, or was pulled out.",
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(run.run)
app.command()(project.serve)
app.command("import")(project.import_into)
app.command()(project.export)
app.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)(dropin.speciesnet)
for command in (individuals.identify, individuals.enrol, individuals.census, individuals.gallery):
    app.command()(command)
for survey in (aerial.count, aerial.cover, aerial.trails, aerial.inventory):
    app.command()(survey)
app.command()(pose.pose)
app.command()(lameness.lameness)
app.command()(train.evaluate)
app.command()(doctor.doctor)
app.add_typer(train.app, name="train")
app.add_typer(models.app, name="models")
app.add_typer(history.app, name="history")
app.add_typer(project.app, name="project")
app.add_typer(imports.app, name="imports")
app.add_typer(users.app, name="users")
app.add_typer(devices.app, name="devices")
app.add_typer(devices.webhooks, name="webhooks")
app.add_typer(field.app, name="field")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"spoorkit {version('spoorkit')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Monitor animals without touching them: field media in, checked observations out.

    A pack is a model, built in or trained by you. A project is a folder that keeps results for review.

    \b
    To start:
      spoorkit run CARD --project survey
      spoorkit serve survey
    Every command has its own --help.
    """


def _in_words(error: OSError) -> str:
    if not error.strerror:
        return str(error)
    file = error.filename2 or error.filename  # a rename's second name is the one that the user chose
    cause = f"{error.strerror}: {file}" if file else error.strerror
    return f"{cause}. {_NEXT_STEPS.get(error.errno or 0, '')}".rstrip()


def main() -> None:
    # On Windows, output that is sent to a file would use a code page that lacks most of the world's letters.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    normalize_proxy_variables()
    history.enable_history_messages()
    gc.set_threshold(50_000)  # by default it searches for cycles again and again while libraries or tables load
    try:
        app(prog_name="spoorkit", max_content_width=120)
    except SpoorkitError as error:
        message = str(error)
        if isinstance(error.__cause__, MissingOptionError):
            message += f" The option is --{error.__cause__.parameter.replace('_', '-')}."
    except OSError as error:
        message = _in_words(error)
    except MemoryError:
        message = "The machine ran out of memory. Close other programs, or give fewer or smaller files at a time."
    else:
        return
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)
