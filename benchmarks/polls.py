"""Reading polls: a large one of 300 responses × 30 items, then 10 and 100 times the responses."""

import numpy as np
from timing import Measurement, print_measurements, time_interleaved

from evenhand.data.tables.table import Upload
from evenhand.readers.scores.loading import read_scores

ITEMS = [f"Film {index}" for index in range(1, 31)]


def generate_google_grid(count, rng):
    header = ",".join(["Timestamp,Name", *(f"What shall we see? [{item}]" for item in ITEMS)])
    answers = rng.choice(["Yes", "Maybe", "No"], (count, len(ITEMS)))
    respondents = rng.integers(0, 5 * count, count)  # Includes duplicate respondents.
    rows = (
        f"2026/03/01 9:{respondent % 60:02}:00 AM GMT+1,Person {respondent},{','.join(row)}"
        for respondent, row in zip(respondents, answers, strict=True)
    )
    return "\n".join([header, *rows])


def generate_microsoft_ranking(count, rng):
    rows = (
        f"{index},3/14/26 9:00:00,3/14/26 9:01:00,anonymous,,{';'.join(rng.permutation(ITEMS))};"
        for index in range(count)
    )
    return "\n".join(["ID,Start time,Completion time,Email,Name,Films", *rows])


def generate_preflib_orders(count, rng):
    names = (f"# ALTERNATIVE NAME {index}: {item}" for index, item in enumerate(ITEMS, 1))
    orders = (rng.permutation(len(ITEMS)) + 1 for _ in range(count))
    return "\n".join([*names, *(f"1: {','.join(map(str, order))}" for order in orders)])


def run_benchmarks():
    generators = {
        "a Google grid": generate_google_grid,
        "a Microsoft ranking": generate_microsoft_ranking,
        "PrefLib orders": generate_preflib_orders,
    }
    for label, generate in generators.items():
        for count in (300, 3_000, 30_000):
            file = Upload(generate(count, np.random.default_rng(0)).encode())
            (seconds,) = time_interleaved(lambda file=file: read_scores(file), rounds=3)
            yield Measurement(f"Read {label}, {count:,} responses × {len(ITEMS)} items", seconds)


if __name__ == "__main__":
    print_measurements(run_benchmarks())
