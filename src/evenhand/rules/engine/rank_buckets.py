"""Bounds on all ranks, and exact ranks of single items, from a histogram instead of a sort."""

from typing import NamedTuple

import numpy as np

from evenhand.rules.engine.greedy import fill_missing
from evenhand.rules.engine.ranks import QUANTIZATION_OFFSET
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_inline, jit_kernel
from evenhand.utils.ranking import (
    find_finite_range,
    find_max_by_lanes,
    get_lane_count,
    get_tie_threshold,
)

_ITEMS_PER_BUCKET, _SAMPLE_SIZE = 8, 64
_MAX_TOP_BUCKET_SHARE, _MAX_BUCKET_SHARE = 1 / 16, 1 / 2
_MIN_RELATIVE_RANGE = 1e-4  # In a narrower range, ties may span buckets.
_ITEM_BITS, _END = 32, 2**32 - 1


class RankBuckets(NamedTuple):
    """Each row's items in buckets of equal score width, best first. The last bucket has NaN."""

    item_buckets: Ints  # rows × items
    next_items: Ints  # rows × items; a linked list for each bucket
    heads: Ints  # rows × buckets; the size in the high bits, and the first item in the low bits
    best_ranks: Floats  # rows × buckets; no item of the bucket has a lower rank
    lanes: Floats  # scratch


@jit_kernel
def create_rank_buckets(row_count: int, item_count: int) -> RankBuckets:
    """Allocate buckets for `fill_rank_buckets`."""
    bucket_count = item_count // _ITEMS_PER_BUCKET + 2
    return RankBuckets(
        np.empty((row_count, item_count), np.uint32),
        np.empty((row_count, item_count), np.uint32),
        np.empty((row_count, bucket_count), np.int64),
        np.empty((row_count, bucket_count)),
        np.empty(get_lane_count(1, item_count)),
    )


@jit_inline
def fill_rank_buckets(buckets: RankBuckets, row: int, scores: Floats) -> bool:
    """Distribute `scores` to the buckets of `row`. Return False if the bounds would be loose."""
    item_buckets, next_items = buckets.item_buckets[row], buckets.next_items[row]
    heads, best_ranks = buckets.heads[row], buckets.best_ranks[row]
    last = len(heads) - 1
    # A sampled minimum suffices: lower scores share a bucket, far from the top ranks.
    low = find_finite_range(scores[:: len(scores) // _SAMPLE_SIZE + 1])[0]
    high = find_max_by_lanes(scores, 1.0, buckets.lanes)
    if not high - low > _MIN_RELATIVE_RANGE * abs(high):
        return False
    scale, limit = min((last - 1) / (high - low), 1e300), last - 1.0
    for item in range(len(scores)):
        scaled = (high - scores[item]) * scale + QUANTIZATION_OFFSET
        item_buckets[item] = np.int32(fill_missing(limit if scaled > limit else scaled, last))
    for bucket in range(len(heads)):
        heads[bucket] = _END
    for item in range(len(scores)):
        bucket = item_buckets[item]
        head = heads[bucket]
        next_items[item], heads[bucket] = head & _END, (head | _END) + 1 + item
    max_head = 0
    for bucket in range(last):
        max_head = max(max_head, heads[bucket])
    ranked_count = 0
    for bucket in range(last):
        best_ranks[bucket] = ranked_count + 1
        ranked_count += heads[bucket] >> _ITEM_BITS
    # This one is exact, since missing scores share the last ranks.
    best_ranks[last] = 0.5 * (ranked_count + 1 + len(scores))
    has_small_top = heads[0] >> _ITEM_BITS <= _MAX_TOP_BUCKET_SHARE * len(scores)
    return bool(has_small_top and max_head >> _ITEM_BITS <= _MAX_BUCKET_SHARE * len(scores))


@jit_inline
def find_exact_rank(buckets: RankBuckets, row: int, scores: Floats, item: int) -> float:
    """Return the 1-based rank of `item` in `scores`, with ties averaged."""
    bucket, score = buckets.item_buckets[row, item], float(scores[item])
    rank: float = buckets.best_ranks[row, bucket]
    if score != score:
        return rank
    other, next_items, half_steps = buckets.heads[row, bucket] & _END, buckets.next_items[row], -1
    min_tied, max_tied = get_tie_threshold(score), -get_tie_threshold(-score)
    while other != _END:
        value = float(scores[np.uint32(other)])
        half_steps += int(value >= min_tied) + int(value > max_tied)
        other = np.int64(next_items[np.uint32(other)])
    return rank + 0.5 * half_steps
