import os
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import evenhand as eh

TABLE = {
    "u1": {"i1": 5, "i2": 4.5, "i3": 4, "i4": 4, "i5": 0.5},
    "u2": {"i1": 5, "i2": 4.5, "i3": 4, "i4": 1.5, "i5": 3},
    "u3": {"i1": 2.5, "i2": 2.5, "i3": 3, "i4": 5, "i5": 1},
}
LONG = [(member, item, score) for member, row in TABLE.items() for item, score in row.items()]


@pytest.mark.parametrize(
    "scores",
    [
        TABLE,
        pd.DataFrame(LONG, columns=["member", "item", "score"]),
        pl.DataFrame(LONG, schema=["member", "item", "score"], orient="row", strict=False),
    ],
    ids=["dict", "pandas", "polars"],
)
def test_input_formats_give_same_result(scores, cases):
    assert eh.select(scores, 3).to_dict() == eh.select(cases / "table1.csv", 3).to_dict()


def test_array_layouts_give_same_list():
    scores = np.random.default_rng(0).integers(0, 50, (4, 30))
    frozen = scores.astype(float)
    frozen.flags.writeable = False
    forms = [scores.tolist(), np.asfortranarray(scores), scores.astype(">f8"), frozen]
    for form in [*forms, scores.astype(np.float32), np.ma.masked_array(scores)]:
        assert eh.select(form, 5).items == eh.select(scores, 5).items


def test_result_reports_member_satisfaction():
    result = eh.select(TABLE, 2, "average").to_dict()
    assert [item["serves"] for item in result["items"]] == [["u1", "u2"], ["u1", "u2"]]
    assert result["items"][0]["scores"] == {"u1": 5, "u2": 5, "u3": 2.5}
    assert [member["first_favourite"] for member in result["members"]] == [1, 1, None]
    expected = (1.5 + 1.5 / np.log2(3)) / (4 + 2 / np.log2(3))
    assert [member["satisfaction"] for member in result["members"]] == [
        1,
        1,
        pytest.approx(expected),
    ]


def test_frame_has_row_per_rank():
    frame = eh.select({"rank": {7: 1, 8: None}, "b": {7: 2, 8: 1}}, 2).to_frame()
    assert frame.columns == ["rank", "item", "title", "rank_", "b"]
    assert frame.rows() == [(1, 7, None, 1, 2), (2, 8, None, None, 1)]


def test_result_is_independent_of_later_mutation():
    scores = np.array([[3.0, 1, 2], [1, 3, 2]])
    result, expected = eh.select(scores, 1), eh.select(scores, 1).to_dict()
    scores[:] = 0
    assert result.to_dict() == expected


def test_scales_make_members_comparable():
    scores = np.array([[100, 0, 90, 1], [0, 1, 0.1, 0.95]])
    assert eh.select(scores, 1, "average").items == [0]
    assert eh.select(scores, 1, "least-misery", scale="minmax").items == [2]
    assert eh.select(scores, 1, "average", scale="rank").to_dict()["items"][0]["gain"] == 0.5


def test_blank_can_count_as_member_mean():
    scores = {"a": {"x": 4, "y": None, "z": 4}, "b": {"x": 1, "y": 3, "z": 1}}
    assert eh.select(scores, 1, "average").items == ["x"]
    assert eh.select(scores, 1, "average", blanks="mean").items == ["y"]


def test_cancelling_terms_tie():
    assert eh.select(np.array([[0, -0.3], [0, 0.1], [0, 0.2]]), 1, "average").items == [0]


def test_large_score_does_not_create_ties():
    assert eh.select(np.array([[-1e30, 1, 2], [1, 1, 2]]), 3, "average").items == [2, 1, 0]


