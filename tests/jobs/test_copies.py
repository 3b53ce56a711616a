import pytest
from PIL import Image

import spoorkit
from tests.support.toy import DEER, animal, save_photo, save_video, scene

pytestmark = pytest.mark.usefixtures("empty_home")


def list_copies(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("[!.]*") if path.is_file())


@pytest.fixture
def run_card(tmp_path, toy_pack):
    def run(name, **options):
        directories = {"annotate": tmp_path / "annotated", "crops": tmp_path / "crops"}
        spoorkit.run(tmp_path / name, model=toy_pack, **directories, **options)
        return [list_copies(directory) for directory in directories.values()]

    return run


def test_a_second_card_leaves_no_copy_of_the_first_under_its_names(run_card, tmp_path):
    for name in ("fewer.jpg", "b/blank.jpg", "damaged.jpg", "absent.jpg"):
        save_photo(tmp_path / "first" / name, scene({1: animal(), 10: animal(DEER)}))
    save_video(tmp_path / "first/clip.avi", [scene({5: animal()})] * 12)
    first = run_card("first")
    assert run_card("first") == first
    assert spoorkit.list_versions() == []
    save_photo(tmp_path / "second/fewer.jpg", scene({1: animal()}))
    save_photo(tmp_path / "second/b/blank.jpg", scene())
    (tmp_path / "second/damaged.jpg").write_bytes(b"not a photo")
    save_video(tmp_path / "second/clip.avi", [scene({5: animal()})] * 2)
    assert run_card("second") == [
        ["absent.jpg", "b/blank.jpg", "clip.avi.000000.jpg", "fewer.jpg"],
        ["absent.jpg/1.jpg", "absent.jpg/2.jpg", "clip.avi/000000-1.jpg", "fewer.jpg/1.jpg"],
    ]
    assert not (tmp_path / "crops/b").exists()
    assert [list_copies(spoorkit.restore_version(tmp_path / name)) for name in ("annotated", "crops")] == first


def test_tracking_a_video_removes_its_earlier_frames(run_card, tmp_path):
    save_video(tmp_path / "card/clip.avi", [scene({5: animal()})] * 12)
    run_card("card")
    annotated, crops = run_card("card", track=True)
    assert annotated == ["clip.avi.mp4"]
    assert {name.rpartition("/")[0] for name in crops} == {"clip.avi/track-1"}


def test_files_with_colliding_names_get_separate_copies(run_card, tmp_path):
    (tmp_path / "card").mkdir()
    Image.fromarray(scene({1: animal()})).save(tmp_path / "card/x.png")
    for name in ("x.png.jpg", "ab.jpg", "a:b.jpg", "AB.jpg"):
        save_photo(tmp_path / "card" / name, scene({2: animal()}))
    annotated, crops = run_card("card")
    assert sorted(map(str.lower, annotated)) == ["ab (2).jpg", "ab (3).jpg", "ab.jpg", "x.png (2).jpg", "x.png.jpg"]
    assert len({name.lower() for name in crops}) == 5
    assert run_card("card") == [annotated, crops]
