"""A request that changes data runs in one transaction, and once for each idempotency key."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from spoorkit.core.errors import SpoorkitError
from spoorkit.hub import idempotency
from spoorkit.project.schema import audit
from spoorkit.project.store import Project
from spoorkit.project.transactions import run_after_commit, share_transaction

NEW_HARE = [{"event": 1, "label": "hare"}]


def add_hare(user, key, edits=NEW_HARE):
    return user.post("/api/reviews", json=edits, headers={"Idempotency-Key": key})


def count_hares(user):
    return sum(row["label"] == "hare" for row in user.rows())


def test_a_key_is_applied_once_for_each_user_and_request(client):
    owner, reviewer = client("owner"), client("reviewer")
    with ThreadPoolExecutor(4) as executor:
        responses = list(executor.map(lambda _: add_hare(owner, "a").json(), range(4)))
    assert responses == [responses[0]] * 4
    assert count_hares(owner) == 1
    add_hare(owner, "b")
    add_hare(reviewer, "a")
    add_hare(owner, "a", NEW_HARE * 2)
    assert count_hares(owner) == 5


def test_the_change_is_rolled_back_if_its_response_cannot_be_stored(client, monkeypatch):
    def fail(*_):
        raise SpoorkitError("The disk is full.")

    owner = client("owner")
    with monkeypatch.context() as patch:
        patch.setattr(idempotency, "_store_response", fail)
        assert add_hare(owner, "a").status_code == 400
    assert count_hares(owner) == 0
    add_hare(owner, "a").raise_for_status()
    assert count_hares(owner) == 1


def test_shared_writes_commit_together_and_a_failed_one_is_left_out(empty_project):
    def read_actions(connection):
        with connection as db:
            return [row.action for row in db.execute(audit.select().order_by(audit.c.id))]

    def log_and_fail():
        with project.write() as write:
            write.log("owner", "failed")
            raise SpoorkitError

    committed = []
    with Project.open(empty_project) as project, share_transaction(project.folder):
        project.log("owner", "first")
        with pytest.raises(SpoorkitError):
            log_and_fail()
        with Project.open(empty_project) as reopened:
            reopened.log("owner", "second")
        run_after_commit(lambda: committed.extend(read_actions(project.read_committed())))
        assert read_actions(project.read()) == ["first", "second"]
        assert read_actions(project.read_committed()) == []
    assert committed == ["first", "second"]
