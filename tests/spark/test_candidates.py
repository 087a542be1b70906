"""The executor-side code of `Candidates`, without a cluster."""

import polars as pl
import pytest

import evenhand as eh
from evenhand.pipeline.options import RecommendOptions

pytest.importorskip("pyspark")
from evenhand.spark.candidates import _recommend_block


def recommend_rows(*rows):
    table = [
        {
            "group": group,
            "member": member,
            "candidates": [{"item": item, "score": score} for item, score in candidates],
        }
        for group, member, candidates in rows
    ]
    return pl.concat(_recommend_block(RecommendOptions(3), pl.DataFrame(table))).rows()


def test_groups_use_only_their_own_candidates():
    large_group = [("large", user, [(5, 1.0), (6, 2.0)]) for user in range(300)]
    lists = recommend_rows(("first", 900, [(9, 1.0)]), *large_group, ("last", 901, [(1, 1.0)]))
    assert lists == [("first", 1, 9), ("large", 1, 6), ("large", 2, 5), ("last", 1, 1)]


@pytest.mark.parametrize(("score", "message"), [(2.0, "more than one score"), (1e200, "a score")])
def test_invalid_score_error_names_user_and_item(score, message):
    valid_rows = [(user, user, [(user, 1.0)]) for user in range(200)]
    candidates = [(4, 1.0), (77, 1.0 if score == 2 else score), (77, score)]
    with pytest.raises(eh.EvenhandError, match=f"user '?500'? gives the item '?77'? {message}"):
        recommend_rows(*valid_rows, (500, 500, candidates))
