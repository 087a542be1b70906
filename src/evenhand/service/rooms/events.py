"""Server-sent events, which carry a room's version. A client then requests the room again."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain

from starlette.exceptions import HTTPException
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from evenhand.rooms import Credentials, DatabaseUnavailableError
from evenhand.service import limits
from evenhand.service.connections import reserve_file_descriptors
from evenhand.service.error_handlers import log_database_error, make_overload_error

type VersionQuery = Callable[[list[str]], Awaitable[dict[str, int]]]
type Authorizer = Callable[[list[Credentials]], Awaitable[list[int]]]

DELETED_VERSION = -1
"""The version of a deleted room, and of a stream that must end."""
_POLL_INTERVAL_SECONDS = 0.1


@contextlib.contextmanager
def suppress_query_error() -> Iterator[None]:
    """Keep a background loop running after a failed query, which its next iteration repeats."""
    try:
        yield
    except DatabaseUnavailableError as error:
        log_database_error(error)
    except HTTPException:
        pass  # The queue is full.
    except Exception as error:
        logging.getLogger("evenhand").error(
            "A background query failed with %s.", type(error).__name__
        )


@dataclass(eq=False)
class Subscription:
    """One event stream, and the latest version that its token may read."""

    credentials: Credentials = field(repr=False)
    version: int
    change_event: asyncio.Event = field(default_factory=asyncio.Event)

    def update_version(self, version: int) -> None:
        """Make the stream send `version`, or end if that is `DELETED_VERSION`."""
        if self.version not in (version, DELETED_VERSION):
            self.version = version
            self.change_event.set()


class EventBroker:
    """Notifies a worker's streams of changes. All methods run on the event loop."""

    def __init__(self, get_versions: VersionQuery, authorize: Authorizer) -> None:
        self._get_versions = get_versions
        self._authorize = authorize
        self._subscriptions: dict[str, set[Subscription]] = {}
        self._outdated: set[Subscription] = set()
        self._outdated_event = asyncio.Event()
        self._stream_count = 0
        self._is_closed = False

    def publish_version(self, room_id: str, version: int) -> None:
        """Queue each stream of `room_id` that is older than `version`."""
        for subscription in self._subscriptions.get(room_id, ()):
            if version > subscription.version or version == DELETED_VERSION:
                self._outdated.add(subscription)
                self._outdated_event.set()

    async def dispatch_changes(self) -> None:
        """Update the queued streams, until cancelled.

        A change may have revoked a token, so each is verified again, in one batch for all streams.
        """
        while await self._outdated_event.wait():
            self._outdated_event.clear()
            batch, self._outdated = list(self._outdated), set()
            with suppress_query_error():
                versions = await self._authorize([stream.credentials for stream in batch])
                for subscription, version in zip(batch, versions, strict=True):
                    subscription.update_version(version)

    def close_streams(self) -> None:
        """End all streams and reject new ones, since they would delay the shutdown."""
        self._is_closed = True
        for subscription in chain.from_iterable(self._subscriptions.values()):
            subscription.update_version(DELETED_VERSION)

    async def poll_versions(self) -> None:
        """Publish the changes that other workers commit, until cancelled."""
        while True:
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            if room_ids := list(self._subscriptions):
                with suppress_query_error():
                    versions = await self._get_versions(room_ids)
                    for room_id in room_ids:
                        self.publish_version(room_id, versions.get(room_id, DELETED_VERSION))

    def _check_stream_limits(self, credentials: Credentials) -> None:
        # A stream is never evicted as idle, so some connections are reserved for other requests.
        max_stream_count = reserve_file_descriptors() * limits.MAX_STREAM_FRACTION
        if self._is_closed or self._stream_count >= max_stream_count:
            raise make_overload_error()
        others = self._subscriptions.get(credentials.room_id, set())
        token_count = sum(other.credentials.token == credentials.token for other in others)
        if (
            len(others) >= limits.MAX_STREAMS_PER_ROOM
            or token_count >= limits.MAX_STREAMS_PER_TOKEN
        ):
            message = (
                f"The limit on event streams is {limits.MAX_STREAMS_PER_TOKEN} for a token, and "
                f"{limits.MAX_STREAMS_PER_ROOM} for a room. Close the room's other tabs."
            )
            raise HTTPException(429, message, {"Retry-After": str(limits.HEARTBEAT_SECONDS)})

    @contextlib.contextmanager
    def open_stream(self, credentials: Credentials, version: int) -> Iterator[AsyncIterator[bytes]]:
        """Subscribe to a room, and yield its events, starting with `version`."""
        self._check_stream_limits(credentials)
        subscription = Subscription(credentials, version)
        subscriptions = self._subscriptions.setdefault(credentials.room_id, set())
        subscriptions.add(subscription)
        self._stream_count += 1
        try:
            yield _generate_events(subscription)
        finally:
            self._stream_count -= 1
            subscriptions.remove(subscription)
            if not subscriptions:
                del self._subscriptions[credentials.room_id]


async def _generate_events(subscription: Subscription) -> AsyncIterator[bytes]:
    while (version := subscription.version) != DELETED_VERSION:
        subscription.change_event.clear()
        yield b'data: {"version": %d}\n\n' % version
        while not subscription.change_event.is_set():
            try:
                async with asyncio.timeout(limits.HEARTBEAT_SECONDS):
                    await subscription.change_event.wait()
            except TimeoutError:
                yield b": keep-alive\n\n"


class EventResponse(StreamingResponse):
    """A stream whose subscription lasts exactly as long as the response."""

    media_type = "text/event-stream"

    def __init__(self, broker: EventBroker, credentials: Credentials, version: int) -> None:
        super().__init__((), headers={"X-Accel-Buffering": "no"})  # Disables nginx's buffering.
        self._stream = broker.open_stream(credentials, version)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._stream as self.body_iterator:
            await super().__call__(scope, receive, send)
