"""Webhooks: which captures cause a call, what it holds, and what the user is warned of."""

import hashlib
import json
import re
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import spoorkit
from spoorkit.cli.app import app
from spoorkit.core.observations import kind_of
from spoorkit.core.taxon import ANIMAL, HUMAN, Taxon
from spoorkit.formats.device_messages import Finding, Report
from spoorkit.formats.webhook_bodies import build_request, resolve_body_format
from spoorkit.hub.chores import doing_chores
from spoorkit.hub.context import Hub
from spoorkit.jobs.arrivals import Arrival, enter
from spoorkit.models.labels import write_taxa
from spoorkit.models.pack import Pack
from spoorkit.project import alerts, taxa
from spoorkit.project.field_sites import Sender
from spoorkit.project.labels import Label, LabelIds
from spoorkit.project.snapshot import Snapshots
from spoorkit.project.store import read_settings
from tests.field.rig import START, capture, until
from tests.support import toy
from tests.support.survey import hub_for
from tests.support.webhook_receiver import serve_webhook

pytestmark = pytest.mark.usefixtures("empty_home")
BIRD = toy.taxon("aves", "bird")
HERONS = toy.taxon("aves pelecaniformes ardeidae", "heron family")
EGRET = toy.taxon("aves pelecaniformes ardeidae ardea alba", "great egret")
DUCKS = toy.taxon("aves anseriformes anatidae", "duck family")
MARKUP = "@everyone <!channel> <@U1> [a](b) *c* `d` ||e|| &"


@pytest.fixture
def receiver():
    with serve_webhook() as server:
        yield server


def run_chores(bench):
    return doing_chores(Hub(bench.intake.project, Snapshots(bench.intake.project), None))


def deliver_burst(bench, *frame_taxa, event="burst"):
    """Enter one frame for each taxon, each in its own transaction, as a device on a slow link does."""
    for index, taxon in enumerate(frame_taxa):
        finding = Finding(kind=kind_of(taxon), taxon=str(taxon), score=0.9, source="classifier")
        sha256 = hashlib.sha256(f"{event} {index}".encode()).hexdigest()
        report = Report(sha256=sha256, size=1, name=f"{index}.jpg", event=event, captured_at=START, findings=[finding])
        with bench.intake.project.write() as write:
            enter(write, [Arrival(Sender("gate", "gate", (-1.2921, 36.8219), 1), report)])


def take_alert_labels(bench):
    """Return the label of each waiting alert, and mark it as sent."""
    project, labels = bench.intake.project, []
    while True:
        snapshot = Snapshots(project).latest()
        with project.write() as write:
            if not (due := alerts.due(write.db)):
                return labels
            labels.append(alerts.body_of(write.db, snapshot, due[0])["label"])
            alerts.record_call(write, due[0], "")


def get_warnings(bench):
    return [warning for webhook in spoorkit.list_webhooks(bench.project) for warning in webhook.warnings]


def test_webhooks_tell_once_of_each_event_and_give_no_place_away(bench_on_each_database, receiver):
    bench = bench_on_each_database
    spoorkit.add_webhook(bench.project, f"{receiver.url}/secret", species=["Vulpes vulpes"], people=True)
    for number, label in enumerate(["red fox", "red fox", "red deer", "human"]):
        capture(bench.camera, number, label, taken=START if number < 2 else None)
        if number in (0, 3):
            bench.watch()
    receiver.statuses = [307]
    with run_chores(bench):  # which were off when the captures came
        until(lambda: len(receiver.accepted) == 2 and not spoorkit.list_webhooks(bench.project)[0].waiting)
    assert sorted(body["text"] for body in receiver.accepted) == ["A person at Site 1.", "Red fox at Site 1."]
    assert receiver.refused[0] in receiver.accepted
    assert {(body["latitude"], body["longitude"]) for body in receiver.accepted} == {(-1.3, 36.8)}
    assert not [mark for mark in ("gate", "IMG", "1.29") if mark in json.dumps(receiver.accepted)]
    assert "secret" not in repr(spoorkit.list_webhooks(bench.project))


def test_each_spell_of_silence_is_told_once(bench, receiver):
    number = spoorkit.add_webhook(bench.project, receiver.url, silent_hours=1 / 3600)
    with run_chores(bench):
        until(lambda: receiver.accepted)
        bench.watch()
        until(lambda: len(receiver.accepted) > 1)
    assert [(body["kind"], body["last_contact"] is None) for body in receiver.accepted] == [
        ("silent", True),
        ("silent", False),
    ]
    spoorkit.remove_webhook(bench.project, number)
    assert spoorkit.list_webhooks(bench.project) == []


