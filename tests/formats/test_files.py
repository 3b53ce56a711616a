import errno
import ntpath
import os
from pathlib import Path, PureWindowsPath

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from spoorkit import SpoorkitError
from spoorkit.formats.files import claim_folder, refuse_overwriting, replacing, safe_name, writing_text


@pytest.fixture
def old(tmp_path):
    (tmp_path / "results.csv").write_text("old")
    return tmp_path / "results.csv"


def write(path, text="new"):
    with writing_text(path) as stream:
        stream.write(text)


def test_a_full_disk_leaves_the_old_file_and_nothing_else(old, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"results\.csv cannot be written: No space left") as raised:
        write(old)
    assert raised.value.errno == errno.ENOSPC
    assert [(path, path.read_text()) for path in old.parent.iterdir()] == [(old, "old")]


def test_a_missing_input_is_not_blamed_on_the_output(old):
    with pytest.raises(FileNotFoundError, match="gone"), replacing(old):
        old.with_name("gone").read_bytes()


def test_a_result_is_kept_when_excel_holds_its_place(old, monkeypatch):
    def replace(source, target, real=Path.replace):
        if target == old:
            raise PermissionError(errno.EACCES, "Access is denied")
        return real(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(OSError, match="open in another program") as raised:
        write(old)
    (kept,) = set(old.parent.iterdir()) - {old}
    assert (kept.read_text(), old.read_text(), kept.name in str(raised.value)) == ("new", "old", True)


def test_a_private_file_stays_private(old):
    old.chmod(0o600)
    write(old)
    assert old.stat().st_mode & 0o777 == 0o600


def test_a_name_that_is_not_text_can_be_written(old):
    write(old, "caf\udce9.jpg")
    assert old.read_text() == r"caf\udce9.jpg"


@pytest.mark.parametrize("link", [Path.hardlink_to, Path.symlink_to])
def test_an_input_is_known_under_another_name(old, link):
    link(other := old.with_name("other.csv"), old)
    for out, source in ((old, other), (other, old)):
        with pytest.raises(SpoorkitError, match="is an input"):
            refuse_overwriting(out, [None, "s3://bucket/a.jpg", source])


@pytest.mark.parametrize(("name", "message"), [(".", "a folder"), (os.devnull, "device"), ("results.csv/a", "cannot")])
def test_an_output_that_cannot_be_written_is_refused_before_the_work(old, name, message):
    with pytest.raises(SpoorkitError, match=message):
        refuse_overwriting(old.parent / name, [])


def test_trying_a_place_leaves_no_trace(old):
    for out in (old, old.parent / "new/deeper/a.csv"):
        refuse_overwriting(out, [old.parent])
    assert [(path, path.read_text()) for path in old.parent.iterdir()] == [(old, "old")]


def test_a_folder_is_taken_only_if_it_is_empty_or_ours(old):
    (folder := old.with_name("crops")).mkdir()
    (folder / ".DS_Store").touch()
    claim_folder(folder, "crops", [old.parent])
    (folder / "a.jpg").touch()
    claim_folder(folder, "crops")
    (link := old.with_name("link")).symlink_to(folder)
    for arguments, message in [
        ((folder, "masks"), "other files"),
        ((old.parent, "crops"), "other files"),
        ((old, "crops"), "is a file"),
        ((folder, "crops", [link / "a.jpg"]), "holds the input"),
    ]:
        with pytest.raises(SpoorkitError, match=message):
            claim_folder(*arguments)


@given(st.text(st.characters()))
@example("nul.txt")
@example("鹿" * 100)
@example("a" * 99 + ". b")
@example("..")
def test_any_text_gives_one_name_that_windows_and_linux_take(text):
    name = safe_name(text)
    assert PureWindowsPath(name).parts == (name,)
    assert not ntpath.isreserved(name)
    assert len(name.encode()) < 220
    assert name[-1] not in ". "
