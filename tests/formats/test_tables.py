import unicodedata
from datetime import datetime

import openpyxl
import pytest

from spoorkit import SpoorkitError
from spoorkit.formats.boxes.table import read_box_table
from spoorkit.formats.boxes.yolo import read_yolo
from spoorkit.formats.cells import date_order_in, number_parser, parse_number, parse_time
from spoorkit.formats.clip_table import CLIP_TABLE, read_clip_table, write_clip_table
from spoorkit.formats.table import read_table
from spoorkit.formats.walk_table import animal_key
from spoorkit.formats.yolo_config import find_yolo_config

ROWS = [{"espèce": "chèvre, naine", "count": "2"}, {"espèce": "dog", "count": "13"}]
CLEAN = 'espèce,count\n"chèvre, naine",2\ndog,13\n'


def read(path):
    return [row.cells for row in read_table(path, {"espèce": (), "count": ()}, ["espèce", "count"])]


def workbook(path, *sheets, hidden=()):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"year {number}")
        sheet.sheet_state = "hidden" if number in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace("\n", end).encode() for end in ("\r\n", "\r", "\n\n", "\n,\n", ",,\n")),
        "sep=;\nESPÈCE;Count\nchèvre, naine;2\ndog;13\nTotal;15".encode(),
        'Survey, "2026\n\n Espèce \tcount (head)\nchèvre, naine\xa0\t 2\n# checked\ndog\t13\n\x1a'.encode(),
        CLEAN.replace("espèce", unicodedata.normalize("NFD", "espèce")).encode(),
        CLEAN.replace("dog", "\ufeffespèce,count\ndog").encode(),
    ],
)
@pytest.mark.parametrize("name", ["a.csv", "from a logger.xls"])
def test_a_table_however_it_was_saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read(tmp_path / name) == ROWS


def test_excels_csv_in_the_computers_own_script(tmp_path, monkeypatch):
    monkeypatch.setattr("locale.getencoding", lambda: "cp1251")
    (tmp_path / "a.csv").write_bytes("name;count\nлюди;1".encode("cp1251"))
    assert next(read_table(tmp_path / "a.csv", {"name": ()}, ["name"]))["name"] == "люди"


@pytest.mark.parametrize("name", ["a.xlsx", "renamed.csv", "野外 \udcff.xlsx"])
def test_every_visible_sheet_is_read(tmp_path, name):
    header = [None, "Espèce", "Count"]
    sheets = [["Survey"], [], header, [None, "chèvre, naine", 2]], [header, [None, "cat", 1]], [header, [0, "dog", 13]]
    assert read(workbook(tmp_path / name, [["Notes"]], *sheets, hidden=[2])) == ROWS


def test_a_fault_in_a_workbook_names_its_sheet_and_row(tmp_path):
    header = ["file", "x", "y"]
    path = workbook(tmp_path / "a.xlsx", [header, ["a.jpg", 5, 5]], [[], [], header, ["b.jpg", "five", 5]])
    problems = [problem for record in read_box_table(path, True) for problem in record.problems]
    assert "sheet 'year 1', line 4: 'five' is not a number" in problems[0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ('fox,1\n"cat,1\ndog,2\n', "opens on line 3 and is never closed"),
        ('"two\nlines",1\ndog,2,5\n', "line 4: there are more values than headings"),
    ],
)
def test_rows_are_never_lost_in_silence(tmp_path, rows, message):
    (tmp_path / "a.csv").write_text(f"espèce,count\n{rows}", "utf-8")
    with pytest.raises(SpoorkitError, match=message):
        read(tmp_path / "a.csv")


def test_a_box_needs_its_file(tmp_path):
    (tmp_path / "a.csv").write_text("file,x,y\na.jpg,5,5\n,7,7\n")
    with pytest.raises(SpoorkitError, match="line 3: there is a box, but no file"):
        read_box_table(tmp_path / "a.csv", True)


@pytest.mark.parametrize("text", ["1234.5", "1234,5", "1,234.5", "1.234,5", "1\u202f234,5", "1\u2019234.5", "1.2345E3"])
def test_numbers_as_countries_write_them(text):
    assert parse_number(text) == 1234.5


@pytest.mark.parametrize("text", ["2, 3", "1 2", "1.2,3", "1,23,4", "inf", "1e999", ""])
def test_what_only_looks_like_a_number(text):
    with pytest.raises(ValueError, match="not a number"):
        parse_number(text)


