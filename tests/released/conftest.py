import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.released.jobs import SAMPLE_ROOT

ARCHIVES = {path.name.removesuffix(".tar.xz"): path for path in sorted(Path(__file__).parent.glob("*.tar.xz"))}


@pytest.fixture(scope="module", params=ARCHIVES)
def root(request, tmp_path_factory):
    """A release's sample, extracted, with the project's absolute paths moved to where it now is."""
    directory = tmp_path_factory.mktemp("released")
    with tarfile.open(ARCHIVES[request.param]) as archive:
        archive.extractall(directory)
    with closing(sqlite3.connect(directory / "project/project.sqlite")) as database, database:
        for table, column in (("media", "location"), ("deployments", "folder")):
            statement = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
            database.execute(statement, (SAMPLE_ROOT.as_posix(), directory.as_posix()))
    return directory
