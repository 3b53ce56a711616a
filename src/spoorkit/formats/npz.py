"""Dataclasses of arrays in `.npz` files, under explicit keys."""

from collections.abc import Mapping
from typing import Any, NamedTuple, get_type_hints


class StoredAs(NamedTuple):
    """A field's stored key: `Annotated[T, StoredAs("key")]`. One that ends in `/` prefixes the keys of a mapping."""

    key: str


def dump_arrays(record: Any, prefix: str = "") -> dict[str, Any]:
    """Return the arrays of the dataclass `record`, each under `prefix` and its stored key."""
    mappings: dict[str, Any] = {}
    arrays: dict[str, Any] = {}
    for name, key in _get_keys(type(record), prefix).items():
        if key.endswith("/"):
            mappings |= {key + item_name: array for item_name, array in getattr(record, name).items()}
        else:
            arrays[key] = getattr(record, name)
    return mappings | arrays


def load_arrays[T](record_type: type[T], arrays: Mapping[str, Any], prefix: str = "") -> T:
    """The inverse of `dump_arrays`. Raises `KeyError` if `arrays` lacks a key."""

    def load_value(key: str) -> Any:
        if key.endswith("/"):
            return {name.removeprefix(key): arrays[name] for name in arrays if name.startswith(key)}
        return arrays[key]

    return record_type(**{name: load_value(key) for name, key in _get_keys(record_type, prefix).items()})


def _get_keys(record_type: type, prefix: str) -> dict[str, str]:
    keys = {}
    for name, annotation in get_type_hints(record_type, include_extras=True).items():
        match getattr(annotation, "__metadata__", ()):
            case (*_, StoredAs(key)):
                keys[name] = prefix + key
            case _:
                raise TypeError(f"{record_type.__name__}.{name} needs its stored key: StoredAs({name!r}).")
    return keys
