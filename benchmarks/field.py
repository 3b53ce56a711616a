"""Field devices: the time from capture to screen, the hub's capacity, and the bytes that a result costs."""

import hashlib
import os
import shutil
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from itertools import count, takewhile

import psutil
from playwright.sync_api import sync_playwright

import spoorkit
from benchmarks.measure import VARIABLES, WORK
from spoorkit.field.links import open_link
from spoorkit.formats.device_config import read_config
from spoorkit.formats.device_messages import Chunk, Reply, Request, Status, decode, encode
from tests.field import rig
from tests.support import toy
from tests.support.places import CAMERATRAP
from tests.support.services import BROWSER_FLAGS, CHROMIUM, free_port
from tests.support.survey import exported

HERE = WORK / "field"
DEVICES, SECONDS, PREVIEW_BYTES = 100, 10, 15_000
FINDING = {"kind": "animal", "taxon": str(toy.FOX), "score": 0.9, "source": "classifier", "box": [0.1, 0.2, 0.3, 0.4]}


@contextmanager
def park(scheme, devices=1, counted=False):
    """Gives the hub's process, the devices' configurations, and the wire that they send through, if `counted`."""
    shutil.rmtree(HERE, ignore_errors=True)
    project, port, far = HERE / "project", free_port(), free_port()
    with ExitStack() as stack:
        wire = stack.enter_context(rig.wire(far)) if counted else None
        configs = [HERE / f"{number}.toml" for number in range(devices)]
        for config in configs:
            spoorkit.add_device(
                project, config.stem, hub=f"{scheme}://localhost:{wire.port if wire else far}", out=config
            )
        options = []
        if scheme.startswith("mqtt"):
            options = ["--broker", url := f"{scheme}://localhost:{far}"]
            stack.enter_context(rig.broker(spoorkit.write_broker(project, HERE / "broker", url=url), far))
        elif scheme == "https":
            spoorkit.write_certificate(project, HERE, [])
            options = ["--tls-cert", HERE / "cert.pem", "--tls-key", HERE / "key.pem"]
        hub = stack.enter_context(rig.hub(project, port if scheme.startswith("mqtt") else far, *options))
        time.sleep(1)
        yield hub, configs, wire


def latency(scheme):
    """Real full-size photos, and a pack whose networks cost nothing."""
    photos = sorted(CAMERATRAP.glob("bursts/*/*.JPG"))[:20]
    with park(scheme) as (hub, (config,), _), sync_playwright() as playwright:
        (camera := HERE / "camera").mkdir()
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=BROWSER_FLAGS).new_page()
        page.goto(link := hub.said.split()[3])
        page.goto(link.partition("signin")[0] + "#/live")
        seconds = []
        with rig.device(camera, config, "--model", toy.make_pack(HERE / "toy").folder):
            for number, photo in enumerate(photos, 1):
                time.sleep(0.37)
                shutil.copyfile(photo, camera / f"{number}.jpg")
                started = time.perf_counter()
                page.wait_for_function(
                    "count => document.querySelectorAll('.capture img').length == count"
                    " && document.querySelector('.capture img').naturalWidth",
                    arg=number,
                    polling=10,
                )
                seconds.append(time.perf_counter() - started)
    del seconds[0]  # the device was starting
    print(f"| {scheme} | {statistics.median(seconds):.2f} | {max(seconds):.2f} |", flush=True)


class Simulated:
    """A device with `at_once` captures waiting: it sends their results and previews, and then their originals."""

    def __init__(self, config, original_bytes, at_once):
        settings = read_config(config)
        self.seal, self.link, self.filler = settings.seal, open_link(settings), os.urandom(original_bytes)
        self.sequence, self.sent, self.at_once = count(1), 0, at_once

    def exchange(self, attachments, **fields):
        request = Request(sequence=next(self.sequence), status=Status(clock=int(time.time())), **fields)
        envelope = self.seal.request(encode(request, attachments))
        reply, _ = decode(self.seal.open_reply(envelope, self.link.exchange(envelope, 60)), Reply)
        return [outcome.state for outcome in reply.outcomes]

    def report(self, content):
        self.sent += 1
        facts = {"sha256": hashlib.sha256(content).hexdigest(), "size": len(content), "name": f"{self.sent}.jpg"}
        taken = rig.START + timedelta(minutes=5 * self.sent)
        return facts | {"captured_at": str(taken), "findings": [FINDING], "stays": not self.filler}

    def send(self, deadline=0):
        while not self.sent or time.perf_counter() < deadline:
            contents = [os.urandom(16) + self.filler for _ in range(self.at_once)]
            reports = list(map(self.report, contents))
            states = self.exchange([self.filler[:PREVIEW_BYTES]] * self.at_once, reports=reports)
            if self.filler:
                states = self.exchange(contents, chunks=[Chunk(sha256=one["sha256"], offset=0) for one in reports])
            assert states == ["stored"] * self.at_once


