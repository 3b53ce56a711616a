"""Rubbish, replays, full disks, wrong clocks and spoilt files: each is reported, and none stops the queue."""

import errno
import hashlib
import os
import shutil
import sqlite3
import time
import zlib
from contextlib import closing
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import event, select

import spoorkit
from spoorkit.field import agent, folder
from spoorkit.formats.device_config import read_config
from spoorkit.formats.device_messages import Chunk, Reply, Request, Status, decode, encode
from spoorkit.formats.envelope import MAX_ENVELOPE_BYTES, MessageError, Seal, header_of
from spoorkit.jobs import examiner, intake, transfers
from spoorkit.project.schema.field import set_aside
from tests.field.bench import dead_link, good_link
from tests.field.rig import capture, contents, stored, until
from tests.support import toy
from tests.support.survey import exported, hub_for

NUMBERS = count(1)
GOOD = {"sha256": "a" * 64, "size": 3, "name": "a.jpg", "stays": True}


def ask(bench, content=None, attachments=None, seal=None, **fields):
    """The hub's reply to a request that is sealed properly, whatever it holds."""
    seal = seal or read_config(bench.config).seal
    request = Request(sequence=next(NUMBERS), status=Status(clock=int(time.time())), **fields)
    envelope = seal.request(content or encode(request, attachments or [b""] * len(request.reports)))
    return decode(seal.open_reply(envelope, bench.intake.receive(envelope)), Reply)[0]


def reasons(bench):
    bench.intake.save_set_aside()
    with bench.intake.project.read() as db:
        return list(db.scalars(select(set_aside.c.reason).order_by(set_aside.c.id)))


def no_room_at(monkeypatch, folder, free=10**6):
    """Gives a function that makes room again."""
    usage, full = shutil.disk_usage, [True]
    monkeypatch.setattr(
        shutil, "disk_usage", lambda path: SimpleNamespace(free=free) if full and path == folder else usage(path)
    )
    return full.clear


def test_rubbish_is_set_aside(bench):
    seal = read_config(bench.config).seal
    strangers = [Seal("0" * 16, seal.secret).request(b"x"), Seal(seal.device, "0" * 64).request(b"x")]
    for envelope in [b"", b"{}" * 50, seal.request(bytes(MAX_ENVELOPE_BYTES)), *strangers]:
        assert bench.intake.receive(envelope) == header_of(envelope)
    for text in (b"[" * 100_000, b" " * 20_000_000, b"[{}]", b"7", b'[{}, "x"]'):
        assert ask(bench, zlib.compress(text, 1, wbits=-15)).refusal == "malformed"
    assert [reason.split()[0].strip(":") for reason in reasons(bench)] == [
        *("not", "not", "too", "from", "damaged"),
        *["malformed"] * 5,
    ]
    capture(bench.camera, 0)
    assert bench.watch().delivered == 1


def test_a_flood_of_rubbish_leaves_a_short_list(bench):
    for _ in range(2):
        for _ in range(1_000):
            bench.intake.receive(b"rubbish")
        assert len(reasons(bench)) == 200


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.datetimes().map(str),
    st.lists,
    max_leaves=3,
)
FINDING = {"kind": "animal", "taxon": "1;;;;;;fox", "score": 0.5, "source": "detector"}
FIELDS = ["name", "size", "event", "width", "captured_at", "position", "frame_rate", "frames", "model", "error"]


def test_one_bad_report_never_holds_up_its_neighbour(bench_on_each_database):
    @settings(max_examples=60, suppress_health_check=[HealthCheck.too_slow])
    @given(st.sampled_from([*FIELDS, *FINDING, "box", "frame"]), ANYTHING)
    def check(name, value):
        odd, good = (GOOD | {"sha256": f"{next(NUMBERS):064}"} for _ in range(2))
        odd |= {name: value} if name in FIELDS else {"findings": [FINDING | {name: value}]}
        first, second = ask(bench_on_each_database, reports=[odd, good]).outcomes
        assert first.state in ("stored", "refused")
        assert second.state == "stored"

    check()
    assert exported(bench_on_each_database.project)


