"""The papers' experiments in full, each as a whole process with no checkpoints."""

import tempfile

from timing import (
    EVENHAND,
    Measurement,
    format_megabytes,
    get_data_directory,
    measure_process,
    print_measurements,
)

RUNS = (("gfar", "ml-1m", "ratings.dat"), ("owa", "ml-100k", "u.data"))


def run_benchmarks():
    for paper, name, file in RUNS:
        ratings = get_data_directory() / name / file
        with tempfile.TemporaryDirectory() as directory:
            seconds, peak_bytes = measure_process(
                EVENHAND, "reproduce", paper, ratings, "-o", directory
            )
        workload = f"`evenhand reproduce {paper}` on {name}"
        yield Measurement(workload, seconds, note=f"{format_megabytes(peak_bytes)} peak")


if __name__ == "__main__":
    print_measurements(run_benchmarks())
