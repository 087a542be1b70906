import numpy as np
import pytest

import evenhand as eh

SCORES = np.array([[1.0, 9, 5, np.nan], [4, 0, 5, 8]])


def rank_by_first_member(scores, k):
    return np.argsort(-scores[0], kind="stable")[:k]


def test_function_is_accepted_as_rule():
    result = eh.select(SCORES, 2, rank_by_first_member, exclude=[2])
    assert (result.items, result.to_dict()["rule"]) == ([1, 0], "rank_by_first_member")
    assert eh.select_many(SCORES, [[1, 0], [0]], 1, rank_by_first_member)["item"].to_list() == [
        3,
        1,
    ]


def test_weights_are_passed_only_if_declared():
    def rank_by_max_weight(scores, k, weights):
        return rank_by_first_member(scores[[weights.argmax()]], k)

    assert eh.select(SCORES, 1, rank_by_max_weight, weights=[1, 3]).items == [3]
    with pytest.raises(eh.EvenhandError, match="no meaning for the rule rank_by_first_member"):
        eh.select(SCORES, 1, rank_by_first_member, weights=[1, 3])


def test_short_ranking_is_completed_from_unmodified_scores():
    def overwrite_scores(scores, k):
        scores[:] = 0
        return [0]

    assert eh.select(SCORES, 3, overwrite_scores).items == [0, 2, 1]


@pytest.mark.parametrize("ranking", [[0, 0], [4], [-1], [0.5], None, "01"])
def test_invalid_ranking_is_rejected(ranking):
    with pytest.raises(eh.EvenhandError, match="distinct column indices from 0 to 3"):
        eh.select(SCORES, 2, lambda scores, k: ranking)


def test_invalid_signature_is_rejected():
    with pytest.raises(eh.EvenhandError, match=r"\(scores, k\)"):
        eh.select(SCORES, 2, lambda scores: [0])