@given(st.binary(max_size=40), st.integers(0, 200), st.integers(1, 255))
def test_any_changed_byte_is_noticed(content, place, change):
    seal = Seal("1" * 16, "2" * 64)
    request = seal.request(content)
    reply = seal.reply(request, content)
    assert (seal.open_request(request), seal.open_reply(request, reply)) == (content, content)
    changed = bytearray(request)
    changed[place % len(request)] ^= change
    for attempt in (
        lambda: seal.open_request(bytes(changed)),
        lambda: seal.open_reply(seal.request(content), reply),  # the receipt for another message
        lambda: seal.open_reply(request, request),
        lambda: seal.open_reply(request, reply[: place % len(reply)]),
    ):
        with pytest.raises(MessageError):
            attempt()


def test_a_replay_changes_nothing_even_after_a_restart(bench):
    capture(bench.camera, 0)
    bench.watch()
    before = exported(bench.project), bench.device()
    with closing(intake.Intake(bench.intake.project)) as bench.intake:
        for envelope in bench.sent:
            bench.intake.receive(envelope)
        assert (exported(bench.project), bench.device()) == before
        assert [reason.split(",")[0] for reason in reasons(bench)] == ["replayed"] * len(bench.sent)


def test_one_device_cannot_touch_another_s_capture(bench, tmp_path):
    capture(bench.camera, 0)
    bench.tamper = bench.only_results
    with bench.watching():
        (row,) = until(lambda: exported(bench.project))
    spoorkit.add_device(bench.project, "other", hub="http://127.0.0.1:1", out=tmp_path / "other.toml")
    other, chunk = read_config(tmp_path / "other.toml").seal, Chunk(sha256=row["sha256"], offset=0)
    assert ask(bench, seal=other, chunks=[chunk], attachments=[b"bad"]).outcomes[0].state == "unreported"
    ask(bench, seal=other, reports=[GOOD | {"sha256": row["sha256"], "findings": [FINDING], "stays": False}])
    assert ask(bench, seal=other, chunks=[chunk], attachments=[b"bad"]).outcomes[0].state == "damaged"
    bench.tamper = good_link
    bench.watch()
    assert (exported(bench.project), stored(bench.project)) == ([row], contents(bench.camera))


def test_a_capture_that_the_hub_fails_on_is_set_aside_and_tried_again_later(bench, monkeypatch):
    def enter(write, arrivals, enter=intake.enter):
        assert all("00001" not in one.report.name for one in arrivals)
        return enter(write, arrivals)

    for number in range(4):
        capture(bench.camera, number)
    with monkeypatch.context() as patch:
        patch.setattr(intake, "enter", enter)
        watched = bench.watch()
    assert (watched.delivered, list(watched.failures)) == (3, ["IMG_00001.jpg"])
    assert bench.device().warnings == ["Captures set aside: 1."]
    assert bench.watch() == spoorkit.Watched(1, 0, {})


def test_a_part_spoilt_on_the_hub_is_sent_again(bench):
    def tamper(envelope, deliver, spoilt=[]):  # noqa: B006
        for part in () if spoilt else bench.project.glob("cache/incoming/*"):
            spoilt.append(part.write_bytes(bytes(part.stat().st_size)))  # as a power cut leaves unflushed data
        return deliver(envelope)

    path = capture(bench.camera, 0)
    path.write_bytes(path.read_bytes() + os.urandom(100_000))
    bench.tamper = tamper
    bench.watch()
    assert stored(bench.project) == contents(bench.camera)
    assert "checksum" in reasons(bench)[0]


def test_a_copy_spoilt_in_the_outbox_is_replaced_or_reported(bench):
    _, gone = capture(bench.camera, 0), capture(bench.camera, 1)
    bench.tamper = bench.only_results
    with bench.watching():
        until(lambda: bench.device().captures == 2)
    for copy in bench.outbox.glob("media/*/*"):
        copy.write_bytes(bytes(copy.stat().st_size))
    gone.unlink()
    bench.tamper = good_link
    assert list(bench.watch().failures) == [gone.name]
    assert stored(bench.project) == contents(bench.camera)


