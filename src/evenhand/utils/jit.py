"""JIT decorators and the thread pool.

Kernels are serial and release the GIL. numba's `parallel=True` aborts under a server's threads
or after a fork, so a plain thread pool runs them concurrently instead.
"""

import operator
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from evenhand.utils.errors import EvenhandError, format_value
from evenhand.utils.kernels.dispatch import Intrinsic, Kernel


def _create_kernel[F: Callable[..., Any]](function: F, **options: Any) -> F:
    return cast(F, Kernel(function, options))


def jit_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on demand, with a disk cache. It may allocate arrays."""
    return _create_kernel(function)


def jit_noalloc[F: Callable[..., Any]](function: F) -> F:
    """Compile without reference counting: faster, but it cannot allocate or return an array."""
    return _create_kernel(function, _nrt=False)


def jit_inline[F: Callable[..., Any]](function: F) -> F:
    """Compile as `jit_noalloc` and inline, which avoids copying large arguments at each call."""
    return _create_kernel(function, _nrt=False, forceinline=True)


def jit_fastmath[F: Callable[..., Any]](function: F) -> F:
    """Compile as `jit_noalloc`, with sums reordered and fused for SIMD. Inputs must not be NaN."""
    return _create_kernel(function, _nrt=False, fastmath={"reassoc", "contract", "nsz", "nnan"})


def jit_intrinsic[F: Callable[..., Any]](
    typer_path: str, *, is_exact: bool = False
) -> Callable[[F], F]:
    """Compile calls of a function with the numba typer at `typer_path`, as in "module:name".

    Its callers may be interpreted only if `is_exact`: the Python body gives the same bits.
    """

    def decorate(function: F) -> F:
        return cast(F, Intrinsic(function, typer_path, is_exact))

    return decorate


def get_thread_count() -> int:
    """Return `EVENHAND_THREADS`, or by default the number of cores available to this process."""
    value = os.environ.get("EVENHAND_THREADS")
    if not value:
        return os.process_cpu_count() or 1
    if not value.isdecimal() or int(value) < 1:
        raise EvenhandError(f"EVENHAND_THREADS must be an integer >= 1, got {format_value(value)}.")
    return int(value)


def map_in_threads[T, R](function: Callable[[T], R], tasks: Iterable[T]) -> list[R]:
    """Apply `function` to each task in a thread pool, and return the results in input order."""
    tasks = list(tasks)
    thread_count = min(get_thread_count(), len(tasks)) if len(tasks) > 1 else 1
    if thread_count == 1:
        return [function(task) for task in tasks]
    pool = ThreadPoolExecutor(thread_count)
    try:
        return list(pool.map(function, tasks))
    finally:
        pool.shutdown(cancel_futures=True)


def run_in_threads[A, B](first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
    """Call two functions concurrently, and return both results."""
    results = map_in_threads(operator.call, (first, second))
    return cast(A, results[0]), cast(B, results[1])


def make_slices(count: int, size: int) -> list[slice]:
    """Partition `range(count)` into consecutive slices of at most `size` indices."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
