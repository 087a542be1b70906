"""The `consensus` kernel against a naive implementation."""

import numpy as np
import pytest

import evenhand as eh
from evenhand.data.groups import Groups
from evenhand.rules import Consensus
from evenhand.rules.engine.aggregation import AggregationInput, Constraints
from evenhand.rules.engine.score_matrix import ScoreMatrix


def select_naively(utilities, weights, k, penalties, pins=(), labels=None, capacity=None):
    keys, selected = weights @ np.log(utilities) / weights.sum(), list(pins)
    while len(selected) < k:
        gains = keys - penalties[selected].max(axis=0, initial=0)
        gains[selected] = -np.inf
        if capacity is not None:
            gains[np.bincount(labels[selected], minlength=4)[labels] >= capacity] = -np.inf
        if gains.max() == -np.inf:
            break
        selected.append(int(gains.argmax()))
    return selected


@pytest.mark.parametrize("capacity", [None, 1, 2])
def test_utilities_match_naive_selection(capacity):
    rng = np.random.default_rng(0)
    for _ in range(60):
        member_count, item_count, k = rng.integers((1, 6, 1), (6, 90, 7)).tolist()
        utilities, weights = rng.random((member_count, item_count)), rng.random(member_count)
        embeddings = rng.normal(size=(item_count, 3)).astype(np.float32)
        embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
        pins, labels = (
            rng.permutation(item_count)[: rng.integers(2)],
            rng.integers(4, size=item_count),
        )
        capacities = np.full(0 if capacity is None else 4, capacity or 0)
        inputs = AggregationInput(
            ScoreMatrix(utilities, True, item_embeddings=embeddings),
            Groups(np.arange(member_count), np.array([0, member_count]), weights / weights.sum()),
            k,
            Constraints(pins, np.arange(item_count + 1), labels, capacities),
        )
        actual = Consensus(diversity=0.5).aggregate_scores(inputs).items[0]
        penalties = 0.5 * (2 * embeddings @ embeddings.T - 1).clip(0)
        expected = select_naively(utilities, weights, k, penalties, pins, labels, capacity)
        assert actual[actual >= 0].tolist() == expected


def test_table_matches_naive_selection_on_any_scale():
    rng = np.random.default_rng(1)
    for _ in range(60):
        scores, weights = rng.random((3, 50)), rng.random(3)
        positions = (scores - scores.min()) / np.ptp(scores)
        p_like, p_no_dislike = (1 / (1 + np.exp(8 * (x - positions))) for x in (0.625, 0.375))
        pins = rng.permutation(50)[: rng.integers(3)].tolist()
        expected = select_naively(p_like * p_no_dislike**3, weights, 5, np.zeros((50, 50)), pins)
        scaled = scores * rng.uniform(1, 100) - rng.uniform(0, 50)
        assert eh.select(scaled, 5, "consensus", weights, pins=pins).items == expected


def test_one_dislike_outweighs_a_higher_mean():
    scores = np.array([[5, 4], [5, 4], [5, 4], [1, 3.5]])
    assert eh.select(scores, 1, "average").items == [0]
    assert eh.select(scores, 1, "consensus").items == [1]
