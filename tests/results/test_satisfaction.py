"""Satisfaction and favourites, against a slow, obvious version."""

import math

import numpy as np
import polars as pl
import pytest

import evenhand as eh


def compute_satisfaction(row, candidate_indices, chosen):
    scores = sorted(
        (row[item] for item in candidate_indices if not math.isnan(row[item])), reverse=True
    )

    def sum_discounted(values):
        gains = (0 if math.isnan(value) else value - scores[-1] for value in values)
        return sum(gain / math.log2(rank + 2) for rank, gain in enumerate(gains))

    ideal = sum_discounted(scores[: len(chosen)])
    return sum_discounted(row[item] for item in chosen) / ideal if ideal else 1


def is_favourite(row, candidate_indices, length, item):
    known = [score for score in row if not math.isnan(score)]
    if (
        math.isnan(row[item])
        or sum(row[other] > row[item] for other in candidate_indices) >= length
    ):
        return False
    is_top_twentieth = sum(score > row[item] for score in known) < len(row) / 20
    is_upper_half = row[item] >= (min(known) + max(known)) / 2
    return is_upper_half or (is_top_twentieth and row[item] > min(known))


@pytest.mark.parametrize("scale", [None, "minmax", "rank"])
def test_satisfaction_and_favourites_match_reference(scale):
    rng = np.random.default_rng(0)
    for _ in range(150):
        item_count = int(rng.integers(2, 70))
        scores = rng.integers(-1, 9, (3, item_count)).astype(float) ** rng.choice([1, 5])
        scores[rng.random(scores.shape) < rng.choice([0, 0.3])] = np.nan
        candidate_indices = np.sort(
            rng.permutation(item_count)[: rng.integers(1, item_count + 1)]
        ).tolist()
        k = int(rng.integers(1, 9))
        result = eh.select(scores, k, "average", scale=scale, pool=candidate_indices)
        for member, row in enumerate(scores):
            expected = compute_satisfaction(row, candidate_indices, result.items)
            assert result.satisfaction[member] == pytest.approx(expected)
        for item in result.to_dict()["items"]:
            assert item["serves"] == [
                member
                for member, row in enumerate(scores)
                if is_favourite(row, candidate_indices, len(result.items), item["id"])
            ]


def test_favourites_exclude_lowest_ranked_item_in_full_list():
    result = eh.select({"ann": {"a": 3, "b": 1}, "ben": {"a": 1, "b": 2}}, 5, "average").to_dict()
    assert [item["serves"] for item in result["items"]] == [["ann"], ["ben"]]
    assert [member["satisfaction"] for member in result["members"]] == pytest.approx([1, 0.63093])


def test_favourites_exclude_low_score_in_pool():
    result = eh.select([[9, 8, 2, 1]], 1, pool=[2, 3]).to_dict()
    assert (result["items"][0]["id"], result["items"][0]["serves"]) == (2, [])


def test_member_without_ratings_has_no_favourite():
    recommender = eh.fit(
        pl.DataFrame({"user": [1, 1, 2], "item": [1, 2, 3], "rating": [5, 4, 5]}), "popular"
    )
    for result in (
        recommender.recommend([1], 1, guests={"dee": {}}),
        eh.select([[1, 2], [np.nan, np.nan]], 1),
    ):
        members = result.to_dict()["members"]
        assert [member["has_scores"] for member in members] == [True, False]
        assert members[1]["first_favourite"] is None
        assert "no ratings yet" in str(result)
