"""Borda count over each member's full ranking."""

from dataclasses import dataclass

import numpy as np

from evenhand.rules.base import RULES, Rule
from evenhand.rules.classic import MASTHOFF_CITATION
from evenhand.rules.engine.aggregation import (
    AggregationInput,
    AggregationResult,
    PackedArguments,
    unpack_arguments,
)
from evenhand.rules.engine.exclusions import mark_excluded
from evenhand.rules.engine.greedy import count_candidates, fill_missing, get_group_view
from evenhand.rules.engine.rank_buckets import (
    create_rank_buckets,
    fill_rank_buckets,
    find_exact_rank,
)
from evenhand.rules.engine.ranks import rank_rows
from evenhand.rules.engine.score_matrix import ScoreMatrix
from evenhand.rules.engine.static_ranking import select_by_key
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_kernel, jit_noalloc
from evenhand.utils.ranking import get_lane_count, get_tie_threshold, rank_top_values

_SHORTLIST_FACTOR, _SHORTLIST_MARGIN = 3, 16
_MIN_ITEMS_PER_SLOT = 16


def _compute_ranks(matrix: ScoreMatrix) -> tuple[Floats, Ints]:
    """Return `rank_rows` of the whole matrix."""
    parts = matrix.map_row_blocks(rank_rows)
    if len(parts) == 1:
        return parts[0]
    ranks, counts = zip(*parts, strict=True)
    return np.concatenate(ranks), np.concatenate(counts)


@jit_noalloc
def _remove_ranks(ranks: Floats, excluded: Ints, shifts: Floats, reranked: Floats) -> int:
    """Write the ranks without the `excluded` items to `reranked`. Return how many had a rank."""
    # Tied items share a rank whose integer part no other item has.
    for rank in range(len(shifts)):
        shifts[rank] = 0
    for item in excluded:
        shifts[np.uint32(fill_missing(ranks[item], 0.0))] += 1
    removed = np.float32(0)
    for rank in range(1, len(shifts)):
        removed, shifts[rank] = removed + shifts[rank], removed + np.float32(0.5) * shifts[rank]
    for item in range(len(ranks)):
        reranked[item] = ranks[item] - shifts[np.uint32(fill_missing(ranks[item], 0.0))]
    return int(removed)


@jit_kernel
def _aggregate_borda(
    packed: PackedArguments, start: int, stop: int, ranks: Floats, counts: Ints
) -> None:
    args = unpack_arguments(packed)
    keys, excluded = np.empty(args.scores.shape[1]), np.empty(args.scores.shape[1] + 1, np.int32)
    shifts, reranked = np.empty(len(keys) + 1, np.float32), np.empty(len(keys), np.float32)
    for group in range(start, stop):
        view = get_group_view(args, group)
        count = count_candidates(view)
        for item in range(len(keys)):
            keys[item] = 0.0
        excluded_count = 0
        if len(view.exclusions[0]):
            mark_excluded(view.exclusions, view.rows, keys, 1.0)
            for item in range(len(keys)):
                excluded[excluded_count] = item
                excluded_count += keys[item] != 0
        for member in range(len(view.rows)):
            row, weight = view.rows[member], view.weights[member] * len(view.rows)
            row_ranks, ranked_count = ranks[row], counts[row]
            if excluded_count:
                ranked_count -= _remove_ranks(
                    row_ranks, excluded[:excluded_count], shifts, reranked
                )
                row_ranks = reranked
            missing_rank = 0.5 * (ranked_count + 1 + count)
            for item in range(len(keys)):
                keys[item] += weight * (count - fill_missing(float(row_ranks[item]), missing_rank))
        select_by_key(args, group, keys)


@jit_noalloc
def _add_bucket_points(item_buckets: Ints, points: Floats, bounds: Floats) -> None:
    """Add each member's points for each item's bucket. `points` ends with three rows of 0."""
    last = len(item_buckets) - 1
    for first in range(0, last + 1, 4):
        a, b = item_buckets[first], item_buckets[min(first + 1, last)]
        c, d = item_buckets[min(first + 2, last)], item_buckets[min(first + 3, last)]
        p, q, r, s = points[first], points[first + 1], points[first + 2], points[first + 3]
        for item in range(len(bounds)):
            bounds[item] += (p[a[item]] + q[b[item]]) + (r[c[item]] + s[d[item]])


@jit_kernel
def _aggregate_borda_by_bounds(packed: PackedArguments, start: int, stop: int) -> None:
    """Rank only the items whose bound reaches the list. If that fails, the list starts with -1."""
    args = unpack_arguments(packed)
    item_count, k = args.scores.shape[1], args.lists.shape[1]
    view, bounds = get_group_view(args, start), np.zeros(item_count)
    args.lists[start, 0] = -1
    buckets = create_rank_buckets(len(view.rows), item_count)
    points = np.zeros((len(view.rows) + 3, buckets.heads.shape[1]))
    for member in range(len(view.rows)):
        scores, weight = view.scores[view.rows[member]], view.weights[member] * len(view.rows)
        if not fill_rank_buckets(buckets, member, scores):
            return
        row, best_ranks = points[member], buckets.best_ranks[member]
        for bucket in range(len(row)):
            row[bucket] = weight * (item_count - best_ranks[bucket])
    _add_bucket_points(buckets.item_buckets, points, bounds)
    depth = _SHORTLIST_FACTOR * k + _SHORTLIST_MARGIN
    order, ranked = np.empty(item_count + 1, np.int32), np.empty(item_count + 1)
    lanes = np.empty(get_lane_count(depth, item_count))
    count = min(depth, rank_top_values(bounds, depth, order, ranked, lanes))
    keys, exact_keys = np.full(item_count, np.nan), np.empty(count)
    for index in range(count):
        # No item from here on can tie with k keys that exceed its bound.
        higher_count = 0
        for other in range(index):
            higher_count += get_tie_threshold(exact_keys[other]) > ranked[index]
        if higher_count >= k:
            select_by_key(args, start, keys)
            return
        item, key = order[index], 0.0
        for member in range(len(view.rows)):
            rank = find_exact_rank(buckets, member, view.scores[view.rows[member]], item)
            key += view.weights[member] * len(view.rows) * (item_count - rank)
        keys[item] = exact_keys[index] = key


def _can_use_bounds(inputs: AggregationInput) -> bool:
    """Test for one short list from many items. Many groups share each user's full ranks."""
    return (
        len(inputs.groups.indptr) == 2
        and not (inputs.matrix.drops_missing or len(inputs.constraints.capacities))
        and inputs.matrix.scores.shape[1] >= _MIN_ITEMS_PER_SLOT * (inputs.k + _SHORTLIST_MARGIN)
    )


@RULES.add
@dataclass(frozen=True, kw_only=True)
class Borda(Rule):
    """Rank r of n scores n − r points. Blank and seen items share a member's last ranks."""

    name = "borda"
    summary = "The best ranks in total, however generous each member is with scores."
    citation = MASTHOFF_CITATION

    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        if _can_use_bounds(inputs):
            result = inputs.run_kernel(_aggregate_borda_by_bounds)
            if result.items[0, 0] >= 0:
                return result
        return inputs.run_kernel(_aggregate_borda, *inputs.matrix.get_cached(_compute_ranks))
