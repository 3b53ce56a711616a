"""`spoorkit speciesnet`. Its flags go through absl, as `run_model`'s do, so that every spelling of them works."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

import spoorkit
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.options import DEFAULT_MODEL, Device, PrecisionChoice

if TYPE_CHECKING:
    from absl.flags import FlagValues

_UNUSED = "Accepted for compatibility; it changes nothing."
# Name: default, help. The default's type is the flag's; None is text, a list is comma-separated, a tuple is a choice.
_FLAGS: dict[str, tuple[Any, str]] = {
    "instances_json": (None, "JSON file of images, each with its own country, state or coordinates."),
    "filepaths": ([], "Images, separated by commas."),
    "filepaths_txt": (None, "Text file with an image on each line."),
    "folders": ([], "Folders of images, separated by commas."),
    "folders_txt": (None, "Text file with a folder on each line."),
    "predictions_json": (None, "Output file. If it exists, the run goes on from it."),
    "model": (DEFAULT_MODEL, "A pack, a SpeciesNet model folder, or a kaggle: or hf: name."),
    "country": (None, "Three-letter country code for all images."),
    "admin1_region": (None, "State code for all images, such as CA."),
    "geofence": (True, "Report only species that live in the country."),
    "detector_only": (False, "Only find boxes."),
    "classifier_only": (False, "Only classify the boxes in --detections_json."),
    "ensemble_only": (False, "Only decide, from --detections_json and --classifications_json."),
    "detections_json": (None, "Output of a --detector_only run."),
    "classifications_json": (None, "Output of a --classifier_only run."),
    "target_species_txt": (None, "Text file of labels whose logits are always reported."),
    "detection_threshold_for_classification": (0.1, "Classify boxes from this confidence."),
    "max_classifications_per_image": (-1, "Classify at most this many boxes; below 0, all."),
    "max_classifications_per_detection": (2, "Report this many classes for each box; below 0, all."),
    "ignore_existing_predictions": (False, "Start afresh."),
    "force_model_download": (False, "Download and convert the model again."),
    "bypass_prompts": (False, "Answer yes to every question."),
    "progress_bars": (True, "Show progress."),
    "batch_size": (8, _UNUSED),
    "run_mode": (("multi_thread", "multi_process"), _UNUSED),
    "output_format": (("current", "legacy"), "The format of SpeciesNet 5.0.6, or of 5.0.5 and before."),
    "precision": (get_args(PrecisionChoice), "auto: bf16 where safe, close calls in fp32."),
    "device": (get_args(Device), "auto: a GPU if its extra is installed."),
}


def speciesnet(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="FLAGS", help="Those of run_model.")] = None,
) -> None:
    """Stand in for SpeciesNet's run_model."""
    from spoorkit.cli.console import ConsoleReporter, exit_on_failures
    from spoorkit.jobs.models import refresh_model

    options = _parse(arguments or ["--help"])
    chosen = [stage for stage in ("detector", "classifier", "ensemble") if options.pop(f"{stage}_only")]
    if len(chosen) > 1:
        raise SpoorkitError("Give at most one of --detector_only, --classifier_only and --ensemble_only.")
    reporter, bypass = ConsoleReporter(options.pop("progress_bars")), options.pop("bypass_prompts")
    del options["batch_size"], options["run_mode"]

    def agrees(question: str) -> bool:
        try:
            return bool(bypass) or typer.confirm(question, err=True)
        except typer.Abort:
            return False

    if not options["predictions_json"] and not agrees("Go on without saving the predictions to a file?"):
        raise SpoorkitError("Name an output file with --predictions_json, or pass --bypass_prompts.")
    if options.pop("force_model_download"):
        refresh_model(options["model"], reporter)
    result = spoorkit.speciesnet(
        **options,
        stages=chosen[0] if chosen else "all",  # type: ignore[arg-type]
        may_unpickle=lambda model: agrees(f"Converting {model} runs code from its files. Do you trust it?"),
        reporter=reporter,
    )
    if result.output is not None:
        sys.stdout.write(f"Predictions:\n{json.dumps(result.output, indent=4)}\n")
    exit_on_failures(result.failures)


def _parse(arguments: list[str]) -> dict[str, Any]:
    from absl import flags

    values = _define_flags()
    if {"--help", "-h", "-help", "--helpfull", "--helpshort"} & set(arguments):
        listed = values.get_help(include_special_flags=False).partition(":")[2]  # after the name of this module
        typer.echo(f"Usage: spoorkit speciesnet FLAGS...\n\n{listed}")
        raise typer.Exit
    try:
        _, *stray = values(["spoorkit speciesnet", *arguments])
    except flags.Error as error:
        raise SpoorkitError(f"{error}. See: spoorkit speciesnet --help") from error
    if stray:
        raise SpoorkitError(
            f"'{stray[0]}' belongs to no flag. Separate lists with commas, and quote paths with spaces."
        )
    return values.flag_values_dict()


def _define_flags() -> FlagValues:
    from absl import flags

    values = flags.FlagValues()
    by_type: dict[type, Any] = {
        bool: flags.DEFINE_bool,
        int: flags.DEFINE_integer,
        float: flags.DEFINE_float,
        list: flags.DEFINE_list,
    }
    for name, (default, text) in _FLAGS.items():
        if isinstance(default, tuple):
            flags.DEFINE_enum(name, default[0], default, text, flag_values=values)
        else:
            by_type.get(type(default), flags.DEFINE_string)(name, default, text, flag_values=values)
    return values
