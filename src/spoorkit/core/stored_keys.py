"""Keys that a rename must not change, for projects and packs; and keys that it must change, for caches."""

import hashlib
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any, get_args, get_type_hints

_LITERAL_MODULES = {"builtins", "datetime", "numpy", "pathlib"}


class FrozenRecord:
    """A value whose `repr` is `Name(key=value, ...)`, from an explicit name and keys.

    Early releases hashed the `repr` of their own classes. This reproduces that text after a class is renamed.
    """

    def __init__(self, name: str, values: Mapping[str, object]) -> None:
        _check_literal(list(values.values()))
        self._text = f"{name}({', '.join(f'{key}={value!r}' for key, value in values.items())})"

    def __repr__(self) -> str:
        return self._text


def hash_literal(value: object) -> str:
    """Return the hexadecimal SHA-256 of `repr(value)`.

    Raises:
        TypeError: `value` holds a named tuple, dataclass, enum or other object whose `repr` shows Python names.
    """
    _check_literal(value)
    return hashlib.sha256(repr(value).encode()).hexdigest()


def make_stored_key(*parts: object) -> str:
    """Return a 20-character key of `parts`, which must be literals (see `hash_literal`)."""
    return hash_literal(parts)[:20]


def _check_literal(value: object) -> None:
    value_type = type(value)
    if value_type is tuple or value_type is list:
        for item in value:  # type: ignore[attr-defined]
            _check_literal(item)
    elif value_type is dict:
        _check_literal(list(value.items()))  # type: ignore[attr-defined]
    elif value_type is not FrozenRecord and value_type.__module__.partition(".")[0] not in _LITERAL_MODULES:
        raise TypeError(f"A stored key takes only literals and FrozenRecord, got {value_type.__qualname__}.")


def describe_layout(annotation: Any) -> list[object]:
    """Return the names and order of the fields in `annotation` and in the types inside it.

    A cache of such values makes this part of its key, so that entries from before a rename are never read.
    """
    if is_dataclass(annotation) or hasattr(annotation, "_fields"):
        return [(name, describe_layout(field_type)) for name, field_type in get_type_hints(annotation).items()]
    return [layout for argument in get_args(annotation) if (layout := describe_layout(argument))]
