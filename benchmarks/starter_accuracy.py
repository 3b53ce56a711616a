"""How often the starter pack loses an animal or clears a blank, and whether default precision changes answers."""

import csv

from benchmarks.measure import WORK, fresh, measure
from tests.support.places import CAMERATRAP, SPOORKIT


def first_rows(precision):
    out = fresh(f"starter-{precision}.csv")
    cost = measure(*SPOORKIT, "run", CAMERATRAP, "--model", "starter", "--precision", precision, "--out", out)
    with out.open(encoding="utf-8") as stream:
        rows = {row["file"]: row for row in reversed(list(csv.DictReader(stream)))}
    print(f"{precision}: {len(rows)} files in {cost.seconds:.0f} s, {cost.peak_mb:.0f} MB", flush=True)
    return rows


def share(hits):
    return f"{sum(hits)}/{len(hits)} ({sum(hits) / len(hits):.1%})" if hits else ""


def main():
    WORK.mkdir(parents=True, exist_ok=True)
    measure(*SPOORKIT, "models", "add", "starter")
    default, exact = first_rows("auto"), first_rows("fp32")
    print("\n| Set | Animal frames called blank | By the detector alone | Blank frames cleared |\n|---|---|---|---|")
    for prefixes in ("nacti/train", "nacti/test", "ena24", ("nacti", "ena24")):
        rows = [row for name, row in default.items() if name.startswith(prefixes)]
        animals = [row for row in rows if "/blank/" not in row["file"]]
        lost = [row["kind"] == "blank" for row in animals]
        unfound = [row["kind"] == "blank" or row["source"] in ("change", "burst") for row in animals]
        cleared = [row["kind"] == "blank" for row in rows if "/blank/" in row["file"]]
        print(f"| {prefixes} | {share(lost)} | {share(unfound)} | {share(cleared)} |")
    for columns in (["kind"], ["kind", "label"]):
        same = [all(row[column] == exact[name][column] for column in columns) for name, row in default.items()]
        print(f"Default precision agrees with fp32 on {' and '.join(columns)}: {share(same)}")


if __name__ == "__main__":
    main()
