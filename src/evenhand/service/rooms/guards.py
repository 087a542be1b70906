"""The checks that precede a room's endpoint: the token, rate limits and the body's size."""

import json
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import Depends, Header, Path, Query, Request, Response
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.types import Message

from evenhand.rooms import Credentials
from evenhand.service import limits
from evenhand.service.access import parse_bearer_token
from evenhand.service.middleware import check_body_size
from evenhand.service.rooms.backend import RoomBackend
from evenhand.utils.errors import EvenhandError

type Handler = Callable[[Request], Coroutine[Any, Any, Response]]


def _get_backend(request: Request) -> RoomBackend:
    backend: RoomBackend = request.app.state.rooms
    return backend


def _get_token(request: Request) -> str:
    return parse_bearer_token(request.headers.get("authorization", ""))


def _get_address(request: Request) -> str:
    return request.client.host if request.client else ""


async def _get_credentials(
    request: Request,
    room_id: Annotated[str, Path(pattern=limits.ID_PATTERN)],
    member: Annotated[
        str | None,
        Query(pattern=limits.ID_PATTERN, description="A managed member, for whom the host acts."),
    ] = None,
) -> Credentials:
    return Credentials(room_id, _get_token(request), member)


RoomCredentials = Annotated[Credentials, Depends(_get_credentials)]
OperatorToken = Annotated[
    str, Header(alias="X-Operator-Token", description="Required to set user, where one is set.")
]


async def check_room_creation(request: Request) -> None:
    """Require the operator's token where one is set, and apply the rate limit on new rooms."""
    backend = _get_backend(request)
    backend.policy.require_operator(_get_token(request))
    backend.creation_limiter.acquire_capacity(_get_address(request))


def parse_document(content: bytes) -> object:
    """Parse an uploaded JSON file."""
    limits.check_bracket_count(content)
    try:
        return json.loads(content)
    except ValueError, RecursionError:
        raise EvenhandError("The file is not valid JSON. Send it as it was saved.") from None


class SmallBodyRoute(APIRoute):
    """Limits a typed body, which FastAPI parses on the event loop before any token is verified."""

    def get_route_handler(self) -> Handler:
        handle_request = super().get_route_handler()
        if self.body_field is None:
            return handle_request

        async def limit_body(request: Request) -> Response:
            if not request.headers.get("content-type", "").lower().startswith("application/json"):
                raise HTTPException(415, "Content-Type must be application/json.")
            byte_count = 0

            async def receive_message() -> Message:
                nonlocal byte_count
                message = await request.receive()
                byte_count += len(message.get("body", b""))
                check_body_size(byte_count, limits.MAX_ROOM_BODY_BYTES)
                return message

            return await handle_request(Request(request.scope, receive_message))

        return limit_body


class RoomRoute(SmallBodyRoute):
    """A route that requires a room's token. `RoomService` verifies the token and its role."""

    cost = 1

    def get_route_handler(self) -> Handler:
        handle_request = super().get_route_handler()

        async def limit_rate(request: Request) -> Response:
            backend, token = _get_backend(request), _get_token(request)
            if not token:
                raise HTTPException(401, "Send the room's token as Authorization: Bearer TOKEN.")
            key = hash(token)  # Of constant size, and salted for each process.
            if key in backend.token_limiter:
                backend.token_limiter.acquire_capacity(key, self.cost)
                return await handle_request(request)
            # Only a token that has succeeded gets a bucket, so random tokens share their address's.
            backend.failure_limiter.check_capacity(address := _get_address(request))
            try:
                response = await handle_request(request)
            except Exception:
                backend.failure_limiter.record_cost(address)
                raise
            backend.token_limiter.record_cost(key, self.cost)
            return response

        return limit_rate


class FileRoute(RoomRoute):
    """A route that receives or returns a file."""

    cost = limits.FILE_REQUEST_COST
