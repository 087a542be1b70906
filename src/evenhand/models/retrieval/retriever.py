"""Two-stage scoring: the linear models retrieve candidates, and the networks score only those."""

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.models.als import AlsScorer
from evenhand.models.autoencoder import AutoencoderScorer
from evenhand.models.base import Scorer
from evenhand.models.calibration import CalibratedScorer
from evenhand.models.ease import EaseScorer
from evenhand.models.factors import ItemFactors
from evenhand.models.retrieval.base import CandidateRows, compute_tail_scales
from evenhand.models.sparse import ItemSubset
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_kernel

_RETRIEVED_COUNT, _SAMPLE_SIZE = 320, 64
_MIN_RETRIEVED_COUNT, _MAX_BISECTIONS = 288, 24
_HIGH_NORM_COUNT = 1000
# A group's list is mostly popular items, so these are always retrieved: their key has a bonus.
_POPULAR_COUNT, _POPULAR_BONUS = 128, 4
# In a retrieval key, where the user's best EASE score is 1.
_ALS_WEIGHT, _POPULARITY_WEIGHT = 0.7, 0.35
_SAMPLING_EXPONENT = 0.75  # An item is sampled in proportion to this power of its prior.


def supports_retrieval(scorer: Scorer) -> bool:
    """Return whether `scorer` is a blend that has both linear models."""
    types = tuple(map(type, scorer.components)) if isinstance(scorer, CalibratedScorer) else ()
    return types in ((EaseScorer, AlsScorer), (EaseScorer, AlsScorer, AutoencoderScorer))


class Retriever:
    """Scores the head: the items that EASE models, and the others with the longest ALS factors.

    A factor's norm bounds its item's ALS score, which is all that the other items have.
    """

    def __init__(self, scorer: Scorer, priors: Floats) -> None:
        assert isinstance(scorer, CalibratedScorer)
        ease, als, *others = scorer.components
        assert isinstance(ease, EaseScorer)
        assert isinstance(als, AlsScorer)
        self._scorer, self._ease, self._als = scorer, ease, als
        self._autoencoders = [other for other in others if isinstance(other, AutoencoderScorer)]
        factors, ease_items = als.item_factors, ease.subset.items
        self.item_count = len(factors)
        rest = np.flatnonzero(ease.subset.subset_indices < 0)
        norms = np.einsum("if,if->i", factors, factors)[rest]
        high_norm_items = rest[(-norms).argsort(kind="stable")[:_HIGH_NORM_COUNT]]
        # A key's index. EASE's items come first, so that its scores need no scatter.
        self._key_items = np.append(ease_items, high_norm_items)
        self._key_indices = np.full(self.item_count, -1, np.int32)
        self._key_indices[self._key_items] = np.arange(len(self._key_items))
        self.head = ItemSubset(np.sort(self._key_items), self.item_count)
        self._factors = ItemFactors(factors[self._key_items])
        self._mean_factors = factors.mean(axis=0, dtype=np.float64).astype(np.float32)
        self._priors, self.head_priors = priors, priors[self.head.items]
        self._popularity_terms = priors[self._key_items] * np.float32(_POPULARITY_WEIGHT)
        order = self._popularity_terms.argsort(kind="stable")
        order, popular = np.split(order, [max(1, len(order) - _POPULAR_COUNT)])
        self._popularity_terms[popular] += _POPULAR_BONUS
        # A systematic sample, from which sums over the items that are not retrieved are estimated.
        sizes = priors[self._key_items].astype(np.float64) ** _SAMPLING_EXPONENT
        step = sizes[order].sum() / _SAMPLE_SIZE
        positions = step * (np.arange(_SAMPLE_SIZE) + 0.5)
        self._sample = order[np.searchsorted(sizes[order].cumsum(), positions)]
        self._sample_weights = (step / sizes[self._sample]).astype(np.float32)

    def score_candidates(self, matrix: InteractionMatrix, users: Ints) -> CandidateRows:
        """Estimate `Scorer.score_items`. The columns are the items of `head`."""
        user_factors = self._als.compute_user_factors(matrix, users)
        ease, als = self._ease.score_subset(matrix), self._factors.compute_scores(user_factors)
        centres = [ease.sum(axis=1) / self.item_count, (user_factors * self._mean_factors).sum(1)]
        seen = matrix.indptr, self._key_indices[matrix.indices]
        sample = self._sample, self._sample_weights
        keys, (weights, *scores) = _retrieve(ease, als, self._popularity_terms, *seen, *sample)
        items = self._key_items.take(keys)
        for autoencoder in self._autoencoders:
            scores.append(autoencoder.score_candidates(matrix, items, weights))
            centres.append(np.full(len(matrix), 1 / self.item_count, np.float32))
        centred_scores = zip(scores, centres, strict=True)
        probabilities = self._scorer.score_candidates(matrix, items, centred_scores)
        sampled = np.s_[:, _RETRIEVED_COUNT:]
        tail_scales = compute_tail_scales(
            (weights[sampled] * probabilities[sampled]).sum(axis=1),
            (weights[sampled] * self._priors[items[sampled]]).sum(axis=1),
        )
        columns = np.where(weights > 0, self.head.subset_indices.take(items), len(self.head))
        return CandidateRows(columns, probabilities, tail_scales)


