import numpy as np
import polars as pl
import pytest
from models.samples import build_matrix, generate_clustered_ratings, infer_scale

import evenhand as eh
from evenhand.data.interaction_matrix import RatingScale
from evenhand.data.splits import split_interactions
from evenhand.models import Auto, autoencoder
from evenhand.models.adam import Adam
from evenhand.models.features import Features
from evenhand.models.network import Network, train_network
from evenhand.models.sparse import compute_preferences


@pytest.mark.parametrize("items", [np.arange(12), np.array([0, 1, 3, 4, 6, 8, 9, 11])])
def test_autoencoder_gradients_match_finite_differences(items):
    rng = np.random.default_rng(0)
    matrix = build_matrix(generate_clustered_ratings(6, 12))
    rows = compute_preferences(matrix, infer_scale(matrix))
    is_input, dropout_mask = rng.random(len(rows.indices)) < 0.6, np.ones((6, 4), np.float32)
    weights = [rng.normal(size=shape).astype(np.float32) for shape in [(24, 4), 4, (12, 4), 12]]
    observed, targets = rows.filter_entries(is_input), rows.filter_entries(~is_input)
    inputs, target_weights = np.zeros((6, 24)), np.zeros((6, 12))
    sparse = autoencoder._encode_inputs(observed)
    inputs[sparse.row_indices, sparse.indices] = sparse.values
    entry_weights = rng.random(len(is_input))
    target_weights[targets.row_indices, targets.indices] = entry_weights[~is_input]
    rates = np.linspace(0.4, 1, 12, dtype=np.float32)
    is_sampled = np.isin(np.arange(12), items)
    target_weights *= is_sampled / rates
    target_weights /= np.maximum(1, target_weights.sum(axis=1, keepdims=True)) ** 0.5

    def loss(encoder, hidden_bias, decoder, item_bias):
        logits = np.maximum(inputs @ encoder + hidden_bias, 0) @ decoder.T + item_bias
        odds = np.exp(logits) * is_sampled / rates
        odds[observed.row_indices, observed.indices] = 0
        return -(target_weights * (logits - np.log(odds.sum(axis=1, keepdims=True)))).sum()

    batch = autoencoder._Batch(rows, entry_weights, is_input, dropout_mask, items, rates)
    forward = autoencoder._run_forward_pass(weights, batch)
    gradients = forward.compute_encoder_gradients() + forward.compute_decoder_gradients()
    for index, gradient in enumerate(gradients):
        delta = rng.normal(size=gradient.shape) * 1e-7
        perturbed = [
            array + delta if other_index == index else array
            for other_index, array in enumerate(weights)
        ]
        assert (gradient * delta).sum() == pytest.approx(
            loss(*perturbed) - loss(*weights), rel=1e-2
        )


@pytest.mark.parametrize("item_count", [10, 1500, 1501, 5000])
def test_sampling_rates_follow_counts_and_sum_to_sample_size(item_count):
    counts = np.random.default_rng(0).zipf(1.5, item_count).clip(max=10**6) - 1
    rates = autoencoder._compute_sampling_rates(counts)
    assert rates.sum() == pytest.approx(min(item_count, 1500), rel=1e-4)
    assert 0 < rates.min() <= rates.max() <= 1
    assert (np.diff(rates[counts.argsort()]) >= 0).all()


def test_split_network_inverts_merge_networks():
    rng = np.random.default_rng(0)
    networks = [[rng.random(shape) for shape in [(10, 4), 4, (5, 4), 5]] for _ in range(3)]
    restored = autoencoder._split_network(autoencoder._merge_networks(networks), 3)
    for expected, actual in zip(networks, restored, strict=True):
        for index in range(3):
            assert actual[index] == pytest.approx(expected[index])


def test_adam_converges_to_minimum():
    weights = np.zeros(3, np.float32)
    optimiser = Adam([weights], 500, 0.05, 0)
    for _ in range(500):
        optimiser.apply_gradients([weights - np.float32([1, -2, 3])])
    assert weights == pytest.approx([1, -2, 3], abs=0.01)


def test_network_kernel_matches_numpy():
    rng = np.random.default_rng(0)
    features = Features(*(rng.random(shape, np.float32) for shape in [(3, 2, 64), (2, 64), (3, 7)]))
    hidden, output = rng.standard_normal((5, 12), np.float32), -rng.random(5, np.float32)
    network = Network(hidden, output, np.float32([[0] * 11, [1] * 11]))
    for user, probabilities in enumerate(network.predict_probabilities(features, 50)):
        units = features.gather_vectors(user, np.arange(50)) @ hidden[:, :-1].T + hidden[:, -1]
        assert probabilities == pytest.approx(
            1 / (1 + np.exp(-np.maximum(units, 0) @ output)), rel=1e-4
        )


def test_network_learns_known_probabilities():
    rng = np.random.default_rng(0)
    examples = rng.standard_normal((40_000, 3), np.float32) + 5
    expected = 1 / (1 + np.exp(2 - np.abs(examples[:, 0] - 5) - 0.5 * (examples[:, 1] - 5)))
    liked = (rng.random(len(expected)) < expected).astype(np.float32)
    hidden, output, _ = train_network(examples, liked, np.ones_like(liked), rng)
    logits = np.maximum(examples @ hidden[:, :-1].T + hidden[:, -1], 0) @ output
    assert np.abs(1 / (1 + np.exp(-logits)) - expected).mean() < 0.02


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ([(user, user % 7, 1 + user % 5) for user in range(400)], "only one entry"),
        ([(user % 40, user // 7, 4) for user in range(900)], "ratings are equal"),
        ([(user % 4, user // 2, 1 + user % 5) for user in range(30)], "it takes 200 likes"),
    ],
)
def test_auto_falls_back_with_warning_if_calibration_is_impossible(rows, reason, tmp_path):
    table = pl.DataFrame(rows, schema=["user", "item", "rating"], orient="row")
    eh.fit(table).save(tmp_path / "model")
    recommender = eh.load(tmp_path / "model")
    assert any(reason in note for note in recommender.notes)
    result = recommender.recommend([0, 1], 3).to_dict()
    assert (result["rule"], len(result["items"])) == ("gfar", 3)
    with pytest.raises(eh.EvenhandError, match="needs probabilities"):
        recommender.recommend([0, 1], 3, "cover")


def test_auto_falls_back_without_likes():
    scorer = Auto().fit(
        build_matrix(generate_clustered_ratings()),
        RatingScale("ratings", 1, 5, 6),
        0,
        lambda fraction: None,
    )
    assert not scorer.gives_probabilities
    assert "nothing is liked" in scorer.notes[0]


def test_probabilities_are_calibrated_on_movielens(data):
    ratings = eh.read_interactions(data / "ml-100k" / "u.data")
    train, test, _ = split_interactions(ratings.matrix, 0.2, np.random.default_rng(11))
    scorer = Auto().fit(train, ratings.scale, 0, lambda fraction: None)
    probabilities = scorer.score_items(train, np.arange(len(train)))
    probabilities[train.row_indices, train.indices] = 0
    liked = np.zeros(probabilities.shape)
    liked[test.row_indices, test.indices] = ratings.scale.find_likes(test.values)
    for low, high in [(0.01, 0.05), (0.05, 0.15), (0.15, 0.3), (0.3, 1)]:
        in_bin = (probabilities > low) & (probabilities <= high)
        assert liked[in_bin].mean() == pytest.approx(probabilities[in_bin].mean(), rel=0.25)
