"""Scoring cold items from the interactions that arrived after the fit.

An item borrows the scores of the warm items that its audience also likes. That needs no training,
and is on the scale of any model.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale, make_indptr
from evenhand.data.overlay import set_rows
from evenhand.models.sparse import transpose_matrix
from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.jit import jit_noalloc

_MAX_STORED_NEIGHBOURS, _MAX_SCORING_NEIGHBOURS = 200, 40
_HALF_WEIGHT_COUNT = 8  # the interaction count at which features and audience weigh the same
_POPULARITY_SMOOTHING = 5


def _keep_strongest(matrix: InteractionMatrix, strengths: Floats, count: int) -> InteractionMatrix:
    """Keep the `count` entries of each row that have the highest `strengths`."""
    entries = np.flatnonzero(np.repeat(matrix.row_lengths > count, matrix.row_lengths))
    rows, ranks = matrix.row_indices[entries], np.zeros(len(strengths), np.int64)
    ranks[entries[np.lexsort((-strengths[entries], rows))]] = entries - matrix.indptr[rows]
    return matrix.filter_entries(ranks < count)


class Audiences(NamedTuple):
    """What is known of each cold item's users. It holds no user's identity."""

    counts: Floats  # 2 × all items: interactions and likes; for a warm item, those at the fit
    cooccurrences: InteractionMatrix  # cold items × warm items

    def add_items(self, count: int) -> Audiences:
        """Append `count` items with no interactions."""
        indptr = np.pad(self.cooccurrences.indptr, (0, count), "edge")
        counts = np.pad(self.counts, ((0, 0), (0, count)))
        return Audiences(counts, replace(self.cooccurrences, indptr=indptr))

    def _compute_similarities(self, cooccurrences: InteractionMatrix) -> Floats:
        popularity = self.counts[1, cooccurrences.indices] + _POPULARITY_SMOOTHING
        return np.asarray(cooccurrences.values / np.sqrt(popularity))

    def add_interactions(
        self, rows: InteractionMatrix, is_new: Bools, scale: RatingScale
    ) -> Audiences:
        """Count the entries of the histories `rows` that `is_new` marks, on cold items."""
        from scipy.sparse import csr_array

        def to_scipy(matrix: InteractionMatrix) -> csr_array[np.float32]:
            arrays = matrix.values.astype(np.float32), matrix.indices, matrix.indptr
            return csr_array(arrays, shape=(len(matrix), matrix.item_count))

        warm_count = self.cooccurrences.item_count
        is_warm, is_liked = rows.indices < warm_count, scale.find_likes(rows.values)
        is_added = is_new & ~is_warm
        counts = self.counts.copy()
        counts[0] += np.bincount(rows.indices[is_added], minlength=rows.item_count)
        counts[1] += np.bincount(rows.indices[is_added & is_liked], minlength=rows.item_count)
        # A long history says less about each of its items.
        weights = np.repeat((rows.row_lengths + 1.0) ** -0.25, rows.row_lengths)
        weighted = replace(rows, values=weights.astype(np.float32))
        warm = replace(weighted.filter_entries(is_warm & is_liked), item_count=warm_count)
        by_item = to_scipy(transpose_matrix(weighted.filter_entries(is_added & is_liked)))
        total = (by_item[warm_count:] @ to_scipy(warm) + to_scipy(self.cooccurrences)).tocsr()
        total.sort_indices()
        merged = InteractionMatrix(
            total.indptr.astype(np.int64), total.indices.astype(np.int32), total.data, warm_count
        )
        similarities = self._compute_similarities(merged)
        return Audiences(counts, _keep_strongest(merged, similarities, _MAX_STORED_NEIGHBOURS))

    def update_blend(self, blend: Blend, previous: Audiences) -> Blend:
        """Return `build_blend()`, given the `blend` of `previous`, which has the same items."""
        warm_count = self.cooccurrences.item_count
        changed = np.flatnonzero(self.counts[0, warm_count:] != previous.counts[0, warm_count:])
        counts = np.hstack([self.counts[:, :warm_count], self.counts[:, warm_count + changed]])
        patch = Audiences(counts, self.cooccurrences.select_rows(changed)).build_blend()
        shares = blend.content_shares.copy()
        shares[changed] = patch.content_shares
        return Blend(set_rows(blend.neighbours, len(shares), changed, patch.neighbours), shares)

    def build_blend(self) -> Blend:
        """Return the weights with which scoring mixes features and audiences."""
        similarities = self._compute_similarities(self.cooccurrences)
        neighbours = replace(self.cooccurrences, values=similarities)
        neighbours = _keep_strongest(neighbours, similarities, _MAX_SCORING_NEIGHBOURS)
        rows, warm_count = neighbours.row_indices, neighbours.item_count
        counts, like_counts = self.counts[:, warm_count:]
        weights = neighbours.values**2
        totals = np.bincount(rows, weights, len(neighbours))
        # An item with a tenth of its neighbours' likes gets a tenth of their mean score.
        neighbour_likes = np.bincount(
            rows, weights * self.counts[1, neighbours.indices], len(totals)
        )
        shares = counts / (counts + _HALF_WEIGHT_COUNT)
        shares[(totals == 0) & (like_counts == counts)] = 0  # Its users like no warm item.
        weights = weights * (shares * like_counts)[rows]
        weights /= np.maximum(neighbour_likes, totals * like_counts)[rows]
        return Blend(replace(neighbours, values=weights.astype(np.float32)), 1 - shares)


def build_audiences(warm_counts: Floats) -> Audiences:
    """Return the state with no cold item."""
    indptr = make_indptr(np.zeros(0, np.int64))
    empty = InteractionMatrix(
        indptr, np.zeros(0, np.int32), np.zeros(0, np.float32), warm_counts.shape[1]
    )
    return Audiences(warm_counts.astype(np.float32), empty)


class Blend(NamedTuple):
    """Over a baseline, a cold score is its content share plus its neighbours' weighted scores."""

    neighbours: InteractionMatrix
    content_shares: Floats

    def blend_scores(self, scores: Floats, baselines: Floats) -> None:
        """Overwrite the cold columns of `scores`, which hold the content scores on entry."""
        matrix = self.neighbours
        arrays = matrix.indptr, matrix.indices, matrix.values, self.content_shares
        _blend_scores(*arrays, baselines, scores)


@jit_noalloc
def _blend_scores(
    indptr: Ints, items: Ints, weights: Floats, shares: Floats, baselines: Floats, out: Floats
) -> None:
    warm_count = out.shape[1] - len(shares)
    for user in range(len(out)):
        row, baseline = out[user], baselines[user]
        for cold in range(len(shares)):
            if shares[cold] < 1:
                total = shares[cold] * (row[warm_count + cold] - baseline)
                for entry in range(indptr[cold], indptr[cold + 1]):
                    total += weights[entry] * (row[items[entry]] - baseline)
                row[warm_count + cold] = baseline + total
