"""Error responses: a code for programs, and a message worded for the page."""

import logging
import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from spoorkit.core.errors import ConflictError, SpoorkitError

type ErrorCode = Literal[
    "refused", "signed_out", "forbidden", "not_found", "conflict", "too_large", "invalid", "rate_limited", "unavailable"
]
_CODES: dict[int, ErrorCode] = {
    303: "signed_out",
    401: "signed_out",
    403: "forbidden",
    404: "not_found",
    409: "conflict",
    413: "too_large",
    414: "too_large",
    422: "invalid",
    429: "rate_limited",
    503: "unavailable",
    507: "unavailable",
}
# By pydantic's error type, or else by its first word. The placeholders are the keys of the error's context.
_REASONS = {
    "missing": "is required",
    "greater_than": "must be more than {gt}",
    "greater_than_equal": "must be at least {ge}",
    "less_than": "must be less than {lt}",
    "less_than_equal": "must be at most {le}",
    "string_too_short": "is too short: the minimum length is {min_length}",
    "string_too_long": "must have at most {max_length} characters",
    "too_short": "has too few entries: the minimum is {min_length}",
    "too_long": "must have at most {max_length} entries",
    "literal_error": "must be {expected}",
    "int": "must be a whole number",
    "float": "must be a number",
    "finite": "must be a number",
    "date": "must be a date",
    "datetime": "must be a date and time",
}
_FLAG = re.compile(r"(?<![\w/\\-])--([a-z][\w-]*)")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ErrorResponse:
    code: ErrorCode
    detail: str
    field: str | None = None
    """The request field at fault."""
    reason: str | None = None
    """What follows the field's name in `detail`, so that a form can put its own label before it."""


def create_error_response(
    status: int,
    detail: str,
    headers: Mapping[str, str] | None = None,
    field: str | None = None,
    reason: str | None = None,
) -> JSONResponse:
    return JSONResponse(asdict(ErrorResponse(_CODES.get(status, "refused"), detail, field, reason)), status, headers)


def remove_cli_flags(message: str) -> str:
    """Reword a message that the command line shares, for a page, where no flag can be given.

    The first sentence states the cause, so its flags become plain words. Advice that names a flag is removed.
    """
    if not _FLAG.search(message):
        return message
    sentences = []
    for index, sentence in enumerate(re.split(r"(?<=[.?]) +(?=[A-Z])", message)):
        clauses = re.split(r"(?=[,;] (?:or|with|try|as in) )", sentence)
        if flagged := next((at for at, clause in enumerate(clauses) if at and _FLAG.search(clause)), None):
            sentence = "".join(clauses[:flagged]) + "."
        if index == 0 or not _FLAG.search(sentence):
            sentences.append(_FLAG.sub(lambda flag: re.sub("[-_]", " ", flag[1]), sentence))
    return " ".join(sentences)


def _describe_validation_error(error: Mapping[str, Any]) -> JSONResponse:
    """Word one of pydantic's errors. Its input is left out, since that may be a password."""
    if error["type"] == "value_error":  # from one of our validators, which is worded already
        message = error["msg"].removeprefix("Value error, ").rstrip(".")
        return create_error_response(422, f"{message[:1].upper()}{message[1:]}.")
    # A location starts with "body" or "query", and may end with the name of a union's member.
    names = [part for part in error["loc"][1:] if re.fullmatch(r"(?!(int|str|float|bool)$)[a-z]\w{0,99}", str(part))]
    field = names[-1] if names else None
    template = _REASONS.get(error["type"]) or _REASONS.get(error["type"].partition("_")[0], "is not valid")
    context = {
        name: f"{value:,.10g}" if isinstance(value, int | float) else str(value).removesuffix("T00:00:00")
        for name, value in error.get("ctx", {}).items()
    }
    reason = "is required" if error.get("input", 0) in (None, "") else template.format(**context)
    name = field.replace("_", " ").capitalize() if field else "The request"
    return create_error_response(422, f"{name} {reason}.", field=field, reason=reason)


def add_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(SpoorkitError)
    def handle_user_error(_: Request, error: SpoorkitError) -> JSONResponse:
        return create_error_response(409 if isinstance(error, ConflictError) else 400, remove_cli_flags(str(error)))

    @app.exception_handler(HTTPException)
    def handle_http_error(_: Request, error: HTTPException) -> JSONResponse:
        return create_error_response(error.status_code, remove_cli_flags(error.detail), error.headers)

    @app.exception_handler(RequestValidationError)
    def handle_validation_error(_: Request, error: RequestValidationError) -> JSONResponse:
        return _describe_validation_error(error.errors()[0])

    @app.exception_handler(OSError)
    def handle_disk_error(_: Request, error: OSError) -> JSONResponse:
        _log.warning("A request failed: %s", error)  # which may name a path, so the user gets only the cause
        cause = os.strerror(error.errno) if error.errno else "see its terminal"
        return create_error_response(507, f"The server cannot use its disk: {cause}.")

    @app.exception_handler(ClientDisconnect)
    def handle_disconnect(_: Request, __: ClientDisconnect) -> JSONResponse:
        return create_error_response(400, "The upload was cut short.")
