import numpy as np
import pytest
from models.samples import build_matrix, fit_model, infer_scale, score_known_users
from numpy.testing import assert_allclose

from evenhand.models import Knn
from evenhand.models.sparse import compute_preferences


@pytest.mark.parametrize(("density", "neighbours"), [(0.4, 1), (0.4, 7), (0.4, 900), (0.02, 3)])
def test_knn_matches_dense_cosine_similarity(density, neighbours):
    rng = np.random.default_rng(0)
    table = np.where(rng.random((150, 200)) < density, rng.uniform(1, 5, (150, 200)), np.nan)
    matrix = build_matrix(table)
    preferences = np.zeros(table.shape)
    preferences[matrix.row_indices, matrix.indices] = compute_preferences(
        matrix, infer_scale(matrix)
    ).values
    norms = np.linalg.norm(preferences, axis=0)
    similarity = (preferences.T @ preferences / (np.outer(norms, norms) + 2)).clip(0)
    np.fill_diagonal(similarity, 0)
    similarity[similarity < np.sort(similarity)[:, [-min(neighbours, 200)]]] = 0

    scorer = fit_model(Knn(neighbours=neighbours, shrinkage=2), matrix)
    assert_allclose(score_known_users(scorer, matrix), preferences @ similarity, atol=1e-4)
    sources, targets = np.arange(200)[::-1], np.array([7, 0, 150])
    assert_allclose(
        scorer.compute_affinities(sources, targets), similarity[::-1, targets], atol=1e-6
    )


def test_load_scorer_rejects_neighbour_out_of_range():
    matrix = build_matrix([[5, 4], [4, 5]])
    arrays = fit_model(Knn(), matrix).get_arrays()
    with pytest.raises(ValueError, match="out of range"):
        Knn().load_scorer({**arrays, "neighbours": arrays["neighbours"] + 2}, matrix, None)
