import os
import shutil
import subprocess
import time
import uuid
from contextlib import ExitStack

import psycopg
import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

import spoorkit
from tests.support import lessons, places, services, survey, toy
from tests.support.server import file_server

pytest_plugins = ["tests.support.tiers"]
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--download", action="store_true", help="tests/product: install the newest libraries afresh")


def need(present, what):
    """Skip a test that lacks something. CI must have everything, so there it fails."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is missing")


@pytest.fixture(scope="session", autouse=True)
def _home(tmp_path_factory):
    """Keep the tests away from the user's own packs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPOORKIT_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("SPOORKIT_HOME", str(tmp_path / "home"))


@pytest.fixture
def far_from_the_cameras():
    """Put the computer in a time zone that no test's camera is in."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Pacific/Honolulu")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture(scope="session")
def cameratrap():
    need(places.CAMERATRAP.is_dir(), f"the test data ({places.CAMERATRAP}; set SPOORKIT_TEST_DATA)")
    return places.CAMERATRAP


@pytest.fixture(scope="session")
def speciesnet_release(cameratrap, tmp_path_factory):
    """The directory of SpeciesNet's real labels.txt, taxonomy.txt and geofence.json."""
    directory = tmp_path_factory.mktemp("release")
    shutil.unpack_archive(cameratrap / "model_files/release_4.0.3a.tar.xz", directory)
    return directory / "release_4.0.3a"


@pytest.fixture(scope="session")
def data(cameratrap):
    return places.DATA


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return str(lessons.make_encoder(tmp_path_factory.mktemp("encoder")))


@pytest.fixture(scope="session")
def spots_pack(tmp_path_factory, encoder):
    """Knows cats 1 to 8 by their spots."""
    folder = tmp_path_factory.mktemp("spots")
    photos = lessons.herd(folder / "photos", range(1, 9), range(4))
    return spoorkit.train_identifier(photos, folder / "spots", effort="quick", encoder=encoder).pack


@pytest.fixture(scope="session")
def squares_pack(tmp_path_factory, encoder):
    """Finds red and blue squares."""
    folder = tmp_path_factory.mktemp("squares")
    return spoorkit.train_detector(
        lessons.box_folder(folder / "photos", 20), folder / "squares", effort="quick", encoder=encoder
    ).pack


@pytest.fixture(scope="session")
def peers():
    """The peers' environment, which also serves as the converter's."""
    need(places.PEER_PYTHON.exists(), "the peers' environment (make test builds it)")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPOORKIT_CONVERTER_PYTHON", str(places.PEER_PYTHON))
        yield


@pytest.fixture(scope="session")
def toy_pack(tmp_path_factory):
    return toy.make_pack(tmp_path_factory.mktemp("packs") / "toy").folder


@pytest.fixture
def server():
    with file_server() as running:
        yield running


@pytest.fixture
def command(tmp_path):
    """Run `spoorkit` as a user does, and check its exit status."""

    def call(*arguments, status=0, typed=""):
        line = [*places.SPOORKIT, *map(str, arguments)]
        done = subprocess.run(line, cwd=tmp_path, input=typed, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return call


@pytest.fixture(scope="session")
def postgres():
    need(services.INITDB, "PostgreSQL")
    with services.postgres() as url:
        yield url


@pytest.fixture
def new_database(postgres):
    def make():
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(postgres, autocommit=True) as server:
            server.execute(f"CREATE DATABASE {name}")
        return f"{postgres}/{name}"

    return make


@pytest.fixture(params=["sqlite", "postgres"])
def empty_project(request, tmp_path):
    database = request.getfixturevalue("new_database")() if request.param == "postgres" else None
    spoorkit.create_project(tmp_path / "project", database=database)
    return tmp_path / "project"


@pytest.fixture
def survey_card(tmp_path):
    return survey.make_card(tmp_path / "survey")


@pytest.fixture
def project(empty_project, survey_card, toy_pack):
    """The small survey, once on SQLite and once on PostgreSQL."""
    return survey.fill(empty_project, survey_card, toy_pack)


@pytest.fixture
def client(project):
    with survey.hub_for(project) as make:
        yield make


@pytest.fixture(scope="session")
def s3():
    need(services.WEED, "SeaweedFS (`weed`), the S3 server")
    with services.s3_server() as variables, pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        yield "s3://media"


@pytest.fixture(scope="session")
def browser():
    need(services.CHROMIUM, "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=services.CHROMIUM, args=services.BROWSER_FLAGS)


@pytest.fixture
def visit(browser):
    """Opens a project as its owner. Any script error, blocked content, dialog or outside request fails the test."""
    trouble = []
    with ExitStack() as stack:

        def start(project, page_name, viewport=services.LAPTOP):
            link = stack.enter_context(services.serving(project))
            page = stack.enter_context(browser.new_context(viewport=viewport, base_url=link)).new_page()
            page.set_default_timeout(15_000)
            page.on("pageerror", lambda error: trouble.append(error))
            page.on("dialog", lambda dialog: trouble.append(dialog.message))
            page.on("console", lambda line: "Content Security" in line.text and trouble.append(line.text))
            page.on("request", lambda sent: "127.0.0.1" not in sent.url and trouble.append(sent.url))
            page.goto(link)
            page.goto(f"/#/{page_name}")
            return page

        yield start
    assert trouble == []
