import numpy as np
import polars as pl
import pytest

from evenhand.data.groups import parse_groups
from evenhand.data.ids import IdMap
from evenhand.utils.errors import EvenhandError

USERS = IdMap([1, 17, 40])
GROUPS = {7: [1, 17], "club": [17, 40]}


@pytest.mark.parametrize(
    "weights",
    [
        {7: {1: 3, 17: 1}},
        {"7": {"1": 3}},
        {"club": [2, 2], "7": [3, 1]},
        [{1: 3}, None],
        np.array([[3, 1], [1, 1]]),
    ],
)
def test_parse_groups_assigns_weights_by_name(weights):
    assert parse_groups(GROUPS, USERS, weights)[1].weights.tolist() == [0.75, 0.25, 0.5, 0.5]


def test_parse_groups_keys_unnamed_groups_by_index():
    _, groups = parse_groups(iter(GROUPS.values()), USERS, {1: [3, 1]})
    assert groups.weights.tolist() == [0.5, 0.5, 0.75, 0.25]


@pytest.mark.parametrize(
    ("groups", "weights", "message"),
    [
        (GROUPS, {"clubs": [1, 2]}, "Unknown group: 'clubs'"),
        (GROUPS, {17: 2}, "Unknown group: '17'"),
        (GROUPS, {"club": {1: 2}}, "Unknown member: '1'.*'club'"),
        (GROUPS, [[1, 2]], "one weight for each member"),
        (GROUPS, 3, "Cannot take the weights"),
        (pl.DataFrame({"a": [1, 17], "b": [1, 40]}), None, "from a DataFrame"),
    ],
)
def test_parse_groups_rejects_invalid_input(groups, weights, message):
    with pytest.raises(EvenhandError, match=message):
        parse_groups(groups, USERS, weights)
