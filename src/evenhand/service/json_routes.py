"""Routes that parse, compute and encode in a thread only if the cost justifies it."""

import asyncio
import secrets
import typing
from collections.abc import Callable
from typing import Any

from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from evenhand.service import limits
from evenhand.service.encoding import encode_json
from evenhand.service.executors import THREAD_COST_THRESHOLD, DisconnectCheck, Task
from evenhand.service.worker import WorkerState

_COST_PER_BYTE = 50


async def compute_json(
    worker: WorkerState, task: Task, is_disconnected: DisconnectCheck = None
) -> bytes:
    """Run `task` in the pool for its cost, and return its result as JSON."""
    # During warm-up, any task may have to build an index of the model.
    cost = task.cost if worker.is_warm else max(task.cost, THREAD_COST_THRESHOLD)
    return await worker.executors.run_task(
        cost, lambda: encode_json(task.compute_response()), is_disconnected
    )


async def _read_body(receive: Receive) -> bytes:
    chunks = []
    while (message := await receive())["type"] == "http.request":
        chunks.append(message["body"])
        if not message.get("more_body"):
            return b"".join(chunks)
    raise ClientDisconnect


class JsonRoute(APIRoute):
    """A route whose endpoint maps its `body` parameter to a `Task`.

    Its handler is plain ASGI. FastAPI's parses even a large body on the event loop, and its
    `Request` and `Response` objects would slow a small request by more than a tenth.
    """

    def __init__(self, path: str, endpoint: Callable[[Any], Task], **options: Any) -> None:
        super().__init__(path, endpoint, **options)
        self._parse_body = typing.get_type_hints(endpoint)["body"].model_validate_json
        self.app = self._handle_request

    async def _handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        worker, body = scope["app"].state.worker, await _read_body(receive)
        content_type = dict(scope["headers"]).get(b"content-type", b"")
        if not content_type.lower().startswith(b"application/json"):
            raise HTTPException(415, "Content-Type must be application/json.")
        limits.check_bracket_count(body)
        cost = min(len(body) * _COST_PER_BYTE, THREAD_COST_THRESHOLD)
        task = await worker.executors.run_task(cost, lambda: self.endpoint(self._parse_body(body)))
        scope["fingerprint"] = task.fingerprint

        def compute_response() -> object:
            response = typing.cast(dict[str, Any], task.compute_response())
            # Only a list has a rule. Its options would make the metrics' label unbounded.
            scope["rule"] = response.get("rule", "").partition(":")[0]
            return response

        # These yields make concurrent requests run each phase back to back, while its code is in
        # the CPU's caches.
        await asyncio.sleep(0)
        content = await compute_json(
            worker,
            Task(max(task.cost, cost), compute_response),
            lambda: Request(scope, receive).is_disconnected(),
        )
        await asyncio.sleep(0)
        headers = [
            (b"content-type", b"application/json"),
            (b"content-length", b"%d" % len(content)),
        ]
        if scope["rule"]:
            headers.append((b"x-list-id", secrets.token_hex(16).encode()))
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": content})