def test_a_full_hub_takes_results_and_leaves_originals_on_the_device(bench, monkeypatch):
    make_room = no_room_at(monkeypatch, bench.project)
    capture(bench.camera, 0)
    with bench.watching(remove_delivered=True):
        until(lambda: any("No space left" in message for message in bench.said))
        capture(bench.camera, 1)
        until(lambda: len(exported(bench.project)) == 2)
        before = contents(bench.camera)
        assert (len(before), stored(bench.project)) == (2, [])
        assert "No space left" in bench.intake.problem
        tries = [len(sent) for sent, request in zip(bench.sent, bench.requests(), strict=False) if request.chunks]
        assert max(tries[1:], default=0) < 5_000, "it tries again with small chunks only"
        make_room()
        until(lambda: not any(bench.camera.iterdir()))
    assert (stored(bench.project), bench.intake.problem) == (before, "")


def test_a_file_too_large_for_the_hub_lets_smaller_ones_by(bench, monkeypatch):
    no_room_at(monkeypatch, bench.project, transfers.RESERVE_BYTES + 100_000)
    large = capture(bench.camera, 0)
    large.write_bytes(large.read_bytes() + os.urandom(200_000))
    capture(bench.camera, 1)
    with bench.watching():
        assert until(lambda: stored(bench.project)) == contents(bench.camera)[1:]


def test_an_uncopied_capture_whose_card_comes_back_is_delivered(bench, monkeypatch, tmp_path):
    no_room_at(monkeypatch, bench.outbox)
    path, bench.tamper = capture(bench.camera, 0), bench.only_results
    with bench.watching():
        until(lambda: bench.device().captures)
    away, bench.tamper = path.rename(tmp_path / "away.jpg"), good_link
    assert [list(bench.watch().failures) for _ in range(2)] == [[path.name], []]
    away.rename(path)
    bench.watch()
    assert stored(bench.project) == contents(bench.camera)


def test_a_file_that_may_be_unfinished_is_not_removed(bench, tmp_path):
    (bench.camera / "stalled.jpg").write_bytes(capture(tmp_path, 0).read_bytes()[:-2000])
    toy.save_video(bench.camera / "clip.mp4", [toy.scene()] * 2)
    assert bench.watch(remove_delivered=True).delivered == len(contents(bench.camera)) == 2


def test_captures_from_before_a_jump_of_the_clock_are_flagged(bench, monkeypatch):
    clock = SimpleNamespace(time=lambda: 86_400.0, time_ns=time.time_ns, monotonic=lambda: 0.0)
    monkeypatch.setattr("spoorkit.field.courier.time", clock)
    capture(bench.camera, 0)

    def tamper(envelope, deliver):
        """The time is set as the link comes back."""
        if clock.time is time.time:
            return deliver(envelope)
        if bench.requests()[-1].reports:
            clock.time, clock.monotonic = time.time, time.monotonic
        return dead_link()

    bench.tamper = tamper
    bench.watch()
    with hub_for(bench.project) as client:
        assert client("owner").read("captures")[0]["clock_wrong"]


def test_a_full_device_sends_from_the_folder_and_says_so(bench, monkeypatch):
    no_room_at(monkeypatch, bench.outbox)
    capture(bench.camera, 0)
    bench.watch()
    assert not (bench.outbox / "media").exists()
    assert stored(bench.project) == contents(bench.camera)
    assert bench.device().warnings == ["Its disk is nearly full."]


def test_an_outbox_that_cannot_grow_still_delivers_what_it_has(bench, monkeypatch):
    def connect(*arguments, connect=sqlite3.connect, **options):
        database = connect(*arguments, **options)
        if "outbox" in Path(arguments[0]).name:
            database.execute("PRAGMA max_page_count = 13")
        return database

    monkeypatch.setattr(sqlite3, "connect", connect)
    monkeypatch.setattr(agent, "_RETRY_S", 0.1)
    for number in range(24):
        capture(bench.camera, number)
    bench.tamper = dead_link
    with bench.watching():
        until(lambda: any("disk is full" in message for message in bench.said))
        bench.tamper = good_link
        until(lambda: stored(bench.project) == contents(bench.camera))


