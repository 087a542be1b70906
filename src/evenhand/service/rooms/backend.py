"""One worker's access to the rooms: the database, thread pools, events and rate limiters."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from functools import partial

from starlette.responses import Response

from evenhand.rooms import Credentials, Database, RoomService
from evenhand.service import limits
from evenhand.service.access import AccessPolicy
from evenhand.service.connections import shutdown_callbacks
from evenhand.service.encoding import encode_json
from evenhand.service.executors import BoundedExecutor
from evenhand.service.rooms.events import DELETED_VERSION, EventBroker, suppress_query_error
from evenhand.service.rooms.rate_limits import RateLimiter
from evenhand.service.worker import WorkerState
from evenhand.utils.errors import EvenhandError

_CLEANUP_INTERVAL_SECONDS = 3_600


class ResponsePool(BoundedExecutor):
    """Threads for blocking calls of `RoomService`."""

    def __init__(self, thread_count: int) -> None:
        # One change makes every connected client send a request at once.
        super().__init__(thread_count, limits.MAX_CONNECTION_COUNT)

    async def compute_response[**P](
        self, method: Callable[P, object], *args: P.args, **kwargs: P.kwargs
    ) -> Response:
        """Call `method` in a thread, and return its result as JSON."""
        content = await self.run_task(lambda: encode_json(method(*args, **kwargs)))
        return Response(content, media_type="application/json")


class RoomBackend:
    """Its pools are separate from the stateless routes', so a stalled database cannot block those.

    Reads have their own pool, so that they never queue behind writes that wait for a lock.
    """

    def __init__(self, worker: WorkerState, policy: AccessPolicy, database: Database) -> None:
        self.policy = policy
        self._database = database
        self.service = RoomService(self._database, lambda: worker.recommender, self._publish_change)
        self.read_pool = ResponsePool(3)
        self.write_pool = ResponsePool(2)
        self.file_pool = ResponsePool(1)
        self.broker = EventBroker(self._get_versions, self._authorize_streams)
        self.token_limiter = RateLimiter(limits.TOKEN_RATE, "requests with one token")
        self.failure_limiter = RateLimiter(limits.FAILURE_RATE, "invalid tokens from one address")
        self.creation_limiter = RateLimiter(limits.CREATION_RATE, "new rooms from one address")

    def _get_readable_version(self, credentials: Credentials) -> int:
        try:
            return self.service.authorize_reader(credentials)
        except EvenhandError:
            return DELETED_VERSION  # The client reconnects, and receives the error as a status.

    async def _authorize_streams(self, batch: list[Credentials]) -> list[int]:
        return await self.read_pool.run_task(lambda: list(map(self._get_readable_version, batch)))

    async def _get_versions(self, room_ids: list[str]) -> dict[str, int]:
        return await self.read_pool.run_task(partial(self.service.get_versions, room_ids))

    def _publish_change(self, room_id: str, version: int) -> None:
        self._loop.call_soon_threadsafe(self.broker.publish_version, room_id, version)

    async def _delete_expired_rooms(self) -> None:
        """The first pass also migrates the database, or logs why it cannot be opened."""
        while True:
            with suppress_query_error():
                await self.file_pool.run_task(self.service.delete_expired_rooms)
            await asyncio.sleep(_CLEANUP_INTERVAL_SECONDS)

    @contextlib.asynccontextmanager
    async def run_background_tasks(self) -> AsyncIterator[None]:
        """Poll for changes and delete expired rooms, for the application's lifespan."""
        self._loop = asyncio.get_running_loop()
        shutdown_callbacks.append(self.broker.close_streams)
        coroutines = (
            self.broker.poll_versions(),
            self.broker.dispatch_changes(),
            self._delete_expired_rooms(),
        )
        tasks = list(map(asyncio.create_task, coroutines))
        yield
        for task in tasks:
            task.cancel()
        self._database.close()
