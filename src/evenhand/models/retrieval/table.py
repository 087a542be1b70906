"""Every known user's candidates, for a model whose users are few enough to keep them."""

from functools import cached_property

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.models.base import Arrays, require_array
from evenhand.models.retrieval.base import CandidateRows, Estimator, FloatType, compute_tail_scales
from evenhand.models.sparse import make_row_blocks
from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.jit import map_in_threads

CANDIDATE_COUNT = 256
MAX_USER_COUNT, MAX_ITEM_COUNT = 10_000, 2**16
_DTYPES = (np.uint16, np.float32, np.float32)


class CandidateTable(Estimator):
    """Keeps exact probabilities where they, or their estimates, are highest.

    A row is computed on first use, and is a function of the model alone, so caching cannot change
    a result. Guests, and users or items that an update adds beyond the limits, are scored exactly.
    """

    @cached_property
    def _cache(self) -> tuple[CandidateRows, Bools]:
        """The rows, and which are filled. Threads that race for a row write the same values."""
        shapes = self._get_shapes()
        rows = CandidateRows(*map(np.empty, shapes, _DTYPES, strict=True))
        return rows, np.zeros(shapes[-1], np.bool_)

    def _get_shapes(self) -> list[tuple[int, ...]]:
        fits_dtype = self.histories.item_count <= MAX_ITEM_COUNT
        row_count = min(len(self.histories), MAX_USER_COUNT) if fits_dtype else 0
        return [(row_count, CANDIDATE_COUNT), (row_count, CANDIDATE_COUNT), (row_count,)]

    def load_rows(self, arrays: Arrays) -> None:
        """Adopt the result of `get_arrays`. Raise KeyError or ValueError if it is inconsistent."""
        specs = zip(CandidateRows._fields, self._get_shapes(), _DTYPES, strict=True)
        rows = CandidateRows(
            *(require_array(arrays, name, *shape, dtype=dtype) for name, shape, dtype in specs)
        )
        vars(self).update(_cache=(rows, np.ones(len(rows.columns), np.bool_)), _arrays=arrays)

    def precompute_rows(self) -> None:
        """Fill every row, and include the rows in `get_arrays`."""
        rows, is_filled = self._cache
        self._fill_rows(np.arange(len(is_filled)), rows, is_filled)
        vars(self)["_arrays"] = rows._asdict()

    def get_arrays(self) -> Arrays:
        arrays: Arrays = vars(self).get("_arrays", {})
        return arrays

    def _fill_rows(self, users: Ints, rows: CandidateRows, is_filled: Bools) -> None:
        """Fill the caller's arrays: threads that race to create `_cache` each get their own."""
        matrix = self.histories.select_rows(users)

        def fill_block(block: slice) -> None:
            block_matrix = matrix.select_rows(np.arange(block.start, block.stop))
            scores = self.scorer.score_items(block_matrix, users[block])
            compressed = _compress_scores(scores, block_matrix, self.priors)
            for array, values in zip(rows, compressed, strict=True):
                array[users[block]] = values

        map_in_threads(fill_block, make_row_blocks(matrix))
        is_filled[users] = True

    def estimate_scores(
        self, matrix: InteractionMatrix, users: Ints, dtype: FloatType = np.float32
    ) -> Floats:
        (rows, is_filled), known = self._cache, users
        has_row = [0 <= user < len(is_filled) for user in users.tolist()]
        if not all(has_row):
            known = users[has_row]
        if np.count_nonzero(is_filled.take(known)) < len(known):
            self._fill_rows(known[~is_filled[known]], rows, is_filled)
        scores = np.empty((len(known), matrix.item_count), dtype)
        rows.expand_scores(self.priors, scores, known)
        if len(known) < len(users):
            known_scores, others = scores, np.flatnonzero(np.logical_not(has_row))
            scores = np.empty((len(users), matrix.item_count), dtype)
            scores[has_row] = known_scores
            scores[others] = self.scorer.score_items(matrix.select_rows(others), users[others])
        matrix.fill_dense(scores, np.nan)
        return scores


def _compress_scores(scores: Floats, seen: InteractionMatrix, priors: Floats) -> CandidateRows:
    """Select each row's candidates among its unseen items, overwriting `scores`."""
    tail_priors = np.tile(priors, (len(scores), 1))
    seen.fill_dense(scores, 0.0)
    seen.fill_dense(tail_priors, 0.0)
    keys = compute_tail_scales(scores.sum(axis=1), tail_priors.sum(axis=1))[:, None] * tail_priors
    np.maximum(keys, scores, out=keys)
    columns = np.sort(np.argpartition(keys, -CANDIDATE_COUNT)[:, -CANDIDATE_COUNT:])
    probabilities = np.take_along_axis(scores, columns, 1)
    for array in (scores, tail_priors):
        np.put_along_axis(array, columns, 0, 1)
    tail_scales = compute_tail_scales(scores.sum(axis=1), tail_priors.sum(axis=1))
    return CandidateRows(columns, probabilities, tail_scales)
