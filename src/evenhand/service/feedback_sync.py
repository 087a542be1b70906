"""Keeps a worker's model current, without a database query for each request.

A query of the log's head is valid for `LEASE_SECONDS`, and a write is acknowledged only that long
after its commit. So every lease that began before the commit has expired by the client's next
request, on any worker and any host.
"""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from evenhand.feedback.live_model import LiveModel
from evenhand.rooms import DatabaseUnavailableError
from evenhand.service.error_handlers import log_database_error

LEASE_SECONDS = 0.05
RETRY_INTERVAL_SECONDS = 1
_QUERY_TIMEOUT_SECONDS = 5
_APPLY_TIMEOUT_SECONDS = 120  # The first update may compile kernels.


class FeedbackSynchronizer:
    """Its coroutines run on the event loop. Any thread may replace `model`."""

    def __init__(self, model: LiveModel) -> None:
        self.model = model
        self._pool = ThreadPoolExecutor(1)
        self._leased_model, self._lease_end = model, 0.0
        self._refresh_task: asyncio.Task[None] | None = None
        self._recovery_task: asyncio.Task[None] | None = None

    async def wait_until_current(self) -> None:
        """Return once `model` has all acknowledged feedback, or at once during an outage."""
        start_time = time.monotonic()
        while self._recovery_task is None and (
            self._lease_end <= start_time or self._leased_model is not self.model
        ):
            if self._refresh_task is None:
                self._refresh_task = asyncio.create_task(self._refresh_model())
            await asyncio.shield(self._refresh_task)

    async def wait_until_visible(self) -> None:
        """After a commit, return once every worker's next request will include it."""
        await asyncio.sleep(LEASE_SECONDS + 0.002)  # The event loop's timers round to 1 ms.
        if self._recovery_task is not None:
            await asyncio.wait([self._recovery_task], timeout=_QUERY_TIMEOUT_SECONDS)
        await self.wait_until_current()

    async def _renew_lease(self) -> None:
        model, lease_end = self.model, time.monotonic() + LEASE_SECONDS
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(_QUERY_TIMEOUT_SECONDS):
            has_unread = await loop.run_in_executor(self._pool, model.has_unread_feedback)
        if has_unread:
            async with asyncio.timeout(_APPLY_TIMEOUT_SECONDS):
                await loop.run_in_executor(self._pool, model.apply_unread_feedback)
        self._leased_model, self._lease_end = model, lease_end

    async def _try_renew_lease(self) -> bool:
        try:
            await self._renew_lease()
        except DatabaseUnavailableError as error:
            log_database_error(error)
        except Exception as error:  # Its message is not logged, because it could quote a row.
            log_database_error(
                DatabaseUnavailableError(f"Reading feedback failed with {type(error).__name__}.")
            )
        else:
            return True
        return False

    async def _refresh_model(self) -> None:
        if not await self._try_renew_lease():
            self._recovery_task = asyncio.create_task(self._retry_until_available())
        self._refresh_task = None

    async def _retry_until_available(self) -> None:
        while not await self._try_renew_lease():
            await asyncio.sleep(RETRY_INTERVAL_SECONDS)
        self._recovery_task = None