def test_unknown_excluded_id_emits_note():
    result = eh.select(TABLE, 1, exclude=["i1", "i9"])
    assert result.items == ["i2"]
    assert "'i9'" in result.notes[0]
    assert eh.select(TABLE, 1, exclude="i1").items == ["i2"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 0}, "integer >= 1"),
        ({"exclude": np.array([True, False])}, "not a mask"),
        ({"rule": max}, "cannot be called"),
        ({"k": 2.5}, "integer >= 1"),
        ({"rule": "gfra"}, "Did you mean 'gfar'"),
        ({"rule": "gfar:dept=3"}, "Did you mean 'depth'"),
        ({"rule": "gfar:depth=0"}, ">= 1"),
        ({"rule": "gfar:depth"}, "one value"),
        ({"rule": "gfar:relevance=x"}, "one of borda, score"),
        ({"rule": 3}, "is not a rule"),
        ({"weights": {"u1": -1}}, "weight of 'u1' must be.*got -1"),
        ({"weights": {"u9": 1}}, "Unknown member: 'u9'"),
        ({"weights": [0, 0, 0]}, "must be > 0"),
        ({"weights": [1, 2]}, "2 weights for 3 members"),
        ({"weights": {"u1": "heavy"}}, "weights must be numbers"),
        ({"exclude": TABLE["u1"]}, "5 excluded"),
        ({"scale": "z"}, "minmax, rank"),
        ({"blanks": "zero"}, "lowest, mean"),
        ({"scores": np.array([[1, np.inf]])}, "member '0' for item '1' is inf"),
        ({"scores": np.empty((0, 3))}, "group is empty"),
        ({"scores": np.empty((3, 0))}, "no items"),
        ({"scores": np.ones(3)}, "a row for each member"),
        ({"scores": [[1, 2], [3]]}, "same length"),
        ({"scores": np.ones((1, 20_000)), "k": 20_000}, "at most 10,000"),
    ],
)
def test_invalid_argument_is_named(arguments, message):
    with pytest.raises(eh.EvenhandError, match=message):
        eh.select(**{"scores": TABLE, **arguments})


def test_depth_is_capped_at_item_count():
    assert eh.select(TABLE, 3, "gfar:depth=1e30").items == eh.select(TABLE, 3, "gfar:depth=5").items


def test_batch_uses_table_labels():
    frame = pd.DataFrame(np.eye(2), pd.Index([1, 0], name="user"), ["x", "y"])
    assert eh.select_many(frame, [[0], [1]], 1)["item"].to_list() == ["y", "x"]


def test_batch_returns_plain_columns():
    frame = eh.select_many(np.eye(3), {"a": [2], "b": [0, 1]}, 1, weights={"b": [1, 2]})
    assert frame.rows() == [("a", 1, 2), ("b", 1, 1)]
    assert frame.schema == {"group": pl.String, "rank": pl.Int64, "item": pl.Int64}
    assert eh.select_many(np.eye(3), [], 1).shape == (0, 3)


@pytest.mark.parametrize("count", [2, 60])
@pytest.mark.parametrize("options", [{}, {"exclude": [0, 5]}, {"scale": "minmax"}])
def test_blockwise_batch_matches_single_lists(monkeypatch, count, options):
    monkeypatch.setattr("evenhand.pipeline.batch._MAX_CELL_COUNT", 300)
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(40, 25)).astype(np.float32)
    groups = np.array([rng.permutation(40)[:3] for _ in range(count)])
    expected = [item for group in groups for item in eh.select(scores[group], 5, **options).items]
    assert eh.select_many(scores, groups, 5, **options)["item"].to_list() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": [[0, 3]]}, "Unknown members: '3'"),
        ({"groups": np.array([[0, -1]])}, "Unknown members: '-1'"),
        ({"groups": [[0, 1.5]]}, "Unknown members: '1.5'"),
        ({"groups": [[0], [1, 1]]}, "'1' is in the group '1' more than once"),
        ({"groups": [[0], []]}, "has 0 members"),
        ({"groups": [0, 1]}, "a list for each group"),
        ({"weights": [[1]]}, "one weight for each"),
        ({"weights": [[1, -1]]}, ">= 0, got -1"),
        ({"weights": [[1, 0]], "rule": "fai"}, "no meaning"),
        ({"scores": np.array([[1, 1], [1, -np.inf]])}, "member '1' for item '1'"),
    ],
)
def test_invalid_batch_argument_is_named(arguments, message):
    with pytest.raises(eh.EvenhandError, match=message):
        eh.select_many(**{"scores": np.eye(3), "groups": [[0, 1]], **arguments})


def test_kernels_match_with_jit_disabled():
    """With the JIT off, numpy bounds-checks the indices that compiled code does not."""
    script = (
        "import numpy as np, evenhand as eh\n"
        "scores = np.random.default_rng(0).integers(0, 9, (3, 300)) / 8\n"
        "print([eh.select(scores, 4, rule.name).items for rule in eh.rules.RULES])"
    )
    outputs = [
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | setting)
        for setting in ({"NUMBA_DISABLE_JIT": "1"}, {})
    ]
    assert outputs[0] == outputs[1]
