"""Run every speed benchmark, then list the workloads with the lowest speedups."""

import argparse
import importlib

from timing import print_measurements

SECTIONS = (
    "selection",
    "maxmin",
    "als",
    "models",
    "readers",
    "polls",
    "titles",
    "evaluation",
    "reproduce",
    "cli",
    "service",
    "rooms",
    "batches",
    "cluster",
    "large",
)
INTERFACES_SECTION = "interfaces"
SUMMARY_ROW_COUNT = 12


def compute_speedup(row):
    return row.baseline_seconds / row.seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections", nargs="*", help=f"some of {', '.join(SECTIONS)}, {INTERFACES_SECTION}"
    )
    measurements = []
    for name in parser.parse_args().sections or (*SECTIONS, INTERFACES_SECTION):
        module = importlib.import_module(name)
        print(f"## {name}\n\n{module.__doc__}\n", flush=True)
        if name == INTERFACES_SECTION:
            module.main()
        else:
            measurements += print_measurements(module.run_benchmarks())
    print("## Lowest speedups\n")
    print_measurements(
        sorted((row for row in measurements if row.baseline_seconds), key=compute_speedup)[
            :SUMMARY_ROW_COUNT
        ]
    )


if __name__ == "__main__":
    main()
