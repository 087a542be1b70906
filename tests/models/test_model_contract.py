"""Contract tests, which run on every registered model."""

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
from numpy.testing import assert_array_equal

from evenhand.data.model_file import read_model_file, write_model_file
from evenhand.models import MODELS

TABLE = generate_clustered_ratings()
MATRIX = build_matrix(TABLE)


@pytest.fixture(scope="module", params=list(MODELS), ids=lambda model: model.name)
def model(request):
    return request.param()


@pytest.fixture(scope="module")
def scorer(model):
    return fit_model(model, MATRIX)


def compute_cluster_precision(scores, table):
    """Return the fraction of each user's top five unseen items that are in their own cluster."""
    top = np.argsort(-np.where(np.isnan(table), scores, -np.inf), axis=1)[:, :5]
    return np.mean(top % 2 == np.arange(len(table))[:, None] % 2)


def test_model_has_summary_and_round_trips_spec(model):
    assert model.summary
    assert MODELS.get(str(model)) == model
    assert all(option.about for option in model.list_options())


def test_scores_are_new_float32_array(scorer):
    first = score_known_users(scorer, MATRIX)
    assert (first.shape, first.dtype) == (TABLE.shape, np.float32)
    expected = first.copy()
    first[:] = np.nan
    assert_array_equal(score_known_users(scorer, MATRIX), expected)


def test_empty_batch_gives_empty_scores(scorer):
    no_users = np.arange(0)
    assert scorer.score_items(MATRIX.select_rows(no_users), no_users).shape == (0, TABLE.shape[1])


@pytest.mark.parametrize(
    ("kind", "unit"), [("ratings", 1), ("ratings", 1e-20), ("ratings", 1e20), ("plays", 1)]
)
def test_model_recovers_clusters_for_known_and_new_users(model, kind, unit):
    table, guests = (
        generate_clustered_ratings(200, 400) * unit,
        generate_clustered_ratings(20, 400, seed=1) * unit,
    )
    matrix = build_matrix(table)
    scorer = fit_model(model, matrix, kind)
    precisions = (
        compute_cluster_precision(score_known_users(scorer, matrix), table),
        compute_cluster_precision(score_new_users(scorer, build_matrix(guests)), guests),
    )
    assert max(precisions) < 0.7 if model.name == "popular" else min(precisions) > 0.9


def test_scores_are_independent_of_batch(scorer):
    rows = np.arange(len(MATRIX))
    users = np.where(rows % 3 == 0, -1, rows)
    expected = scorer.score_items(MATRIX, users)
    for size in (1, 2, 3, 4, 5, 7, 33, 300):
        batch = np.random.default_rng(size).choice(rows, size)
        assert_array_equal(
            scorer.score_items(MATRIX.select_rows(batch), users[batch]), expected[batch]
        )


def test_fit_is_independent_of_thread_count(model, monkeypatch):
    matrix = build_matrix(generate_clustered_ratings(700, 200))
    results = []
    for threads in ("1", "3"):
        monkeypatch.setenv("EVENHAND_THREADS", threads)
        results.append(score_known_users(fit_model(model, matrix, seed=5), matrix))
    assert_array_equal(*results)


def test_saved_model_gives_identical_scores(model, scorer, tmp_path):
    write_model_file(tmp_path / "model", scorer.get_arrays(), {}, {})
    arrays = read_model_file(tmp_path / "model").arrays
    restored = model.load_scorer(arrays, MATRIX, infer_scale(MATRIX))
    assert_array_equal(score_known_users(restored, MATRIX), score_known_users(scorer, MATRIX))
    assert_array_equal(score_new_users(restored, MATRIX), score_new_users(scorer, MATRIX))


def test_load_scorer_rejects_missing_or_truncated_arrays(model, scorer):
    arrays = dict(scorer.get_arrays())
    for name, array in arrays.items():
        incomplete = {other: value for other, value in arrays.items() if other != name}
        for invalid in (incomplete, {**arrays, name: array[:-1]}):
            with pytest.raises((KeyError, ValueError)):
                model.load_scorer(invalid, MATRIX, infer_scale(MATRIX))


def test_fit_reports_monotonic_progress_and_preserves_input(model):
    matrix, fractions = build_matrix(TABLE), []
    model.fit(matrix, infer_scale(matrix), 0, fractions.append)
    assert fractions == sorted(fractions)
    assert fractions[0] >= 0
    assert fractions[-1] == 1
    for name in ("indptr", "indices", "values"):
        assert_array_equal(getattr(matrix, name), getattr(MATRIX, name))


EDGE_CASES = {
    "one rating": [[5]],
    "one user": [[5, 1, np.nan]],
    "one item": [[5], [1], [np.nan]],
    "empty rows and columns": np.pad(TABLE[:9, :7], 2, constant_values=np.nan),
    "identical rows": np.full((300, 6), 3),
    "all zero": TABLE * 0,
    "negative": TABLE - 3,
    "all negative": -TABLE,
    "largest": TABLE * 6e37,
    "smallest": TABLE * 1e-44,
    "mixed magnitudes": TABLE * 10.0 ** np.random.default_rng(0).integers(-37, 37, TABLE.shape),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("table", EDGE_CASES.values(), ids=EDGE_CASES)
def test_edge_cases_give_finite_scores(model, table):
    matrix = build_matrix(table)
    scorer = fit_model(model, matrix)
    guests = np.repeat([[np.nan], [0], [3e38], [-3e38], [1e-40]], matrix.item_count, axis=1)
    assert np.isfinite(score_known_users(scorer, matrix)).all()
    assert np.isfinite(score_new_users(scorer, matrix)).all()
    assert np.isfinite(score_new_users(scorer, build_matrix(guests))).all()
