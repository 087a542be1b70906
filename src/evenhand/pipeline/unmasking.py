"""Which entries of the members' histories count as unseen for a group that has made choices."""

from dataclasses import replace

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.pipeline.options import RecommendOptions
from evenhand.pipeline.sources import GroupScores, excludes_repeats
from evenhand.utils.arrays import Bools, Ints

_MIN_OVERLAP_COUNT, _MIN_OVERLAP_RATE = 30, 0.9
_OVERLAP_NOTE = (
    "Where nearly all of a member's history is among the group's choices, the rest of it counts "
    "as unseen, unless all members have seen it. Set seen to apply a policy to it."
)


def _find_seen_by_all(seen: InteractionMatrix, group_sizes: Ints) -> Bools:
    """Mark the entries whose item is in every row of their group. Groups are consecutive rows."""
    groups = np.repeat(np.arange(len(group_sizes)), group_sizes)[seen.row_indices]
    keys = groups * seen.item_count + seen.indices
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.asarray(counts[inverse] == group_sizes[groups])


def unmask_histories(
    source: GroupScores, options: RecommendOptions, pairs: Ints, group_sizes: Ints
) -> GroupScores:
    """Unless `options.seen` is set, unmask the seen items that the group is likely to choose.

    Those are its earlier choices, if groups repeat. They also include the rest of a history that
    is nearly a subset of a stored group's choices: the group chooses what that member consumes.
    Of that rest, an item that every member has seen stays masked.

    `pairs` has `row * item_count + item` for each member and each item that their group chose.
    """
    if options.seen is not None or (seen := source.seen) is None:
        return source
    is_chosen = np.isin(seen.encode_pairs(), pairs)
    is_unmasked = is_chosen & (not excludes_repeats(source.allows_repeats, options))
    notes = source.notes
    if source.is_stored_group:
        overlaps = np.bincount(seen.row_indices[is_chosen], minlength=len(seen))
        is_subset = overlaps >= np.maximum(_MIN_OVERLAP_COUNT, _MIN_OVERLAP_RATE * seen.row_lengths)
        is_remainder = is_subset[seen.row_indices] & ~is_chosen
        if is_remainder.any():
            is_remainder &= ~_find_seen_by_all(seen, group_sizes)
        if is_remainder.any():
            is_unmasked, notes = is_unmasked | is_remainder, (*notes, _OVERLAP_NOTE)
    if not is_unmasked.any():
        return source
    return replace(source, seen=seen.filter_entries(~is_unmasked), notes=notes)
