"""Contract tests, which run for every registered rule."""

import json

import numpy as np
import pytest
from reference import make_random_scores

import evenhand as eh
from evenhand.rules import RULES

ORDER_DEPENDENT_RULES = {"fai", "xpo", "npo"}


@pytest.fixture(params=[rule.name for rule in RULES])
def rule(request):
    return request.param


def generate_cases(count=25):
    """Yield scores in [0, 1], which every rule accepts, with ties and missing values."""
    rng = np.random.default_rng(2)
    for _ in range(count):
        yield (
            np.abs(np.array(make_random_scores(rng), dtype=float)) / 40,
            int(rng.integers(1, 7)),
            rng,
        )


def select_first_item(scores, rule, are_probabilities):
    """Return the first item, or None after asserting that the rule rejects non-probabilities."""
    if are_probabilities or not RULES.get(rule).needs_probabilities:
        return eh.select(scores, 1, rule).items[0]
    with pytest.raises(eh.EvenhandError, match="needs probabilities"):
        eh.select(scores, 1, rule)
    return None


def test_list_has_exact_length_without_duplicates(rule):
    for scores, k, _ in generate_cases():
        result = eh.select(scores, k, rule)
        assert len(set(result.items)) == len(result.items) == min(k, scores.shape[1])
        assert any("short" in note for note in result.notes) == (k > scores.shape[1])
        json.dumps(result.to_dict(), allow_nan=False)


def test_exclusion_equals_removing_column(rule):
    for scores, k, _ in generate_cases():
        padded = np.hstack([np.ones((len(scores), 2)), scores, np.zeros((len(scores), 1))])
        filtered = eh.select(padded, k, rule, exclude=[0, "1", padded.shape[1] - 1])
        baseline = eh.select(scores, k, rule)
        assert [item - 2 for item in filtered.items] == baseline.items
        assert filtered.satisfaction == baseline.satisfaction


def test_tied_items_keep_input_order(rule):
    assert eh.select(np.full((3, 40), 0.5), 4, rule).items == [0, 1, 2, 3]
    assert eh.select(np.zeros((3, 40)), 4, rule).items == [0, 1, 2, 3]
    assert eh.select(np.full((3, 40), np.nan), 4, rule).items == [0, 1, 2, 3]


def test_rounding_error_does_not_break_ties(rule):
    assert eh.select(np.array([[0.3, 0.1 + 0.2, 0], [0.3, 0.1 + 0.2, 0]]), 1, rule).items == [0]


def test_list_is_invariant_to_item_permutation(rule):
    rng = np.random.default_rng(3)
    for _ in range(10):
        # The first row has many ties, but all means are distinct.
        scores = np.vstack([rng.integers(1, 4, 9) / 4, rng.random((2, 9))])
        order = rng.permutation(9)
        shuffled = eh.select(scores[:, order], 3, rule).items
        assert order[shuffled].tolist() == eh.select(scores, 3, rule).items


def test_list_is_invariant_to_member_permutation(rule):
    for scores, k, rng in generate_cases():
        shuffled = eh.select(rng.permutation(scores), k, rule).items
        baseline = eh.select(scores, k, rule).items
        assert len(shuffled) == len(baseline)
        assert shuffled == baseline or rule in ORDER_DEPENDENT_RULES


def test_missing_score_ranks_low(rule, cases):
    result = eh.select(np.array([[0.2, 1, np.nan], [0.2, 1, 0.2]]), 1, rule)
    assert result.items == [1]
    assert "blank" in result.notes[0]
    if not RULES.get(rule).needs_probabilities:
        assert eh.select(cases / "blanks.csv", 1, rule).items == ["y"]


def test_zero_weight_has_no_effect_or_weights_are_rejected(rule):
    if not RULES.get(rule).weighted:
        with pytest.raises(eh.EvenhandError, match="Weights have no meaning"):
            eh.select(np.eye(2), 1, rule, weights=[2, 1])
        return
    for scores, k, rng in generate_cases():
        extended = np.vstack([rng.random(scores.shape[1]), scores])
        weights = [0] + [7] * len(scores)
        assert eh.select(extended, k, rule, weights).items == eh.select(scores, k, rule).items


def test_higher_weight_decides_first_item(rule):
    scores = np.array([[1, 0.2, 0.1], [0.2, 1, 0.05]])
    if RULES.get(rule).weighted:
        assert eh.select(scores, 1, rule, weights=[1, 9]).items == [1]
        assert eh.select(scores, 1, rule, weights=[9, 1]).items == [0]
    else:
        assert eh.select(scores, 2, rule, weights=[3, 3]).items == eh.select(scores, 2, rule).items


@pytest.mark.parametrize(("factor", "offset"), [(1, 0), (1e-200, 0), (1, -7), (1e50, 0)])
def test_unanimous_item_wins_at_any_scale(rule, factor, offset):
    scores = np.random.default_rng(4).random((200, 12)) / 2
    scores[:, 7] += 0.5
    assert select_first_item(scores * factor + offset, rule, factor <= 1 and not offset) in (
        7,
        None,
    )


def test_rule_handles_all_negative_scores(rule, cases):
    assert select_first_item(cases / "negative.csv", rule, False) in ("fine", None)


def test_batch_matches_single_groups_for_any_thread_count(rule, monkeypatch):
    rng = np.random.default_rng(5)
    scores = rng.integers(1, 9, (12, 15)) / 8
    scores[rng.random(scores.shape) < 0.1] = np.nan
    groups = [rng.permutation(12)[: rng.integers(1, 6)].tolist() for _ in range(20)]
    expected = [item for group in groups for item in eh.select(scores[group], 4, rule).items]
    for threads in ("1", "3"):
        monkeypatch.setenv("EVENHAND_THREADS", threads)
        assert eh.select_many(scores, groups, 4, rule)["item"].to_list() == expected


def test_rule_has_summary_and_spec_round_trips(rule):
    parsed = RULES.get(rule)
    assert parsed.summary
    assert RULES.get(str(parsed)) == RULES.get(parsed.format_full_spec()) == parsed
