"""Sorting interactions by (user, item) pair, and merging the entries that repeat a pair."""

import numpy as np

from evenhand.data.interaction_matrix import sort_with_order
from evenhand.data.scales import FeedbackKind
from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.jit import make_slices, map_in_threads

_TASK_ROWS = 1 << 18
_CACHE_ROWS = 1 << 14


def merge_duplicates(
    pairs: Ints, values: Floats, times: Floats | None, kind: FeedbackKind
) -> tuple[Ints, Floats, Floats | None, int]:
    """Sort the entries by pair, keep one for each pair, and count the removed duplicates."""
    return merge_sorted_pairs(*sort_pairs(pairs), values, times, kind)


def sort_pairs(pairs: Ints) -> tuple[Ints, Ints | None]:
    """Return the sorted `pairs` and their stable argsort, or None if they strictly ascend."""
    return (pairs, None) if (pairs[1:] > pairs[:-1]).all() else sort_with_order(pairs)


def merge_sorted_pairs(
    pairs: Ints, order: Ints | None, values: Floats, times: Floats | None, kind: FeedbackKind
) -> tuple[Ints, Floats, Floats | None, int]:
    """Finish `merge_duplicates` from the result of `sort_pairs`, which this overwrites.

    Plays are summed. Of ratings the latest is kept, and the last one of equal `times`.
    """
    if order is None:
        return pairs, values, times, 0
    is_first = np.append(True, pairs[1:] != pairs[:-1])
    # Only the runs of two or more entries are reduced.
    repeated = np.flatnonzero(~(is_first & np.append(is_first[1:], True)))
    rows, starts = order[repeated], np.flatnonzero(is_first[repeated])
    if len(repeated):
        is_latest = np.ones(len(rows), bool)
        if times is not None:
            latest = np.maximum.reduceat(run_times := times[rows], starts)
            is_latest = run_times == np.repeat(latest, np.diff(starts, append=len(rows)))
        order[repeated[starts]] = np.maximum.reduceat(rows * is_latest, starts)
        pairs, order = (_compact_rows(array, is_first) for array in (pairs, order))
    merged = _gather_rows(values, order)
    if kind == "plays" and len(repeated):
        # Each run moves up by the number of duplicates removed before it.
        targets = repeated[starts] - (starts - np.arange(len(starts)))
        merged[targets] = np.add.reduceat(values[rows], starts, dtype=np.float64)
    times = None if times is None else _gather_rows(times, order)
    return pairs, merged, times, len(rows) - len(starts)


def _compact_rows(array: Ints, mask: Bools) -> Ints:
    """Return `array[mask]` in the memory of `array`."""
    count = 0
    for block in make_slices(len(array), _CACHE_ROWS):
        kept = array[block][mask[block]]
        array[count : count + len(kept)] = kept
        count += len(kept)
    return array[:count]


def _gather_rows(array: Floats, rows: Ints) -> Floats:
    """Return `array[rows]`, using threads for large inputs."""
    out = np.empty(len(rows), array.dtype)
    map_in_threads(
        lambda block: array.take(rows[block], out=out[block], mode="clip"),  # "raise" buffers out.
        make_slices(len(rows), _TASK_ROWS),
    )
    return out
