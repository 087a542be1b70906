"""The influence posterior, on choices that are simulated with known shares."""

import numpy as np
import pytest

from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.models import influence
from evenhand.models.influence import estimate_influence

ITEM_COUNT = 600


def generate_scores(rng, member_count, item_count=ITEM_COUNT):
    return np.exp(rng.normal(size=(member_count, item_count)) + rng.normal(0, 0.5, item_count))


def simulate_choices(rng, scores, shares, count, process="dictator"):
    tastes, chosen = scores / scores.sum(axis=1, keepdims=True), []
    for _ in range(count):
        is_dictator = process == "dictator"
        odds = tastes[rng.choice(len(shares), p=shares)] if is_dictator else shares @ tastes
        odds = odds ** (2 if is_dictator else 3)
        odds[chosen] = 0
        chosen.append(rng.choice(len(odds), p=odds / odds.sum()))
    return np.array(chosen, np.int64)


def estimate_posterior(scores, chosen, empty_rows=(), popularity=None):
    """Each member's history is one extra item, unless their row is in `empty_rows`."""
    item_count = scores.shape[1] + 1
    rows = [{} if row in empty_rows else {item_count - 1: 5} for row in range(len(scores))]
    popularity = np.ones(item_count) if popularity is None else np.append(popularity, 1)
    histories = InteractionMatrix.from_dicts(rows, item_count)
    return estimate_influence(np.pad(scores, [(0, 0), (0, 1)]), histories, chosen, popularity)


@pytest.mark.parametrize("process", ["dictator", "average"])
def test_estimate_recovers_shares_with_covering_intervals(process):
    rng, rows = np.random.default_rng(0), []
    for _ in range(20):
        scores, shares = generate_scores(rng, 3), rng.dirichlet(np.ones(3))
        result = estimate_posterior(scores, simulate_choices(rng, scores, shares, 60, process))
        assert result.find_leader() in (None, shares.argmax())
        rows.append([shares, result.mean, result.low, result.high])
    expected, mean, low, high = np.hstack(rows)
    assert np.corrcoef(expected, mean)[0, 1] > 0.85
    assert ((low <= expected) & (expected <= high)).mean() > 0.85


@pytest.mark.parametrize(("member_count", "item_count"), [(2, 600), (50, 600), (3, 5000)])
def test_estimate_finds_and_compensates_dominant_member(member_count, item_count):
    rng = np.random.default_rng(1)
    scores = generate_scores(rng, member_count, item_count)
    result = estimate_posterior(scores, simulate_choices(rng, scores, np.eye(member_count)[1], 80))
    assert result.find_leader() == result.get_weights("predict").argmax() == 1
    assert result.get_weights("compensate").argmin() == 1


@pytest.mark.parametrize("chosen", [[], [0], [0] * 50])
def test_estimate_makes_no_claim_from_one_distinct_choice(chosen):
    scores = generate_scores(np.random.default_rng(2), 2)
    scores[:, 0] = 1000, 0
    result = estimate_posterior(scores, np.array(chosen, np.int64))
    assert result.find_leader() is None
    assert (result.high - result.low > 0.6).all()
    assert result.get_weights("compensate").tolist() == [0.5, 0.5]


def test_estimate_keeps_wide_intervals_for_unidentifiable_members():
    rng = np.random.default_rng(3)
    scores = generate_scores(rng, 2)
    chosen = simulate_choices(rng, scores, [1, 0], 150)
    twins = estimate_posterior(scores[[0, 0]], chosen)
    assert twins.mean == pytest.approx([0.5, 0.5])
    for result in (twins, *(estimate_posterior(scores, chosen, rows) for rows in ([1], [0, 1]))):
        assert result.find_leader() is None
        assert (result.high - result.low > 0.7).all()


@pytest.mark.parametrize("exponent", [0, 2])
def test_estimate_assigns_random_or_popular_choices_to_background(exponent):
    rng = np.random.default_rng(4)
    scores, popularity = generate_scores(rng, 3), np.exp(rng.normal(size=ITEM_COUNT))
    odds = popularity**exponent
    chosen = rng.choice(ITEM_COUNT, 100, replace=False, p=odds / odds.sum())
    result = estimate_posterior(scores, chosen, popularity=popularity)
    assert result.is_mostly_background
    assert result.find_leader() is None


def test_estimate_ignores_score_scale_and_order():
    rng = np.random.default_rng(5)
    scores = generate_scores(rng, 3)
    chosen = simulate_choices(rng, scores, [0.6, 0.3, 0.1], 30)
    actual = estimate_posterior(np.log(scores[::-1]) - 100, chosen[::-1]).mean[::-1]
    assert actual == pytest.approx(estimate_posterior(scores, chosen).mean)


@pytest.mark.parametrize("choice_count", [9, 10])
def test_estimate_handles_ties_and_exhausted_catalog(choice_count):
    result = estimate_posterior(np.zeros((3, 10)), np.arange(choice_count))
    assert result.mean == pytest.approx([1 / 3] * 3)


def test_jacobian_matches_finite_differences():
    rng = np.random.default_rng(6)
    data = influence._ChoiceData(-rng.exponential(size=(4, 30)), rng.uniform(0.5, 2, 30), 5)
    parameters = rng.normal(size=7)
    probabilities, jacobian = influence._compute_likelihoods(data, parameters)
    shifted = [influence._compute_likelihoods(data, parameters + s)[0] for s in 1e-7 * np.eye(7)]
    assert jacobian == pytest.approx(np.log(shifted / probabilities) / 1e-7, abs=1e-4)
