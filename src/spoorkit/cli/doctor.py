"""`spoorkit doctor`."""

from typer import echo

import spoorkit


def doctor() -> None:
    """Check this machine and installation. Paste the output into a bug report."""
    from spoorkit.cli.console import exit_on_failures

    found = spoorkit.doctor()
    checked = ", for each pack that passes its check against fp32" if found.precision in ("bf16", "fp16") else ""
    sections = {
        "spoorkit": [f"{found.version}, on Python {found.python}"],
        "System": [found.system],
        "Hardware": [f"{found.cores} cores, {found.memory_bytes / 2**30:.0f} GB of memory"],
        "CPU abilities": [" ".join(found.cpu_abilities)],
        "Engine": [found.engine or "does not work"],
        "Precision": [f"{found.precision or 'unknown'}{checked}"],
        "GPU": ["in use" if found.gpu else "not in use; that needs a GPU, and the cuda, train or directml extra"],
        "Extras": [f"{extra}: {libraries}" for extra, libraries in found.extras.items() if libraries] or ["none"],
        "Not installed": [", ".join(extra for extra, libraries in found.extras.items() if not libraries)],
        "Packs": [f"{name}: {f'whole ({start})' if start else 'damaged'}" for name, start in found.packs.items()]
        or ["none; `spoorkit models list` shows those that can be added"],
        "Packs' folder": [f"{found.packs_folder} ({found.free_bytes / 1e9:,.1f} GB free)"],
    }
    for heading, lines in sections.items():
        echo(f"{heading:<15}" + f"\n{'':<15}".join(lines))
    exit_on_failures(found.problems, "Problems")
