import os
import uuid

import pytest

from spoorkit import SpoorkitError
from spoorkit.formats.files import sha256_of
from spoorkit.media import remote
from spoorkit.project.media_store import BucketStore
from tests.field.rig import wire


@pytest.fixture
def relay(s3, monkeypatch):
    monkeypatch.setattr(remote, "STALL_TIMEOUT_S", 1)
    with wire(int(os.environ["AWS_ENDPOINT"].rpartition(":")[2])) as relay:
        monkeypatch.setenv("AWS_ENDPOINT", f"http://127.0.0.1:{relay.port}")
        yield relay


def test_a_transfer_may_take_longer_than_the_stall_timeout(s3, relay, tmp_path):
    (photo := tmp_path / "photo").write_bytes(os.urandom(200_000))
    store, relay.bytes_per_s = BucketStore(f"{s3}/{uuid.uuid4().hex}"), 100_000
    store.put(sha256_of(photo), photo)
    assert store.get(sha256_of(photo), tmp_path).read_bytes() == photo.read_bytes()


def test_a_stalled_bucket_times_out(s3, relay, tmp_path):
    relay.bytes_per_s = 10
    with pytest.raises(SpoorkitError, match=r"(?i)timed? ?out|error sending request"):
        BucketStore(s3).get("0" * 64, tmp_path)
