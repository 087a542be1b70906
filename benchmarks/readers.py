"""Reading ratings in each format against grouprec and pandas, and the memory of 30 million rows."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from grouprec import Dataset
from grouprec.datasets.loaders import movielens_1m
from timing import (
    Measurement,
    get_data_directory,
    measure_process,
    print_measurements,
    time_interleaved,
)

from evenhand.readers.ratings import read_interactions

LARGE_ROW_COUNT = 30_000_000
READ_SCRIPT = (
    "import sys; from evenhand.readers.ratings import read_interactions as r; r(sys.argv[1])"
)


def generate_ratings(count):
    """Generate unordered ratings with duplicates, over MovieLens 32M's user and item counts."""
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "userId": rng.integers(1, 200_000, count, dtype=np.int32),
            "movieId": rng.integers(1, 87_000, count, dtype=np.int32),
            "rating": rng.integers(1, 11, count, dtype=np.int8) / np.float32(2),
            "timestamp": rng.integers(800_000_000, 1_700_000_000, count, dtype=np.int32),
        }
    )


def measure_formats(directory):
    """The baseline reads with pandas, then indexes the users and items, as evenhand does."""
    formats = {
        "csv": (pl.DataFrame.write_csv, pd.read_csv),
        "csv.gz": (lambda table, path: table.to_pandas().to_csv(path, index=False), pd.read_csv),
        "parquet": (pl.DataFrame.write_parquet, pd.read_parquet),
        "xlsx": (pl.DataFrame.write_excel, pd.read_excel),
    }
    for file_format, (write, read) in formats.items():
        for count in (2_000, 10_000 if file_format == "xlsx" else 2_000_000):
            write(generate_ratings(count), path := directory / f"some.{file_format}")

            def read_with_baseline(path=path, read=read):
                table = read(path).rename(columns={"userId": "user", "movieId": "item"})
                return Dataset(table).user_item_csr(value="rating")

            times = time_interleaved(
                lambda path=path: read_interactions(path),
                read_with_baseline,
                rounds=5 if file_format == "csv" else 2,
            )
            yield Measurement(f"Read {count:,} ratings from {file_format}", *times, "grouprec")


def run_benchmarks():
    directory = get_data_directory() / "ml-1m"
    evenhand_seconds, baseline_seconds = time_interleaved(
        lambda: read_interactions(directory / "ratings.dat"),
        lambda: movielens_1m(directory),
        rounds=1,
    )
    yield Measurement(
        "Read ml-1m's ratings.dat", evenhand_seconds, baseline_seconds, "grouprec, through pandas"
    )

    with tempfile.TemporaryDirectory() as temporary_directory:
        yield from measure_formats(Path(temporary_directory))
        files = {
            "CSV": Path(temporary_directory, "ratings.csv"),
            "Parquet": Path(temporary_directory, "ratings.parquet"),
        }
        ratings = generate_ratings(LARGE_ROW_COUNT)
        ratings.write_csv(files["CSV"])
        ratings.write_parquet(files["Parquet"])
        del ratings
        for file_format, file in files.items():
            seconds, peak_bytes = measure_process(sys.executable, "-c", READ_SCRIPT, file)
            yield Measurement(
                f"Read {LARGE_ROW_COUNT:,} ratings from {file_format}",
                seconds,
                note=f"{peak_bytes / 1e9:.1f} GB peak",
            )


if __name__ == "__main__":
    print_measurements(run_benchmarks())
