from datetime import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spoorkit import SpoorkitError
from spoorkit.formats.tag_reads import read_tags
from spoorkit.gait.naming import animal_in_name, match_reads, time_in_name


@pytest.mark.parametrize(
    ("stem", "animal", "time"),
    [
        ("cow123-4", "123", None),
        ("2026-01-31_06-15-42 Cow_0042", "0042", datetime(2026, 1, 31, 6, 15, 42)),
        ("982000123456789_20260131", "982000123456789", datetime(2026, 1, 31)),
        ("cow_20260131061542", "", datetime(2026, 1, 31, 6, 15, 42)),
        ("cow20190412_2026-03-01", "20190412", datetime(2026, 3, 1)),
        ("cow 20231234", "20231234", None),
        ("walkDLC_resnet50_cow2Jan30shuffle1_200000", "", None),
        ("lane_2026-01-31T06:15:00", "", datetime(2026, 1, 31, 6, 15)),
        ("VID_0042", "", None),
        ("lame_L23", "", None),
        ("ch1_20261399", "", None),
    ],
)
def test_what_a_name_says(stem, animal, time):
    assert (animal_in_name(stem), time_in_name(stem)) == (animal, time)


@settings(max_examples=15)
@given(st.integers(0, 1000), st.floats(-7200, 7200))
def test_a_reader_with_a_wrong_clock_and_missed_tags_names_no_cow_wrongly(seed, offset_s):
    random = np.random.default_rng(seed)
    middles = np.cumsum(4 + random.exponential(8, 25))
    heard = random.random(25) < 0.85
    reads = [
        (middles[cow] + offset_s + repeat + random.uniform(-0.5, 0.5), str(cow))
        for cow in np.flatnonzero(heard)
        for repeat in (-1, 0, 1)
    ]
    matched = match_reads(middles[:, None] + [-2, 2], reads)
    assert matched.animals == [str(cow) * bool(heard[cow]) for cow in range(25)]
    assert matched.offset_s == pytest.approx(offset_s, abs=1)


def test_another_days_reads_name_nobody_and_even_gaps_trust_the_clocks():
    random = np.random.default_rng(0)
    middles, others = np.cumsum(4 + random.exponential(8, (2, 25)), axis=1)
    assert match_reads(middles[:, None] + [-2, 2], [(time, str(time)) for time in others]) == ([""] * 25, None, ())
    even = 10.0 * np.arange(8)
    assert match_reads(even[:, None] + [-2, 2], list(zip(even, "abcdefgh", strict=True))) == (list("abcdefgh"), 0, [])


def test_doubt_gives_no_name():
    passes = np.array([[0, 4], [20, 24], [20.2, 24.4], [40, 44], [60, 64]], float)
    reads = [(2, "a"), (22, "abreast"), (41, "b"), (43, "c"), (75, "late")]
    assert match_reads(passes, reads, 0).animals == ["a", "", "", "", ""]
    assert match_reads(passes, reads, 0).missed == ["abreast", "b", "c"]
    late = match_reads(np.array([[0, 4], [8, 12], [16, 20]], float), [(9, "a"), (17, "b"), (25, "c")])
    assert late.animals == ["", "", ""]


@pytest.mark.parametrize(
    "text", ["animal,time\n042,2026-01-31 06:15:42", "Race 1\n\nDate;Time;EID;Weight\n31/01/2026;6:15:42;042;610,5"]
)
def test_tag_logs(tmp_path, text):
    (log := tmp_path / "log.csv").write_text(text)
    assert read_tags(log) == [(datetime(2026, 1, 31, 6, 15, 42), "042")]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("9.82E+14,2026-01-31 06:15:42", "rounded the tag"),
        ("7,2026-01-31 06:15", "to the second"),
        ("7,03/04/2026 06:15:42", "day-month"),
    ],
)
def test_a_spoilt_log_is_refused(tmp_path, row, message):
    (log := tmp_path / "log.csv").write_text(f"tag,time\n{row}")
    with pytest.raises(SpoorkitError, match=f"line 2: .*{message}"):
        read_tags(log)
