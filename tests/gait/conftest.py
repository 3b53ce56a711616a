import pytest

import spoorkit
from tests.gait import walks


@pytest.fixture(scope="session")
def scored_herd(tmp_path_factory):
    """A folder of walks, and its table of scores."""
    return walks.herd(tmp_path_factory.mktemp("herd") / "walks", range(1, 17))


@pytest.fixture(scope="session")
def gait_pack(tmp_path_factory, scored_herd):
    folder, table = scored_herd
    out = tmp_path_factory.mktemp("gait") / "gait"
    return spoorkit.train_lameness(folder, out, scores=table, lame_from=3, epochs=12).pack
