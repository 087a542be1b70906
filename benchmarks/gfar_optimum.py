"""How close greedy `gfar` comes to the optimum of its paper's Eq. 7, found by brute force."""

from itertools import combinations

import numpy as np
from selection import compute_movielens_scores, sample_groups
from timing import print_table

import evenhand as eh

GROUP_COUNT = 200


def compute_probabilities(scores, depth):
    """Return Eq. 1's probabilities for untied scores, and the columns where any is non-zero."""
    ranks = 1 + np.argsort(np.argsort(-scores, axis=1), axis=1)
    points = np.maximum(0, depth - ranks)
    return points / points.sum(axis=1, keepdims=True), np.flatnonzero(points.any(axis=0))


def compute_objective(p, lists):
    """Eq. 3 for each list. Eq. 6 telescopes to it, so the order within a list does not count."""
    return (1 - (1 - p[:, lists]).prod(axis=2)).sum(axis=0)


def compute_approximation_ratio(scores, k, depth):
    p, candidates = compute_probabilities(scores, depth)
    all_lists = np.array(list(combinations(candidates, min(k, len(candidates)))))
    greedy = eh.select(scores, k, f"gfar:depth={depth}").items
    return compute_objective(p, [greedy])[0] / compute_objective(p, all_lists).max()


def iterate_scenarios():
    rng = np.random.default_rng(0)
    for members, k in [(3, 3), (8, 3), (3, 5), (8, 5)]:
        yield "random, 15 items", members, k, k, rng.random((GROUP_COUNT, members, 15))
    scores = compute_movielens_scores()
    for members, k, depth in [(3, 3, 3), (8, 3, 3), (3, 5, 5), (8, 5, 5), (4, 3, 20)]:
        groups = sample_groups(len(scores), GROUP_COUNT, members)
        yield "`als`, MovieLens 1M", members, k, depth, scores[groups]


def iterate_table_rows():
    for *cells, k, depth, tables in iterate_scenarios():
        ratios = np.array([compute_approximation_ratio(table, k, depth) for table in tables])
        optimal_fraction = (ratios > 1 - 1e-9).mean()
        yield (
            *cells,
            k,
            depth,
            f"{optimal_fraction:.1%}",
            f"{ratios.mean():.2%}",
            f"{ratios.min():.1%}",
        )


if __name__ == "__main__":
    header = "Scores", "Members", "k", "`depth`", "Optimal", "Mean", "Worst"
    print_table(header, iterate_table_rows())
