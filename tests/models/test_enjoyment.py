"""The enjoyment model: its kernel, its calibration, its storage and degenerate data."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from tastes import ITEM_COUNT, USER_COUNT, build_rating_frame, fit_taste_model, generate_ratings

import evenhand as eh
from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.data.model_file import read_model_file, write_model_file
from evenhand.guests.scoring import score_group
from evenhand.models import sparse
from evenhand.models.enjoyment import user_states
from evenhand.models.enjoyment.posterior import build_regressors, solve_posteriors
from evenhand.models.enjoyment.training import fit_enjoyment_model
from evenhand.models.simd import LANES

COLUMNS = ("rating", "p_like", "p_dislike")


def predict_all(model):
    frame = model.predict(range(USER_COUNT), range(ITEM_COUNT))
    return [frame[name].to_numpy().reshape(USER_COUNT, ITEM_COUNT) for name in COLUMNS]


def test_posteriors_match_dense_linear_algebra():
    rng = np.random.default_rng(0)
    rows = [{item: rng.normal() for item in range(length)} for length in (0, 1, 5, 60)]
    matrix, noise_variance = InteractionMatrix.from_dicts(rows, 60), 0.7
    regressors = build_regressors(*rng.uniform(0, 0.3, (2, 60, LANES)).astype(np.float32))
    prior_means, root = rng.normal(size=(4, LANES)), rng.normal(size=(LANES, LANES))
    precision = root @ root.T / LANES + np.eye(LANES)
    actual = solve_posteriors(matrix, regressors, prior_means, precision, noise_variance)
    for row, ratings in enumerate(rows):
        design, variances, biases = (array[: len(ratings)].astype(float) for array in regressors)
        targets = np.array([*ratings.values()]) - biases
        gram = design.T @ design + np.diag(variances.sum(axis=0))
        covariance = np.linalg.inv(precision + gram / noise_variance)
        mean = covariance @ (precision @ prior_means[row] + design.T @ targets / noise_variance)
        uncertainty = np.trace(gram @ covariance) + variances.sum(axis=0) @ mean**2
        residuals = actual.residuals[matrix.indptr[row] : matrix.indptr[row + 1]]
        np.testing.assert_allclose(actual.means[row], mean, atol=1e-4)
        np.testing.assert_allclose(actual.variances[row], covariance.diagonal(), atol=1e-4)
        np.testing.assert_allclose(residuals, targets - design @ mean, atol=1e-4)
        assert actual.uncertainties[row] == pytest.approx(uncertainty, abs=1e-3)
    np.testing.assert_allclose(actual.last_covariance, covariance, atol=1e-4)


def test_predictions_are_accurate_and_calibrated_on_unobserved_ratings():
    ratings, is_observed = generate_ratings()
    rating, p_like, p_dislike = (array[~is_observed] for array in predict_all(fit_taste_model()))
    actual = ratings[~is_observed]
    assert np.sqrt(np.mean((rating - actual) ** 2)) < 0.75 * actual.std()
    assert (p_like + p_dislike).max() <= 1
    for probabilities, outcomes in ((p_like, actual >= 4), (p_dislike, actual <= 2)):
        for indices in np.array_split(probabilities.argsort(), 8):
            assert probabilities[indices].mean() == pytest.approx(
                outcomes[indices].mean(), abs=0.05
            )


def test_short_history_gives_less_extreme_probabilities():
    model, ratings = fit_taste_model(), generate_ratings()[0]
    confidences = []
    for length in (1, 6, 40):
        guests = {f"g{user}": dict(enumerate(ratings[user, :length])) for user in range(60)}
        p_like = model.predict([], range(40, ITEM_COUNT), guests)["p_like"].to_numpy()
        confidences.append(np.abs(p_like - 0.5).mean())
    assert np.diff(confidences).min() > 0.02


def test_predictions_are_independent_of_batch_and_block_size(monkeypatch):
    model = fit_taste_model()
    expected = predict_all(model)
    single = model.predict([7], [90, 3])
    monkeypatch.setattr(sparse, "_CELLS_PER_TASK", 1)
    np.testing.assert_array_equal(predict_all(model), expected)
    np.testing.assert_array_equal(single[COLUMNS], np.array(expected)[:, 7, [90, 3]].T)


def test_fit_is_independent_of_thread_count(monkeypatch):
    data, fits = eh.read_interactions(build_rating_frame().head(1500)), []
    for thread_count in ("1", "3"):
        monkeypatch.setenv("EVENHAND_THREADS", thread_count)
        fits.append(fit_enjoyment_model(data.matrix, data.scale, 0)[0].get_arrays())
    np.testing.assert_equal(*fits)


def test_saved_model_predicts_identically_and_rejects_inconsistent_arrays(tmp_path):
    fit_taste_model().save(path := tmp_path / "model.evenhand")
    np.testing.assert_array_equal(predict_all(eh.load(path)), predict_all(fit_taste_model()))
    stored = read_model_file(path)
    names = [name for name in stored.arrays if name.startswith("enjoyment.")]
    assert names
    for name in names:
        others = {key: array for key, array in stored.arrays.items() if key != name}
        truncated = others | {name: stored.arrays[name][..., :-1].copy()}
        # A model with no item features has no coefficients.
        for arrays in (
            [truncated] if name.endswith(".content_coefficients") else [others, truncated]
        ):
            write_model_file(path, arrays, stored.tables, stored.metadata)
            with pytest.raises(eh.EvenhandError, match="fit the model again"):
                eh.load(path)


def build_noise_frame(transform=lambda stars: stars, column="rating"):
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((100, 60)) < 0.25)
    values = transform(rng.integers(1, 6, len(users)))
    return pl.DataFrame({"user": users, "item": items, column: values})


def build_single_dislikes_frame():
    """Return likes, plus dislikes that cannot be held out: each is its user's only rating."""
    dislikes = pl.DataFrame({"user": range(100, 160), "item": range(60), "rating": [1] * 60})
    return pl.concat([build_noise_frame(lambda stars: stars * 0 + 5), dislikes])


