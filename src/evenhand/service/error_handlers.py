"""Converts exceptions to responses of the form `{"detail": message}`."""

import functools
import logging
import time
from collections.abc import Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse

from evenhand import rooms
from evenhand.utils.errors import EvenhandError, format_value

_VALIDATION_ERRORS = (ValidationError, RequestValidationError)
HANDLED_ERRORS = (HTTPException, ClientDisconnect, EvenhandError, *_VALIDATION_ERRORS)
_STATUS_BY_ERROR: dict[type[Exception], int] = {
    rooms.AuthenticationError: 401,
    rooms.PermissionDeniedError: 403,
    rooms.NotFoundError: 404,
    rooms.ConflictError: 409,
}
_MAX_ERRORS_SHOWN = 3
_MAX_ERRORS_TO_FORMAT = 10_000


def make_overload_error() -> HTTPException:
    """Return the 503 error for a full queue or buffer."""
    return HTTPException(503, "The service is overloaded. Retry shortly.", {"Retry-After": "1"})


@functools.lru_cache(maxsize=16)
def _log_once(message: str, minute: float) -> None:
    logging.getLogger("evenhand").warning(
        "Rooms are unavailable, and so is new feedback. %s", message
    )


def log_database_error(error: rooms.DatabaseUnavailableError) -> None:
    """Log `error` at most once a minute, since every client retries during an outage."""
    _log_once(str(error), time.monotonic() // 60)


def _format_field_error(error: Mapping[str, Any]) -> str:
    location = ".".join(format_value(part)[1:-1] for part in error["loc"]) or "The body"
    message = error["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{location}: {'unknown key' if error['type'] == 'extra_forbidden' else message}."


def _format_error(error: Exception) -> str:
    if not isinstance(error, _VALIDATION_ERRORS):
        return str(error)
    # pydantic formats all errors or none, and a million take seconds.
    if isinstance(error, ValidationError) and error.error_count() > _MAX_ERRORS_TO_FORMAT:
        return f"The body has {error.error_count():,} validation errors. See /openapi.json."
    field_errors = error.errors()
    omitted_count = len(field_errors) - _MAX_ERRORS_SHOWN
    message = " ".join(map(_format_field_error, field_errors[:_MAX_ERRORS_SHOWN]))
    return message + (f" And {omitted_count:,} more." if omitted_count > 0 else "")


def _convert_error(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, ClientDisconnect):  # Only the metrics see this status.
        return HTTPException(499, "The client closed the connection.")
    if isinstance(error, rooms.DatabaseUnavailableError):  # Its message is for the operator.
        message = "The rooms' database is unavailable. The server's log has the cause."
        return HTTPException(503, message, {"Retry-After": "5"})
    status = _STATUS_BY_ERROR.get(type(error), 422)
    return HTTPException(status, _format_error(error).encode(errors="replace").decode())


def make_error_response(error: Exception) -> JSONResponse:
    """Return the response for one of `HANDLED_ERRORS`."""
    error = _convert_error(error)
    headers = {"WWW-Authenticate": "Bearer"} if error.status_code == 401 else error.headers
    return JSONResponse({"detail": error.detail}, error.status_code, headers)


async def handle_error(request: Request, error: Exception) -> JSONResponse:
    """Adapt `make_error_response` to FastAPI's exception handler signature."""
    if isinstance(error, rooms.DatabaseUnavailableError):
        log_database_error(error)
    return make_error_response(error)
