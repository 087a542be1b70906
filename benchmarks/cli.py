"""Each command as a whole process, on a small input and a large one."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from timing import (
    EVENHAND,
    Measurement,
    format_megabytes,
    get_data_directory,
    measure_process,
    print_measurements,
    time_call,
    time_interleaved,
)

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


def make_runner(*command):
    return lambda: subprocess.run(command, check=True, capture_output=True)


def run_with_empty_cache(*command):
    """Run `command` as if it had just been installed."""
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory}
        subprocess.run(command, check=True, capture_output=True, env=environment)


def iterate_commands(directory):
    """Yield each command's label and arguments. Later commands read earlier ones' output."""
    movielens_directory, table, ledger = (
        get_data_directory() / "ml-1m",
        directory / "wide.csv",
        directory / "ledger.json",
    )
    scores = pl.DataFrame(np.random.default_rng(3).integers(1, 6, (20_000, 50)))
    scores.with_row_index("item").write_csv(table)
    yield "`rules`", ["rules"]
    yield "`demo`", ["demo"]
    yield "`pick`, 50 × 20,000", ["pick", table, "-k", 50]
    ledger_command = ["pick", EXAMPLES / "film-night.csv", "--seen", "allow", "--ledger", ledger]
    yield "`pick` with a ledger", [*ledger_command, "--chose", "Signal from Kelvara"]
    yield "`ledger show`", ["ledger", "show", ledger]
    for size, ratings, items, members in (
        ("33 ratings", EXAMPLES / "ratings.csv", EXAMPLES / "films.csv", "ann,dee"),
        (
            "ml-1m",
            movielens_directory / "ratings.dat",
            movielens_directory / "movies.dat",
            "1,2,3,4,5,6,7,8",
        ),
    ):
        model, export = directory / "films.evenhand", EXAMPLES / "ida.zip"
        for name, *arguments in (
            ("fit", ratings, "--items", items, "--model", "als", "-o", model),
            ("recommend", model, "--members", members),
            ("match", model, export),
            ("groups", ratings, "--kind", "random", "--size", 2, "-n", 10),
        ):
            yield f"`{name}`, {size}", [name, *arguments]


def run_benchmarks():
    pick_seconds, help_seconds, import_seconds = time_interleaved(
        lambda: run_with_empty_cache(EVENHAND, "pick", EXAMPLES / "film-night.csv", "-k", "3"),
        make_runner(EVENHAND, "--help"),
        make_runner(sys.executable, "-c", "import numba, polars"),
        rounds=3,
    )
    yield Measurement(
        "The first `pick` of a small table",
        pick_seconds,
        import_seconds,
        "importing numba and polars",
    )
    yield Measurement("`--help`", help_seconds)
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name, arguments in iterate_commands(Path(temporary_directory)):
            seconds, peak_bytes = min(measure_process(EVENHAND, *arguments) for _ in range(2))
            yield Measurement(name, seconds, note=format_megabytes(peak_bytes))
        ratings = get_data_directory() / "ml-100k" / "u.data"
        seconds, peak_bytes = measure_process(
            EVENHAND, "evaluate", ratings, "-o", Path(temporary_directory, "report")
        )
        yield Measurement("`evaluate`, ml-100k", seconds, note=format_megabytes(peak_bytes))
    yield Measurement("The first `demo`", time_call(lambda: run_with_empty_cache(EVENHAND, "demo")))


if __name__ == "__main__":
    print_measurements(run_benchmarks())
