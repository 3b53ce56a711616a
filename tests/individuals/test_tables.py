import json
import shutil

import numpy as np
import openpyxl
import pytest

import spoorkit
from spoorkit import ColumnNames, SpoorkitError
from spoorkit.formats.measurements import foot_name
from tests.support.lessons import PRINT_HEADER, prints, write_csv
from tests.support.survey import read_csv

KNOWN, STRANGERS = range(14), range(20, 26)


def train(folder, header=PRINT_HEADER, rows=None, **options):
    table = write_csv(folder / "known.csv", header, rows or prints(KNOWN, range(3)))
    return spoorkit.train_identifier(table, folder / "pack", effort="quick", **options)


def answers(table, pack, **options):
    matches = spoorkit.identify(table, model=pack, **options).matches
    return {one.query: (one.candidates[0].individual, round(one.new_probability, 6)) for one in matches}


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    return train(tmp_path_factory.mktemp("prints")).pack


@pytest.fixture
def asked(tmp_path):
    return write_csv(
        tmp_path / "asked.csv",
        PRINT_HEADER[1:2] + PRINT_HEADER[3:],
        [row[1:2] + row[3:] for row in prints([2, 5, 21], [7])],
    )


def test_identify_and_census_from_the_command_line(command, pack, asked, tmp_path):
    command("identify", asked, "--model", pack, "--out", "ids.csv")
    rows = read_csv(tmp_path / "ids.csv")
    assert list(rows[0])[:5] == ["query", "rank", "individual", "score", "new_probability"]
    assert [row["rank"] for row in rows] == list("12345") * 3
    first = {row["query"]: row for row in rows if row["rank"] == "1"}
    assert [(first[trail]["individual"], first[trail]["sex"]) for trail in ("T2-7", "T5-7")] == [
        ("A2", "female"),
        ("A5", "male"),
    ]
    assert [float(row["new_probability"]) > 0.5 for row in first.values()] == [False, False, True]

    unknown = write_csv(tmp_path / "unknown.csv", PRINT_HEADER, prints(STRANGERS, range(3)))
    assert "About 6 animals" in command("census", unknown, "--model", pack, "--out", "count.csv").stderr
    assert len({(row["query"].split("-")[0], row["animal"]) for row in read_csv(tmp_path / "count.csv")}) == 6
    assert "data:image/svg" in (tmp_path / "count-dendrogram.html").read_text("utf-8")


def test_a_census_of_one_trail(pack, tmp_path):
    found = spoorkit.census(
        write_csv(tmp_path / "one.csv", PRINT_HEADER, prints([30], [0])), model=pack, out=tmp_path / "out.csv"
    )
    assert (found.low, found.count, found.high) == (1, 1, 1)


@pytest.mark.parametrize("form", ["folder", "file"])
def test_an_enrolled_animal_is_known_and_guarded(pack, asked, tmp_path, form):
    mine = tmp_path / ("pack" if form == "folder" else "pack.spoorpack")
    (shutil.copytree if form == "folder" else spoorkit.export_model)(pack, mine)
    before = spoorkit.show_model(mine).hash
    trail = write_csv(tmp_path / "new.csv", PRINT_HEADER, prints([21], [0]))
    assert spoorkit.enrol(trail, model=mine, name="=Zuri").added == {"=Zuri": 5}
    assert spoorkit.enrol(trail, model=mine, name="=zuri").added == {}
    assert "enrolled already, as =Zuri" in str(spoorkit.enrol(trail, model=mine, name="Other").failures)
    assert answers(asked, mine, out=tmp_path / "out.csv")["T21-7"][0] == "=Zuri"
    assert ",'=Zuri," in (tmp_path / "out.csv").read_text()
    assert spoorkit.show_model(mine).hash == before
    with pytest.raises(SpoorkitError, match="5 sightings that were enrolled"):
        spoorkit.train_identifier(trail, mine)
    assert spoorkit.remove_animal(mine, "=Zuri") == 5
    assert answers(asked, mine) == answers(asked, pack)


def test_a_table_as_people_save_it_gives_the_same_answers(pack, asked, tmp_path):
    lines = asked.read_text().upper().replace(",", ";").replace(".", ",").splitlines()
    (tmp_path / "messy.csv").write_text("\n".join(["Prints, March", "", *lines, ";;;"]), "utf-8-sig")
    book = openpyxl.Workbook()
    for number, line in enumerate(asked.read_text().replace("trail", "Spoor").splitlines()):
        name, *values = line.split(",")
        book.active.append([*(map(float, values[::-1]) if number else values[::-1]), name])
    book.save(tmp_path / "book.xlsx")
    assert answers(tmp_path / "messy.csv", pack) == answers(asked, pack)
    assert answers(tmp_path / "book.xlsx", pack, columns=ColumnNames(trail="spoor")) == answers(asked, pack)
    with pytest.raises(SpoorkitError, match="--trail-column"):
        answers(tmp_path / "book.xlsx", pack)


