import socket
import threading
from contextlib import closing

import pytest

import spoorkit
from spoorkit.field import agent, losses
from spoorkit.field.outbox import Outbox, OutboxError
from spoorkit.hub.brokers import Brokers
from tests.field.bench import dead_link, good_link
from tests.field.rig import capture, contents, stored, until
from tests.field.test_bad_input import no_room_at


@pytest.fixture(autouse=True)
def _short_intervals(monkeypatch):
    monkeypatch.setattr(losses, "_MIN_CHECK_INTERVAL_S", 0.05)
    monkeypatch.setattr(agent, "_RETRY_S", 0.1)


def wait_for_message(bench, text):
    until(lambda: any(text in message for message in bench.said))


def test_a_file_deleted_on_a_full_device_is_reported_to_the_hub_after_restarts(bench, monkeypatch):
    no_room_at(monkeypatch, bench.outbox)
    path, bench.tamper = capture(bench.camera, 0), dead_link
    with bench.watching():
        wait_for_message(bench, "no space to copy")
        path.unlink()
        wait_for_message(bench, "deleted or damaged")
    bench.tamper = good_link
    for _ in range(2):
        bench.watch()
    assert f"30 days: 1 ({path.name})" in " ".join(bench.device().warnings)
    capture(bench.camera, 0)
    bench.watch()
    assert (stored(bench.project), bench.device().warnings) == (contents(bench.camera), ["Its disk is nearly full."])


def test_a_file_is_copied_as_soon_as_there_is_space(bench, monkeypatch):
    free_space = no_room_at(monkeypatch, bench.outbox)
    path, bench.tamper = capture(bench.camera, 0), dead_link
    expected = contents(bench.camera)
    with bench.watching():
        wait_for_message(bench, "no space to copy")
        free_space()
        until(lambda: any(bench.outbox.glob("media/*/[!.]*")))
    path.unlink()
    bench.tamper = good_link
    assert (bench.watch().failures, stored(bench.project)) == ({}, expected)


def test_a_file_deleted_while_the_outbox_is_unwritable_is_reported(bench, monkeypatch):
    def refuse(*_, **__):
        raise OutboxError("The outbox cannot be written: database or disk is full.")

    monkeypatch.setattr(Outbox, "take", refuse)
    monkeypatch.setattr(Outbox, "record_loss", refuse)
    path = capture(bench.camera, 0)
    with bench.watching():
        wait_for_message(bench, "disk is full")
        path.unlink()
        until(lambda: f"1 ({path.name})" in " ".join(bench.device().warnings))


def serve_mqtt(listener, reason_codes):
    """Accept one MQTT 5 client, and answer each one-topic SUBSCRIBE with the last of `reason_codes`."""
    with listener.accept()[0] as peer, peer.makefile("rb") as stream:
        while header := stream.read(1):
            length, shift = 0, 0
            while (byte := stream.read(1)[0]) & 0x80:
                length, shift = length | (byte & 0x7F) << shift, shift + 7
            body = stream.read(length | byte << shift)
            if header == b"\x10":
                peer.sendall(b"\x20\x03\x00\x00\x00")
            elif header == b"\x82":
                peer.sendall(b"\x90\x04" + body[:2] + bytes([0, reason_codes[-1]]))


def test_a_refused_subscription_is_a_problem_until_the_broker_grants_it(bench, tmp_path):
    reason_codes = [0x87]
    with socket.create_server(("127.0.0.1", 0)) as listener, closing(Brokers(bench.intake)) as brokers:
        threading.Thread(target=serve_mqtt, args=(listener, reason_codes), daemon=True).start()
        url = f"mqtt://127.0.0.1:{listener.getsockname()[1]}"
        spoorkit.add_device(bench.project, "ridge", hub=url, out=tmp_path / "ridge.toml")
        brokers.refresh(None)
        assert "refuses the hub's subscription for 1 of 1 devices ('Not authorized')" in until(brokers.problems)[0]
        reason_codes.append(0x00)
        until(lambda: brokers.refresh(None) or not brokers.problems())
