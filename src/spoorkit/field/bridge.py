"""A broker on the device itself, bridged to the hub's."""

from pathlib import Path

from spoorkit.formats.device_config import read_config
from spoorkit.formats.mosquitto import write_edge_broker


def write_bridge(config: str | Path, out: str | Path, *, port: int = 1883) -> Path:
    """Write Mosquitto's files for a broker on this device's loopback. Gives the file to start it with."""
    return write_edge_broker(Path(out), read_config(Path(config)), port)
