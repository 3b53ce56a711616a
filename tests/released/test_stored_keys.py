"""Stored keys and hashes do not depend on Python names."""

import json
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
import pytest
from pydantic import Field

from spoorkit.core.boxes import Box
from spoorkit.core.observations import Kind
from spoorkit.core.stored_keys import describe_layout, make_stored_key
from spoorkit.core.stored_model import StoredModel
from spoorkit.formats.npz import StoredAs, dump_arrays, load_arrays
from tests.released.stored_keys import REQUIRED, SAVED_KEYS, describe_stored_models


def test_released_keys_keep_their_spelling_and_defaults():
    def is_compatible(model, released):
        added_defaults = [default for key, default in model.items() if key not in released]
        has_defaults = all(key in model and is_same_default(model[key], value) for key, value in released.items())
        return has_defaults and REQUIRED not in added_defaults

    def is_same_default(default, released):
        """A default that is itself a model may gain keys."""
        is_nested_model = released and isinstance(released, dict) and default in models
        return is_compatible(default, released) if is_nested_model else default == released

    models = describe_stored_models()
    released_models = json.loads(SAVED_KEYS.read_text("utf-8"))
    assert [
        released for released in released_models if not any(is_compatible(model, released) for model in models)
    ] == []


def test_a_model_field_is_stored_under_its_key():
    class Renamed(StoredModel):
        new_name: int = Field(alias="old_name")

    assert Renamed(new_name=1).model_dump_json() == '{"old_name":1}'
    assert Renamed.model_validate_json('{"old_name":2}').new_name == 2
    with pytest.raises(TypeError, match="old_name"):
        Renamed(new_name=1).model_copy(update={"old_name": 3})


def test_a_model_field_needs_a_key_that_no_other_field_is_named_like():
    with pytest.raises(TypeError, match="needs its stored key"):

        class Unkeyed(StoredModel):
            size: int

    with pytest.raises(TypeError, match="another field"):

        class Crossed(StoredModel):
            size: int = Field(alias="width")
            area: int = Field(alias="size")


def test_an_array_field_needs_a_key():
    @dataclass
    class Renamed:
        new_name: Annotated[np.ndarray, StoredAs("old_name")]

    @dataclass
    class Unkeyed:
        values: np.ndarray

    assert load_arrays(Renamed, {"0/old_name": 1}, "0/") == Renamed(1)
    with pytest.raises(TypeError, match="needs its stored key"):
        dump_arrays(Unkeyed(np.zeros(1)))


@pytest.mark.parametrize("value", [Box(0, 0, 1, 1), Kind.ANIMAL, {"nested": [(Box(0, 0, 1, 1),)]}])
def test_a_stored_hash_refuses_values_whose_repr_has_python_names(value):
    with pytest.raises(TypeError, match="only literals"):
        make_stored_key(value)


def test_a_cache_layout_changes_with_the_name_or_order_of_a_nested_field():
    def make_layout(*names):
        @dataclass
        class Outer:
            items: dict[int, NamedTuple("Inner", [(name, float) for name in names]) | None]

        return str(describe_layout(Outer))

    assert len({make_layout("x", "y"), make_layout("y", "x"), make_layout("left", "y")}) == 3
