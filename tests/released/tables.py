"""Compare a release's tables with today's."""

import csv
import json

import pytest

# Another processor or library version changes the last digits of a score.
TOLERANCE = 2e-3


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.reader(stream, delimiter="\t" if path.suffix == ".tsv" else ","))


def parse_cell(text):
    try:
        return float(text)
    except ValueError:
        return text


def read_values(path):
    """Return a JSON file's content, or a table as one dictionary for each row."""
    if path.suffix in (".json", ".geojson"):
        return json.loads(path.read_text("utf-8"))
    header, *rows = read_rows(path)
    # DeepLabCut's header repeats one name.
    names = header if len(set(header)) == len(header) else range(len(header))
    return [dict(zip(names, map(parse_cell, row), strict=True)) for row in rows]


def assert_contains(actual, expected, where, ignored_keys=()):
    """Assert that `actual` has each key and value of `expected`. A later release may add keys."""
    if isinstance(expected, dict):
        for key in expected:
            assert key in actual, f"{where} lost {key!r}"
            if key not in ignored_keys:
                assert_contains(actual[key], expected[key], f"{where}/{key}", ignored_keys)
    elif isinstance(expected, list):
        assert len(actual) == len(expected), where
        for index, (actual_item, expected_item) in enumerate(zip(actual, expected, strict=True)):
            assert_contains(actual_item, expected_item, f"{where}/{index}", ignored_keys)
    else:
        assert actual == (pytest.approx(expected, abs=TOLERANCE) if isinstance(expected, float) else expected), where
