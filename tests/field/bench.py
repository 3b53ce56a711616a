"""A device and a hub in one process, for tests that need no network."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import spoorkit
from spoorkit.field.links import LinkError
from spoorkit.formats.device_config import read_config, write_config
from spoorkit.formats.device_messages import Request, decode


def good_link(envelope, deliver):
    return deliver(envelope)


def dead_link(*_):
    raise LinkError("The link is down.")


class Bench:
    """It is also the device's link and reporter. `tamper(envelope, deliver)` may come between the two."""

    def __init__(self, folder, project, intake, pack):
        self.project, self.intake, self.pack = project, intake, pack
        self.camera, self.config, self.outbox = folder / "camera", folder / "device.toml", folder / "outbox"
        self.sent, self.said, self.tamper = [], [], good_link
        self.camera.mkdir()
        spoorkit.add_device(
            project, "gate", hub="http://127.0.0.1:1", out=self.config, latitude=-1.2921, longitude=36.8219
        )
        self.configure(patience_s=0.3, heartbeat_s=0.1)

    def configure(self, **settings):
        write_config(self.config, read_config(self.config, **settings))

    def exchange(self, envelope, _):
        self.sent.append(envelope)
        return self.tamper(envelope, self.intake.receive)

    def close(self):
        pass

    def say(self, message):
        self.said.append(message)

    def watch(self, **options):
        options = {"model": self.pack, "once": True, "outbox": self.outbox, "reporter": self} | options
        return spoorkit.watch(self.camera, config=self.config, **options)

    @contextmanager
    def watching(self, **options):
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(self.watch, once=False, stop=(stop := threading.Event()), **options)
            try:
                yield
            finally:
                stop.set()
            running.result()

    def requests(self):
        seal = read_config(self.config).seal
        return [decode(seal.open_request(envelope), Request)[0] for envelope in list(self.sent)]

    def only_results(self, envelope, deliver):
        """A link on which no original gets through."""
        return dead_link() if self.requests()[-1].chunks else deliver(envelope)

    def device(self):
        return spoorkit.list_devices(self.project)[0]
