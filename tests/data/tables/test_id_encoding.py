import numpy as np
import polars as pl
import pytest

from evenhand.data.tables import cells
from evenhand.data.tables.id_encoding import encode_ids
from evenhand.data.tables.table import read_table


@pytest.mark.parametrize(
    "expected",
    [
        ["0", "7", "10"],
        ["007", "7", "10"],
        ["+7", "7", "10"],
        ["-0", "0", "10"],
        ["7", "1000", "1e3"],
        ["-5", "7", str(2**63), "a"],
        [2, 7, 10],
        [-(2**63), 7, 2**63 - 1],
        sorted(f"user {number} of a long name" for number in range(3000)),  # with hash collisions
    ],
    ids=lambda ids: str(ids[:2]),
)
def test_encode_ids_keeps_each_spelling_and_sorts_numbers_first(expected, monkeypatch):
    monkeypatch.setattr(cells, "_MIN_PARALLEL_CELLS", 10)
    shuffled = np.random.default_rng(0).permutation(len(expected)).tolist()
    expected_indices = [1] * 20 + shuffled * 2
    table = read_table(pl.DataFrame({"user": [expected[index] for index in expected_indices]}))
    ids, indices, notes = encode_ids(table, 0, "user")
    assert (ids.ids, indices.tolist(), notes) == (expected, expected_indices, [])