def capacity(scheme, original_bytes, at_once):
    """Timed from when every device has sent its first."""
    with park(scheme, DEVICES) as (hub, configs, _), ThreadPoolExecutor(DEVICES) as pool:
        process = psutil.Process(hub.process.pid)
        devices = [Simulated(config, original_bytes, at_once) for config in configs]
        list(pool.map(Simulated.send, devices))
        before, started = sum(process.cpu_times()[:2]), time.perf_counter()
        list(pool.map(lambda device: device.send(started + SECONDS), devices))
        seconds, cpu_s = time.perf_counter() - started, sum(process.cpu_times()[:2]) - before
        sent = sum(device.sent - at_once for device in devices)
        figures = f"{sent / seconds:.0f} | {1000 * cpu_s / sent:.1f} | {process.memory_info().rss / 1e6:.0f}"
        assert len(exported(HERE / "project")) == sent + at_once * DEVICES
        for device in devices:
            device.link.close()
    print(f"| {scheme} | {original_bytes // 1000} | {at_once} | {figures} |", flush=True)


def wire_bytes(scheme):
    """A real device's result for one animal, with the hub's answer."""
    with park(scheme, counted=True) as (_, (config,), wire):
        config.write_text(config.read_text().replace("preview_pixels = 320", "preview_pixels = 0"))
        (camera := HERE / "camera").mkdir()
        with rig.device(camera, config, "--model", toy.make_pack(HERE / "toy").folder):
            rig.until(lambda: spoorkit.list_devices(HERE / "project")[0].last_contact)
            time.sleep(0.5)
            connecting = wire.carried
            wire.records = True
            rig.capture(camera, 0)
            rig.until(lambda: rig.stored(HERE / "project"))
        result = sum(takewhile(lambda size: size < 2_000, map(len, wire.blocks)))  # up to the original's first block
        print(f"| {scheme} | {result} | {connecting} |", flush=True)


def thin_link(scheme):
    """A photo of 100 kB, at 2 kB a second."""
    with park(scheme, counted=True) as (_, (config,), wire):
        wire.bytes_per_s, project = 2_000, HERE / "project"
        photo = rig.capture(HERE / "camera", 0)
        photo.write_bytes(photo.read_bytes().ljust(100_000, b"x"))
        with rig.device(photo.parent, config, "--model", toy.make_pack(HERE / "toy").folder):
            rig.until(lambda: wire.carried)
            started, seconds = time.perf_counter(), []
            for arrived in (exported, rig.stored):
                rig.until(lambda: time.sleep(0.5) or arrived(project), 300)  # noqa: B023
                seconds.append(f"{time.perf_counter() - started:.0f}")
        print(f"| {scheme} | {' | '.join(seconds)} | {wire.carried // 1000} |", flush=True)


def main(parts):
    os.environ.update(VARIABLES)
    if "latency" in parts:
        print("| Transport | Median seconds to the screen | Slowest |\n|---|---|---|")
        for scheme in ("http", "mqtt"):
            latency(scheme)
    if "capacity" in parts:
        print("| Transport | kB an original | At once | Captures a second | Hub CPU ms each | Hub MB |")
        print("|---|---|---|---|---|---|")
        for scheme in ("http", "mqtt"):
            for size, at_once in ((0, 1), (100_000, 1), (100_000, 4), (500_000, 2)):
                capacity(scheme, size, at_once)
    if "bytes" in parts:
        print("| Transport | Bytes for a result and its answer | For connecting and a heartbeat |\n|---|---|---|")
        for scheme in ("http", "https", "mqtt", "mqtts"):
            wire_bytes(scheme)
    if "thin" in parts:
        print("| Transport | Seconds to the result and preview | To the original | kB sent |\n|---|---|---|---|")
        for scheme in ("https", "mqtts"):
            thin_link(scheme)


if __name__ == "__main__":
    main(sys.argv[1:] or ["latency", "capacity", "bytes", "thin"])
