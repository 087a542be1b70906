import numpy as np
import pytest

from evenhand.readers import duplicates


@pytest.mark.parametrize("kind", ["ratings", "plays"])
@pytest.mark.parametrize("has_times", [True, False])
@pytest.mark.parametrize("pair_count", [1, 40, 400, 10**18])
def test_merge_duplicates_matches_reference(kind, has_times, pair_count, monkeypatch):
    monkeypatch.setattr(duplicates, "_TASK_ROWS", 64)
    monkeypatch.setattr(duplicates, "_CACHE_ROWS", 16)
    rng = np.random.default_rng(0)
    pairs, values = rng.integers(0, pair_count, 300), rng.integers(1, 99, 300).astype(np.float32)
    times = rng.integers(0, 3, 300) * float(has_times)
    rows_by_pair = [np.flatnonzero(pairs == pair) for pair in np.unique(pairs)]
    latest_rows = [max(rows, key=lambda row: (times[row], row)) for rows in rows_by_pair]
    sums = [values[rows].sum() for rows in rows_by_pair]

    merged_pairs, merged_values, merged_times, duplicate_count = duplicates.merge_duplicates(
        pairs, values, times if has_times else None, kind
    )
    assert merged_pairs.tolist() == pairs[latest_rows].tolist()
    assert merged_values.tolist() == (sums if kind == "plays" else values[latest_rows].tolist())
    assert merged_times.tolist() == times[latest_rows].tolist() if has_times else not merged_times
    assert duplicate_count == len(pairs) - len(rows_by_pair)
