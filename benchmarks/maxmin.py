"""`maxmin` through `select`, against HiGHS on the full programs of Eq. 3 and Eq. 4."""

import statistics
import sys
import tracemalloc

import numpy as np
from scipy.optimize import linprog
from selection import score_users
from timing import Measurement, get_data_directory, print_measurements, time_call, time_interleaved

import evenhand as eh

K = MEMBER_COUNT = 10


def sample_group_scores(count):
    """Random groups' ml-100k `als` scores, scaled to [0, 1] for each member."""
    recommender = eh.fit(get_data_directory() / "ml-100k" / "u.data", model="als")
    scores = np.nan_to_num(score_users(recommender)).astype(np.float64)
    scores = (scores - scores.min(axis=1, keepdims=True)) / np.ptp(scores, axis=1, keepdims=True)
    groups = np.random.default_rng(0).permutation(len(scores))[: count * MEMBER_COUNT]
    return [scores[group] for group in groups.reshape(count, MEMBER_COUNT)]


def solve_full_program(table, *, integral):
    members, size = table.shape
    result = linprog(
        np.append(np.zeros(size), -1),
        np.hstack([-table, np.ones((members, 1))]),
        np.zeros(members),
        np.append(np.ones(size), 0)[None],
        [K],
        bounds=[(0, 1)] * size + [(None, None)],
        integrality=np.append(np.ones(size), 0) if integral else None,
        options={"mip_rel_gap": 0} if integral else None,
    )
    return -result.fun / K


def solve_groups(tables, solver):
    return [eh.select(table, K, f"maxmin:solver={solver}").facts for table in tables]


def compute_objective_values(tables, solver):
    return np.array([entry["value"] for entry in solve_groups(tables, solver)])


def measure_exact_solver(tables):
    optima = []
    baseline_seconds = time_call(
        lambda: optima.extend(solve_full_program(entry, integral=True) for entry in tables)
    )
    (evenhand_seconds,) = time_interleaved(lambda: solve_groups(tables, "exact"), rounds=3)
    match_count = np.isclose(
        compute_objective_values(tables, "exact"), optima, rtol=0, atol=1e-6
    ).sum()
    note = f"the same optimum in {match_count} of {len(tables)} groups"
    return Measurement(
        "`maxmin:solver=exact`",
        evenhand_seconds / len(tables),
        baseline_seconds / len(tables),
        "HiGHS",
        note,
    )


def measure_large_instance():
    scores = np.random.default_rng(0).random((50, 100_000))
    seconds = statistics.median(
        time_call(lambda: eh.select(scores, 50, "maxmin")) for _ in range(3)
    )
    tracemalloc.start()
    facts = eh.select(scores, 50, "maxmin").facts
    peak_bytes = tracemalloc.get_traced_memory()[1] / scores.nbytes
    tracemalloc.stop()
    note = (
        f"{peak_bytes:.1f}× the scores' memory; {facts['value'] / facts['bound']:.1%} of its bound"
    )
    return Measurement("`maxmin`, 50 × 100,000, k = 50", seconds, note=note)


def run_benchmarks(highs_group_count=5):
    tables = sample_group_scores(20)
    optima = compute_objective_values(tables, "exact")

    def format_quality(solver):
        ratios = compute_objective_values(tables, solver) / optima
        return f"{ratios.mean():.2%} of the optimum, at worst {ratios.min():.2%}"

    evenhand_seconds, baseline_seconds = time_interleaved(
        lambda: solve_groups(tables, "paper"),
        lambda: [solve_full_program(table, integral=False) for table in tables],
        rounds=3,
    )
    count = len(tables)
    yield Measurement(
        "`maxmin:solver=paper`",
        evenhand_seconds / count,
        baseline_seconds / count,
        "linprog",
        format_quality("paper"),
    )
    yield Measurement(
        "`maxmin`",
        time_call(lambda: solve_groups(tables, "auto")) / count,
        note=format_quality("auto"),
    )
    yield measure_large_instance()
    if highs_group_count:
        yield measure_exact_solver(tables[:highs_group_count])


if __name__ == "__main__":
    print_measurements(run_benchmarks(*map(int, sys.argv[1:])))
