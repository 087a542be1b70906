"""`evenhand batch` as a whole process, from Parquet to Parquet, against a loop over grouprec."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from grouprec import aggregators
from selection import K, compute_movielens_scores, sample_groups
from timing import (
    EVENHAND,
    Measurement,
    format_megabytes,
    get_data_directory,
    measure_process,
    print_measurements,
    time_interleaved,
)

import evenhand as eh

GROUP_SIZE = 8


def write_groups(path, ids, count, shuffled=False):
    """Write `count` groups, sampled uniformly from `ids`, to a Parquet file."""
    members = sample_groups(len(ids), count, GROUP_SIZE)
    groups = np.repeat(np.arange(len(members), dtype=np.int32), GROUP_SIZE)
    table = pl.DataFrame({"group": groups, "member": ids.gather(members.ravel())})
    (table.sample(fraction=1, shuffle=True, seed=0) if shuffled else table).write_parquet(path)


def save_movielens_model(path):
    """Save `als` on ml-1m, and return its users."""
    recommender = eh.fit(get_data_directory() / "ml-1m" / "ratings.dat", model="als")
    recommender.save(path)
    return recommender.users.series


def measure_batch(model, groups, name="lists.parquet"):
    """Run `evenhand batch`, and return its seconds and peak bytes."""
    output = groups.with_name(name)
    return measure_process(
        EVENHAND, "batch", model, groups, "-o", output, "-k", K, "--rule", "gfar"
    )


def time_baseline():
    """Return grouprec's seconds per group, on precomputed scores and without I/O."""
    scores, baseline = compute_movielens_scores(), aggregators.get("GFAR")
    groups = sample_groups(len(scores), 100, GROUP_SIZE)
    (seconds,) = time_interleaved(
        lambda: [baseline.aggregate(scores[group], K) for group in groups], rounds=3
    )
    return seconds / len(groups)


def run_benchmarks(count=1_000_000):
    with tempfile.TemporaryDirectory() as temporary_directory:
        model, groups = (
            Path(temporary_directory, "films.evenhand"),
            Path(temporary_directory, "groups.parquet"),
        )
        users = save_movielens_model(model)
        write_groups(groups, users, 10_000)
        measure_batch(model, groups)  # Warm up the JIT cache.

        def compare_with_first(workload, seconds, peak_bytes):
            ratios = (
                f"{seconds / first_seconds:.1f}× the time and "
                f"{peak_bytes / first_peak:.2f}× the memory"
            )
            return Measurement(
                workload, seconds, note=f"{format_megabytes(peak_bytes)} peak; {ratios}"
            )

        write_groups(groups, users, count)
        first_seconds, first_peak = sorted(measure_batch(model, groups) for _ in range(3))[1]
        workload = f"`evenhand batch`, {count:,} groups of {GROUP_SIZE}, `gfar` on `als`, ml-1m"
        note = f"{format_megabytes(first_peak)} peak; the baseline is timed on 100 groups"
        yield Measurement(workload, first_seconds, time_baseline() * count, "GFAR", note)

        pl.read_parquet(groups).write_csv(csv_path := groups.with_suffix(".csv"))
        yield compare_with_first(
            "The same, from CSV to CSV", *measure_batch(model, csv_path, "lists.csv")
        )
        write_groups(groups, users, count, shuffled=True)
        yield compare_with_first("The same, with the rows shuffled", *measure_batch(model, groups))
        write_groups(groups, users, 4 * count)
        yield compare_with_first("Four times the groups", *measure_batch(model, groups))


if __name__ == "__main__":
    print_measurements(run_benchmarks(*map(int, sys.argv[1:])))
