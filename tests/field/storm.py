"""The fault test: captures are sent while device, broker and hub are killed, and the link is cut and damages bytes.

The seed fixes the files and the order and spacing of the faults. What each fault lands on is up to the scheduler.
"""

import random
import sqlite3
import time
from collections import Counter
from contextlib import ExitStack, closing

import spoorkit
from spoorkit.formats.files import sha256_of
from tests.field import rig
from tests.support.services import free_port
from tests.support.survey import exported


def storm(folder, pack, transport, captures, faults, seed):
    """Gives the counts of captures lost, duplicated and altered, and of the faults."""
    chance, project, camera = random.Random(seed), folder / "project", folder / "camera"
    hub_port, broker_port, counts = free_port(), free_port(), Counter()
    truth = _photos(folder / "waiting", captures, chance)
    camera.mkdir()
    with ExitStack() as stack:
        link = stack.enter_context(rig.wire(hub_port if transport == "http" else broker_port, seed))
        config = folder / "device.toml"
        spoorkit.add_device(project, "gate", hub=f"{transport}://127.0.0.1:{link.port}", out=config)
        config.write_text(config.read_text().replace("timeout_s = 5", "timeout_s = 1"))
        options = ["--model", pack, "--outbox", folder / "outbox", "--remove-delivered"]
        parts = {"device": rig.device(camera, config, *options), "hub": rig.hub(project, hub_port)}
        if transport == "mqtt":
            url = f"mqtt://127.0.0.1:{broker_port}"
            parts["broker"] = rig.broker(spoorkit.write_broker(project, folder / "broker", url=url), broker_port)
            parts["hub"] = rig.hub(project, hub_port, "--broker", url)
        for name in sorted(parts):
            stack.enter_context(parts[name])
        link.damage_every_bytes = 3_000_000 if captures > 500 else 400_000

        kinds = [[*parts, "link"][number % (len(parts) + 1)] for number in range(faults)]
        chance.shuffle(kinds)
        waiting = sorted(truth)
        for number, kind in enumerate(kinds):
            for name in waiting[number * captures // faults : (number + 1) * captures // faults]:
                (folder / "waiting" / name).rename(camera / name)
            # Each fault strikes while captures are in flight, at a random depth into the flow.
            mark = link.carried + chance.randrange(5_000, 30_000 * captures // faults)
            rig.until(lambda: link.carried > mark or not any(camera.iterdir()))  # noqa: B023
            time.sleep(chance.uniform(0, 0.01))
            counts["faults in flight"] += any(camera.iterdir())
            _strike(link, parts.get(kind), chance.uniform(0, 0.5))
            counts[f"{kind} {'cuts' if kind == 'link' else 'kills'}"] += 1

        rig.until(lambda: not any(camera.iterdir()), 600)
        for part in parts.values():
            assert part.process.poll() is None, part.said
            assert "Traceback" not in part.said, part.said
    return dict(counts) | {"bytes damaged": link.damaged} | _audit(folder, truth)


def _photos(folder, captures, chance):
    """Each one's label and SHA-256, by name. One in ten is large enough to need several chunks."""
    truth = {}
    for number in range(captures):
        path = rig.capture(folder, number, label := chance.choice(["red fox", "red deer", "human"]))
        if number % 10 == 0:
            path.write_bytes(path.read_bytes() + chance.randbytes(chance.randrange(100_000, 1_200_000)))
        truth[path.name] = label, sha256_of(path)
    return truth


def _strike(link, part, pause_s):
    if part:
        assert part.process.poll() is None, part.said
        part.kill()
        time.sleep(pause_s)
        part.start(wait=False)
    else:
        link.is_up = False
        link.cut()
        time.sleep(pause_s)
        link.is_up = True


def _audit(folder, truth):
    """The device deleted each file on its receipt, so what the hub lacks is gone for good."""
    for database in (folder / "project/project.sqlite", folder / "outbox/outbox.sqlite"):
        with closing(sqlite3.connect(database)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    rows, files = exported(folder / "project"), dict(rig.stored(folder / "project"))
    arrived = [row for row in rows if row["file"] in files]
    return {
        "lost": len(truth.keys() - {row["file"] for row in arrived}),
        "duplicated": len(rows) - len({row["file"] for row in rows}),
        "altered": sum(
            (row["label"], files[row["file"]]) != truth.get(row["file"]) or row["sha256"] != files[row["file"]]
            for row in arrived
        ),
    }
