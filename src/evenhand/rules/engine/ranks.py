"""The rank of every item in each row of scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.rules.engine.greedy import fill_missing
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_kernel, jit_noalloc
from evenhand.utils.ranking import find_finite_range, get_tie_threshold, sort_descending

_INT32_ITEM_BITS = 12
# Keeps round numbers off level boundaries, where rounding could separate tied scores.
QUANTIZATION_OFFSET = 0.381966


@jit_noalloc
def _pack_sort_keys(scores: Floats, keys: NDArray[Any], item_bits: int, levels: int) -> None:
    """Pack each quantized score and item index into a key that sorts best first, NaN last."""
    for row in range(len(scores)):
        values, packed = scores[row], keys[row]
        low, high = find_finite_range(values)
        scale = min((levels - 1) / (high - low), 1e300) if high > low else 0.0
        for item in range(len(values)):
            scaled = (high - values[item]) * scale + QUANTIZATION_OFFSET
            level = np.int32(fill_missing(scaled, levels))
            packed[item] = (np.int64(level) << item_bits) | item


@jit_kernel
def _unpack_ranks(
    scores: Floats, keys: NDArray[Any], item_bits: int, ranks: Floats, counts: Ints
) -> None:
    """Convert sorted keys to ranks, ordering items on one quantization level by exact score."""
    item_count, mask = scores.shape[1], (1 << item_bits) - 1
    order, collisions = np.empty(item_count, np.int32), np.empty(item_count, np.int32)
    ranked = np.empty(item_count)
    for row in range(len(scores)):
        values, packed, row_ranks = scores[row], keys[row], ranks[row]
        count = item_count
        while count and np.isnan(values[packed[count - 1] & mask]):
            count -= 1
            row_ranks[packed[count] & mask] = np.nan
        counts[row] = count
        collision_count = 0
        for index in range(count):
            row_ranks[np.uint32(packed[index] & mask)] = index + 1
        for index in range(count - 1):
            collisions[collision_count] = index
            collision_count += (packed[index] ^ packed[index + 1]) <= mask
        start = -1
        for run in range(collision_count):
            start = collisions[run] if start < 0 else start
            if run + 1 == collision_count or collisions[run + 1] > collisions[run] + 1:
                length = collisions[run] + 2 - start
                for index in range(length):
                    order[index] = packed[start + index] & mask
                    ranked[index] = values[order[index]]
                sort_descending(ranked, order, length)
                _assign_average_ranks(ranked[:length], order, start, row_ranks)
                start = -1


@jit_noalloc
def _assign_average_ranks(ranked: Floats, order: Ints, offset: int, ranks: Floats) -> None:
    first = 0
    for last in range(len(ranked)):
        if last + 1 == len(ranked) or ranked[last + 1] < get_tie_threshold(ranked[last]):
            for index in range(first, last + 1):
                ranks[order[index]] = offset + 1 + 0.5 * (first + last)
            first = last + 1


def rank_rows(scores: Floats) -> tuple[Floats, Ints]:
    """Return each row's 1-based ranks (ties averaged, NaN kept), and its count of ranked items."""
    # Sorting integers is several times faster than an argsort of floats.
    fits_int32 = scores.shape[1] <= 1 << _INT32_ITEM_BITS
    keys = np.empty(scores.shape, np.int32 if fits_int32 else np.int64)
    item_bits, levels = (_INT32_ITEM_BITS, 2**19 - 1) if fits_int32 else (32, 2**30)
    _pack_sort_keys(scores, keys, item_bits, levels)
    keys.sort(axis=1)
    ranks, counts = np.empty(scores.shape, np.float32), np.empty(len(scores), np.int64)
    _unpack_ranks(scores, keys, item_bits, ranks, counts)
    return ranks, counts
