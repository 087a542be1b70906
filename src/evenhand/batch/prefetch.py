"""Run the producer and the consumer of an iterator concurrently."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from queue import Queue, ShutDown


def prefetch_next[T](source: Iterator[T]) -> Iterator[T]:
    """Yield the values of `source` in order, computing each one step ahead in a thread."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(list, itertools.islice(source, 1))
        while values := future.result():
            future = pool.submit(list, itertools.islice(source, 1))
            yield values.pop()


def consume_in_thread[T](source: Iterator[T], consume: Callable[[Iterator[T]], None]) -> None:
    """Advance `source` in the calling thread, which receives signals, and `consume` in another.

    An exception in either stops both, and is raised here.
    """
    queue = Queue[T](1)

    def iter_queued_values() -> Iterator[T]:
        with contextlib.suppress(ShutDown):
            while True:
                yield queue.get()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(consume, iter_queued_values())
        future.add_done_callback(lambda _: queue.shutdown())
        try:
            with contextlib.suppress(ShutDown):
                for value in source:
                    queue.put(value)
        finally:
            queue.shutdown()
    future.result()
