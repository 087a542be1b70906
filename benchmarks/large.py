"""`fit` with the defaults, `recommend` and `batch`, each as a whole process, on generated data."""

import argparse
import tempfile
from pathlib import Path

import polars as pl
from als import generate_long_tail_ratings
from batches import GROUP_SIZE, K, write_groups
from timing import EVENHAND, Measurement, format_megabytes, measure_process, print_measurements


def write_ratings(path, users, items):
    """Write generated ratings to a Parquet file, and return their count."""
    interactions = generate_long_tail_ratings(users, items)
    columns = {
        "user": interactions.row_indices,
        "item": interactions.indices,
        "rating": interactions.values,
    }
    pl.DataFrame(columns).write_parquet(path)
    return len(interactions.indices)


def run_benchmarks(scale=1.0, groups=20_000, output_directory=None):
    users, items = round(scale * 10_000) * 100, round(scale * 100_000)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(output_directory or temporary_directory)
        ratings, model = directory / "ratings.parquet", directory / "large.evenhand"
        groups_path, lists = directory / "groups.parquet", directory / "lists.parquet"
        count = write_ratings(ratings, users, items)
        write_groups(groups_path, pl.int_range(users, eager=True), groups)

        seconds, peak_bytes = measure_process(EVENHAND, "fit", ratings, "-o", model)
        workload = f"`evenhand fit`, {users:,} users × {items:,} items, {count:,} ratings"
        note = f"{format_megabytes(peak_bytes)} peak"
        yield Measurement(
            workload, seconds, note=f"{note}; the file has {format_megabytes(model.stat().st_size)}"
        )

        recommend = EVENHAND, "recommend", model, "--members", "0,1,2,3"
        measure_process(*recommend)  # Warm up the JIT cache.
        seconds, peak_bytes = measure_process(*recommend)
        yield Measurement(
            "`evenhand recommend`, 4 members", seconds, note=f"{format_megabytes(peak_bytes)} peak"
        )

        seconds, peak_bytes = measure_process(
            EVENHAND, "batch", model, groups_path, "-o", lists, "-k", K
        )
        note = f"{format_megabytes(peak_bytes)} peak; {groups / seconds:,.0f} groups a second"
        yield Measurement(
            f"`evenhand batch`, {groups:,} groups of {GROUP_SIZE}", seconds, note=note
        )

        seconds, peak_bytes = measure_process(
            EVENHAND, "fit", ratings, "--model", "als", "-o", model
        )
        yield Measurement(
            "`evenhand fit --model als`", seconds, note=f"{format_megabytes(peak_bytes)} peak"
        )
        write_groups(groups_path, pl.int_range(users, eager=True), als_group_count := groups // 4)
        seconds, peak_bytes = measure_process(
            EVENHAND, "batch", model, groups_path, "-o", lists, "-k", K
        )
        note = (
            f"{format_megabytes(peak_bytes)} peak; {als_group_count / seconds:,.0f} groups a second"
        )
        yield Measurement(
            f"`evenhand batch` on it, {als_group_count:,} groups of {GROUP_SIZE}",
            seconds,
            note=note,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--scale", type=float, default=1, help="fraction of the users and the items"
    )
    parser.add_argument("--groups", type=int, default=20_000, help="how many groups `batch` gets")
    parser.add_argument("--output-directory", help="keep the generated files in this directory")
    print_measurements(run_benchmarks(**vars(parser.parse_args())))
