"""Forgetting the privacy gate is a mypy error."""

import re
from pathlib import Path

from mypy import api

PLUGIN = Path(__file__).parents[2] / "tools/mypy_privacy.py"
GATE = """
from typing import NewType
GatedText = NewType("GatedText", str)
def filter_text(text: str) -> GatedText:
    return GatedText(text)
"""
ROUTE = """
from dataclasses import dataclass
from typing import Any
from spoorkit.gate import GatedText, filter_text
@dataclass
class Site:
    name: GatedText | None
@dataclass
class Sites:
    names: list[GatedText]
def describe(row: Any) -> None:
    Site(filter_text(row.name))
    Site(None)
    Sites([])
    Sites([filter_text(name) for name in row.names])
    Site(row.name)  # leak
    Site(name=str(row.name))  # leak
    Site(**row._asdict())  # leak
    Site(GatedText(row.name))  # leak
    Sites([row.name])  # leak
    Sites([site.name for site in row.sites])  # leak
"""


def test_a_column_reaches_a_response_only_through_the_gate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spoorkit").mkdir()
    for name, source in {"__init__": "", "gate": GATE, "route": ROUTE}.items():
        Path(f"spoorkit/{name}.py").write_text(source)
    Path("mypy.ini").write_text(f"[mypy]\nplugins = {PLUGIN}\n")
    report, *_ = api.run(["spoorkit"])
    expected_lines = {number for number, line in enumerate(ROUTE.splitlines(), 1) if line.endswith("# leak")}
    assert set(map(int, re.findall(r":(\d+): error", report))) == expected_lines, report
