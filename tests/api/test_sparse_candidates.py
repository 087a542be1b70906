"""`select` and `select_many` on sparse candidates."""

import tracemalloc

import numpy as np
import polars as pl
import pytest

import evenhand as eh


def generate_candidates(user_count, item_count, row_length):
    rng = np.random.default_rng(0)
    items = [rng.choice(item_count, row_length, replace=False) for _ in range(user_count)]
    users = np.repeat(np.arange(user_count), row_length)
    columns = {"user": users, "item": np.concatenate(items), "score": rng.random(len(users))}
    return pl.DataFrame(columns).sample(fraction=1, shuffle=True, seed=0)


@pytest.mark.parametrize("rule", ["gfar", "average", "least-misery", "cover"])
def test_select_many_matches_select_on_each_groups_rows(rule):
    table, groups = generate_candidates(12, 40, 6), [[0, 1, 2], [2, 7], [11]]
    excluded = [table.filter(user=2)["item"][0]]
    frame = eh.select_many(eh.Candidates(table), groups, 4, rule, exclude=excluded)
    for index, members in enumerate(groups):
        rows = table.filter(pl.col("user").is_in(members)).sort("item")
        expected = eh.select(rows, 4, rule, exclude=excluded).items
        assert frame.filter(group=index)["item"].to_list() == expected
        assert eh.select(eh.Candidates(rows), 4, rule, exclude=excluded).items == expected


def test_memory_is_independent_of_the_dense_size():
    table = generate_candidates(2000, 1_000_000, 20)  # 16 GB if dense
    groups = np.arange(2000).reshape(-1, 4)
    eh.select_many(eh.Candidates(table), groups[:1])  # Loads the kernels.
    tracemalloc.start()
    frame = eh.select_many(eh.Candidates(table), groups)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(frame) == 500 * 20
    assert peak_bytes < 50e6


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"user": [1], "item": [1], "rank": [1]}, "user, item and score"),
        ({"user": [1, 1], "item": [5, 5], "score": [1, 2]}, "more than one score"),
        ({"user": [1], "item": [5], "score": [np.nan]}, "no scores"),
        ({"user": [2], "item": [5], "score": [1]}, "Unknown members"),
    ],
)
def test_invalid_table_is_rejected(columns, message):
    with pytest.raises(eh.EvenhandError, match=message):
        eh.select_many(eh.Candidates(pl.DataFrame(columns)), [[1]])
