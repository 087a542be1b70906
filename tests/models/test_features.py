"""The calibration feature kernels, compared with numpy."""

import numpy as np
import pytest

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.models.features import _normalize_scores
from evenhand.models.sparse import compute_item_stats


def generate_ratings(rng, users, items):
    table = rng.integers(1, 6, (users, items)) * (rng.random((users, items)) < 0.3)
    pairs = table.nonzero()
    return table, InteractionMatrix.from_pairs(*pairs, table[pairs], table.shape)


def test_item_stats_match_numpy():
    table, matrix = generate_ratings(np.random.default_rng(0), 40, 25)
    expected = [(table > 0).sum(axis=0), (table >= 4).sum(axis=0), table.sum(axis=0)]
    np.testing.assert_array_equal(
        compute_item_stats(matrix, RatingScale("ratings", 1, 5, 4)), expected
    )


@pytest.mark.parametrize("size", [1, 7, 300, 3000])
@pytest.mark.parametrize("zero_fraction", [0, 0.99, 1])
def test_spread_is_mean_of_top_unseen_scores(size, zero_fraction):
    rng = np.random.default_rng(size)
    table, matrix = generate_ratings(rng, 5, size)
    scores = rng.random(table.shape, np.float32) * (rng.random(table.shape) >= zero_fraction)
    centres, out = scores.mean(axis=1), np.zeros((5, 1, size), np.float32)
    spreads = _normalize_scores(scores, centres, matrix.indptr, matrix.indices, out, 0)
    centred = scores - centres[:, None]
    top_scores = np.sort(np.where(table > 0, 0, centred))[:, -min(30, -(-size // 10)) :]
    np.testing.assert_allclose(spreads, top_scores.mean(axis=1).clip(1e-30), rtol=1e-5)
    scaled = (centred / spreads[:, None]).clip(-4, 4)
    np.testing.assert_allclose(out[:, 0], scaled / np.sqrt(abs(scaled) + 0.1), rtol=1e-5)
