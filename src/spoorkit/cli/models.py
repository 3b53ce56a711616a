"""`spoorkit models`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, echo

import spoorkit

app = Typer(no_args_is_help=True, help="List, add, remove, restore and export model packs.")
AnyPack = Annotated[str, Argument(metavar="PACK", help="An installed pack, or a pack's folder or file.")]


@app.command("list")
def list_packs() -> None:
    """List the installed packs and the built-in ones."""
    from spoorkit.jobs.built_in_models import BUILT_IN

    lines = {pack.name: f"{pack.hash[:12]}  {pack.description}" for pack in spoorkit.list_models()}
    lines |= {name: "not installed; fetched on first use" for name in BUILT_IN if name not in lines}
    for name, line in lines.items():
        echo(f"{name:<{max(map(len, lines))}}  {line}")


@app.command()
def add(
    source: Annotated[str, Argument(metavar="NAME_OR_FOLDER", help="A name from `models list`, a file or a folder.")],
    name: Annotated[str | None, Option("--name", metavar="NAME", help="Install it under this name.")] = None,
    replace: Annotated[bool, Option("--replace", help="Replace a pack of the same name.")] = False,
) -> None:
    """Install a pack, or make one of another tool's model.

    It takes a built-in name, a pack's file or folder, a SpeciesNet model folder, an ONNX file with a TOML manifest
    beside it, or a sparrow-engine model's folder or zip. A+B joins the detector of pack A to the classifier of
    pack B, as in md1000-sorrel+speciesnet.

    A SpeciesNet folder holds pickles, and converting it runs their code: add only what you trust.
    """
    from spoorkit.cli.console import ConsoleReporter

    pack = spoorkit.add_model(source, name=name, replace=replace, reporter=ConsoleReporter())
    echo(f"Installed. Use it with: --model {pack.manifest.name}", err=True)


@app.command()
def show(pack: AnyPack) -> None:
    """Check a pack's files and print its manifest."""
    echo(spoorkit.show_model(pack).model_dump_json(indent=1))


@app.command()
def remove(
    name: Annotated[str, Argument(metavar="NAME", help="An installed pack.")],
    permanent: Annotated[bool, Option("--permanent", help="Keep no copy in the history, to free its space.")] = False,
) -> None:
    """Uninstall a pack. `models restore` brings it back, with the animals enrolled in it."""
    spoorkit.remove_model(name, permanent=permanent)
    echo(f"Removed {name}.", err=True)


@app.command()
def restore(name: Annotated[str, Argument(metavar="NAME", help="A pack that was removed or replaced.")]) -> None:
    """Reinstall the previous pack of this name, with its gallery."""
    spoorkit.restore_model(name)
    echo(f"Restored {name}.", err=True)


@app.command()
def export(
    pack: AnyPack, file: Annotated[Path, Argument(metavar="FILE", help="A new file, such as cows.spoorpack.")]
) -> None:
    """Write a pack as one file, to carry to another machine."""
    spoorkit.export_model(pack, file)
    echo(f'Wrote {file}. On the other machine, run: spoorkit models add "{file.name}"', err=True)
