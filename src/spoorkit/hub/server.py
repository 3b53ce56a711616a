"""Run the web app."""

import secrets
import socket
import ssl
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import uvicorn

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.reporter import Reporter
from spoorkit.formats.device_config import Address, is_loopback
from spoorkit.hub.app import create_app
from spoorkit.hub.chores import doing_chores
from spoorkit.hub.context import Hub
from spoorkit.project.accounts import end_owner_sessions, list_users
from spoorkit.project.snapshot import Snapshots
from spoorkit.project.store import CONFIG, Project

_USUAL_PORT = 8765


def serve(
    project: str | Path,
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    allow_hosts: Sequence[str] = (),
    tls_cert: str | Path | None = None,
    tls_key: str | Path | None = None,
    plain_http: bool = False,
    broker: str | None = None,
    reporter: Reporter | None = None,
) -> None:
    """Serve a project until interrupted, making it if it is missing.

    The sign-in link is printed, or told to `reporter`. `broker` is where the hub reaches its devices' MQTT broker,
    if not at the address that they use.
    """
    loopback = is_loopback(host)
    if not (loopback or tls_cert or plain_http):
        raise SpoorkitError(
            "On a network, passwords and positions would travel unencrypted. "
            "Give --tls-cert and --tls-key, or --plain-http if you trust everyone on that network."
        )
    if tls_cert or tls_key:
        _check_certificate(tls_cert, tls_key)
    via = Address.parse(broker, plain_http) if broker else None
    if via and not via.is_broker:
        raise SpoorkitError("A broker's address starts with mqtts://.")
    is_new = not Path(project, CONFIG).exists()
    with _listen(host, port) as listener, Project.open(project, create=True) as opened:
        end_owner_sessions(opened)
        has_admin = any(user.role == "admin" for user in list_users(opened))
        hub = Hub(opened, Snapshots(opened), None if has_admin else secrets.token_urlsafe(24))
        threading.Thread(target=hub.snapshots.latest, daemon=True).start()  # ready by the time someone has signed in
        app = create_app(hub, [host, *allow_hosts], loopback)
        # No access log: it would record the sign-in link and everyone's queries.
        config = uvicorn.Config(
            app,
            lifespan="off",
            log_level="warning",
            access_log=False,
            server_header=False,
            ssl_certfile=tls_cert,
            ssl_keyfile=tls_key,
            timeout_graceful_shutdown=3,
        )
        config.load()
        shown = "localhost" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        url = f"http{'s' if tls_cert else ''}://{shown}:{listener.getsockname()[1]}"
        link = f"{url}/signin?token={hub.owner_token}" if hub.owner_token else f"{url}/signin"
        news = f"There was no project at {opened.folder}, so an empty one was made.\n" * is_new
        (reporter.say if reporter else print)(f"Sign in at {link}\n{news}Press Ctrl-C to stop.")
        with suppress(KeyboardInterrupt), doing_chores(hub, via):
            uvicorn.Server(config).run([listener])


def _check_certificate(certificate: str | Path | None, key: str | Path | None) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate or "", key, password="")
    except OSError as error:
        raise SpoorkitError(
            "--tls-cert and --tls-key must name a certificate and its key, in PEM format and with no password: "
            f"{error.strerror}."
        ) from error


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, _USUAL_PORT if port is None else port), family=family)
    except OSError as error:
        if port is None:
            return _listen(host, 0)
        advice = "Choose another --port" if port else "--host takes one of this computer's own addresses"
        raise SpoorkitError(f"Cannot listen on {host}: {error.strerror}. {advice}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or small answers wait 40 ms
    return listener
