"""Proxy settings in the environment."""

import os


def normalize_proxy_variables() -> None:
    """Rewrite `socks://`, which GNOME and several VPN clients export but httpx refuses, as `socks5h://`."""
    for name, value in os.environ.items():
        if name.lower().endswith("_proxy") and value.startswith("socks://"):
            os.environ[name] = value.replace("socks", "socks5h", 1)
