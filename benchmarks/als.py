"""ALS against implicit and irspack, its accuracy against exact solves, and its cost at scale."""

import contextlib
import io
import os
import sys

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits
from timing import (
    Measurement,
    format_megabytes,
    get_data_directory,
    measure_process,
    print_measurements,
    time_interleaved,
)

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale, make_indptr
from evenhand.models import Als
from evenhand.models.factors import ItemFactors

THREAD_COUNT = 2
SWEEP_COUNT = 10
RATING_SCALE = RatingScale("ratings", 1, 5, 4)


def fit_als(interactions, **options):
    return Als(**options).fit(interactions, RATING_SCALE, 0, lambda _: None)


def read_movielens():
    file = get_data_directory() / "ml-1m" / "ratings.dat"
    table = pl.read_csv(file, separator=":", has_header=False, columns=[0, 2, 4]).to_numpy()
    users, items = (np.unique(table[:, column], return_inverse=True)[1] for column in (0, 1))
    return InteractionMatrix.from_pairs(
        users, items, table[:, 2], (users.max() + 1, items.max() + 1)
    )


def to_csr_matrix(interactions):
    from scipy.sparse import csr_matrix

    shape = len(interactions), interactions.item_count
    return csr_matrix((interactions.values, interactions.indices, interactions.indptr), shape)


def time_sweeps(interactions, factors):
    """Return seconds per sweep of evenhand and each baseline, with 3 conjugate-gradient steps."""
    from implicit.cpu.als import AlternatingLeastSquares
    from irspack import IALSRecommender

    matrix = to_csr_matrix(interactions)

    def fit_implicit():
        with threadpool_limits(1, "blas"):  # As implicit's documentation recommends.
            AlternatingLeastSquares(
                factors, regularization=0.1, iterations=SWEEP_COUNT, num_threads=THREAD_COUNT
            ).fit(matrix, show_progress=False)

    def fit_irspack():
        with contextlib.redirect_stdout(io.StringIO()):  # It always draws a progress bar.
            IALSRecommender(
                matrix,
                n_components=factors,
                max_cg_steps=3,
                train_epochs=SWEEP_COUNT,
                n_threads=THREAD_COUNT,
            ).learn()

    evenhand_seconds, *baselines = time_interleaved(
        lambda: fit_als(interactions, factors=factors, sweeps=SWEEP_COUNT),
        fit_implicit,
        fit_irspack,
        rounds=3,
    )
    return evenhand_seconds / SWEEP_COUNT, dict(
        zip(("implicit", "irspack"), np.divide(baselines, SWEEP_COUNT), strict=True)
    )


def compute_exact_scores(interactions, factors):
    """Fit the same objective from the same initial factors, with float64 LAPACK solves."""

    def solve_rows(matrix, fixed_factors):
        fixed_factors = fixed_factors.astype(float)
        gram = fixed_factors.T @ fixed_factors + Als.regularization * np.eye(factors)
        solution = np.empty((matrix.shape[0], factors))
        for row in range(len(solution)):
            entries = slice(*matrix.indptr[row : row + 2])
            seen, ratings = fixed_factors[matrix.indices[entries]], matrix.data[entries]
            weights = Als.alpha * ratings
            weighted_factors = seen * np.sqrt(weights)[:, None]
            solution[row] = np.linalg.solve(
                gram + weighted_factors.T @ weighted_factors, (1 + weights) * ratings @ seen
            )
        return solution

    by_user = to_csr_matrix(interactions).astype(float)
    by_item = by_user.T.tocsr()
    users = np.random.default_rng(0).standard_normal((len(interactions), factors), np.float32) * 0.1
    with threadpool_limits(1, "blas"):
        for _ in range(Als.sweeps):
            items = solve_rows(by_item, users)
            users = solve_rows(by_user, items)
    return users @ items.T


