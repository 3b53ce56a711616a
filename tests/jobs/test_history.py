import errno
import shutil
import time
from pathlib import Path

import pytest

import spoorkit
from spoorkit import SpoorkitError
from spoorkit.formats import history_store
from spoorkit.formats.files import claim_folder, writing_text
from spoorkit.formats.history import remove_result
from spoorkit.jobs.journal_paths import get_journal_path
from tests.support.lessons import PRINT_HEADER, prints, write_csv
from tests.support.toy import DEER, animal, make_pack, save_photo, scene

pytestmark = pytest.mark.usefixtures("empty_home")


def write_result(path, text):
    with writing_text(path) as stream:
        stream.write(text)


def read_tree(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def train_identifier(directory, out, animal_count=8, **options):
    table = write_csv(directory / "known.csv", PRINT_HEADER, prints(range(animal_count), range(3)))
    return spoorkit.train_identifier(table, out, effort="quick", **options).pack


def enrol_trail(directory, model, name, animal_id):
    spoorkit.enrol(write_csv(directory / "new.csv", PRINT_HEADER, prints([animal_id], [7])), model=model, name=name)


@pytest.fixture
def card(tmp_path):
    save_photo(tmp_path / "card/a.jpg", scene({1: animal()}))
    return tmp_path / "card"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "shared/results.csv"


def test_results_of_the_previous_card_and_manual_corrections_are_recoverable(card, toy_pack, out):
    spoorkit.run(card, model=toy_pack, out=out)
    spoorkit.run(card, model=toy_pack, out=out)
    assert spoorkit.list_versions() == []
    out.write_bytes(corrected := out.read_bytes().replace(b"red fox", b"jackal"))
    save_photo(card / "a.jpg", scene({1: animal(DEER)}))
    spoorkit.run(card, model=toy_pack, out=out)
    assert list(out.parent.iterdir()) == [out]
    assert b"red deer" in (second := out.read_bytes())
    assert spoorkit.restore_version(out).read_bytes() == corrected
    assert spoorkit.restore_version(out, out=out.with_name("second.csv")).read_bytes() == second


def test_the_command_line_names_the_saved_version_and_restores_it(command, card, toy_pack, out):
    spoorkit.run(card, model=toy_pack, out=out)
    first = out.read_bytes()
    messages = command("run", card, "--model", toy_pack, "--out", out, "--block", "red fox").stderr
    assert "spoorkit history restore 1" in messages
    command("history", "restore", "1")
    assert out.read_bytes() == first
    assert command("history", "list", out.parent).stdout.count(str(out)) == 2


def test_a_legacy_journal_is_moved_away_and_still_resumes(card, toy_pack, out, tmp_path):
    spoorkit.run(card, model=toy_pack, out=out)
    shutil.copy(get_journal_path(out), out.with_name(".other.csv.spoorkit"))
    get_journal_path(out).rename(out.with_name(".results.csv.spoorkit"))
    (unrelated := out.with_name(".notes.spoorkit")).write_text("not a journal")
    messages, reporter = [], spoorkit.Reporter()
    reporter.say = messages.append
    spoorkit.run(card, model=toy_pack, out=out, reporter=reporter)
    assert "1 of 1 files were done by an earlier run." in messages
    assert set(out.parent.iterdir()) == {out, unrelated}


def test_an_output_directory_is_restored_as_it_was_before_any_command(tmp_path):
    directory, states = tmp_path / "package", []
    for contents in ({"a": "1", "b": "1", "c": "1"}, {"a": "2", "b": "1", "c": None}, {"a": "3", "b": "3"}):
        claim_folder(directory, "test")
        for name, text in contents.items():
            write_result(directory / name, text) if text else remove_result(directory / name)
        states.append(read_tree(directory))
    _, oldest = spoorkit.list_versions(directory)
    assert read_tree(spoorkit.restore_version(oldest.id, out=tmp_path / "copy")) == states[0]
    assert read_tree(spoorkit.restore_version(oldest.id)) == states[0]


def test_a_file_that_is_replaced_twice_in_an_output_directory_keeps_both_versions(out):
    claim_folder(out.parent, "test")
    for text in "123":
        write_result(out, text)
    assert len(spoorkit.list_versions()) == 2


def test_one_file_of_an_output_directory_is_restored_or_deleted_alone(tmp_path):
    directory = tmp_path / "poses"
    for text in "12":
        claim_folder(directory, "test")
        for name in "ab":
            write_result(directory / name, name + text)
    assert spoorkit.restore_version(directory / "a").read_text() == "a1"
    assert (directory / "b").read_text() == "b2"
    assert spoorkit.delete_versions(directory / "a") == 2
    assert (spoorkit.list_versions(directory / "a"), len(spoorkit.list_versions(directory / "b"))) == ([], 1)


def test_an_unwritable_history_gives_a_visible_sibling(out, tmp_path):
    write_result(out, "first")
    (tmp_path / "home").write_text("a file blocks the directory")
    write_result(out, "second")
    assert read_tree(out.parent) == {"results.csv": b"second", "results-previous-1.csv": b"first"}


def test_a_version_is_copied_across_file_systems_and_stays_private(out, monkeypatch):
    def refuse_link(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(Path, "hardlink_to", refuse_link)
    write_result(out, "first")
    out.chmod(0o600)
    write_result(out, "second")
    restored = spoorkit.restore_version(out, out=out.with_name("first.csv"))
    assert (restored.read_text(), restored.stat().st_mode & 0o777) == ("first", 0o600)
    assert history_store.get_history_directory().stat().st_mode & 0o777 == 0o700


def test_a_damaged_version_is_refused(out):
    for text in ("first", "second"):
        write_result(out, text)
    next(history_store.get_history_directory().glob("objects/*/*")).write_text("damaged")
    with pytest.raises(SpoorkitError, match="missing or damaged"):
        spoorkit.restore_version(out)
    assert out.read_text() == "second"


def test_deleting_a_version_erases_content_that_no_other_version_shares(out):
    for text in ("secret", "public", "secret", "last"):
        write_result(out, text)
    objects = history_store.get_history_directory() / "objects"
    assert spoorkit.delete_versions(1) == 1
    assert sorted(read_tree(objects).values()) == [b"public", b"secret"]
    assert spoorkit.delete_versions(older_than_days=1) == 0
    assert spoorkit.delete_versions(out.parent) == 2
    assert read_tree(objects) == {}


def test_an_oversized_history_expires_old_results_but_not_the_latest_of_a_path(out, monkeypatch):
    monkeypatch.setattr(history_store, "_MAX_BYTES", 0)
    for text in "1234":
        write_result(out, text)
    assert [version.id for version in spoorkit.list_versions()] == [3, 2, 1]
    later = time.time() + 91 * 86_400
    monkeypatch.setattr(history_store.time, "time", lambda: later)
    write_result(out, "5")
    assert [version.id for version in spoorkit.list_versions()] == [4, 3]


def test_a_removed_or_replaced_pack_is_restored_with_its_gallery(tmp_path):
    spoorkit.add_model(train_identifier(tmp_path, tmp_path / "cats"))
    enrol_trail(tmp_path, "cats", "Zuri", 30)
    expected = spoorkit.list_animals("cats")
    spoorkit.remove_model("cats")
    assert spoorkit.list_models() == []
    spoorkit.restore_model("cats")
    assert spoorkit.list_animals("cats") == expected
    spoorkit.add_model(make_pack(tmp_path / "toy").folder, name="cats", replace=True)
    spoorkit.restore_model("cats")
    assert spoorkit.list_animals("cats") == expected
    version_count = len(spoorkit.list_versions())
    spoorkit.remove_model("cats", permanent=True)
    assert len(spoorkit.list_versions()) == version_count
    with pytest.raises(SpoorkitError, match="No pack named 'dogs'"):
        spoorkit.restore_model("dogs")


@pytest.mark.parametrize("name", ["cats", "cats.spoorpack"])
def test_a_pack_that_training_replaces_is_recoverable(tmp_path, name):
    pack = train_identifier(tmp_path, tmp_path / name)
    train_identifier(tmp_path, pack)
    assert spoorkit.list_versions(pack) == []
    enrol_trail(tmp_path, pack, "Zuri", 30)
    expected = spoorkit.list_animals(pack)
    train_identifier(tmp_path, pack, animal_count=9, replace=True)
    assert spoorkit.list_animals(spoorkit.restore_version(pack)) == expected


@pytest.mark.parametrize("name", ["cats", "cats.spoorpack"])
def test_enrolments_and_removals_are_undone_in_any_order(tmp_path, name):
    pack = train_identifier(tmp_path, tmp_path / name)
    trained = spoorkit.list_animals(pack)
    known_name, _ = next(iter(trained))
    enrol_trail(tmp_path, pack, known_name, 30)  # another animal's prints, by mistake
    enrol_trail(tmp_path, pack, "Zuri", 31)
    enrolled = spoorkit.list_animals(pack)
    spoorkit.remove_animal(pack, known_name)
    assert spoorkit.undo_gallery_change(pack).kind == "removal"
    assert spoorkit.list_animals(pack) == enrolled
    mistake = spoorkit.list_versions(pack)[-1]
    spoorkit.undo_gallery_change(pack, mistake.id)
    assert spoorkit.list_animals(pack) == {**trained, ("Zuri", ""): enrolled["Zuri", ""]}
    spoorkit.undo_gallery_change(pack)
    assert spoorkit.list_animals(pack) == trained
    with pytest.raises(SpoorkitError, match="no enrolment or removal to undo"):
        spoorkit.undo_gallery_change(pack)
    spoorkit.undo_gallery_change(pack, mistake.id)
    assert spoorkit.list_animals(pack)[known_name, ""] == enrolled[known_name, ""]
