"""Fills an empty kernel cache: the default list's kernels first, and then all others.

numba's compiler holds the GIL and a global lock, so only a child process can compile in parallel
with a worker, or without slowing its requests. This module is also that child's entry point.
"""

import contextlib
import gc
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from filelock import FileLock

from evenhand.api.recommender import Recommender, load_private_copy
from evenhand.api.selection import select
from evenhand.pipeline.sources import resolve_rule
from evenhand.results.recommendation import Recommendation
from evenhand.rules import Gfar, Rule
from evenhand.rules.engine.aggregation import (
    AggregationInput,
    AggregationResult,
    Constraints,
    KernelArguments,
    PackedArguments,
)
from evenhand.rules.engine.greedy import create_greedy_state, select_next_item
from evenhand.service.compilation import try_with_cached_kernels
from evenhand.service.warmup import warm_up_list, warm_up_model, warm_up_rules
from evenhand.utils.kernels.compiler import create_dispatcher, has_disk_cache
from evenhand.utils.kernels.dispatch import disable_interpreter

type Stage = Literal["shared", "all"]


def _get_default_rule(recommender: Recommender | None) -> Rule:
    return Gfar() if recommender is None else resolve_rule(None, recommender.source)


def _build_small_list(rule: Rule | None) -> Recommendation:
    disable_interpreter()
    return select(np.random.default_rng(0).random((5, 40)), 4, rule)


def _warm_up_default(recommender: Recommender | None, rule: Rule | None = None) -> None:
    if recommender is None:
        _build_small_list(rule).to_dict()
    else:
        warm_up_list(recommender, rule)


def _warm_up_all(recommender: Recommender | None) -> None:
    if recommender is not None:
        warm_up_model(recommender)
    warm_up_rules()


def _select_any_items(packed: PackedArguments, start: int, stop: int) -> None:
    args = KernelArguments(*packed)
    args = args._replace(constraints=Constraints(*args.constraints))
    state = create_greedy_state(args, start, np.arange(args.scores.shape[1], dtype=np.int32))
    for _ in range(args.lists.shape[1]):
        select_next_item(state)


def _create_stub_rule(rule: Rule) -> Rule:
    """Return a rule that requests the same scores as `rule`, and runs only the greedy engine."""

    class StubRule(type(rule)):  # type: ignore[misc]
        def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
            return inputs.run_kernel(_select_any_items)

    return StubRule()


class KernelLoader:
    """Loads the kernels that serve `recommender`, which was read from `model_file`.

    The workers share `lock_directory`, so that one compiles for all. Without it, or without a disk
    cache to pass the machine code through, no child process is started.
    """

    def __init__(
        self, recommender: Recommender | None, model_file: Path | None, lock_directory: Path | None
    ) -> None:
        self._recommender, self._model_file = recommender, model_file
        is_shared = has_disk_cache(create_dispatcher(_select_any_items, {}))
        self._lock_directory = lock_directory if is_shared else None
        self._warm_up_default = partial(_warm_up_default, recommender)
        self._warm_up_all = partial(_warm_up_all, recommender)
        self._is_partial = False

    @contextlib.contextmanager
    def _compile_in_child(self, stage: Stage) -> Iterator[None]:
        """Wait for the child on exit. If it fails, the worker compiles the kernels itself."""
        arguments = [] if self._model_file is None else [str(self._model_file)]
        with subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, stage, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        ) as child:
            yield
            child.wait()

    def load_default_kernels(self) -> None:
        """Load all kernels if they are cached, and otherwise compile those of a default list."""
        if try_with_cached_kernels(self._warm_up_all):
            return
        if self._lock_directory is not None:
            with FileLock(self._lock_directory / "default-kernels.lock"):
                if not try_with_cached_kernels(self._warm_up_default):
                    with self._compile_in_child("shared"):
                        _build_small_list(_get_default_rule(self._recommender))
        self._warm_up_default()
        self._is_partial = True

    def load_remaining_kernels(self) -> None:
        """Compile the kernels that `load_default_kernels` skipped, at the lowest priority."""
        if not self._is_partial:
            return
        if self._lock_directory is not None:
            with FileLock(self._lock_directory / "all-kernels.lock"):
                if not try_with_cached_kernels(self._warm_up_all):
                    with self._compile_in_child("all"):
                        pass
        self._warm_up_all()


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # Returns when the parent's end of the pipe is closed.
    os._exit(1)


def _compile_stage(stage: str, model_file: str | None = None) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.freeze()
    if stage == "shared":
        # The engine is first, so that it is cached by the time the worker's rule needs it.
        _build_small_list(_create_stub_rule(Gfar()))
        recommender = None if model_file is None else load_private_copy(model_file)
        _warm_up_default(recommender, _create_stub_rule(_get_default_rule(recommender)))
    else:
        if sys.platform != "win32":
            os.nice(19)
        _warm_up_all(None if model_file is None else load_private_copy(model_file))


if __name__ == "__main__":
    _compile_stage(*sys.argv[1:])
    os._exit(0)  # The worker is waiting, and the interpreter's teardown is slow.
