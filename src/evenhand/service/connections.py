"""Timeouts and a limit for connections, so that idle or slow clients cannot exclude others.

uvicorn has no timeout for a request that is incomplete, and its own limit rejects the newest
connection. This protocol closes the connection that has waited longest for its client instead.
"""

import asyncio
import functools
import sys
from collections import OrderedDict
from collections.abc import Callable

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from evenhand.service import limits

_CHECK_INTERVAL_SECONDS = 1.0
_TIMEOUT_BODY = b'{"detail":"The request timed out before it was complete. Send it again."}'
_TIMEOUT_RESPONSE = (
    b"HTTP/1.1 408 Request Timeout\r\ncontent-type: application/json\r\n"
    b"content-length: %d\r\nconnection: close\r\n\r\n%s" % (len(_TIMEOUT_BODY), _TIMEOUT_BODY)
)


@functools.cache
def reserve_file_descriptors() -> int:
    """Raise the soft `RLIMIT_NOFILE` if needed, and return the connection limit that it allows."""
    if sys.platform == "win32":
        return limits.MAX_CONNECTION_COUNT
    import resource

    # A burst is accepted before any connection is evicted, so it needs spare descriptors.
    required = 3 * limits.MAX_CONNECTION_COUNT
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < required:
        soft = required if hard == resource.RLIM_INFINITY else min(required, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        return min(limits.MAX_CONNECTION_COUNT, soft // 2)
    return limits.MAX_CONNECTION_COUNT


_connections: OrderedDict[TimeoutProtocol, None] = OrderedDict()
"""This process's connections, ordered by the start of their current phase."""
shutdown_callbacks: list[Callable[[], None]] = []
"""Called as a shutdown begins. The ASGI lifespan ends later, after every response is complete."""


class TimeoutProtocol(HttpToolsProtocol):
    """A connection's phases are: reading headers, reading a body, and writing a response."""

    _pending_response_count = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        _connections[self] = None
        self._start_phase()
        self._timer = self.loop.call_later(_CHECK_INTERVAL_SECONDS, self._check_timeout)
        if len(_connections) > reserve_file_descriptors():
            next(filter(TimeoutProtocol._is_waiting_for_client, _connections))._close_timed_out()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        _connections.pop(self, None)
        super().connection_lost(exc)

    def shutdown(self) -> None:
        while shutdown_callbacks:
            shutdown_callbacks.pop()()
        super().shutdown()

    def on_headers_complete(self) -> None:
        self._start_phase()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._last_read_time = self.loop.time()
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._pending_response_count += 1
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._pending_response_count -= 1  # -1 while the body of a rejected request is discarded.
        self._start_phase()
        super().on_response_complete()

    def _start_phase(self) -> None:
        self._phase_start_time = self._last_read_time = self.loop.time()
        if self in _connections:
            _connections.move_to_end(self)

    def _is_waiting_for_client(self) -> bool:
        return self._pending_response_count <= 0 or self.transport.get_write_buffer_size() > 0

    def _check_timeout(self) -> None:
        self._timer = self.loop.call_later(_CHECK_INTERVAL_SECONDS, self._check_timeout)
        deadline = self._phase_start_time + limits.TRANSFER_TIMEOUT_SECONDS
        if not self.transport.get_write_buffer_size():
            # Only body bytes advance `_last_read_time`, so this is also the deadline for headers.
            deadline = min(deadline, self._last_read_time + limits.READ_TIMEOUT_SECONDS)
        if self.loop.time() >= deadline and self._is_waiting_for_client():
            self._close_timed_out()

    def _close_timed_out(self) -> None:
        _connections.pop(self, None)
        if self.cycle is not None and not self.cycle.response_complete:
            self.cycle.disconnected = True
            self.cycle.scope["is_timed_out"] = True  # type: ignore[typeddict-unknown-key]
        if self.transport.is_closing() or self.transport.get_write_buffer_size():
            self.transport.abort()  # close() would wait for the client to read the buffer.
        else:
            self.transport.write(_TIMEOUT_RESPONSE)
            self.transport.close()
