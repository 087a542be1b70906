"""Items that one member excludes for their whole group, such as those that they dislike.

Groups share one score matrix and each user's top N, so a kernel skips the excluded items of the
current group. The result equals that of a matrix without those columns.
"""

import numpy as np

from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.jit import jit_kernel, jit_noalloc

type Exclusions = tuple[Ints, Ints]
"""Each row's excluded items in CSR form: int64 `indptr` and int32 item indices."""

NO_EXCLUSIONS: Exclusions = np.empty(0, np.int64), np.empty(0, np.int32)


@jit_noalloc
def mark_excluded(
    exclusions: Exclusions, rows: Ints, values: Floats | Bools, mark: float | bool
) -> None:
    """Write `mark` to `values` at each item that one of `rows` excludes."""
    indptr, items = exclusions
    if len(indptr):
        for row in rows:
            excluded = items[indptr[row] : indptr[row + 1]]
            for entry in range(len(excluded)):
                values[np.uint32(excluded[entry])] = mark


@jit_kernel
def gather_group_scores(
    scores: Floats, exclusions: Exclusions, members: Ints, indptr: Ints
) -> Floats:
    """Copy a row of scores for each group member, with NaN at the group's excluded items."""
    gathered = np.empty((len(members), scores.shape[1]), scores.dtype)
    for group in range(len(indptr) - 1):
        rows = members[indptr[group] : indptr[group + 1]]
        for member in range(indptr[group], indptr[group + 1]):
            source, target = scores[members[member]], gathered[member]
            for item in range(len(source)):
                target[item] = source[item]
            mark_excluded(exclusions, rows, target, np.nan)
    return gathered
