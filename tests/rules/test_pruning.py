"""Rules that prune a long table give the lists of unpruned computations."""

import numpy as np
import pytest
from scipy.stats import rankdata

from evenhand.data.groups import make_weighted_groups
from evenhand.rules import RULES
from evenhand.rules.engine.aggregation import NO_CONSTRAINTS, AggregationInput, Constraints
from evenhand.rules.engine.score_matrix import ScoreMatrix

ITEM_COUNT, K = 900, 12


def generate_tables():
    rng = np.random.default_rng(0)
    for trial in range(24):
        scores = rng.normal(size=(rng.integers(1, 9), ITEM_COUNT))
        scores += trial % 3 * rng.normal(size=ITEM_COUNT)
        scores = scores.round([12, 2, 1, 0][trial % 4])
        scores[rng.random(scores.shape) < [0, 0.1, 0.1, 0.6, 0.995][trial % 5]] = np.nan
        yield scores, rng.integers(1, 4, len(scores)) * 1.0 if trial % 2 else np.ones(len(scores))


def generate_constraints():
    pins, labels = np.array([700, 3]), (np.arange(ITEM_COUNT + 1), np.arange(ITEM_COUNT) % 5)
    yield NO_CONSTRAINTS
    yield NO_CONSTRAINTS._replace(pins=pins)
    yield Constraints(pins, *labels, np.full(5, 3))
    yield Constraints(pins[:0], *labels, np.full(5, K), np.tile([3, 0], (5, 1)))


def aggregate_copies(rule, scores, weights, constraints, copy_count):
    members, sizes = np.tile(np.arange(len(scores)), copy_count), np.full(copy_count, len(scores))
    groups = make_weighted_groups(members, sizes, np.tile(weights, copy_count))
    inputs = AggregationInput(ScoreMatrix(scores, False), groups, K, constraints)
    return RULES.get(rule).aggregate_scores(inputs)


@pytest.mark.parametrize("rule", ["borda", "fai"])
def test_single_group_matches_batch(rule):
    for scores, weights in generate_tables():
        for constraints in generate_constraints():
            single, batch = (
                aggregate_copies(rule, scores, weights, constraints, n) for n in (1, 2)
            )
            np.testing.assert_array_equal(single.items[0], batch.items[0])
            np.testing.assert_array_equal(single.gains[0], batch.gains[0])


def test_borda_gains_match_scipy_ranks():
    for scores, weights in generate_tables():
        points = rankdata(np.nan_to_num(scores, nan=-1e9), axis=1) - 1
        expected = np.sort(weights / weights.mean() @ points)[::-1][:K]
        result = aggregate_copies("borda", scores, weights, NO_CONSTRAINTS, 1)
        assert result.gains[0] == pytest.approx(expected)


def test_ep_fuzzda_selects_maximum_gain_among_allowed_items():
    for scores, weights in generate_tables():
        low = min(0, np.nanmin(scores))
        shifted, shares = np.nan_to_num(scores, nan=low) - low, weights[:, None] / weights.sum()
        for constraints in generate_constraints():
            result = aggregate_copies("ep-fuzzda", scores, weights, constraints, 1)
            items, labels = result.items[0], np.arange(ITEM_COUNT) % 5
            for slot, item in enumerate(items):
                utilities = shifted[:, items[:slot]].sum(axis=1, keepdims=True)
                deficits = shares * (utilities.sum() + shifted.sum(axis=0)) - utilities
                gains = np.minimum(shifted, deficits.clip(0)).sum(axis=0)
                assert result.gains[0, slot] == pytest.approx(gains[item])
                gains[items[:slot]] = -1
                if len(constraints.spacing):
                    gains[np.isin(labels, labels[items[:slot][-3:]])] = -1
                elif len(constraints.capacities):
                    gains[np.bincount(labels[items[:slot]], minlength=5)[labels] >= 3] = -1
                assert slot < len(constraints.pins) or gains[item] == pytest.approx(gains.max())


@pytest.mark.parametrize("rule", ["gfar", "average"])
@pytest.mark.parametrize("decimals", [0, 12])
def test_exclusions_beyond_precomputed_ranks_equal_removing_columns(rule, decimals):
    rng = np.random.default_rng(1)
    scores = rng.normal(size=(5, ITEM_COUNT)).round(decimals)
    scores[:, ::7] = scores[:4, 1::7] = np.nan
    excluded = np.argsort(-scores[1])[:400].astype(np.int32)
    exclusions = np.array([0, 400, 400, 400, 400, 400]), excluded
    columns = np.setdiff1d(np.flatnonzero(~np.isnan(scores).all(axis=0)), excluded)
    group = make_weighted_groups(np.arange(5), np.array([5]))
    actual, expected = (
        RULES.get(rule).aggregate_scores(AggregationInput(matrix, group, K)).items[0]
        for matrix in (
            ScoreMatrix(scores, True, True, exclusions),
            ScoreMatrix(scores.take(columns, axis=1), True),
        )
    )
    assert actual.tolist() == columns[expected].tolist()
