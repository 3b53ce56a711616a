"""Runs each request that changes data in one transaction, and at most once for each idempotency key.

The response is stored in the transaction of the change. A retry after a lost reply therefore either finds the stored
response or finds nothing changed.
"""

import hashlib
import inspect
import threading
import time
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from functools import wraps
from typing import Any
from weakref import WeakValueDictionary

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import TypeAdapter
from pydantic_core import to_json
from sqlalchemy import select

from spoorkit.core.clock import DAY_S
from spoorkit.project.schema.records import stored_responses
from spoorkit.project.store import Project
from spoorkit.project.transactions import share_transaction

KEY_HEADER = "Idempotency-Key"
RETENTION_S = 7 * DAY_S
_current_request: ContextVar[tuple[Project, str | None]] = ContextVar("current_request")
_locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
_locks_mutex = threading.Lock()


class IdempotentRoute(APIRoute):
    """The `route_class` of every router under /api. Endpoints that change data must be synchronous functions."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        self.changes_data = bool(set(options.get("methods") or ()) - {"GET", "HEAD"})
        super().__init__(path, _wrap_endpoint(endpoint) if self.changes_data else endpoint, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle_change(request: Request) -> Response:
            with _current_request.set((request.app.state.hub.project, await _hash_request(request))):
                return await handler(request)

        return handle_change if self.changes_data else handler


async def _hash_request(request: Request) -> str | None:
    """Return a digest of the user, key, address and body, or None for a request without a key.

    The random key is not stored, so the digest cannot be used to guess a password in the body.
    """
    if not (key := request.headers.get(KEY_HEADER)):
        return None
    digest = hashlib.sha256(
        to_json([request.state.user.name, key, request.method, request.url.path, request.url.query])
    )
    digest.update(await request.body())
    return digest.hexdigest()


def _wrap_endpoint(endpoint: Callable[..., Any]) -> Callable[..., Any]:
    if inspect.iscoroutinefunction(endpoint):
        raise TypeError(f"{endpoint.__name__} changes data, so it must not be async: a transaction belongs to a thread")
    adapter: TypeAdapter[Any] = TypeAdapter(inspect.signature(endpoint).return_annotation)

    @wraps(endpoint)
    def run_once(**arguments: Any) -> Any:
        project, digest = _current_request.get()
        if digest is None:
            with share_transaction(project.folder):
                return endpoint(**arguments)
        with _locks_mutex:
            lock = _locks.setdefault(digest, threading.Lock())
        with lock, share_transaction(project.folder):  # a retry waits for the first attempt to end
            if (body := _find_response(project, digest)) is not None:
                return Response(body, media_type="application/json")
            result = endpoint(**arguments)
            _store_response(project, digest, adapter.dump_json(result, by_alias=True).decode())
            return result

    return run_once


def _find_response(project: Project, digest: str) -> str | None:
    with project.read() as db:
        body: str | None = db.scalar(select(stored_responses.c.body).where(stored_responses.c.digest == digest))
    return body


def _store_response(project: Project, digest: str, body: str) -> None:
    now = int(time.time())
    with project.write() as write:
        write.db.execute(stored_responses.delete().where(stored_responses.c.created_at < now - RETENTION_S))
        write.insert(stored_responses, digest=digest, created_at=now, body=body)
