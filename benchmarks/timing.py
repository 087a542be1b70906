"""Shared benchmark utilities: the data directory, timers and Markdown output."""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from evenhand.utils.kernels.dispatch import disable_interpreter


def get_data_directory():
    directory = os.environ.get("EVENHAND_DATA")
    if not directory:
        sys.exit("Set EVENHAND_DATA to the directory that contains ml-1m and the other data sets.")
    return Path(directory).resolve()


def time_call(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def time_interleaved(*functions, rounds=7, min_seconds=0.05):
    """Return each function's median warm seconds per call, interleaved to spread the noise."""
    disable_interpreter()  # With an empty kernel cache, one call would not reach the warm state.
    for function in functions:
        function()
    repeat_counts = [max(1, int(min_seconds / time_call(function))) for function in functions]
    times = [[] for _ in functions]
    for _ in range(rounds):
        for function, count, samples in zip(functions, repeat_counts, times, strict=True):
            start = time.perf_counter()
            for _ in range(count):
                function()
            samples.append((time.perf_counter() - start) / count)
    return [statistics.median(samples) for samples in times]


def measure_process(*command):
    """Run `command`, and return its wall time in seconds and its peak RSS in bytes."""
    # A child inherits its parent's peak RSS, so start it from a small launcher process.
    launcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter(); "
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    with tempfile.TemporaryFile("w+") as errors:
        completed = subprocess.run(
            [sys.executable, "-c", launcher, *map(str, command)],
            stdout=subprocess.PIPE,
            stderr=errors,
        )
        if completed.returncode:
            errors.seek(0)
            sys.exit(errors.read())
    seconds, peak_bytes = completed.stdout.split()
    return float(seconds), int(peak_bytes) * (1 if sys.platform == "darwin" else 1024)


EVENHAND = Path(sys.executable).with_name("evenhand")


@dataclass
class Measurement:
    workload: str
    seconds: float
    baseline_seconds: float | None = None
    baseline_name: str = ""
    note: str = ""


def format_duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            return f"{seconds / size:.3g} {unit}"


def format_ratio(ratio):
    return f"{ratio:,.{2 if ratio < 1 else 1 if ratio < 100 else 0}f}"


def format_megabytes(count):
    return f"{count / 1e6:,.0f} MB"


def print_table(header, rows):
    """Print a Markdown table, a row at a time."""
    for cells in itertools.chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
    print()


def format_cells(row):
    baseline = (
        f"{row.baseline_name} {format_duration(row.baseline_seconds)}"
        if row.baseline_seconds
        else ""
    )
    ratio = f"{format_ratio(row.baseline_seconds / row.seconds)}×" if row.baseline_seconds else ""
    return row.workload, format_duration(row.seconds), baseline, ratio, row.note


def print_measurements(rows):
    """Print each measurement as it completes, and return them all."""
    printed_rows, returned_rows = itertools.tee(rows)
    print_table(
        ("Workload", "Time", "Baseline", "Speedup", "Note"), map(format_cells, printed_rows)
    )
    return list(returned_rows)
