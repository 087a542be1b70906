"""`update` against a refit: nDCG@20, CPU time, and CPU time at ten times the data.

A fifth of each user's ratings is held out. A tenth of the rest is new: half of that by new users.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from timing import format_duration, format_ratio, get_data_directory, print_table

import evenhand as eh
from evenhand.data.splits import split_interactions

FILES = {"ml-100k": "u.data", "ml-1m": "ratings.dat"}
K, NEW_FRACTION, CHAIN_LENGTH, COPY_COUNT = 20, 0.1, 3000, 10


def measure_cpu_time(function, rounds=1):
    """Return the last result of `function`, and its median CPU seconds."""
    samples = []
    for _ in range(rounds):
        start = time.process_time()
        result = function()
        samples.append(time.process_time() - start)
    return result, statistics.median(samples)


def build_frame(data, matrix):
    users, items = data.users.get_id_series, data.items.get_id_series
    return pl.DataFrame(
        {"user": users(matrix.row_indices), "item": items(matrix.indices), "rating": matrix.values}
    )


def split_ratings(data, rng):
    """Return the old rows, the new rows and the held-out likes."""
    train, test, _ = split_interactions(data.matrix, 0.2, rng)
    is_new = (rng.random(len(train)) < NEW_FRACTION / 2)[train.row_indices]
    is_new |= rng.random(len(is_new)) < (NEW_FRACTION - is_new.mean()) / (1 - is_new.mean())
    likes = test.filter_entries(data.scale.find_likes(test.values))
    parts = train.filter_entries(~is_new), train.filter_entries(is_new), likes
    return [build_frame(data, part) for part in parts]


def compute_ndcg(model, likes):
    """Return each user's nDCG@K of their own list, in a frame of user and ndcg."""
    counts = likes.group_by("user").len()
    lists = model.recommend_many({user: [user] for user in counts["user"]}, K, "average")
    hits = lists.rename({"group": "user"}).join(likes, on=("user", "item"))
    gains = hits.group_by("user").agg(dcg=(1 / (pl.col("rank") + 1).log(2)).sum())
    counts = counts.join(gains, on="user", how="left").fill_null(0)
    ideal = np.cumsum(1 / np.log2(np.arange(K) + 2))[counts["len"].clip(1, K).to_numpy() - 1]
    return counts.select("user", ndcg=pl.col("dcg") / ideal)


def compare_with_refit(spec, model, old, new, likes):
    model.update(new)  # Loads the kernels.
    updated, update_seconds = measure_cpu_time(lambda: model.update(new), rounds=5)
    refitted, refit_seconds = measure_cpu_time(lambda: eh.fit(pl.concat([old, new]), spec))
    frames = [compute_ndcg(candidate, likes) for candidate in (updated, refitted)]
    overall = [frame["ndcg"].mean() for frame in frames]
    new_users = [frame.join(old, on="user", how="anti")["ndcg"].mean() for frame in frames]
    return (
        spec,
        *(f"{value:.4f}" for value in overall),
        *(f"{actual / expected:.3f}×" for actual, expected in (overall, new_users)),
        *map(format_duration, (update_seconds, refit_seconds)),
        f"{format_ratio(refit_seconds / update_seconds)}×",
    )


def replicate_users(model, old):
    """Return a freshly loaded model with `COPY_COUNT` copies of each user."""
    offset = 10 * old["user"].max()
    copies = [old.with_columns(pl.col("user") + offset * index) for index in range(1, COPY_COUNT)]
    with tempfile.TemporaryDirectory() as directory:
        model.update(pl.concat(copies)).save(path := Path(directory, "model.evenhand"))
        return eh.load(path)


def measure_scaling(model, new):
    """Time one large update, then the start and the end of a chain of one-row updates."""
    members = model.users.ids[:3]
    model.update(new).recommend(members)
    _, batch_seconds = measure_cpu_time(lambda: model.update(new), rounds=5)
    samples = []
    for row in new.sample(CHAIN_LENGTH, seed=0).iter_slices(1):
        start = time.process_time()
        model = model.update(row)
        middle = time.process_time()
        model.recommend([*members, *{row["user"][0]}.difference(members)])
        samples.append((middle - start, time.process_time() - middle))
    first, last = np.mean(samples[:300], axis=0), np.mean(samples[-300:], axis=0)
    return map(format_duration, (batch_seconds, first[0], last[0], last[1]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_set", choices=FILES)
    parser.add_argument("models", nargs="+", metavar="SPEC")
    arguments = parser.parse_args()
    path = get_data_directory() / arguments.data_set / FILES[arguments.data_set]
    old, new, likes = split_ratings(eh.read_interactions(path), np.random.default_rng(0))
    print(f"{len(old):,} old and {len(new):,} new ratings\n")
    models = {spec: eh.fit(old, spec) for spec in arguments.models}
    print_table(
        ("Model", "nDCG", "Refit's", "Ratio", "New users", "Update", "Refit", "Speedup"),
        (compare_with_refit(spec, model, old, new, likes) for spec, model in models.items()),
    )
    model = models[arguments.models[0]]
    sizes = model, replicate_users(model, old)
    print_table(
        ("Old ratings", "All new rows", "One row", f"After {CHAIN_LENGTH:,}", "Next list"),
        ((f"{size.histories.entry_count:,}", *measure_scaling(size, new)) for size in sizes),
    )


if __name__ == "__main__":
    main()