def test_what_is_no_measurement_is_left_out_and_said(tmp_path, asked):
    rows = prints(KNOWN, range(3))
    random = np.random.default_rng(0)
    for number, row in enumerate(rows):
        row += [random.random(), int(row[0][1:]), number, random.random(), "sand"]
    rows[0][1], rows[1][1], rows[2][4], rows[3][5], rows[4][6] = "", "NA", "", "1.2.3", 1000 * rows[4][6]
    rows.append(["A9", "T9-0", *rows[10][2:]])
    done = train(tmp_path, [*PRINT_HEADER, "Age (years)", "collar", "line", "PrintID", "ground"], rows)
    assert spoorkit.show_model(done.pack).stages["measurements"].columns == tuple(PRINT_HEADER[3:])
    for said in (
        "2 rows with no trail",
        "'1.2.3' is no number",
        "Estimated 2 missing",
        "collar (the same",
        "line (a running",
        "2 of them under two names",
    ):
        assert said in " ".join(done.notes)
    assert answers(asked, done.pack)["T2-7"][0] == "A2"


def test_only_like_feet_are_compared(tmp_path):
    def table(animals, trails, foot, name):
        return [[*row, name] for row in prints(animals, trails, foot)]

    header = [*PRINT_HEADER, "Foot"]
    pack = train(tmp_path, header, table(KNOWN, range(2), 0, "LH") + table(range(7), range(2), 1, "right hind")).pack
    right = spoorkit.identify(write_csv(tmp_path / "q.csv", header, table([3], [7], 1, "RH")), model=pack).matches[0]
    assert right.candidates[0].individual == "A3"
    assert {one.individual for one in right.candidates} <= {f"A{number}" for number in range(7)}
    with pytest.raises(SpoorkitError, match="like feet"):
        answers(write_csv(tmp_path / "q.csv", PRINT_HEADER, prints([3], [7])), pack)
    assert {foot_name(name) for name in ("LH", "hind left", "Left Rear", "left_hind paw", "lr")} == {"left hind"}


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda row: row[:8], "lacks 7 of the pack's 12"), (lambda row: row[:3] + [10 * one for one in row[3:]], "units")],
)
def test_a_table_that_does_not_fit_the_pack_is_refused(pack, tmp_path, change, message):
    rows = [change(row) for row in prints([1], [7])]
    with pytest.raises(SpoorkitError, match=message):
        answers(write_csv(tmp_path / "q.csv", PRINT_HEADER[: len(rows[0])], rows), pack)


def test_few_animals_and_single_trails(tmp_path):
    with pytest.raises(SpoorkitError, match="two or more"):
        train(tmp_path, rows=prints([1], range(3)))
    assert "flatters" in " ".join(train(tmp_path, rows=prints([1, 2], [0])).notes)


@pytest.mark.parametrize("species", ["cheetah", "puma"])
def test_real_fit_tables(data, species, tmp_path):
    tables = data / "individuals/fit" / species
    spoorkit.train_identifier(tables / "train.csv", tmp_path / "pack", effort="quick")
    spoorkit.evaluate(tmp_path / "pack", tables / "test.csv", tmp_path / "scores")
    scores = json.loads((tmp_path / "scores/metrics.json").read_text())
    assert scores["top1"] >= 0.95
    assert scores["new_animal_auroc"] >= 0.98
    assert scores["census_error"] <= 0.07


def test_trails_that_are_numbered_afresh_at_each_site_or_sheet(pack, tmp_path):
    book, rows = openpyxl.Workbook(), []
    for animal in STRANGERS:
        own = [[animal, row[1][-1], *row[3:]] for row in prints([animal], range(2))]
        sheet = book.create_sheet()
        for row in (["", "Trail", *PRINT_HEADER[3:]], *own):
            sheet.append(row[1:])
        rows += own
    book.save(tmp_path / "book.xlsx")
    for table in (
        tmp_path / "book.xlsx",
        write_csv(tmp_path / "sites.csv", ["Site", "Trail", *PRINT_HEADER[3:]], rows),
    ):
        found = spoorkit.census(table, model=pack)
        assert (found.count, len(found.animals)) == (6, 12)


def test_columns_as_fit_tables_name_them(tmp_path):
    header = [*PRINT_HEADER[:3], "Index toe length", "UTM_E", "Print", *PRINT_HEADER[6:], "Side"]
    rows = [[*row, "LH"] for row in prints(KNOWN, range(2))] + [
        ["Unknown", *row[1:], "LH"] for row in prints([30, 31], [0])
    ]
    done = train(tmp_path, header, rows)
    assert spoorkit.show_model(done.pack).stages["measurements"].columns == ("Index toe length", *PRINT_HEADER[6:])
    assert len(spoorkit.list_animals(done.pack)) == len(KNOWN)
    assert "<td>left hind</td>" in done.report.read_text("utf-8")
