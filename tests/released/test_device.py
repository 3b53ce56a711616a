"""Today's hub serves a release's device, and today's device sends what a release's hub reads."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import spoorkit
from tests.released.envelopes import decode_reply, decode_request, read_secret
from tests.released.tables import assert_contains
from tests.support.survey import exported, hub_for

EXCHANGE_PATH = "/field/exchange"
UNSTABLE_KEYS = {"clock", "why"}


def read_exchanges(root):
    return [tuple(map(bytes.fromhex, pair)) for pair in json.loads((root / "device/exchanges.json").read_text())]


@contextmanager
def serve_recording(project):
    """Serve the project's exchange endpoint on loopback. Yield its URL, and the list of the requests that it gets."""
    requests = []
    with hub_for(project) as make_client:
        client = make_client(None)

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                requests.append(self.rfile.read(int(self.headers["Content-Length"])))
                response = client.post(self.path, content=requests[-1])
                self.send_response(response.status_code)
                self.end_headers()
                self.wfile.write(response.content)

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}", requests
            finally:
                server.shutdown()


def run_device(root, project, outbox):
    with serve_recording(project) as (url, requests):
        (timeout := threading.Timer(60, (stop := threading.Event()).set)).start()
        options = {"model": root / "packs/cameratrap", "once": True, "outbox": outbox, "via": url, "stop": stop}
        result = spoorkit.watch(root / "device/camera", config=root / "device/device.toml", **options)
        timeout.cancel()
    assert result.failures == {}
    return requests


def list_device_labels(project):
    return sorted((row["file"], row["label"]) for row in exported(project) if row["model"].startswith("update@"))


def test_the_hub_answers_released_requests_with_the_released_replies(root, tmp_path):
    spoorkit.restore(root / "device/hub.zip", project := tmp_path / "hub")
    secret = read_secret(root / "device/device.toml")
    with hub_for(project) as make_client:
        client = make_client(None)
        for index, (request, reply) in enumerate(read_exchanges(root)):
            actual = decode_reply(secret, client.post(EXCHANGE_PATH, content=request).content)
            assert_contains(actual, decode_reply(secret, reply), f"reply {index}", UNSTABLE_KEYS)
    assert list_device_labels(project) == [("0.jpg", "red fox"), ("1.jpg", "blank")]


def test_a_device_sends_the_released_keys_and_reports(root, tmp_path):
    spoorkit.restore(root / "device/hub.zip", project := tmp_path / "hub")
    secret = read_secret(root / "device/device.toml")
    actual = [decode_request(secret, request)[0] for request in run_device(root, project, tmp_path / "outbox")]
    expected = [decode_request(secret, request)[0] for request, _ in read_exchanges(root)]

    def index_reports(messages):
        return {report["name"]: report for message in messages for report in message.get("reports", ())}

    assert {key for message in expected for key in message} <= {key for message in actual for key in message}
    assert_contains(index_reports(actual), index_reports(expected), "reports")


def test_a_released_outbox_is_delivered_once(root):
    run_device(root, root / "project", root / "device/outbox")
    assert list_device_labels(root / "project") == [("0.jpg", "red fox"), ("1.jpg", "blank"), ("2.jpg", "red deer")]
