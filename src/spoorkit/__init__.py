"""Monitor animals without touching them. The public names load on first use, so importing this is quick."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spoorkit.core.errors import SpoorkitError as SpoorkitError
    from spoorkit.core.observations import Kind as Kind
    from spoorkit.core.observations import MediaResult as MediaResult
    from spoorkit.core.observations import Observation as Observation
    from spoorkit.core.options import ColumnNames as ColumnNames
    from spoorkit.core.options import WalkColumns as WalkColumns
    from spoorkit.core.reporter import Reporter as Reporter
    from spoorkit.field.agent import Watched as Watched
    from spoorkit.field.agent import watch as watch
    from spoorkit.field.bridge import write_bridge as write_bridge
    from spoorkit.formats.poses import read_poses as read_poses
    from spoorkit.hub.server import serve as serve
    from spoorkit.jobs.aerial import Surveyed as Surveyed
    from spoorkit.jobs.aerial import count as count
    from spoorkit.jobs.aerial import cover as cover
    from spoorkit.jobs.aerial import inventory as inventory
    from spoorkit.jobs.aerial import trails as trails
    from spoorkit.jobs.devices import add_device as add_device
    from spoorkit.jobs.devices import add_webhook as add_webhook
    from spoorkit.jobs.devices import assign_model as assign_model
    from spoorkit.jobs.devices import list_devices as list_devices
    from spoorkit.jobs.devices import list_webhooks as list_webhooks
    from spoorkit.jobs.devices import remove_device as remove_device
    from spoorkit.jobs.devices import remove_webhook as remove_webhook
    from spoorkit.jobs.devices import write_broker as write_broker
    from spoorkit.jobs.devices import write_certificate as write_certificate
    from spoorkit.jobs.dropin import speciesnet as speciesnet
    from spoorkit.jobs.evaluation import Evaluation as Evaluation
    from spoorkit.jobs.evaluation import evaluate as evaluate
    from spoorkit.jobs.exporting import export_project as export_project
    from spoorkit.jobs.importing import import_into as import_into
    from spoorkit.jobs.individuals import census as census
    from spoorkit.jobs.individuals import enrol as enrol
    from spoorkit.jobs.individuals import identify as identify
    from spoorkit.jobs.individuals import list_animals as list_animals
    from spoorkit.jobs.individuals import remove_animal as remove_animal
    from spoorkit.jobs.lameness import Herd as Herd
    from spoorkit.jobs.lameness import lameness as lameness
    from spoorkit.jobs.models import add_model as add_model
    from spoorkit.jobs.models import export_model as export_model
    from spoorkit.jobs.models import list_models as list_models
    from spoorkit.jobs.models import remove_model as remove_model
    from spoorkit.jobs.models import show_model as show_model
    from spoorkit.jobs.pose import PoseSummary as PoseSummary
    from spoorkit.jobs.pose import pose as pose
    from spoorkit.jobs.projects import add_user as add_user
    from spoorkit.jobs.projects import back_up as back_up
    from spoorkit.jobs.projects import change_user as change_user
    from spoorkit.jobs.projects import configure as configure
    from spoorkit.jobs.projects import create_project as create_project
    from spoorkit.jobs.projects import list_users as list_users
    from spoorkit.jobs.projects import remove_user as remove_user
    from spoorkit.jobs.projects import restore as restore
    from spoorkit.jobs.run import RunSummary as RunSummary
    from spoorkit.jobs.run import run as run
    from spoorkit.jobs.train_classifier import train_classifier as train_classifier
    from spoorkit.jobs.train_detector import check_boxes as check_boxes
    from spoorkit.jobs.train_detector import train_detector as train_detector
    from spoorkit.jobs.train_identifier import train_identifier as train_identifier
    from spoorkit.jobs.train_lameness import train_lameness as train_lameness
    from spoorkit.jobs.train_pose import train_pose as train_pose
    from spoorkit.jobs.train_segmenter import train_segmenter as train_segmenter
    from spoorkit.jobs.training import Trained as Trained

_EXPORTS = {
    "core.errors": ("SpoorkitError",),
    "core.observations": ("Kind", "MediaResult", "Observation"),
    "core.reporter": ("Reporter",),
    "jobs.dropin": ("speciesnet",),
    "jobs.models": ("add_model", "export_model", "list_models", "remove_model", "show_model"),
    "jobs.exporting": ("export_project",),
    "jobs.importing": ("import_into",),
    "jobs.projects": (
        "add_user",
        "back_up",
        "change_user",
        "configure",
        "create_project",
        "list_users",
        "remove_user",
        "restore",
    ),
    "hub.server": ("serve",),
    "field.agent": ("Watched", "watch"),
    "field.bridge": ("write_bridge",),
    "jobs.devices": (
        "add_device",
        "add_webhook",
        "assign_model",
        "list_devices",
        "list_webhooks",
        "remove_device",
        "remove_webhook",
        "write_broker",
        "write_certificate",
    ),
    "jobs.run": ("RunSummary", "run"),
    "core.options": (
        "ColumnNames",
        "WalkColumns",
    ),
    "jobs.evaluation": ("Evaluation", "evaluate"),
    "jobs.individuals": ("census", "enrol", "identify", "list_animals", "remove_animal"),
    "jobs.train_classifier": ("train_classifier",),
    "jobs.train_detector": ("check_boxes", "train_detector"),
    "jobs.train_identifier": ("train_identifier",),
    "jobs.train_segmenter": ("train_segmenter",),
    "jobs.pose": ("PoseSummary", "pose"),
    "formats.poses": ("read_poses",),
    "jobs.lameness": ("Herd", "lameness"),
    "jobs.train_lameness": ("train_lameness",),
    "jobs.train_pose": ("train_pose",),
    "jobs.aerial": ("Surveyed", "count", "cover", "inventory", "trails"),
    "jobs.training": ("Trained",),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'spoorkit' has no attribute '{name}'")
    return getattr(importlib.import_module(f"spoorkit.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
