"""What each member gets from a list, against their own best list of that length."""

from typing import NamedTuple

import numpy as np

from evenhand.rules.engine.score_matrix import ScoreMatrix, TopN
from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.jit import jit_noalloc
from evenhand.utils.ranking import TIE_TOLERANCE, find_finite_range, get_tie_threshold

_TOP_FRACTION_DIVISOR = 20


class MemberSatisfaction(NamedTuple):
    """What each member gets from a list."""

    values: Floats
    is_favourite: Bools  # members × list
    has_scores: Bools


@jit_noalloc
def _compute_utility_ratio(row: Floats, top: Ints, chosen: Ints, is_ranked: bool) -> float:
    lowest, achieved, ideal = find_finite_range(row)[0], 0.0, 0.0
    for slot in range(len(chosen)):
        discount = 1 / np.log2(slot + 2) if is_ranked else 1.0
        if not np.isnan(row[chosen[slot]]):
            achieved += discount * (row[chosen[slot]] - lowest)
        if slot < len(top):
            ideal += discount * (row[top[slot, 0]] - lowest)
    return achieved / ideal if achieved < ideal * (1 - TIE_TOLERANCE) else 1.0


@jit_noalloc
def _is_high_score(score: float, row: Floats, low: float, high: float) -> bool:
    """Test whether `score` is in the upper half of the range, or the top twentieth, of `row`."""
    if score >= get_tie_threshold(0.5 * (low + high)):
        return True
    higher_count = 0
    for item in range(len(row)):
        higher_count += get_tie_threshold(row[item]) > score
    # In sparse scores, the tie for the lowest reaches into the top twentieth.
    return higher_count * _TOP_FRACTION_DIVISOR < len(row) and get_tie_threshold(score) > low


@jit_noalloc
def _find_favourite_threshold(row: Floats, top: Ints, unfiltered: Floats) -> float:
    """Return the lowest score in `top` that is also high among the `unfiltered` scores."""
    low, high = find_finite_range(unfiltered)
    count, stop = 0, len(top)
    while count < stop:
        # Usually all of `top` is high, so the binary search tests the last entry first.
        middle = stop - 1 if stop == len(top) else (count + stop) // 2
        if _is_high_score(row[top[middle, 0]], unfiltered, low, high):
            count = middle + 1
        else:
            stop = middle
    return get_tie_threshold(row[top[count - 1, 0]]) if count else np.inf


@jit_noalloc
def _fill_satisfaction(
    scores: Floats,
    top_n: TopN,
    unfiltered: Floats,
    chosen: Ints,
    is_ranked: bool,
    result: MemberSatisfaction,
) -> None:
    indptr, entries = top_n
    for member in range(len(scores)):
        row, top = scores[member], entries[indptr[member] : indptr[member + 1]][: len(chosen)]
        result.values[member] = _compute_utility_ratio(row, top, chosen, is_ranked)
        result.has_scores[member] = (
            len(top) > 0 or find_finite_range(unfiltered[member])[0] < np.inf
        )
        threshold = _find_favourite_threshold(row, top, unfiltered[member])
        for slot in range(len(chosen)):
            result.is_favourite[member, slot] = row[chosen[slot]] >= threshold


def compute_satisfaction(
    matrix: ScoreMatrix, unfiltered: Floats, chosen: Ints, is_ranked: bool = True
) -> MemberSatisfaction:
    """Compute each row's satisfaction and favourites. A NaN score adds nothing to either.

    Args:
        matrix: The unscaled scores of the candidates.
        unfiltered: The scores of all items, before any filter.
        chosen: The list, as columns of `matrix`.
        is_ranked: Whether to discount by rank, as DCG does.
    """
    count = len(matrix.scores)
    result = MemberSatisfaction(
        np.empty(count), np.empty((count, len(chosen)), np.bool_), np.empty(count, np.bool_)
    )
    _fill_satisfaction(
        matrix.scores, matrix.get_top_n(len(chosen)), unfiltered, chosen, is_ranked, result
    )
    return result
