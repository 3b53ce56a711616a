from contextlib import closing, contextmanager

import pytest

from spoorkit.field import agent
from spoorkit.jobs.intake import Intake
from spoorkit.project.store import Project
from tests.conftest import need
from tests.field.bench import Bench
from tests.support import services


@pytest.fixture(scope="session")
def mosquitto():
    need(services.MOSQUITTO, "Mosquitto")


@pytest.fixture
def make_bench(tmp_path, toy_pack, monkeypatch):
    @contextmanager
    def make(project):
        with Project.open(project, create=True) as opened, closing(Intake(opened)) as intake:
            bench = Bench(tmp_path, project, intake, toy_pack)
            monkeypatch.setattr(agent, "open_link", lambda _: bench)
            yield bench

    return make


@pytest.fixture
def bench(make_bench, tmp_path):
    with make_bench(tmp_path / "project") as made:
        yield made


@pytest.fixture
def bench_on_each_database(make_bench, empty_project):
    with make_bench(empty_project) as made:
        yield made
