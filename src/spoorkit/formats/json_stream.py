"""JSON with one long list, written an item at a time so that memory stays flat."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TextIO


def write_json_stream(
    stream: TextIO,
    head: Mapping[str, Any],
    key: str,
    items: Iterable[Any],
    tail: Callable[[], Mapping[str, Any]] = dict,
    decimals: int = 4,
) -> None:
    """Write one object: `head`, `items` under `key`, then `tail()`, which may depend on the items."""
    stream.write("{\n")
    stream.writelines(f" {_dump(name)}: {_dump(value)},\n" for name, value in head.items())
    stream.write(f" {_dump(key)}: [")
    stream.writelines(f"{',' if index else ''}\n  {_dump(item, 2, decimals)}" for index, item in enumerate(items))
    stream.write("\n ]")
    stream.writelines(f",\n {_dump(name)}: {_dump(value)}" for name, value in tail().items())
    stream.write("\n}\n")


def _dump(value: Any, depth: int = 1, decimals: int = 4) -> str:
    text = json.dumps(_rounded(value, decimals), ensure_ascii=False, indent=1, allow_nan=False)
    return text.replace("\n", "\n" + " " * depth)


def _rounded(value: Any, decimals: int) -> Any:
    if isinstance(value, float):
        return round(value, decimals)
    if isinstance(value, dict):
        return {key: _rounded(item, decimals) for key, item in value.items()}
    return [_rounded(item, decimals) for item in value] if isinstance(value, list | tuple) else value
