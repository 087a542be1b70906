"""The papers' published results, and detection of their data sets."""

import csv
from importlib.resources import files

import numpy as np

from evenhand.readers.ratings import Interactions

# The papers' rule names, mapped to those in results.csv.
RULE_NAMES = {
    "AVG": "average",
    "FAI": "fai",
    "XPO": "xpo",
    "GreedyLM": "greedy-lm",
    "SPGreedy": "spgreedy",
    "GFAR": "gfar",
    "LM ranking": "least-misery",
    "Ave ranking": "average",
    "EFGreedy": "efgreedy",
    "IPAlg-Ave": "maxmin",
}

# (sum of ratings, sum of squared user counts, sum of squared item counts): invariant to the
# file's format, ids and row order.
_MOVIELENS_CHECKSUMS = {
    (3_582_313, 389_989_535, 816_406_113): "ml-1m",
    (352_986, 20_200_812, 16_807_190): "ml-100k",
}

# By (size, kind, rule), and then by metric.
type PublishedResults = dict[tuple[int, str, str], dict[str, float]]


def identify_dataset(data: Interactions) -> str | None:
    """Return ml-1m, ml-100k or kgrec if `data` matches it, with the papers' like threshold."""
    matrix, scale = data.matrix, data.scale
    if scale.low == scale.high:
        # All that the GFAR paper says of KGRec-music, to the precision that it gives.
        sizes = (len(data.items), round(len(data.users), -2), round(len(matrix.indices), -4))
        return "kgrec" if sizes == (8_640, 5_200, 750_000) else None
    if scale.kind != "ratings" or not 3 < scale.liked <= 4:
        return None
    total = float(matrix.values.sum(dtype=np.float64))
    squares = [int(counts @ counts) for counts in (matrix.row_lengths, np.bincount(matrix.indices))]
    return next(
        (name for sums, name in _MOVIELENS_CHECKSUMS.items() if sums == (total, *squares)), None
    )


def load_published_results(paper: str, name: str | None) -> PublishedResults:
    """Load the results of `paper` on the data set `name`; empty if there are none."""
    text = (files(__package__) / "data" / f"{paper}.csv").read_text(encoding="utf-8")
    results: PublishedResults = {}
    for row in csv.DictReader(text.splitlines()):
        if row.pop("dataset") == name:
            key = (int(row.pop("size")), row.pop("kind"), RULE_NAMES[row.pop("rule")])
            results[key] = {metric: float(value) for metric, value in row.items()}
    return results


def compute_deviation(metric: str, actual: float, published: float) -> float:
    """Return `actual` minus `published`: absolute for zRecall, otherwise relative."""
    return actual - published if metric == "zrecall" else actual / published - 1


def get_tolerance(metric: str) -> float:
    """Return the maximum deviation of a match. At size 8, min is rarely above 0, so noisy."""
    if metric == "zrecall":
        return 0.02
    return 0.08 if metric.endswith("_mean") else 0.30
