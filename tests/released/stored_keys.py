"""List the keys of stored models. `python -m tests.released.stored_keys` saves them, for each release."""

import importlib
import json
import pkgutil
from pathlib import Path

from pydantic_core import to_jsonable_python

import spoorkit
from spoorkit.core.stored_model import StoredModel

SAVED_KEYS = Path(__file__).with_name("formats") / "keys.json"
REQUIRED = "(required)"


def describe_model(model):
    """Return each stored key with its default, which is what a file or message without that key means."""
    return {
        field.alias or name: REQUIRED
        if field.is_required()
        else to_jsonable_python(field.get_default(call_default_factory=True))
        for name, field in model.model_fields.items()
    }


def list_subclasses(base):
    return [model for child in base.__subclasses__() for model in (child, *list_subclasses(child))]


def describe_stored_models():
    for module in pkgutil.walk_packages(spoorkit.__path__, "spoorkit."):
        source = module.module_finder.find_spec(module.name).origin
        if StoredModel.__name__ in Path(source).read_text("utf-8"):  # importing every module would load torch
            importlib.import_module(module.name)
    models = [model for model in list_subclasses(StoredModel) if model.__module__.startswith("spoorkit.")]
    return [describe_model(model) for model in models if model.model_fields]


def save_keys(descriptions):
    lines = sorted(set(map(json.dumps, descriptions)))
    SAVED_KEYS.write_text("[\n" + ",\n".join(lines) + "\n]\n", "utf-8")


if __name__ == "__main__":
    save_keys(describe_stored_models())