@jit_kernel
def _find_threshold(keys: Floats) -> np.float32:
    """Return a value that at most `_RETRIEVED_COUNT` keys exceed, and nearly as many."""
    low, high = np.float32(-1), np.float32(2 * _POPULAR_BONUS)
    for _ in range(_MAX_BISECTIONS):
        middle, count = np.float32(0.5) * (low + high), np.int32(0)
        for index in range(len(keys)):
            count = np.int32(count + np.int32(keys[index] > middle))
        low, high = (middle, high) if count > _RETRIEVED_COUNT else (low, middle)
        if _MIN_RETRIEVED_COUNT <= count <= _RETRIEVED_COUNT:
            break
    return high


@jit_kernel
def _invert_maximum(scores: Floats) -> np.float32:
    """Return 1 / the highest score, or 0 if none is positive."""
    bits, highest = scores.view(np.int32), np.int32(0)  # LLVM vectorises only integer maxima.
    for index in range(len(bits)):
        highest = max(highest, bits[index])
    maximum = np.int32(highest).view(np.float32)
    return np.float32(1 / maximum if maximum > 1e-30 else 0)


@jit_kernel
def _retrieve(
    ease: Floats,
    als: Floats,
    popularity_terms: Floats,
    indptr: Ints,
    seen: Ints,
    sample: Ints,
    sample_weights: Floats,
) -> tuple[Ints, Floats]:
    """Return users × slots key indices, and the slots' weights, EASE scores and ALS scores.

    A weight is the number of unseen items that the slot stands for: 0 for padding.
    """
    shape = (len(als), _RETRIEVED_COUNT + _SAMPLE_SIZE)
    indices, values = np.zeros(shape, np.int64), np.zeros((3, *shape), np.float32)
    keys, ease_count = np.empty(als.shape[1], np.float32), ease.shape[1]
    for user in range(len(als)):
        ease_row, als_row, slots = ease[user], als[user], indices[user]
        seen_row, weights = seen[indptr[user] : indptr[user + 1]], values[0, user]
        for index in seen_row:
            if index >= 0:
                als_row[index] = 0
            if 0 <= index < ease_count:
                ease_row[index] = 0
        ease_weight = _invert_maximum(ease_row)
        als_weight = np.float32(_ALS_WEIGHT) * _invert_maximum(als_row)
        for index in range(len(keys)):
            keys[index] = popularity_terms[index] + als_weight * als_row[index]
        for index in range(ease_count):
            keys[index] += ease_weight * ease_row[index]
        for index in seen_row:
            if index >= 0:
                keys[index] = -np.inf
        threshold, count = _find_threshold(keys), 0
        for index in range(len(keys)):
            if keys[index] > threshold:
                slots[count], weights[count] = index, 1
                count += 1
        for draw in range(len(sample)):
            if -np.inf < keys[sample[draw]] <= threshold:
                slot = _RETRIEVED_COUNT + draw
                slots[slot], weights[slot] = sample[draw], sample_weights[draw]
        for slot in range(len(slots)):
            if weights[slot] > 0:
                values[1, user, slot] = ease_row[slots[slot]] if slots[slot] < ease_count else 0
                values[2, user, slot] = als_row[slots[slot]]
    return indices, values
