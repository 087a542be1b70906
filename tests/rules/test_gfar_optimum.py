"""Greedy `gfar` against the best of all ordered lists, by the paper's Eq. 4 to 7."""

import math
from itertools import permutations

import numpy as np
import pytest

import evenhand as eh


def compute_fairness(probabilities, items):
    miss_probability, total = np.ones(len(probabilities)), 0.0
    for item in items:
        total += miss_probability @ probabilities[:, item]
        miss_probability *= 1 - probabilities[:, item]
    return total


def test_gfar_meets_approximation_bound_but_is_not_always_optimal():
    rng, ratios = np.random.default_rng(0), []
    for _ in range(200):
        member_count, k, depth = rng.integers(2, [9, 4, 6]).tolist()
        ranks = np.array([rng.permutation(6) + 1 for _ in range(member_count)])
        probabilities = np.maximum(0, depth - ranks) / math.comb(depth, 2)
        result = eh.select(-ranks, k, f"gfar:depth={depth}")
        assert result.facts["fair"] == pytest.approx(compute_fairness(probabilities, result.items))
        best = max(compute_fairness(probabilities, items) for items in permutations(range(6), k))
        ratios.append(result.facts["fair"] / best)
    assert 1 - 1 / math.e <= min(ratios) < 1 - 1e-6
    assert max(ratios) == pytest.approx(1)
