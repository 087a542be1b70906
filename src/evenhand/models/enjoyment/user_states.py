"""What the enjoyment model derives from a user's history, and a cache of it for known users."""

from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, gather_segments
from evenhand.models.sparse import Csr
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import make_slices

MAX_CACHE_BYTES = 16 * 2**20
_BYTES_PER_USER, _BYTES_PER_ENTRY = 640, 8
_USERS_PER_BLOCK = 256

type _Row = tuple[Floats, Ints, Floats]


class UserStates(NamedTuple):
    """The inputs of the features that depend on no target item. Rows are bitwise independent."""

    vectors: Floats  # for each user, the posterior mean and then the user features
    residuals: Csr  # as `ItemWeights.scale_rows` returns them


def _estimate_bytes(user_count: int, entry_count: int) -> int:
    """Estimate the memory of the cached states of users with `entry_count` entries in total."""
    return user_count * _BYTES_PER_USER + entry_count * _BYTES_PER_ENTRY


def _split_states(states: UserStates) -> Iterator[_Row]:
    """Yield a copy of each row, because a view would retain the rows of guests too."""
    indptr, columns, values = states.residuals
    for vector, (start, stop) in zip(states.vectors, pairwise(indptr.tolist()), strict=True):
        yield vector.copy(), columns[start:stop].copy(), values[start:stop].copy()


class UserStateCache:
    """The results of `compute_states` by user index, for one model and one set of histories.

    It is cleared when it exceeds MAX_CACHE_BYTES. Threads that race for a user store equal values.
    """

    def __init__(self, compute_states: Callable[[InteractionMatrix], UserStates]) -> None:
        self._compute_states = compute_states
        self._rows: dict[int, _Row] = {}
        self._byte_count = 0

    def get_states(self, matrix: InteractionMatrix, user_indices: Ints) -> UserStates:
        """Return the states of the rows of `matrix`. A user index of -1 is never cached."""
        users = user_indices.tolist()
        found = [*map(self._rows.get, users)]
        if missing := [index for index, row in enumerate(found) if row is None]:
            # `select_rows` would compile its kernel again before the service's first list.
            starts, entries = gather_segments(matrix.indptr, np.array(missing))
            arrays = starts, matrix.indices.take(entries), matrix.values.take(entries)
            states = self._compute_states(InteractionMatrix(*arrays, matrix.item_count))
            for index, row in zip(missing, _split_states(states), strict=True):
                found[index] = row
                if users[index] >= 0:
                    self._store_row(users[index], row)
        vectors, columns, values = zip(*filter(None, found), strict=True)
        indptr = np.array([0, *accumulate(map(len, columns))], np.int64)
        residuals = indptr, np.concatenate(columns), np.concatenate(values)
        return UserStates(np.array(vectors), residuals)

    def precompute_states(self, histories: InteractionMatrix) -> None:
        """Cache every row of `histories`, unless they would exceed MAX_CACHE_BYTES."""
        if _estimate_bytes(len(histories), histories.entry_count) <= MAX_CACHE_BYTES:
            for block in make_slices(len(histories), _USERS_PER_BLOCK):
                users = np.arange(block.start, block.stop)
                self.get_states(histories.select_rows(users), users)

    def _store_row(self, user: int, row: _Row) -> None:
        byte_count = _estimate_bytes(1, len(row[1]))
        if self._byte_count + byte_count > MAX_CACHE_BYTES:
            self._rows, self._byte_count = {}, 0
        self._rows[user] = row
        self._byte_count += byte_count


class KnownUsers(NamedTuple):
    """Each row's user index in `cache`, or -1 if the row is not a stored history."""

    cache: UserStateCache
    indices: Ints
