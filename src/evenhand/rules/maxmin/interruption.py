"""An interruptible HiGHS solve."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any


def run_interruptibly(highs: Any) -> None:
    """Solve in a worker thread, so that SIGINT in this one stops HiGHS at its next callback.

    The worker is not a daemon: a process that exits while HiGHS runs may crash.
    """
    # These heuristics start sub-solvers, which ignore the callback and the node limit.
    for heuristic in ("rins", "rens", "root_reduced_cost"):
        highs.setOptionValue(f"mip_heuristic_run_{heuristic}", False)
    stop, pool = threading.Event(), ThreadPoolExecutor(1)
    highs.cbMipInterrupt.subscribe(lambda event: event.interrupt(stop.is_set()))
    try:
        future = pool.submit(highs.run)
        while not wait([future], timeout=0.05).done:
            pass
        future.result()
    finally:
        stop.set()
        pool.shutdown(wait=False)
