"""Item-based k-nearest neighbours with shrunk cosine similarity."""

from dataclasses import dataclass

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.models.base import MODELS, Arrays, Model, ProgressCallback, Scorer, require_array
from evenhand.models.sparse import Csr, compute_preferences, get_csr_arrays, transpose_matrix
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_inline, jit_kernel, jit_noalloc, make_slices, map_in_threads
from evenhand.utils.specs import declare_option

_ITEMS_PER_TASK, _TASKS_PER_REPORT, _ROWS_PER_TASK = 64, 64, 256


@jit_noalloc
def _replace_heap_root(items: Ints, weights: Floats, item: int, weight: float) -> None:
    """Replace the root of the min-heap `weights`, and sift it down together with `items`."""
    slot = 0
    while 2 * slot + 1 < len(weights):
        child = 2 * slot + 1
        if child + 1 < len(weights) and weights[child + 1] < weights[child]:
            child += 1
        if weights[child] >= weight:
            break
        items[slot], weights[slot] = items[child], weights[child]
        slot = child
    items[slot], weights[slot] = item, weight


@jit_kernel
def _find_neighbours(
    by_item: Csr,
    by_user: Csr,
    norms: Floats,
    shrinkage: float,
    first: int,
    neighbours: Ints,
    weights: Floats,
) -> None:
    """Fill the neighbour rows of the items from `first` on. An unused slot has weight 0."""
    (item_indptr, users, item_values), (indptr, items, values) = by_item, by_user
    sums = np.zeros(len(norms), np.float32)
    for row in range(len(weights)):
        item, visits = first + row, 0
        for index in range(item_indptr[item], item_indptr[item + 1]):
            user, value = users[index], item_values[index]
            start, stop = indptr[user], indptr[user + 1]
            visits += stop - start
            for entry in range(np.uint64(start), np.uint64(stop)):
                sums[np.uint32(items[entry])] += value * values[entry]
        sums[item] = 0
        heap_items, heap = neighbours[row], weights[row]
        # A rare item touches few sums, so revisiting them is faster than a scan of all items.
        is_rare = 4 * visits < len(sums)
        for index in range(item_indptr[item], item_indptr[item + 1] if is_rare else 0):
            for entry in range(indptr[users[index]], indptr[users[index] + 1]):
                _push_candidate(sums, norms, shrinkage, item, items[entry], heap_items, heap)
        for other in range(0 if is_rare else len(sums)):
            _push_candidate(sums, norms, shrinkage, item, other, heap_items, heap)


@jit_inline
def _push_candidate(
    sums: Floats, norms: Floats, shrinkage: float, item: int, other: int, items: Ints, heap: Floats
) -> None:
    divisor = norms[item] * norms[other] + shrinkage
    if sums[other] > heap[0] * divisor:
        _replace_heap_root(items, heap, other, sums[other] / divisor)
    sums[other] = 0


@jit_noalloc
def _add_neighbours(rows: Csr, neighbours: Ints, weights: Floats, out: Floats) -> None:
    indptr, items, values = rows
    for row in range(len(out)):
        for entry in range(indptr[row], indptr[row + 1]):
            item, value = items[entry], values[entry]
            for slot in range(weights.shape[1]):
                out[row, np.uint32(neighbours[item, slot])] += value * weights[item, slot]


@MODELS.add
@dataclass(frozen=True, kw_only=True)
class Knn(Model):
    """Similarity is xᵢ·xⱼ / (‖xᵢ‖ ‖xⱼ‖ + shrinkage), on columns of signed preferences."""

    name = "knn"
    summary = "Each item's nearest neighbours. Quick, and small on any catalogue."
    citation = "Deshpande and Karypis, TOIS 2004"

    neighbours: int = declare_option(100, "Neighbours kept per item.", ge=1, le=2000)
    shrinkage: float = declare_option(10.0, "Damps low-support similarities.", ge=0, le=10**6)

    def fit(
        self, matrix: InteractionMatrix, scale: RatingScale, seed: int, progress: ProgressCallback
    ) -> Scorer:
        rows, item_count = compute_preferences(matrix, scale), matrix.item_count
        by_item, by_user = get_csr_arrays(transpose_matrix(rows)), get_csr_arrays(rows)
        squares = np.zeros(item_count)
        np.add.at(squares, rows.indices, np.square(rows.values, dtype=np.float64))
        norms, shape = np.sqrt(squares), self._get_shape(item_count)
        neighbours, weights = np.zeros(shape, np.int32), np.zeros(shape, np.float32)

        def fill_block(block: slice) -> None:
            outputs = neighbours[block], weights[block]
            _find_neighbours(by_item, by_user, norms, self.shrinkage, block.start, *outputs)

        tasks = make_slices(item_count, _ITEMS_PER_TASK)
        for batch in make_slices(len(tasks), _TASKS_PER_REPORT):
            map_in_threads(fill_block, tasks[batch])
            progress(batch.stop / len(tasks))
        return _KnnScorer(neighbours, weights, scale)

    def load_scorer(self, arrays: Arrays, matrix: InteractionMatrix, scale: RatingScale) -> Scorer:
        weights = require_array(arrays, "weights", *self._get_shape(matrix.item_count))
        neighbours = require_array(arrays, "neighbours", *weights.shape, dtype=np.int32)
        if not 0 <= neighbours.min() <= neighbours.max() < matrix.item_count:
            raise ValueError("the array neighbours has an item index out of range")
        return _KnnScorer(neighbours, weights, scale)

    def _get_shape(self, item_count: int) -> tuple[int, int]:
        return item_count, min(self.neighbours, item_count)


class _KnnScorer(Scorer):
    def __init__(self, neighbours: Ints, weights: Floats, scale: RatingScale) -> None:
        self._neighbours = neighbours
        self._weights = weights
        self._scale = scale

    def score_items(self, matrix: InteractionMatrix, users: Ints) -> Floats:
        rows = compute_preferences(matrix, self._scale)
        out = np.zeros((len(rows), rows.item_count), np.float32)

        def score_block(block: slice) -> None:
            batch = (rows.indptr[block.start :], rows.indices, rows.values)
            _add_neighbours(batch, self._neighbours, self._weights, out[block])

        map_in_threads(score_block, make_slices(len(rows), _ROWS_PER_TASK))
        return out

    def compute_affinities(self, sources: Ints, targets: Ints) -> Floats:
        columns = np.full(len(self._weights), -1, np.int32)
        columns[targets] = np.arange(len(targets))
        target_columns, weights = columns[self._neighbours[sources]], self._weights[sources]
        rows, slots = np.nonzero((target_columns >= 0) & (weights > 0))
        affinities = np.zeros((len(sources), len(targets)), np.float32)
        affinities[rows, target_columns[rows, slots]] = weights[rows, slots]
        return affinities

    def get_arrays(self) -> Arrays:
        return {"neighbours": self._neighbours, "weights": self._weights}
