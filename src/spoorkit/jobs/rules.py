"""The rules that turn a pack's evidence into answers, for the place and the species lists of one run."""

from collections.abc import Sequence
from pathlib import Path

from spoorkit.cameratrap.answers import CATEGORY_TAXA, Judge
from spoorkit.cameratrap.ensemble import Ensemble
from spoorkit.cameratrap.geofence import Geofence, add_missing_ranges
from spoorkit.cameratrap.place import Place
from spoorkit.cameratrap.small_detectors import get_detection_threshold
from spoorkit.cameratrap.species_list import TaxonNames, read_rules
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.options import Policy
from spoorkit.core.reporter import Reporter
from spoorkit.models.answers import Answers, PlainAnswers
from spoorkit.models.labels import PackLabels
from spoorkit.models.manifest import ClassifierStage, DetectorStage

_OTHER_COMMANDS = {
    "identification": ("tells individuals apart", "identify"),
    "lameness": ("scores walks", "lameness"),
    "pose": ("places keypoints", "pose"),
    "segmentation": ("draws masks", "trails"),
}


def answers_of(labels: PackLabels, geofence: Geofence, place: Place, policy: Policy) -> Answers:
    pack = labels.pack
    if pack.manifest.task in _OTHER_COMMANDS:
        does, command = _OTHER_COMMANDS[pack.manifest.task]
        raise SpoorkitError(f"The pack '{pack.manifest.name}' {does}. Use it with: spoorkit {command}")
    if pack.manifest.task != "cameratrap":
        return PlainAnswers(pack)
    if not CATEGORY_TAXA.keys() >= set(pack.stage(DetectorStage).categories):
        raise SpoorkitError("A camera-trap detector's categories must be among animal, human and vehicle.")
    ensemble = Ensemble(labels.taxonomy, geofence, place)
    is_detector_only = not pack.stages(ClassifierStage)
    return Judge(ensemble, pack.stage(DetectorStage).trusts, policy, is_detector_only, get_detection_threshold(pack))


def geofence_of(
    labels: PackLabels, place: Place, table: Path | None, allow: Sequence[str], block: Sequence[str], reporter: Reporter
) -> Geofence:
    rules = []
    if table or allow or block:
        if labels.pack.manifest.task != "cameratrap":
            raise SpoorkitError("Allow and block rules work only with camera-trap packs.")
        rules = read_rules(TaxonNames([*labels.taxonomy.taxa, *labels.taxa]), table, allow, block)
    if not place.country and any(rule.place.country for rule in rules):
        raise SpoorkitError(f"{table} has rules for single countries, so say which this is, with --country.")
    if not any(stage.geofence for stage in labels.pack.stages(ClassifierStage)):
        if place.country and not rules:
            reporter.say(f"The {labels.pack.manifest.name} pack has no range data, so the country changes nothing.")
    elif not place.country:
        reporter.say("No --country was given, so species from anywhere in the world may be reported.")
    return Geofence(add_missing_ranges(labels.ranges) if place.country else {}, rules)
