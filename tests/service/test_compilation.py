"""No request blocks the event loop, or the default pool, on numba's compiler."""

import asyncio
import threading

import numba
import pytest

from evenhand.service.compilation import try_with_cached_kernels
from evenhand.service.executors import THREAD_COST_THRESHOLD, ExecutorPools

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="It tests the compiler.")


def create_kernel():
    return numba.njit(lambda value: value + 1)


@pytest.mark.parametrize("cost", [0, THREAD_COST_THRESHOLD])
def test_tasks_wait_for_the_compiler_without_blocking_others(cost):
    loaded_kernel, missing_kernel = create_kernel(), create_kernel()
    loaded_kernel(0)

    async def run_tasks():
        pools = ExecutorPools()
        with numba.core.compiler_lock.global_compiler_lock:
            waiting = asyncio.gather(
                *(pools.run_task(cost, lambda: missing_kernel(1)) for _ in range(20))
            )
            await asyncio.sleep(0)
            assert await pools.run_task(cost, lambda: loaded_kernel(4)) == 5
            assert not missing_kernel.signatures
        assert await waiting == [2] * 20
        return await pools.run_task(0, lambda: (missing_kernel(1), threading.current_thread()))

    assert asyncio.run(run_tasks()) == (2, threading.current_thread())


def test_cache_probe_compiles_nothing():
    kernel = create_kernel()
    assert not try_with_cached_kernels(lambda: kernel(1))
    assert not kernel.signatures
    assert kernel(1) == 2
    assert try_with_cached_kernels(lambda: kernel(1))