def fit_and_predict(frame):
    data = eh.read_interactions(frame)
    model, notes = fit_enjoyment_model(data.matrix, data.scale, 0)
    return model.predict_items(data.matrix, np.arange(len(data.items))), data.scale, notes


def test_random_ratings_give_probabilities_near_the_base_rate():
    predictions = fit_and_predict(build_noise_frame())[0]
    for probabilities in (predictions.p_like, predictions.p_dislike):
        assert np.abs(probabilities - 0.4).mean() < 0.04


@pytest.mark.parametrize(
    ("frame", "expected_note"),
    [
        (build_noise_frame(lambda stars: stars % 2), None),
        (build_noise_frame(lambda stars: stars % 2 * 2 - 1), None),
        (build_noise_frame(lambda stars: (stars - 10) * 1e12), None),
        (build_noise_frame(lambda stars: stars * 1e-30), None),
        (build_noise_frame(lambda stars: stars.clip(3)), "Dislikes are not predicted"),
        (build_single_dislikes_frame(), "Dislikes are not predicted"),
        (build_noise_frame(lambda stars: stars**5, "plays"), "Plays have no dislikes"),
        (build_noise_frame().head(40), "rough"),
        (build_noise_frame().filter(pl.col("item") == 0), "rough"),
        (pl.DataFrame({"user": [0, 1], "item": [0, 1], "rating": [1, 5]}), "rough"),
    ],
)
def test_degenerate_data_gives_bounded_predictions_and_a_note(frame, expected_note):
    (rating, p_like, p_dislike), scale, notes = fit_and_predict(frame)
    assert ((scale.low <= rating) & (rating <= scale.high)).all()
    assert ((p_like > 0) & (p_like < 1)).all()
    if expected_note is None:
        assert not notes
        assert (p_like + p_dislike <= 1).all()
    else:
        assert expected_note in notes[0]
        assert p_dislike is None


@pytest.mark.parametrize(
    "frame", [build_noise_frame().drop("rating"), build_noise_frame(lambda stars: stars.clip(4))]
)
def test_clicks_and_only_likes_give_no_enjoyment_model(frame):
    model = eh.fit(frame.head(100))
    assert any("cannot predict enjoyment" in note for note in model.notes)
    assert model.recommend([0], k=1).to_dict()["rule"] == "gfar"


@pytest.mark.parametrize("item_count", [1, 10, LANES, LANES + 1, 60])
def test_features_of_selected_items_equal_those_of_all_items(item_count):
    model = fit_taste_model()
    features, items = model.enjoyment.features, np.random.default_rng(0).permutation(ITEM_COUNT)
    states = features.compute_states(model.histories.select_rows(np.arange(5)))
    actual = features.extract_features(states, items[:item_count])
    expected = features.extract_features(states)
    for selected, full in zip(actual[:2], expected[:2], strict=True):
        np.testing.assert_array_equal(selected[..., :item_count], full[..., items[:item_count]])


@pytest.mark.parametrize("max_bytes", [3000, 2**24])
def test_cached_states_give_the_predictions_of_a_fold_in(monkeypatch, max_bytes):
    monkeypatch.setattr(user_states, "MAX_CACHE_BYTES", max_bytes)
    model, rng = replace(fit_taste_model()), np.random.default_rng(0)
    model.source.precompute_user_states()
    for _ in range(10):
        users, items = rng.permutation(8)[:4], rng.permutation(ITEM_COUNT)[:10]
        rows = model.histories.select_rows(users)
        known = model.source.get_known_users(np.where(rng.random(4) < 0.3, -1, users))
        np.testing.assert_array_equal(
            model.enjoyment.predict_items(rows, items, known),
            model.enjoyment.predict_items(rows, items),
        )
        assert 0 < known.cache._byte_count <= max_bytes


def test_new_ratings_bypass_the_cached_state():
    model, ratings = fit_taste_model(), dict.fromkeys(range(20), 1)
    original = model.predict([7], [90, 3])
    as_guest = model.predict([7], [90, 3], {7: ratings})
    updated = model.update(pl.DataFrame({"user": 7, "item": list(ratings), "rating": 1}))
    assert not as_guest.equals(original)
    assert updated.predict([7], [90, 3]).equals(as_guest)
    assert model.predict([7], [90, 3]).equals(original)


def test_reordered_explainer_keeps_each_row_with_its_cached_state():
    explainer = score_group(fit_taste_model().source, [1, 2, 3]).explainer
    items, rows = np.arange(5), np.array([2, 0, 1])
    expected = explainer.enjoyment.predict_items(explainer.interactions, items).rating[rows]
    reordered = explainer.select_rows(rows)
    actual = reordered.enjoyment.predict_items(reordered.interactions, items, reordered.known_users)
    np.testing.assert_array_equal(actual.rating, expected)
