"""ASGI middleware for access control, body size limits, response headers and metrics."""

import logging
import re
import time
import traceback
from collections.abc import Iterable

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from evenhand.service import limits, metrics
from evenhand.service.access import AccessPolicy
from evenhand.service.error_handlers import (
    HANDLED_ERRORS,
    handle_error,
    make_error_response,
    make_overload_error,
)
from evenhand.service.feedback_sync import FeedbackSynchronizer

_RESPONSE_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
]
_REQUEST_ID_PATTERN = re.compile(rb"[ -~]{1,200}")
_MODEL_FREE_PATHS = frozenset({"/v1/select", "/v1/ledger", "/v1/table", "/v1/rules"})
_logger = logging.getLogger("evenhand")


def check_body_size(byte_count: int, max_bytes: int = limits.MAX_BODY_BYTES) -> None:
    """Raise a 413 if `byte_count` exceeds `max_bytes`."""
    if byte_count > max_bytes:
        raise HTTPException(413, f"The request body must be at most {max_bytes // 2**20} MiB.")


class RequestMiddleware:
    """Enforces `policy` and the limits on bodies, and records each request in the metrics.

    A route that reads the model first waits until `feedback` is current. A POST to one of
    `json_routes` skips the router and the inner middleware of `app`, which it does not need.
    """

    def __init__(
        self,
        app: ASGIApp,
        policy: AccessPolicy,
        feedback: FeedbackSynchronizer | None = None,
        json_routes: Iterable[Route] = (),
    ) -> None:
        self._json_routes = {("POST", route.path): route for route in json_routes}
        self._feedback = feedback
        self._app = app
        self._policy = policy
        self._buffered_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start_time, status, body_bytes = time.perf_counter(), 0, 0
        headers, path = dict(scope["headers"]), scope["path"]
        feedback: FeedbackSynchronizer | None = None

        async def receive_message() -> Message:
            nonlocal body_bytes
            message = await receive()
            chunk_bytes = len(message.get("body", b""))
            body_bytes += chunk_bytes
            self._buffered_bytes += chunk_bytes
            check_body_size(body_bytes)
            if message.get("more_body") and self._buffered_bytes > limits.MAX_BUFFERED_BYTES:
                raise make_overload_error()
            return message

        async def send_message(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = message["headers"] + _RESPONSE_HEADERS
                if _REQUEST_ID_PATTERN.fullmatch(request_id := headers.get(b"x-request-id", b"")):
                    message["headers"].append((b"x-request-id", request_id.strip()))
                if feedback is not None and status < 400:
                    fingerprint = scope.get("fingerprint") or feedback.model.fingerprint
                    message["headers"].append((b"x-model-fingerprint", fingerprint.encode()))
            await send(message)

        try:
            self._policy.check_request(scope["method"], path, headers)
            check_body_size(int(headers.get(b"content-length", 0)))
            if self._feedback and path not in _MODEL_FREE_PATHS and path.startswith("/v1/"):
                await (feedback := self._feedback).wait_until_current()
            if (json_route := self._json_routes.get((scope["method"], path))) is None:
                await self._app(scope, receive_message, send_message)
            else:
                scope["route"] = json_route
                await json_route.app(scope, receive_message, send_message)
        except HANDLED_ERRORS as error:
            await (await handle_error(Request(scope), error))(scope, receive, send_message)
        except Exception as error:
            # The exception's message is not logged, because it could quote the body.
            stack = "".join(traceback.format_tb(error.__traceback__))
            _logger.error("A request failed with %s:\n%s", type(error).__name__, stack)
            if not status:
                response = make_error_response(HTTPException(500, "Internal server error."))
                await response(scope, receive, send_message)
        finally:
            self._buffered_bytes -= body_bytes
            route = getattr(scope.get("route"), "path", "other")
            status = 408 if "is_timed_out" in scope else status  # Sent by `TimeoutProtocol`.
            metrics.record_request(
                route, status, time.perf_counter() - start_time, scope.get("rule")
            )
