import numpy as np
import pytest
from models.samples import (
    build_matrix,
    fit_model,
    generate_clustered_ratings,
    infer_scale,
    score_known_users,
    score_new_users,
)

from evenhand.data.interaction_matrix import RatingScale
from evenhand.models import Ease
from evenhand.models.sparse import compute_preferences

TABLE = generate_clustered_ratings(90, 70)
MATRIX = build_matrix(TABLE)


def test_ease_matches_per_item_ridge_regression():
    preferences = np.zeros(TABLE.shape)
    preferences[MATRIX.row_indices, MATRIX.indices] = compute_preferences(
        MATRIX, infer_scale(MATRIX)
    ).values
    weights = MATRIX.row_lengths**-0.5 / np.mean(MATRIX.row_lengths**-0.5)
    expected = np.empty(TABLE.shape)
    for item in range(TABLE.shape[1]):
        others = np.delete(preferences, item, axis=1)
        gram = others.T * weights @ others + 20 * np.eye(others.shape[1])
        expected[:, item] = others @ np.linalg.solve(
            gram, others.T * weights @ preferences[:, item]
        )
    scores = score_known_users(fit_model(Ease(regularization=20), MATRIX), MATRIX)
    assert scores == pytest.approx(expected, abs=1e-4)


def test_ease_restricts_to_most_frequent_items():
    scorer = fit_model(Ease(items=10), MATRIX)
    scored = np.flatnonzero(score_known_users(scorer, MATRIX).any(axis=0))
    counts = np.bincount(MATRIX.indices)
    assert len(scored) == 10
    assert counts[scored].min() >= np.delete(counts, scored).max()
    assert "10 most used" in scorer.notes[0]


def test_low_rating_lowers_scores_of_similar_items():
    guests = np.full((2, 70), np.nan)
    guests[:, 0] = 5, 1
    high_rating_score, low_rating_score = score_new_users(
        fit_model(Ease(), MATRIX), build_matrix(guests)
    )[:, 2::2].mean(axis=1)
    assert low_rating_score < 0 < high_rating_score


def test_preferences_interpolate_and_clip_ratings():
    preferences = compute_preferences(
        build_matrix([[1, 2, 3, 4, 5, 7]]), RatingScale("ratings", 1, 5, 4)
    ).values
    assert preferences == pytest.approx([-0.5, 0, 0.5, 1, 1.3, 1.3])