def compute_ndcg(scores, train, test):
    """Mean nDCG@20 over the users with a held-out rating of 4 or more."""
    scores[train.row_indices, train.indices] = -np.inf
    liked = to_csr_matrix(test).toarray() >= RATING_SCALE.liked
    discounts = 1 / np.log2(np.arange(2, 22))
    gains = np.take_along_axis(liked, np.argsort(-scores, axis=1)[:, :20], axis=1) @ discounts
    counts = liked.sum(axis=1).clip(max=20)
    return np.mean(gains[counts > 0] / discounts.cumsum()[counts[counts > 0] - 1])


def format_accuracy(interactions, factors):
    held_out = np.random.default_rng(0).random(len(interactions.indices)) < 0.2
    train, test = interactions.filter_entries(~held_out), interactions.filter_entries(held_out)
    fitted = compute_ndcg(
        fit_als(train, factors=factors).score_items(train, np.arange(len(train))), train, test
    )
    exact = compute_ndcg(compute_exact_scores(train, factors), train, test)
    return f"nDCG@20 {fitted:.4f}, against {exact:.4f} by exact solves ({fitted / exact - 1:+.2%})"


def generate_long_tail_ratings(users=1_000_000, items=100_000, mean_length=32.5):
    """About 30 million ratings, of items whose popularity falls as 1 / (rank + 10)."""
    rng = np.random.default_rng(0)
    ids = rng.permutation(items)
    lengths, columns = [], []
    for _ in range(100):
        count = users // 100
        rows = np.repeat(np.arange(count), rng.geometric(1 / mean_length, count))
        ranks = (10 * (items / 10 + 1) ** rng.random(len(rows)) - 10).astype(int)
        pairs = pl.Series(rows * items + ids[ranks]).unique().sort().to_numpy()
        lengths.append(np.bincount(pairs // items, minlength=count))
        columns.append((pairs % items).astype(np.int32))
    columns = np.concatenate(columns)
    values = rng.integers(1, 6, len(columns), dtype=np.int8).astype(np.float32)
    return InteractionMatrix(make_indptr(np.concatenate(lengths)), columns, values, items)


def measure_scoring():
    rng = np.random.default_rng(0)
    items = rng.standard_normal((100_000, 30), np.float32)
    item_factors = ItemFactors(items)
    for count in (4, 2000):
        users = rng.standard_normal((count, 30), np.float32)
        with threadpool_limits(THREAD_COUNT):
            seconds = time_interleaved(
                lambda u=users: item_factors.compute_scores(u), lambda u=users: u @ items.T
            )
        yield Measurement(
            f"Scores of {count:,} users × 100,000 items, 30 factors", *seconds, "BLAS"
        )


def run_benchmarks():
    os.environ["EVENHAND_THREADS"] = str(THREAD_COUNT)
    interactions = read_movielens()
    for factors in (30, 64, 128):
        evenhand_seconds, baselines = time_sweeps(interactions, factors)
        fastest = min(baselines, key=baselines.get)
        workload = f"ALS sweep, ml-1m, {factors} factors"
        yield Measurement(
            workload,
            evenhand_seconds,
            baselines[fastest],
            fastest,
            # Exact solves take minutes at the larger sizes.
            format_accuracy(interactions, factors) if factors == Als.factors else "",
        )
    yield from measure_scoring()
    for name, workload in (
        ("movielens", "Read ml-1m and fit `als`, whole process"),
        ("long_tailed", "Generate 1,000,000 users × 100,000 items, 31 million ratings, and fit"),
    ):
        seconds, peak_bytes = measure_process(sys.executable, __file__, name)
        yield Measurement(workload, seconds, note=f"{format_megabytes(peak_bytes)} peak")


if __name__ == "__main__":
    if sys.argv[1:]:
        fit_als(
            {"movielens": read_movielens, "long_tailed": generate_long_tail_ratings}[sys.argv[1]]()
        )
    else:
        print_measurements(run_benchmarks())
