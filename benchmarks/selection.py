"""Every rule through `select` and `select_many`, against grouprec."""

import functools
import sys

import numpy as np
from grouprec import aggregators
from timing import (
    Measurement,
    get_data_directory,
    measure_process,
    print_measurements,
    time_interleaved,
)

import evenhand as eh
from evenhand.pipeline.options import RecommendOptions
from evenhand.pipeline.sources import build_scores

K = 20
# Each rule's closest equivalent in grouprec.
BASELINE_NAMES = {
    "gfar": "GFAR",
    "average": "AVG",
    "least-misery": "LMS",
    "fai": "FAI",
    "greedy-lm": "GreedyLM",
    "spgreedy": "SPGreedy",
    "borda": "BDC",
    "ep-fuzzda": "EPFuzzDA",
    "rlprop": "RLProp",
    "most-pleasure": "MPL",
    "multiplicative": "MUL",
    "average-without-misery": "AVGNM",
    "greedy-var": "PAR",
}


def score_users(recommender, user_indices=None):
    """Return the users × items scores that a rule receives, with NaN for seen items."""
    return build_scores(recommender.source, RecommendOptions(K), user_indices)


@functools.cache
def fit_movielens(model):
    return eh.fit(get_data_directory() / "ml-1m" / "ratings.dat", model=model)


def compute_movielens_scores():
    """Return every ml-1m user's `als` scores, with 0 for seen items."""
    return np.nan_to_num(score_users(fit_movielens("als"))).astype(np.float64)


def sample_groups(users, count, size, seed=0):
    groups = np.random.default_rng(seed).integers(users, size=(2 * count, size))
    return groups[(np.diff(np.sort(groups), axis=1) > 0).all(axis=1)][:count]


def measure_select(tables, rule, k=K):
    name = BASELINE_NAMES[rule]
    baseline = aggregators.get(name)
    evenhand_seconds, baseline_seconds = time_interleaved(
        lambda: [eh.select(table, k, rule).items for table in tables],
        lambda: [baseline.aggregate(table, k) for table in tables],
        rounds=5,
        min_seconds=0.02,
    )
    workload = "`select`, `{}`, {} × {:,}".format(rule, *tables[0].shape)
    return Measurement(
        workload, evenhand_seconds / len(tables), baseline_seconds / len(tables), name
    )


def measure_select_many(scores, groups, rule):
    baseline = aggregators.get(BASELINE_NAMES[rule])
    sample = groups[:100]
    evenhand_seconds, baseline_seconds = time_interleaved(
        lambda: eh.select_many(scores, groups, K, rule),
        lambda: [baseline.aggregate(scores[group], K) for group in sample],
        rounds=3,
    )
    workload = f"`select_many`, `{rule}`, {len(groups):,} groups"
    baseline_seconds *= len(groups) / len(sample)
    return Measurement(
        workload,
        evenhand_seconds,
        baseline_seconds,
        BASELINE_NAMES[rule],
        "the baseline is timed on 100 groups",
    )


def measure_seen_drop(model, group_count=30_000):
    recommender = fit_movielens(model)
    groups = recommender.users.series.to_numpy()[
        sample_groups(len(recommender.users), group_count, 8)
    ]
    seconds, baseline_seconds = time_interleaved(
        lambda: recommender.recommend_many(groups, K, seen="drop"),
        lambda: recommender.recommend_many(groups, K, seen="unless-all"),
        rounds=3,
    )
    workload = f'`recommend_many`, `{model}`, `seen="drop"`, {len(groups):,} groups'
    note = f"{seconds / baseline_seconds:.2f}× the time of `unless-all`"
    return Measurement(workload, seconds, note=note)


def measure_large_table(rule):
    """Measure the time, and a fresh process's peak memory relative to the scores' size."""
    script = (
        "import sys, numpy as np, evenhand as eh; rng = np.random.default_rng(0); "
        "scores = rng.random((50, int(sys.argv[1]))); eh.select(scores, 50, sys.argv[2]).items"
    )
    scores = np.random.default_rng(0).random((50, 100_000))
    (seconds,) = time_interleaved(lambda: eh.select(scores, 50, rule).items, rounds=1)
    small, large = (
        measure_process(sys.executable, "-c", script, n, rule)[1] for n in (60, 100_000)
    )
    memory = f"{(large - small) / scores.nbytes:.1f}× the scores' memory, input included"
    return Measurement(f"`select`, `{rule}`, 50 × 100,000, k = 50", seconds, note=memory)


def run_benchmarks(rules=BASELINE_NAMES):
    scores = compute_movielens_scores()
    groups = sample_groups(len(scores), 100_000, 8)
    tables = [scores[group] for group in groups[:10]]
    for rule in rules:
        yield measure_select(tables, rule)
    rng = np.random.default_rng(7)
    for shape, k, count in ((4, 30), 5, 10), ((20, 20_000), 20, 1):
        tables = list(rng.uniform(1, 5, (count, *shape)))
        for rule in rules:
            yield measure_select(tables, rule, k)
    if "gfar" in rules:
        yield measure_select_many(scores, groups, "gfar")
        yield from map(measure_seen_drop, ("als", "auto"))


if __name__ == "__main__":
    if sys.argv[1:] == ["--large"]:
        print_measurements(measure_large_table(rule.name) for rule in eh.rules.RULES)
    else:
        print_measurements(run_benchmarks(sys.argv[1:] or BASELINE_NAMES))
