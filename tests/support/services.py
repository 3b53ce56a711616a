"""Real servers on loopback, for as long as a block lasts."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

from tests.support.places import PEERS, SPOORKIT

INITDB = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
WEED = shutil.which("weed") or shutil.which("weed", path=PEERS / "s3/bin")
MOSQUITTO = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
# The headless shell is preferred: the full browser redraws its own interface on each navigation.
CHROMIUM = shutil.which("chromium-headless-shell") or shutil.which("chromium") or shutil.which("chromium-browser")
LAPTOP, PHONE = {"width": 1366, "height": 768}, {"width": 390, "height": 844}
BROWSER_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(*command, **options):
    process = subprocess.Popen(list(map(str, command)), **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def postgres():
    """Gives the server's URL, without a database."""
    programs, port = Path(INITDB).parent, free_port()
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            subprocess.run(
                [programs / program, "-D", folder, *arguments], user=user, cwd=folder, check=True, capture_output=True
            )

        call("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync")
        call("pg_ctl", "start", "-l", f"{folder}/log", "-o", f"-p {port} -h 127.0.0.1 -k {folder}")
        try:
            yield f"postgresql://postgres@127.0.0.1:{port}"
        finally:
            call("pg_ctl", "stop", "-m", "immediate")


@contextmanager
def s3_server():
    """SeaweedFS, with a bucket called `media`. Gives the variables that reach it."""
    ports = {name: free_port() for name in ("master", "volume", "filer", "s3")}
    flags = [f"-{name}.port={port}" for name, port in ports.items()]
    flags += [f"-{name}.port.grpc={free_port()}" for name in ports]
    keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret"}
    local = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        tempfile.TemporaryDirectory() as folder,
        running(
            WEED,
            "server",
            "-s3",
            f"-dir={folder}",
            "-master.volumeSizeLimitMB=8",
            *local,
            *flags,
            env=os.environ | keys,
            cwd=folder,
            **quiet,
        ),
    ):
        for _ in range(300):
            with suppress(httpx2.TransportError):
                httpx2.get(f"http://127.0.0.1:{ports['s3']}")
                httpx2.post(f"http://127.0.0.1:{ports['filer']}/buckets/media/").raise_for_status()
                break
            time.sleep(0.2)
        yield keys | {
            "AWS_ENDPOINT": f"http://127.0.0.1:{ports['s3']}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
        }


@contextmanager
def serving(project, *options):
    """`spoorkit serve`. Gives the sign-in link that it prints."""
    with running(*SPOORKIT, "serve", project, "--port", 0, *options, stderr=subprocess.PIPE, text=True) as process:
        line = process.stderr.readline()
        assert "Sign in at" in line, line + process.stderr.read()
        yield re.search(r"http\S+", line)[0]
