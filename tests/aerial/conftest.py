import pytest

from tests.support import beads, land


@pytest.fixture(scope="session")
def counter(tmp_path_factory):
    return land.counter_pack(tmp_path_factory.mktemp("land") / "flock")


@pytest.fixture(scope="session")
def segmenter(tmp_path_factory):
    return land.segmenter_pack(tmp_path_factory.mktemp("land") / "paths")


@pytest.fixture(scope="session")
def land_cover(tmp_path_factory):
    return land.cover_pack(tmp_path_factory.mktemp("land") / "cover")


@pytest.fixture(scope="session")
def small_resnet(tmp_path_factory):
    return beads.make_encoder(tmp_path_factory.mktemp("resnet"))
