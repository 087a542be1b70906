import gc
import itertools
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import evenhand as eh
from evenhand.rules import RULES
from evenhand.utils.jit import jit_fastmath, jit_kernel, map_in_threads
from evenhand.utils.kernels import dispatch
from evenhand.utils.kernels.dispatch import MAX_INTERPRETED_ELEMENTS, Kernel
from evenhand.utils.kernels.interpreter import interpret_call

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def kernels():
    eh.fit, eh.select  # noqa: B018 - imports the modules that define kernels
    return [obj for obj in gc.get_objects() if type(obj) is Kernel and obj.is_interpretable]


@pytest.fixture
def run_interpreted(kernels, monkeypatch):
    """Calls a function while every interpretable kernel is interpreted, with no fallback."""

    def create_interpreted(kernel):
        def call(*arguments):
            result = interpret_call(kernel.py_func, arguments, itertools.repeat(None))
            assert result is not None, kernel.__name__
            return result[0]

        return call

    def run(function):
        with monkeypatch.context() as patch:
            for kernel in kernels:
                patch.setattr(kernel, "__call__", create_interpreted(kernel))
            return function()

    return run


def iterate_tables():
    random = np.random.default_rng(7)
    yield random.integers(1, 4, (4, 7)).astype(float)
    yield np.where(random.random((3, 9)) < 0.3, np.nan, random.normal(size=(3, 9)))
    yield random.random((3, 12), np.float32)


@pytest.mark.parametrize("rule", list(RULES), ids=lambda rule: rule.name)
def test_interpreted_rule_matches_compiled(rule, run_interpreted):
    options = rule.list_options()
    settings = [f"{option.name}={choice}" for option in options for choice in option.choices]
    fixed = "".join(f",{option.name}=20" for option in options if option.name == "draws")

    def select_lists():
        tables = list(iterate_tables())
        cases = [*itertools.product(tables, [""]), *zip(itertools.cycle(tables), settings)]
        results = []
        for scores, setting in cases:
            try:
                spec = f"{rule.name}:{(setting + fixed).strip(',')}"
                results.append(eh.select(scores, 3, spec).to_dict())
            except eh.EvenhandError as error:
                results.append(str(error))
        assert any(isinstance(result, dict) for result in results)
        return results

    assert run_interpreted(select_lists) == select_lists()


@pytest.mark.parametrize("model", ["ease", "knn"])
def test_interpreted_model_matches_compiled(model, run_interpreted):
    def recommend():
        recommender = eh.fit(EXAMPLES / "ratings.csv", model=model, items=EXAMPLES / "films.csv")
        options = {"guests": {"zed": {4: 5, 7: 4}}, "caps": {"genre": 2}}
        return recommender.recommend(["ann", "dee"], 3, "average", **options).to_dict()

    assert run_interpreted(recommend) == recommend()


def compute_edge_cases(singles, integers, zero):
    return (
        singles[0] * 0.1,
        singles[0] * singles[0],
        (1 - singles[0]) / 3,
        singles[0] == 0.1,
        max(singles[0], 0.0) * singles[0],
        integers[0] + integers[0],
        int(integers[0]) * 6364136223846793005,
        np.uint64(integers[0]) + 1,
        (singles[0] > 0) + (singles[0] > 0),
        1 / zero,
        math.log(zero),
        math.exp(1000.0 + zero),
    )


def test_interpreter_follows_numba_arithmetic():
    arguments = np.float32([0.1]), np.int32([2**31 - 1]), 0.0
    (interpreted,) = interpret_call(compute_edge_cases, arguments, iter(()))
    assert repr(interpreted) == repr(jit_kernel(compute_edge_cases)(*arguments))


def increment_cell(cells, index, count):
    for _ in range(count):
        cells[index] += 1


@pytest.fixture
def policy(monkeypatch):
    """The policy of a new process with an empty disk cache."""
    monkeypatch.setattr(dispatch, "_policy", dispatch._InterpreterPolicy(is_enabled=True))
    monkeypatch.setattr(Kernel, "_is_cached", lambda *_: False)
    return dispatch._policy


def is_compiled(kernel):
    return bool(kernel.get_dispatcher().signatures)


def test_repeated_calls_switch_to_compiled_code(policy):
    kernel, cells = jit_kernel(increment_cell), np.zeros(1)
    for _ in range(policy.max_call_count):
        kernel(cells, 0, 1)
    assert not is_compiled(kernel)
    kernel(cells, 0, 1)
    assert is_compiled(kernel)
    assert cells[0] == policy.max_call_count + 1


def test_call_that_exceeds_step_budget_is_rolled_back(policy, monkeypatch):
    monkeypatch.setenv("EVENHAND_THREADS", "4")
    monkeypatch.setattr(dispatch, "_KERNEL_STEPS", 2500)
    kernel, cells = jit_kernel(increment_cell), np.zeros(8)
    map_in_threads(lambda index: kernel(cells, index, 1000), range(8))
    assert is_compiled(kernel)
    assert cells.tolist() == [1000] * 8


def test_large_input_is_compiled_and_disables_interpreter(policy):
    for size in MAX_INTERPRETED_ELEMENTS + 1, 1:
        kernel = jit_kernel(increment_cell)
        kernel(np.zeros(size), 0, 1)
        assert is_compiled(kernel)


def test_fastmath_kernel_is_never_interpreted(policy):
    assert not jit_fastmath(increment_cell).is_interpretable


def test_cached_kernel_is_loaded_at_first_call(monkeypatch):
    jit_kernel(increment_cell)(np.zeros(1), 0, 1)
    monkeypatch.setattr(dispatch, "_policy", dispatch._InterpreterPolicy(is_enabled=True))
    kernel = jit_kernel(increment_cell)
    kernel(np.zeros(1, np.int8), 0, 1)
    assert not is_compiled(kernel)
    kernel(np.zeros(1), 0, 1)
    assert kernel.get_dispatcher().stats.cache_hits.total() == 1


def test_small_pick_does_not_import_numba(tmp_path):
    script = (
        "import sys; from evenhand.cli import main\n"
        "pick = ['pick', sys.argv[1], '-k', '3']\n"
        "assert main([*pick, '--ledger', 'ledger.json', '--chose', 'Signal from Kelvara']) == 0\n"
        "assert main([*pick, '--ledger', 'ledger.json', '--format', 'json']) == 0\n"
        "assert main([*pick, '--compare', 'average,borda,maxmin']) == 0\n"
        "assert 'numba' not in sys.modules"
    )
    command = [sys.executable, "-c", script, EXAMPLES / "film-night.csv"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"EVENHAND_JIT": ""}, check=True)
