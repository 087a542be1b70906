"""Rate limiting by token buckets, in one worker's memory."""

import math
import time
from collections import OrderedDict
from collections.abc import Hashable

from starlette.exceptions import HTTPException

from evenhand.service.limits import Rate

_MAX_BUCKET_COUNT = 20_000


class RateLimiter:
    """One bucket for each key. Past `_MAX_BUCKET_COUNT`, the least recently used is evicted."""

    def __init__(self, rate: Rate, subject: str) -> None:
        self._rate = rate
        self._subject = subject
        self._refill_times: OrderedDict[Hashable, float] = OrderedDict()
        """The time at which each bucket is full again."""

    def __contains__(self, key: Hashable) -> bool:
        return key in self._refill_times

    def _compute_refill_time(self, key: Hashable, cost: int) -> float:
        return max(self._refill_times.get(key, 0), time.monotonic()) + cost / self._rate.per_second

    def check_capacity(self, key: Hashable, cost: int = 1) -> None:
        """Raise a 429 if the bucket of `key` holds less than `cost`."""
        per_second, burst = self._rate
        delay = self._compute_refill_time(key, cost) - burst / per_second - time.monotonic()
        if delay > 0:
            seconds = math.ceil(delay)
            message = (
                f"The limit on {self._subject} is {per_second} a second, after a burst of {burst}. "
                f"Retry in {seconds} s."
            )
            raise HTTPException(429, message, {"Retry-After": str(seconds)})

    def record_cost(self, key: Hashable, cost: int = 1) -> None:
        """Subtract `cost` from the bucket of `key`."""
        self._refill_times[key] = self._compute_refill_time(key, cost)
        self._refill_times.move_to_end(key)
        if len(self._refill_times) > _MAX_BUCKET_COUNT:
            self._refill_times.popitem(last=False)

    def acquire_capacity(self, key: Hashable, cost: int = 1) -> None:
        """Subtract `cost` from the bucket of `key`, or raise a 429."""
        self.check_capacity(key, cost)
        self.record_cost(key, cost)
