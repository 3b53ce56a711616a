from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spoorkit
from spoorkit.core.clock import DAY_S, to_seconds
from spoorkit.project.ecology import activity_curve, count_by_time_of_day, find_independent, solar_hours
from spoorkit.project.health import check_camera
from tests.support.toy import animal, save_photo, scene


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 500))), st.integers(0, 100))
def test_independent_detections_match_a_plain_count(records, interval_s):
    groups, times = np.array(sorted(records), np.int64).reshape(-1, 2).T
    expected = sorted({(g, t) for g, t in records if not any(g == h and 0 < t - u <= interval_s for h, u in records)})
    is_independent = find_independent(groups, times, times, interval_s)
    assert list(zip(groups[is_independent], times[is_independent], strict=True)) == expected


@pytest.mark.parametrize(
    ("utc", "latitude", "longitude", "hour"),
    [
        ("2026-06-21 03:43", 51.51, -0.13, 6),  # London's earliest sunrise
        ("2026-12-21 15:53", 51.51, -0.13, 18),
        ("2026-12-21 18:41", -33.87, 151.21, 6),  # Sydney, the next morning
        ("2026-06-21 10:46", 69.65, 18.96, 12),  # Tromso, where the sun does not set
    ],
)
def test_sun_time(utc, latitude, longitude, hour):
    seconds = np.array([to_seconds(datetime.fromisoformat(utc))])
    assert solar_hours(seconds, np.array([latitude]), np.array([longitude]))[0] == pytest.approx(hour, abs=0.08)


def test_an_activity_curve_wraps_round_midnight_and_sums_to_one():
    curve = activity_curve(count_by_time_of_day(np.array([23.9, 0.0, 0.1] * 10)))
    assert (np.argmax(curve), sum(curve) / 4) == (0, pytest.approx(1, abs=0.01))
    assert curve[-4] > 10 * curve[48]


def kinds(times, starts=None, ends=None, blank=False):
    return [finding.kind for finding in check_camera(times, [blank] * len(times), starts, ends)]


def test_camera_health():
    daily = [day * DAY_S for day in range(100, 130)]
    assert kinds(daily, daily[0], daily[-1] + 3 * DAY_S) == []
    assert kinds([*daily, 5, 60]) == ["clock_reset", "clock_gap"]
    assert kinds(daily[15:] + daily[:15], daily[0], daily[-1]) == []  # only the names are out of order
    assert kinds(daily, daily[0], daily[-1] + 30 * DAY_S) == ["outage"]
    assert kinds(daily[::2], daily[0], daily[-1] + 60 * DAY_S) == ["stopped"]
    interleaved = [time for day in daily for time in (day, day + 400 * DAY_S)]  # two seasons' cards with the same names
    assert kinds(interleaved) == ["outage"]
    assert kinds([*daily, to_seconds(datetime(2162, 5, 1))]) == ["clock_reset", "clock_gap"]
    assert kinds([*daily, 200 * DAY_S]) == ["outage"]
    assert kinds([*daily[::2], 200 * DAY_S]) == ["silent"]
    assert kinds(daily[::9], daily[0], daily[-1] + 30 * DAY_S) == []  # a quiet place is not a dead camera
    windy = sorted([*daily, *range(daily[5], daily[5] + 4000, 10)])
    assert (kinds(windy, blank=True), kinds(windy)) == (["runaway"], [])


def test_rates_by_hand(client):
    owner = client("owner")
    figures = owner.read("dashboard")
    assert figures["trap_days"] == 21  # 1 to 10 May and 1 to 11 May
    assert {row["label"]: (row["detections"], row["rate"]) for row in figures["species"]}["red fox"] == (
        2,
        round(200 / 21, 2),
    )
    assert owner.read("dashboard", interval_min=0)["species"][0]["detections"] == 2  # an event counts once
    assert owner.read("dashboard", until="2026-05-02")["trap_days"] == 4
    fox = figures["activity"][0]
    assert (np.argmax(fox["clock"]) / 4, fox["solar_n"]) == (6, 2)
    assert np.argmax(fox["solar"]) / 4 == pytest.approx(5.5, abs=0.25)  # Nairobi's sun rises at half past six


def test_a_clock_reset_is_found_and_corrected(client, project, survey_card, toy_pack):
    for number in range(2):
        save_photo(
            survey_card / f"north/IMG_7{number}.jpg",
            scene({3: animal()}),
            datetime(2020, 1, 1) + timedelta(hours=number),
        )
    spoorkit.run(survey_card, model=toy_pack, project=project)
    owner = client("owner")
    (reset,) = owner.read("dashboard")["health"]
    assert (reset["kind"], reset["files"]) == ("clock_reset", 2)
    correction = {
        "shown": reset["starts"],
        "actual": "2026-05-06T09:00:00",
        "first": reset["starts"],
        "last": reset["ends"],
    }
    assert owner.change_deployment("POST", reset["deployment"], correction, "/clock")["moved_count"] == 2
    assert owner.read("dashboard")["health"] == []
    assert [row["captured_at"] for row in owner.rows(since="2026-05-06", until="2026-05-06")] == [
        "2026-05-06T09:00:00+03:00",
        "2026-05-06T10:00:00+03:00",
    ]