@pytest.mark.parametrize(
    ("text", "other", "expected"),
    [
        ("1,234", "7,5", 1.234),
        ("1,234", "7,125", 1.234),
        ("1,234", "7,000.5", 1234),
        ("1.234", "7.000,5", 1234),
        ("1,234", "800", None),
        ("1.234", "800", None),
        ("1,234", "7.5", None),
    ],
)
def test_thousands_are_told_from_decimals_or_not_at_all(text, other, expected):
    parse = number_parser([[text, other]])
    if expected:
        assert parse(text) == expected
    else:
        with pytest.raises(ValueError, match="thousands or decimals"):
            parse(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, "2026-02-01T14:30:00") for text in ("2026:02:01 14:30:00", "2026. 2. 1. 14:30", "20260201T143000")),
        *((text, "2026-02-01T00:00:00") for text in ("01-Feb-26", "Sunday, February 1st, 2026", "20260201")),
        ("2026-02-01T14:30:00.250Z", "2026-02-01T14:30:00.250000+00:00"),
        ("2026-02-01 14:30 UTC+3", "2026-02-01T14:30:00+03:00"),
        ("02/02/2026", "2026-02-02T00:00:00"),
    ],
)
def test_dates_that_can_mean_one_thing(text, expected):
    assert parse_time(text, None).isoformat() == expected


@pytest.mark.parametrize("text", ["01/02/2026", "Sun 01/02/2026", "14:30 1.2.2026", "01 02 2026", "1. 2. 2026"])
def test_the_order_of_day_and_month_is_never_guessed(text):
    with pytest.raises(ValueError, match="day-month or month-day"):
        parse_time(text, None)
    assert [parse_time(text, order).month for order in ("dmy", "mdy")] == [2, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [("010226", "told apart"), ("1/2-2026", "told apart"), ("25/03/2026", "does not fit"), ("46054", "day number")],
)
def test_other_doubtful_dates(text, message):
    with pytest.raises(ValueError, match=message):
        parse_time(text, "mdy")


def test_a_year_of_two_digits_in_front_is_not_taken_for_the_day():
    assert date_order_in(["26-03-14", "26-03-20"]) is None
    assert date_order_in(["14-03-26", "20-03-26"]) == "dmy"
    assert date_order_in(["1/15/25", "1/20/26"]) == "mdy"


def test_an_electronic_tag_with_spaces_is_the_same_animal():
    assert animal_key("982 000123456789") == animal_key("982000123456789")
    assert animal_key("12-3") != animal_key("123")


def test_columns_added_to_the_clip_table_are_kept(tmp_path):
    (tmp_path / CLIP_TABLE).write_text("clip,animal,Vet score,captured_at\na,7,3,2026-02-01 06:00\nb,8,,NA\n")
    write_clip_table(tmp_path, read_clip_table(tmp_path))
    assert [row["score"] for row in read_table(tmp_path / CLIP_TABLE, {"score": ["vet score"]}, ["score"])] == ["3", ""]
    assert read_clip_table(tmp_path)["a"].captured_at == datetime(2026, 2, 1, 6)


def test_yolo_names_stay_as_typed_and_keep_their_numbers(tmp_path):
    (tmp_path / "data.yaml").write_text("names:\n  1: no\n  2: 007\n")
    (tmp_path / "a.txt").write_text("1.000000e+00 0.5 0.5 0.5 0.5\n2.0 0.5 0.5 1 1\n")
    boxes = read_yolo(tmp_path / "a.txt", find_yolo_config(tmp_path))[0].boxes
    assert boxes == [("no", 0.25, 0.25, 0.75, 0.75), ("007", 0, 0, 1, 1)]


def test_brackets_that_change_a_headings_meaning_are_not_passed_over(tmp_path):
    (tmp_path / "a.csv").write_text("Site (name),Start (dd/mm/yyyy),End (reason)\nA,31/01/2026,stolen")
    (row,) = read_table(tmp_path / "a.csv", {"site": (), "start": (), "end": ()}, ["site"])
    assert row.cells == {"site": "A", "start": "31/01/2026"}


def test_workbook_numbers_are_never_ambiguous(tmp_path):
    book = openpyxl.Workbook()
    for row in (["file", "x", "y"], ["a.jpg", 13, 1.5], ["a.jpg", 12.345, 2]):
        book.active.append(row)
    book.save(tmp_path / "points.xlsx")
    assert [box.left for box in read_box_table(tmp_path / "points.xlsx", True)[0].boxes] == [13, 12.345]