def test_whichever_flush_fails_the_receipt_waits_for_the_file_and_the_row(bench, monkeypatch):
    """Fails the Nth flush or commit, for every N. The last round shows their order."""
    steps, failing = [], [0]

    def step(name):
        steps.append(name)
        if len(steps) == failing[0]:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", lambda handle: step("folder" if os.fstat(handle).st_mode & 0o40000 else "file"))
    event.listen(bench.intake.project.engine, "commit", lambda _: step("commit"))
    for failing[0] in range(1, 8):
        steps.clear()
        content = bytes(failing)
        report = GOOD | {"sha256": hashlib.sha256(content).hexdigest(), "size": 1, "stays": False}
        chunk = {"chunks": [Chunk(sha256=report["sha256"], offset=0)], "attachments": [content]}
        while not ask(bench, reports=[report]).outcomes:
            pass
        while [one.state for one in ask(bench, **chunk).outcomes] != ["stored"]:
            assert len(steps) < 20
        assert ("a.jpg", report["sha256"]) in stored(bench.project)
    assert steps == ["commit", "file", "folder", "folder", "folder", "commit"]
    monkeypatch.undo()
    assert len(exported(bench.project)) == 7


def test_a_wrong_clock_is_flagged_and_stops_nothing(bench, monkeypatch):
    capture(bench.camera, 0)
    bench.watch()
    past = SimpleNamespace(time=lambda: 86_400.0, time_ns=lambda: 86_400 * 10**9, monotonic=time.monotonic)
    with monkeypatch.context() as patch:
        for module in ("agent", "courier"):
            patch.setattr(f"spoorkit.field.{module}.time", past)
        capture(bench.camera, 1)
        assert bench.watch().delivered == 1
    assert "days slow" in bench.device().warnings[0]
    assert any("clock is" in message for message in bench.said)
    capture(bench.camera, 2, taken="2099:01:01 00:00:00")
    bench.watch()
    with hub_for(bench.project) as client:
        assert [one["clock_wrong"] for one in client("viewer").read("captures")] == [True, True, False]


def test_a_file_that_crashes_the_device_is_in_the_end_sent_without_results(bench, monkeypatch):
    def look(self, files, look=examiner.Examiner.__call__):
        if any("00001" in file.name for file in files):
            raise MemoryError
        return look(self, files)

    def decode(location, decode=folder._quiet_needed):
        if "00001" in location:
            raise MemoryError
        return decode(location)

    monkeypatch.setattr(folder, "_quiet_needed", decode)
    monkeypatch.setattr(examiner.Examiner, "__call__", look)
    for number in range(3):
        capture(bench.camera, number)
    for _ in range(5):
        with pytest.raises(MemoryError):
            bench.watch()
    assert list(bench.watch().failures) == ["IMG_00001.jpg"]
    assert sorted(row["kind"] for row in exported(bench.project)) == ["animal", "animal", "error"]


def test_removal_stops_a_device_and_adding_it_again_saves_its_outbox(bench):
    spoorkit.remove_device(bench.project, "GATE")
    capture(bench.camera, 0)
    with pytest.raises(spoorkit.SpoorkitError, match="has been removed"):
        bench.watch()
    old = read_config(bench.config).seal
    spoorkit.add_device(bench.project, "gate", hub="http://127.0.0.1:1", out=bench.config)
    assert bench.intake.receive(envelope := old.request(b"x")) == header_of(envelope)
    assert (read_config(bench.config).device, bench.watch().delivered) == (old.device, 1)


def test_two_runs_cannot_share_an_outbox(bench):
    with bench.watching():
        until(lambda: bench.sent)
        with pytest.raises(spoorkit.SpoorkitError, match="being run already"):
            bench.watch()
