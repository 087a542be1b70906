"""Weighted matrix factorisation by alternating least squares, regressing on the rating."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.models.base import MODELS, Arrays, Model, ProgressCallback, Scorer, require_array
from evenhand.models.cholesky import factorize_gram
from evenhand.models.factors import ItemFactors
from evenhand.models.least_squares import compute_gram, solve_row, update_factors
from evenhand.models.simd import allocate_aligned, pad_length
from evenhand.models.sparse import transpose_matrix
from evenhand.models.user_factors import FactorScorer, UserFactors
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.specs import declare_option

# The median target is scaled into this range. Far below it the penalty would shrink every
# factor to zero, and far above it the weighted sums would exceed float32's precision.
_MEDIAN_RANGE = (1.0, 100.0)
_MAX_TARGET = 1e4
_INITIAL_STD = 0.1
_PENALTY_PER_NOISE, _MAX_SAMPLE_SIZE = 0.27, 100_000


@MODELS.add
@dataclass(frozen=True, kw_only=True)
class Als(Model):
    """Minimises Σ c (r − p·q)² + λ (‖P‖² + ‖Q‖²) over all user-item pairs.

    An observed pair has its transformed value as r, and c = 1 + α|r|. Any other has r = 0, c = 1.
    """

    name = "als"
    summary = "Matrix factorisation of ratings or plays, as in the GFAR paper."
    citation = "Kaya, Bridge and Tintarev, RecSys 2020"

    factors: int = declare_option(30, "Latent factors per user and item.", ge=1, le=1024)
    sweeps: int = declare_option(25, "Alternating item and user updates.", ge=1, le=1000)
    regularization: float = declare_option(0.1, "The L2 penalty λ.", ge=1e-6, le=10**6)
    alpha: float = declare_option(1.0, "Confidence is 1 + alpha × |rating|.", ge=0, le=1000)
    steps: int = declare_option(3, "Conjugate-gradient steps per update.", ge=1, le=100)

    def fit(
        self, matrix: InteractionMatrix, scale: RatingScale, seed: int, progress: ProgressCallback
    ) -> Scorer:
        unit = _compute_unit(scale.transform_values(matrix.values))
        by_user = replace(matrix, values=_compute_targets(matrix.values, scale, unit))
        by_item = transpose_matrix(by_user)

        users = allocate_aligned(len(by_user), pad_length(self.factors))
        items = allocate_aligned(len(by_item), pad_length(self.factors))
        unpadded = np.s_[:, : self.factors]
        rng = np.random.default_rng(seed)
        users[unpadded] = rng.standard_normal(users[unpadded].shape, np.float32)
        users *= _INITIAL_STD
        for sweep in range(self.sweeps):
            # Users are updated last, so that their factors agree with a fold-in.
            update_factors(items, users, by_item, self.alpha, self.regularization, self.steps)
            update_factors(users, items, by_user, self.alpha, self.regularization, self.steps)
            progress((sweep + 1) / self.sweeps)

        # Store the factors in the basis where the item Gram matrix is the identity, for fold-in.
        lower, inverse = factorize_gram(compute_gram(items[unpadded]), self.regularization)
        users = ItemFactors(lower.T).compute_scores(users[unpadded])
        items = ItemFactors(inverse).compute_scores(items[unpadded])
        return AlsScorer(users, items, unit, self.alpha, scale)

    def load_scorer(self, arrays: Arrays, matrix: InteractionMatrix, scale: RatingScale) -> Scorer:
        users = require_array(arrays, "user_factors", len(matrix), self.factors)
        items = require_array(arrays, "item_factors", matrix.item_count, self.factors)
        unit = arrays["unit"]
        if unit.shape != (1,) or not 0 < unit[0] < np.inf:
            raise ValueError("the array unit must hold one positive number")
        return AlsScorer(users, items, float(unit[0]), self.alpha, scale)


def estimate_regularization(matrix: InteractionMatrix, scale: RatingScale) -> float:
    """Return a λ in proportion to the largest singular value of the weighted sampling noise."""
    values = matrix.values[:: 1 + matrix.entry_count // _MAX_SAMPLE_SIZE]
    targets = abs(_compute_targets(values, scale, _compute_unit(scale.transform_values(values))))
    root_lengths = np.sqrt(matrix.entry_count / np.array([len(matrix), matrix.item_count]))
    noise = np.median(targets * (1 + targets)) * root_lengths.sum()
    return float(np.clip(_PENALTY_PER_NOISE * noise, 0.1, 10**6))


def _fold_in_users(
    items: Floats, unit: float, alpha: float, scale: RatingScale, matrix: InteractionMatrix
) -> Floats:
    factors = np.empty((len(matrix), items.shape[1]), np.float32)
    all_targets = _compute_targets(matrix.values, scale, unit)
    for row in range(len(matrix)):
        entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
        targets = all_targets[entries].astype(np.float64)
        factors[row] = solve_row(items[matrix.indices[entries]].astype(np.float64), targets, alpha)
    return factors


class AlsScorer(FactorScorer):
    """The fitted factors, in the basis where the items' Gram matrix is the identity."""

    def __init__(self, users: Floats, items: Floats, unit: float, alpha: float, scale: RatingScale):
        fold_in = partial(_fold_in_users, items, unit, alpha, scale)
        self._user_factors, self.item_factors = UserFactors(users, fold_in, len(items)), items
        self._unit = unit
        self._packed_items = ItemFactors(items)

    def score_items(self, matrix: InteractionMatrix, users: Ints) -> Floats:
        return self._packed_items.compute_scores(self.compute_user_factors(matrix, users))

    def compute_user_factors(self, matrix: InteractionMatrix, users: Ints) -> Floats:
        """Return the factors for the arguments of `score_items`."""
        return self._user_factors.compute_rows(matrix, users)

    def compute_affinities(self, sources: Ints, targets: Ints) -> Floats:
        # In this basis, the dot product of two items is the effect of folding in one like.
        factors = self.item_factors
        return np.asarray(factors.take(sources, 0) @ factors.take(targets, 0).T)

    def get_arrays(self) -> Arrays:
        factors = {
            "user_factors": self._user_factors.to_array(),
            "item_factors": self.item_factors,
        }
        return {**factors, "unit": np.array([self._unit])}


def _compute_unit(strengths: Floats) -> float:
    """Return the divisor that brings the median magnitude into range: 1 on common rating scales."""
    magnitudes = np.abs(strengths[strengths != 0])
    if not len(magnitudes):
        return 1.0
    middle = (len(magnitudes) - 1) // 2
    magnitudes.partition(middle)
    median = float(magnitudes[middle])
    return median / float(np.clip(median, *_MEDIAN_RANGE))


def _compute_targets(values: Floats, scale: RatingScale, unit: float) -> Floats:
    with np.errstate(over="ignore"):
        return (scale.transform_values(values) / np.float32(unit)).clip(-_MAX_TARGET, _MAX_TARGET)
