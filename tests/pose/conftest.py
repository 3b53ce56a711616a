import pytest

from tests.support import beads


@pytest.fixture(scope="session")
def beads_pack(tmp_path_factory):
    return beads.make_pack(tmp_path_factory.mktemp("packs") / "beads")