@pytest.mark.parametrize(
    ("name", "frames", "expected"),
    [
        ("aves", [HERONS, BIRD], ["heron family"]),
        ("aves", [BIRD, HERONS, EGRET, BIRD], ["bird"]),
        ("Bird", [EGRET, HERONS], ["great egret"]),
        ("aves", [BIRD, HERONS, DUCKS, EGRET], ["bird", "duck family"]),
        ("aves", [HERONS, DUCKS, BIRD], ["heron family", "duck family"]),
        ("ardeidae", [BIRD, DUCKS, EGRET], ["great egret"]),
        ("animal", [ANIMAL, Taxon.named((), "bushpig"), HUMAN], ["animal"]),
        ("mammalia", [HUMAN, toy.FOX], ["red fox"]),
        ("human", [HUMAN, HUMAN], ["human"]),
    ],
)
def test_one_animal_in_one_event_is_one_call(bench, name, frames, expected):
    spoorkit.add_webhook(bench.project, "http://127.0.0.1:1", species=[name])
    deliver_burst(bench, *frames)
    assert take_alert_labels(bench) == expected
    deliver_burst(bench, *frames, event="next burst")
    assert take_alert_labels(bench) == expected


def test_a_label_that_an_import_made_first_gets_the_lineage_of_the_model(bench):
    with bench.intake.project.write() as write:
        LabelIds(write)(Label("animal", "Grote zilverreiger", "Ardea alba"))
    spoorkit.add_webhook(bench.project, "http://127.0.0.1:1", species=["ardeidae"])
    deliver_burst(bench, EGRET)
    assert take_alert_labels(bench) == ["Grote zilverreiger"]


def test_an_identical_webhook_is_not_added_twice(bench):
    numbers = [spoorkit.add_webhook(bench.project, "http://127.0.0.1:1", people=True) for _ in range(2)]
    assert numbers == [1, 1]


def test_a_misspelt_name_is_flagged_with_a_suggestion(bench):
    with bench.intake.project.write() as write:
        LabelIds(write)(Label("animal", "american black bear"))
    arguments = ["webhooks", "add", "http://127.0.0.1:1", "--project", str(bench.project), "--species", "blak bear"]
    assert "Did you mean 'american black bear'" in CliRunner().invoke(app, [*arguments, "--species", "Aves"]).stderr
    assert len(get_warnings(bench)) == 1


def test_a_pack_of_typed_names_is_flagged_until_they_have_a_taxon(bench_on_each_database, tmp_path):
    bench = bench_on_each_database
    spoorkit.add_webhook(bench.project, "http://127.0.0.1:1", species=["canidae"])
    spoorkit.assign_model(bench.project, bench.pack)
    assert get_warnings(bench) == []

    typed_pack = toy.make_pack(tmp_path / "typed", "typed")
    write_taxa(typed_pack.folder / "labels.txt", [Taxon.named((), "jackal"), *toy.LABELS[1:]])
    description = typed_pack.manifest.model_dump(
        include={"name", "task", "version", "description", "licence", "source"}
    )
    Pack.seal(typed_pack.folder, stages=typed_pack.manifest.stages, **description)
    spoorkit.assign_model(bench.project, typed_pack.folder)
    (warning,) = get_warnings(bench)
    assert "the pack typed (on gate), which have no taxon: jackal." in warning

    with bench.intake.project.write() as write:
        taxa.add_label(write, "Jackal", ["Mammalia", "Carnivora", "Canidae", "", "Lupulella mesomelas"], "owner")
    assert get_warnings(bench) == []
    deliver_burst(bench, Taxon.named((), "jackal"))
    assert take_alert_labels(bench) == ["jackal"]

    spoorkit.add_webhook(bench.project, "http://127.0.0.1:1", species=["aves"])
    assert get_warnings(bench) == ["'aves' matches no label of the pack typed (on gate)."]


def test_a_test_call_reports_its_outcome(bench, receiver):
    number = spoorkit.add_webhook(bench.project, receiver.url, people=True)
    receiver.statuses = [404]
    with pytest.raises(spoorkit.SpoorkitError, match="status 404"):
        spoorkit.send_test_call(bench.project, number)
    assert "404" in spoorkit.list_webhooks(bench.project)[0].problem
    assert CliRunner().invoke(app, ["webhooks", "test", "1", "--project", str(bench.project)]).exit_code == 0
    assert [body["kind"] for body in receiver.accepted] == ["test"]
    assert spoorkit.list_webhooks(bench.project)[0].problem == ""


