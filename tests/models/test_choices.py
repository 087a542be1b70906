"""The choice model: graph propagation, training on held-out choices, and adjusted scores."""

from dataclasses import replace

import numpy as np
import pytest
from models.samples import build_matrix, generate_clustered_ratings

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.models import Scorer
from evenhand.models.choices import graph
from evenhand.models.choices.examples import ExampleBuilder
from evenhand.models.choices.features import GRAPH, REPEATS, TASTE
from evenhand.models.choices.graph import Relation, SparseVector
from evenhand.models.choices.model import ChoiceModel, ChoiceWeights
from evenhand.models.choices.training import fit_choice_weights

SCALE = RatingScale("ratings", 1, 5, 4)
ITEM_COUNT, USER_COUNT, CLUSTER_COUNT = 60, 120, 6
NO_ITEMS = np.zeros(0, np.int64)


class ParityScorer(Scorer):
    """Gives a high probability to the items whose parity is most common among a row's likes."""

    gives_probabilities = True

    def score_items(self, matrix, users):
        likes = matrix.filter_entries(SCALE.find_likes(matrix.values)).to_mask()
        odd_shares = (likes[:, 1::2].sum(axis=1) + 1) / (likes.sum(axis=1) + 2)
        items = np.arange(matrix.item_count)
        shares = np.where(items % 2, odd_shares[:, None], 1 - odd_shares[:, None])
        return (shares * (0.3 + items * 37 % 61 / 200)).astype(np.float32)

    def get_arrays(self):
        return {}


SCORER = ParityScorer()
HISTORIES = build_matrix(generate_clustered_ratings(USER_COUNT, ITEM_COUNT))
EMPTY_HISTORIES = build_matrix(np.full((USER_COUNT, ITEM_COUNT), np.nan))


def build_counts(rows, column_count):
    counts = [dict(zip(*np.unique(row, return_counts=True), strict=True)) for row in rows]
    return InteractionMatrix.from_dicts(counts, column_count)


def generate_clustered_groups(group_count=120):
    """Group g draws its members and its choices from the indices congruent to g."""
    rng = np.random.default_rng(0)

    def sample_rows(count, size):
        clusters = [np.arange(g % CLUSTER_COUNT, count, CLUSTER_COUNT) for g in range(group_count)]
        return build_counts([rng.choice(row, size, replace=False) for row in clusters], count)

    return sample_rows(USER_COUNT, 3), sample_rows(ITEM_COUNT, 3)


def fit_choice_model(rosters, choices, histories=HISTORIES):
    weights = fit_choice_weights(rosters, choices, histories, SCALE, SCORER, 0)
    return ChoiceModel(SCORER, SCALE, rosters, choices, weights)


def get_row(matrix, row):
    return matrix.select_rows(np.array([row])).indices


def score_members(model, users, chosen=NO_ITEMS, group_index=-1, histories=HISTORIES):
    """Return the members' base scores and their adjusted scores."""
    users = np.array(users)
    rows = histories.select_rows(users)
    scores = SCORER.score_items(rows, users)
    return scores, model.adjust_scores(scores, rows, users, np.array(chosen), group_index)


@pytest.fixture(scope="module")
def clustered_model():
    return fit_choice_model(*generate_clustered_groups())


def to_dense(vector, size):
    return np.bincount(vector.indices, vector.weights, size)


@pytest.mark.parametrize("seed", range(3))
def test_propagation_equals_the_dense_product(seed):
    rng = np.random.default_rng(seed)
    mask, weights = rng.random((30, 20)) < 0.2, rng.random(20)
    relation = Relation(InteractionMatrix.from_mask(mask))
    vector = SparseVector(np.arange(20, dtype=np.int32), weights)
    groups = mask @ (weights / np.sqrt(mask.sum(axis=0) + 1))
    groups[4] = 0
    expected = (groups / (mask.sum(axis=1) + 1)) @ mask
    np.testing.assert_allclose(to_dense(relation.propagate_columns(vector, 0.5, 4), 20), expected)


def test_propagation_subsamples_a_popular_column_and_keeps_its_total(monkeypatch):
    monkeypatch.setattr(graph, "_MAX_EDGE_COUNT", 100)
    relation = Relation(InteractionMatrix.from_mask(np.ones((5000, 1), np.bool_)))
    groups = relation.find_groups(SparseVector.from_indices(np.array([0])), 0.0, -1)
    assert len(groups.indices) <= 101
    assert groups.weights.sum() == pytest.approx(5000, rel=0.02)


def test_a_stored_group_gets_the_choices_of_similar_groups(clustered_model):
    rosters, choices = clustered_model.rosters, clustered_model.choices
    for group in range(12):
        users, chosen = get_row(rosters, group), get_row(choices, group)
        means = score_members(clustered_model, users, chosen, group)[1].mean(axis=0)
        means[chosen] = 0
        assert set(means.argsort()[-5:] % CLUSTER_COUNT) == {group % CLUSTER_COUNT}


def test_a_new_group_gets_the_choices_of_its_members_groups(clustered_model):
    means = score_members(clustered_model, [2, 8, 14])[1].mean(axis=0)
    assert set(means.argsort()[-5:] % CLUSTER_COUNT) == {2}


def test_trust_goes_to_the_informative_sources(clustered_model):
    trust = clustered_model.weights.trust
    assert sum(trust.values()) == pytest.approx(1)
    assert trust["groups with similar choices"] + trust["groups with shared members"] > 0.7


def test_the_prior_without_choices_keeps_the_members_scores():
    scores, adjusted = score_members(ChoiceModel(SCORER, SCALE), [0, 1, 2])
    np.testing.assert_allclose(adjusted, scores, atol=0.005)


