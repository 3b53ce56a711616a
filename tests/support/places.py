"""Where the shared data and the peers' environments are. Tests and benchmarks both use these."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("SPOORKIT_TEST_DATA", ROOT.parent / "shared/data"))
CAMERATRAP = DATA / "cameratrap"
PEERS = ROOT / ".peers"
PEER_PYTHON = PEERS / "speciesnet/bin/python"
PEER_QUIET = {"YOLO_OFFLINE": "true", "HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}
SPOORKIT = [sys.executable, "-m", "spoorkit"]
RUN_MODEL = ["-m", "speciesnet.scripts.run_model", "--noprogress_bars", "--bypass_prompts"]


def run_peer(*arguments, package=None):
    """Run Python in the peers' environment, with `package` from .peers ahead of what is installed there."""
    variables = os.environ | PEER_QUIET | ({"PYTHONPATH": str(PEERS / package)} if package else {})
    done = subprocess.run([PEER_PYTHON, *map(str, arguments)], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def make_twin(photos, folder, *options):
    run_peer(ROOT / "tests/peers/make_twin.py", CAMERATRAP, photos, folder, *options)