def test_each_format_carries_text_as_text_and_a_rounded_position(bench, receiver):
    with bench.intake.project.write() as write:
        write.save_settings(read_settings(write.db).model_copy(update={"title": MARKUP}))
    for body_format in ("auto", "slack", "discord"):
        spoorkit.add_webhook(bench.project, f"{receiver.url}/?thread_id=7", species=["animal"], body_format=body_format)
    deliver_burst(bench, Taxon.named((), MARKUP))
    with run_chores(bench):
        until(lambda: len(receiver.accepted) == 3)
    released, slack, discord = sorted(receiver.accepted, key=lambda body: ("content" in body, "blocks" in body))

    assert " ".join(released) == (
        "id kind project device text grid_degrees label scientific_name score captured_at event site latitude longitude"
    )
    assert not set(released["text"]) & set("<>[]@")
    assert slack["blocks"] == [
        {"type": "section", "text": {"type": "plain_text", "text": slack["text"], "emoji": False}}
    ]
    assert "&lt;!channel&gt;" in slack["text"]
    assert not set(slack["text"]) & set("<>")
    assert slack["mrkdwn"] is False
    assert discord["allowed_mentions"] == {"parse": []}
    assert re.sub(r"\\(.)", r"\1", discord["content"]).startswith(MARKUP)
    assert "/?thread_id=7&wait=true" in receiver.paths
    for text in (slack["text"], discord["content"]):
        assert text.endswith("at Site 1.\nCaptured 2026-05-01 06:00:00; score 0.90; near -1.3, 36.8 (rounded to 0.1°)")


@given(st.text("@<>[]()*_~`|#\\:&\n a", max_size=40), st.integers(1, 100))
def test_chat_messages_hold_no_markup_and_fit_their_limits(text, repeat_count):
    alert = {"project": text * repeat_count, "text": text * repeat_count}
    content = build_request("http://127.0.0.1", "discord", alert)[1]["content"]
    assert not set(re.sub(r"\\.", "", content)) & set("@<>[]*_~`|#\\\n")
    assert len(content) <= 2000
    assert len(build_request("http://127.0.0.1", "slack", alert)[1]["text"]) <= 3000


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://discord.com/api/webhooks/1/key", "discord"),
        ("https://ptb.discordapp.com/api/webhooks/1/key", "discord"),
        ("https://discord.com/api/webhooks/1/key/slack", "json"),
        ("https://hooks.slack.com/services/T/B/key", "slack"),
        ("https://hooks.slack.com/triggers/T/1/key", "json"),
        ("https://discord.com.example.org/hook", "json"),
    ],
)
def test_the_format_follows_from_the_address(url, expected):
    assert resolve_body_format(url, "auto") == expected


def test_a_pack_trained_on_a_typed_name_still_calls_its_family_s_webhook(bench, toy_pack, encoder, tmp_path):
    """The device reports to a second project, which knows the taxon from the pack alone."""
    colours = {"red fox": (250, 0, 0), "jackal": (170, 0, 10)}
    for day in range(16):
        pixels = toy.scene({day: list(colours.values())[day % 2]}, seed=day)
        toy.save_photo(tmp_path / f"card/{day}.jpg", pixels, START + timedelta(day))
    spoorkit.run(tmp_path / "card", model=toy_pack, project=(reviewed := tmp_path / "reviewed"), precision="fp32")
    with hub_for(reviewed) as client:
        owner = client("owner")
        jackal = owner.json("POST", "labels", {"name": "jackal", "ranks": list(toy.CANIDS.lineage)})
        relabel = {"label": jackal["id"]}
        owner.review(*({"id": row["id"]} | (relabel if row["detection_score"] < 0.8 else {}) for row in owner.rows()))
    trained = spoorkit.train_classifier(
        reviewed, tmp_path / "trained", effort="quick", encoder=encoder, detector=toy_pack
    )

    spoorkit.add_webhook(bench.project, "http://127.0.0.1:1", species=["Canidae"])
    spoorkit.assign_model(bench.project, trained.pack)
    assert get_warnings(bench) == []
    toy.save_photo(bench.camera / "1.jpg", toy.scene({5: colours["jackal"]}, seed=99), START)
    bench.watch(model=None)
    assert take_alert_labels(bench) == ["jackal"]