def test_the_prior_moves_scores_toward_the_choices():
    model = ChoiceModel(SCORER, SCALE)
    scores, adjusted = score_members(model, [0, 1], [1, 3, 5], histories=EMPTY_HISTORIES)
    lifts = (adjusted / scores)[0]
    assert lifts[1::2].min() > 1.3 * lifts[::2].max()


def test_a_few_choices_keep_each_members_own_taste():
    rosters = build_counts([[0, 1], [2, 3]], USER_COUNT)
    model = fit_choice_model(rosters, build_counts([[4, 7, 9], [7, 20]], ITEM_COUNT))
    scores, adjusted = score_members(model, [0, 1], [4, 7, 9], 0)
    for own_row, adjusted_row in zip(scores, adjusted, strict=True):
        assert np.corrcoef(own_row, adjusted_row)[0, 1] > 0.95


def test_a_held_out_choice_is_absent_from_every_feature():
    """Each group's choices are its own, and both members rated them afterwards."""
    rosters = build_counts(np.arange(20).reshape(10, 2), 20)
    choices = build_counts(np.arange(30).reshape(10, 3), ITEM_COUNT)
    histories = build_matrix(np.where(choices.to_mask().repeat(2, axis=0), 5, np.nan))
    scored_masks = []

    class RecordingScorer(ParityScorer):
        def score_items(self, matrix, users):
            scored_masks.extend(matrix.to_mask())
            return super().score_items(matrix, users)

    rng = np.random.default_rng(0)
    builder = ExampleBuilder(rosters, choices, histories, SCALE, RecordingScorer(), False, rng)
    targets, is_leaked = builder.sample_targets()
    features = builder.build_examples(targets).features
    assert len(targets) == is_leaked.sum() == 30
    assert not features[:, 0, GRAPH].any()
    assert not features[:, :, REPEATS].any()
    assert {mask.sum() for mask in scored_masks} == {2}


def test_ratings_after_the_choice_leave_the_taste_weight_at_its_prior():
    rosters, choices = generate_clustered_groups()
    is_rated = rosters.to_mask().T @ choices.to_mask()
    weights = fit_choice_model(
        rosters, choices, build_matrix(np.where(is_rated, 5, np.nan))
    ).weights
    assert weights.linear[TASTE] == 1
    assert weights.taste_slope == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [([[1, 2, 3]] * 4, False), ([[1, 1, 2], [3, 4], [5], [6]], False), ([[1, 1, 2]] * 4, True)],
)
def test_repeats_are_detected(rows, expected):
    rosters = build_counts(np.arange(8).reshape(4, 2), USER_COUNT)
    model = fit_choice_model(rosters, build_counts(rows, ITEM_COUNT))
    assert model.weights.allows_repeats is expected


def test_a_group_that_repeats_gets_its_favourite_first():
    rosters = build_counts(np.arange(40).reshape(20, 2), USER_COUNT)
    choices = build_counts([[group] * 4 + [group + 20] for group in range(20)], ITEM_COUNT)
    model = fit_choice_model(rosters, choices, EMPTY_HISTORIES)
    adjusted = score_members(model, [6, 7], [3, 3, 3, 3, 23], 3, EMPTY_HISTORIES)[1]
    assert adjusted.mean(axis=0).argmax() == 3


@pytest.mark.parametrize("is_probability", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_adjusted_scores_are_valid_probabilities(clustered_model, is_probability, seed):
    rng, scorer = np.random.default_rng(seed), ParityScorer()
    scorer.gives_probabilities = is_probability
    scores = rng.random((3, ITEM_COUNT)) if is_probability else rng.normal(0, 1e6, (3, ITEM_COUNT))
    scores[0], scores[1, 5] = 0, np.nan
    users, chosen = np.array([0, 1, -1]), rng.permutation(ITEM_COUNT)[: 20 * seed]
    model = replace(clustered_model, scorer=scorer)
    adjusted = model.adjust_scores(scores, HISTORIES.select_rows(np.arange(3)), users, chosen)
    assert 0 <= adjusted.min() < adjusted.max() <= 1


def test_new_users_and_items_need_no_refit(clustered_model):
    histories = InteractionMatrix.from_dicts([{}, {ITEM_COUNT + 1: 5}], ITEM_COUNT + 2)
    users, chosen = np.array([2, USER_COUNT + 7]), np.array([8, ITEM_COUNT])
    scores = SCORER.score_items(histories, users)
    adjusted = clustered_model.adjust_scores(scores, histories, users, chosen)
    assert adjusted.shape == scores.shape
    assert adjusted[0].argmax() % CLUSTER_COUNT == 2


def test_training_is_deterministic_and_weights_round_trip(clustered_model):
    arrays = fit_choice_model(*generate_clustered_groups()).weights.get_arrays()
    loaded = replace(clustered_model, weights=ChoiceWeights.from_arrays(arrays))
    expected = score_members(clustered_model, [0, 1], [6])[1]
    np.testing.assert_array_equal(score_members(loaded, [0, 1], [6])[1], expected)
    with pytest.raises(ValueError, match="linear"):
        ChoiceWeights.from_arrays({**arrays, "linear": arrays["linear"][1:]})


@pytest.mark.parametrize("rows", [[[], []], [[3], []], [range(ITEM_COUNT), [1]]])
def test_degenerate_choices_give_finite_scores(rows):
    rosters = build_counts([[0, 1], [2]], USER_COUNT)
    choices = build_counts(rows, ITEM_COUNT)
    adjusted = score_members(fit_choice_model(rosters, choices), [0, 1], get_row(choices, 0), 0)[1]
    assert np.isfinite(adjusted).all()
