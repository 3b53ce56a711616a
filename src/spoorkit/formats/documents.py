"""XML, YAML and TOML, within the limits on size and nesting. JSON is in `files`."""

import io
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any
from xml.etree import ElementTree

from pydantic import BeforeValidator, Field

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.limits import MAX_NESTING, MAX_SETTINGS_BYTES
from spoorkit.formats.files import TOO_DEEP, read_text

# tomllib takes memory by the square of a dotted key's length.
_LONG_KEY = re.compile(
    rf"""(?m)(?:^|[{{,])[ \t\[]*+(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){{{MAX_NESTING}}}"""
)

type NoneIfInvalid[T] = Annotated[
    T | Annotated[None, BeforeValidator(lambda _: None)], Field(union_mode="left_to_right")
]
"""A JSON value that becomes None if it is not a valid `T`, so that one bad record does not refuse the file."""


def parse_xml(text: str, path: Path, what: str) -> ElementTree.Element:
    depth = 0
    try:
        if "<!ENTITY" in text:  # they can multiply a small file, and no mapping or labelling tool writes them
            raise ValueError("it declares entities")
        for event, element in ElementTree.iterparse(io.StringIO(text.lstrip()), ("start", "end")):  # noqa: B007
            if (depth := depth + (1 if event == "start" else -1)) > MAX_NESTING:
                raise ValueError(TOO_DEEP)
    except (ElementTree.ParseError, ValueError) as error:
        raise SpoorkitError(f"{path} is not {what}: {error}") from error
    root: ElementTree.Element = element  # the last to end
    return root


def read_yaml(path: Path) -> Any:
    """Every value stays text, so that a class named `no` or `007` keeps its name, and nothing is merged or built."""
    import yaml  # a field device does without it

    text, depth = read_text(path, MAX_SETTINGS_BYTES), 0
    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING:
                raise ValueError(TOO_DEEP)
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise SpoorkitError(f"{path} cannot be read as YAML: {' '.join(str(error).split())}") from error


def read_toml(path: Path, what: str, max_bytes: int = MAX_SETTINGS_BYTES) -> dict[str, Any]:
    text = read_text(path, max_bytes)
    try:
        if _LONG_KEY.search(text) or _depth(values := tomllib.loads(text)) > MAX_NESTING:
            raise RecursionError
    except (ValueError, RecursionError) as error:
        raise SpoorkitError(f"{path} is not {what}: {error if isinstance(error, ValueError) else TOO_DEEP}") from None
    return values


def _depth(value: object) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0
