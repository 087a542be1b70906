"""Thread pools that are selected by a task's cost, so that slow requests never block fast ones.

The cheapest tasks run on the event loop, because a thread handoff would cost more than they do.
"""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from starlette.requests import ClientDisconnect

from evenhand.service import limits
from evenhand.service.compilation import KernelUnavailable, call_with_loaded_kernels
from evenhand.service.error_handlers import make_overload_error
from evenhand.utils.jit import get_thread_count

type DisconnectCheck = Callable[[], Awaitable[bool]] | None

THREAD_COST_THRESHOLD = 2_000_000
"""A task of at least this cost runs in a thread."""
SLOW_COST_THRESHOLD = 500_000_000
"""A task of at least this cost runs in the slow pool."""


class Task(NamedTuple):
    """A deferred response, and its estimated cost in steps of about a nanosecond."""

    cost: float
    compute_response: Callable[[], object]
    fingerprint: str | None = None
    """Of the model that `compute_response` reads."""


class BoundedExecutor:
    """A thread pool whose queue has a maximum length and a timeout."""

    def __init__(self, thread_count: int, max_queue_length: int, has_timeout: bool = True) -> None:
        self._max_queue_length, self._has_timeout = max_queue_length, has_timeout
        self._pool = ThreadPoolExecutor(thread_count)
        self._semaphore = asyncio.Semaphore(thread_count)
        self._queue_length = 0

    async def run_task[T](
        self, function: Callable[[], T], is_disconnected: DisconnectCheck = None
    ) -> T:
        """Call `function` in a thread, or raise a 503 if the queue is full or times out."""
        if self._queue_length >= self._max_queue_length:
            raise make_overload_error()
        self._queue_length += 1
        try:
            async with asyncio.timeout(limits.QUEUE_TIMEOUT_SECONDS if self._has_timeout else None):
                await self._semaphore.acquire()
        except TimeoutError:
            raise make_overload_error() from None
        finally:
            self._queue_length -= 1
        try:
            if is_disconnected is not None and await is_disconnected():
                raise ClientDisconnect
            return await asyncio.get_running_loop().run_in_executor(self._pool, function)
        finally:
            self._semaphore.release()


class ExecutorPools:
    """A worker's pools for ordinary tasks, slow tasks and those that wait for the compiler."""

    def __init__(self) -> None:
        self._default_pool = BoundedExecutor(max(4, get_thread_count()), limits.MAX_QUEUE_LENGTH)
        self._slow_pool = BoundedExecutor(max(1, get_thread_count() // 2), limits.MAX_QUEUE_LENGTH)
        self._compiler_pool = BoundedExecutor(4, limits.MAX_QUEUE_LENGTH, has_timeout=False)

    async def run_task[T](
        self, cost: float, function: Callable[[], T], is_disconnected: DisconnectCheck = None
    ) -> T:
        """Call `function`, unless the queue is full (503) or the client disconnects while in it.

        It must have no side effects, because it is restarted if it reaches a missing kernel.
        """
        if cost >= SLOW_COST_THRESHOLD:
            return await self._slow_pool.run_task(function, is_disconnected)
        try:
            if cost < THREAD_COST_THRESHOLD:
                return call_with_loaded_kernels(function)
            guarded = partial(call_with_loaded_kernels, function)
            return await self._default_pool.run_task(guarded, is_disconnected)
        except KernelUnavailable:
            pass
        return await self._compiler_pool.run_task(function, is_disconnected)
