"""The base predictors of a rating, as features for the calibration networks."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.models.base import Arrays, add_prefix, require_array, select_prefix
from evenhand.models.ease import ItemWeights, fit_item_weights
from evenhand.models.enjoyment.factorization import Factorization, fit_factorization
from evenhand.models.enjoyment.posterior import Posteriors, build_regressors
from evenhand.models.enjoyment.user_states import UserStates
from evenhand.models.factors import ItemFactors
from evenhand.models.features import Features
from evenhand.models.simd import LANES, pad_length
from evenhand.models.sparse import (
    Csr,
    ItemSubset,
    add_products,
    compute_row_means,
    get_csr_arrays,
    multiply_sparse,
)
from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.jit import jit_noalloc

FEATURE_COUNT = 10
_MAX_NEIGHBOUR_ITEMS, _NEIGHBOUR_PENALTY = 2000, 2000
_MAX_GATHERED_COLUMNS, _MAX_CACHED_COLUMNS = 50, 768
_ITEM_PRIOR_WEIGHT, _USER_PRIOR_WEIGHT = 20, 3


def find_enjoyed(matrix: InteractionMatrix, scale: RatingScale, basis: InteractionMatrix) -> Bools:
    """Mark the likes of `matrix`. A play count is one if it exceeds the row's mean in `basis`."""
    if scale.kind == "ratings":
        return scale.find_likes(matrix.values)
    typical = compute_row_means(basis, scale.transform_values(basis.values))
    return scale.transform_values(matrix.values) > typical[matrix.row_indices] * (1 + 1e-6)


@jit_noalloc
def _summarize_rows(
    indptr: Ints,
    values: Floats,
    is_enjoyed: Bools,
    is_disliked: Bools,
    prior_sums: Floats,
    variances: Floats,
    residuals: Floats,
    by_user: Floats,
) -> None:
    """Fill `by_user`, and scale `residuals` up: those of a short history are more informative."""
    for row in range(len(by_user)):
        length = indptr[row + 1] - indptr[row]
        boost = np.float32(1) + np.float32(6) / np.sqrt(np.float32(length + 10))
        value_sum = square_sum = like_count = dislike_count = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            value_sum += values[entry]
            square_sum += residuals[entry] * residuals[entry]
            like_count += is_enjoyed[entry]
            dislike_count += is_disliked[entry]
            residuals[entry] *= boost
        weight = length + _USER_PRIOR_WEIGHT
        by_user[row, 0] = np.log1p(np.float64(length))
        by_user[row, 1] = value_sum / weight
        by_user[row, 2] = np.sqrt((square_sum + prior_sums[0]) / weight)
        by_user[row, 3] = (like_count + prior_sums[1]) / weight
        by_user[row, 4] = np.sqrt((dislike_count + prior_sums[2]) / weight)
        by_user[row, 5] = np.sqrt(variances[row, LANES - 1])


class RatingFeatures:
    """A factorisation, and an item-to-item regression on what it leaves unexplained."""

    def __init__(self, arrays: Arrays, scale: RatingScale, item_count: int) -> None:
        shapes = dict.fromkeys(Factorization._fields, (item_count, LANES))
        shapes |= {"prior_offsets": (2, LANES), "prior_precision": (LANES, LANES)}
        self.arrays = arrays
        self.factorization = Factorization(
            *(
                require_array(arrays, name, *shape)
                for name, shape in {**shapes, "noise_variance": (1,)}.items()
            )
        )
        self.regressors = build_regressors(*self.factorization[:2])
        self.mean, self.std, *rates = require_array(arrays, "moments", 4)
        priors = np.array([self.factorization.noise_variance[0], *rates])
        self._prior_sums = priors * _USER_PRIOR_WEIGHT
        self.by_item = require_array(arrays, "by_item", 2, item_count)
        self.neighbours = ItemWeights.from_arrays(select_prefix(arrays, "neighbours"), item_count)
        coefficients = arrays.get("content_coefficients")
        if coefficients is not None and coefficients.shape[1:] != (2 * LANES,):
            raise ValueError("the array content_coefficients does not match the factors")
        # The items after these are cold. See `cold_items`.
        self.warm_count = int(arrays["warm_count"].item()) if "warm_count" in arrays else item_count
        if not 0 < self.warm_count <= item_count:
            raise ValueError("the array warm_count does not match the items")
        self._scale = scale
        self._by_item = np.pad(self.by_item, ((0, 0), (0, pad_length(item_count) - item_count)))
        self._item_factors = ItemFactors(self.regressors.means)

    def standardize_values(self, matrix: InteractionMatrix) -> InteractionMatrix:
        """Return `matrix` with values on the scale of the factorisation."""
        values = (self._scale.transform_values(matrix.values) - self.mean) / self.std
        return replace(matrix, values=values.astype(np.float32, copy=False))

    def fold_in_users(self, matrix: InteractionMatrix) -> tuple[InteractionMatrix, Posteriors]:
        """Return `matrix` with standardised values, and its rows' posteriors."""
        standardized = self.standardize_values(matrix)
        return standardized, self.factorization.fold_in_users(standardized, self.regressors)

    def compute_states(self, matrix: InteractionMatrix) -> UserStates:
        """Fold in each row of `matrix`, and summarise its history."""
        standardized, users = self.fold_in_users(matrix)
        by_user = np.empty((len(matrix), 6), np.float32)
        _summarize_rows(
            matrix.indptr,
            standardized.values,
            find_enjoyed(matrix, self._scale, matrix),
            self._scale.find_dislikes(matrix.values),
            self._prior_sums,
            users.variances,
            users.residuals,
            by_user,
        )
        residuals = self.neighbours.scale_rows(replace(matrix, values=users.residuals))
        return UserStates(np.concatenate([users.means, by_user], 1), get_csr_arrays(residuals))

    def score_neighbours(self, residuals: Csr, items: Ints | None) -> Floats:
        """Return the regression on `UserStates.residuals`, for `items` or for every item."""
        if items is None or not 0 < len(items) <= _MAX_GATHERED_COLUMNS:
            subset, levels, _ = self.neighbours
            rows = InteractionMatrix(*residuals, len(subset))
            scores = subset.expand_scores(multiply_sparse(rows, levels))
            return scores if items is None else scores[:, items]
        scores = np.zeros((len(residuals[0]) - 1, len(items)), np.float32)
        add_products(*residuals, np.array([*map(self._get_column, items.tolist())]).T, scores)
        return scores

    @cached_property
    def _get_column(self) -> Callable[[int], Ints]:
        """Lists share most items, and a column that is read in place misses the CPU's caches."""
        return lru_cache(_MAX_CACHED_COLUMNS)(self.neighbours.copy_column)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_get_column"}

    def extract_features(self, states: UserStates, items: Ints | None = None) -> Features:
        """Return the features of each user of `states` with `items`, or with every item."""
        if items is None:
            factors, by_item, biases = self._item_factors, self._by_item, self.regressors.biases
            count = factors.item_count
        else:
            count = len(items)
            columns = np.zeros(pad_length(count), np.int64)
            columns[:count] = items
            factors = ItemFactors(self.regressors.means.take(columns, 0))
            by_item, biases = self._by_item.take(columns, 1), self.regressors.biases.take(columns)
        by_pair = np.zeros((len(states.vectors), 2, by_item.shape[1]), np.float32)
        scores = factors.compute_scores(states.vectors[:, :LANES])
        np.add(scores, biases, by_pair[:, 0, : len(biases)])
        by_pair[:, 1, :count] = self.score_neighbours(states.residuals, items)
        return Features(by_pair, by_item, states.vectors[:, LANES:].copy())


def fit_rating_features(
    matrix: InteractionMatrix, scale: RatingScale, rng: np.random.Generator
) -> RatingFeatures:
    """Fit both base predictors to `matrix`."""
    values = scale.transform_values(matrix.values).astype(np.float64)
    mean, std = values.mean(), values.std() or 1
    standardized = replace(matrix, values=((values - mean) / std).astype(np.float32))
    factorization = fit_factorization(standardized, rng)
    users = factorization.fold_in_users(standardized, build_regressors(*factorization[:2]))
    subset = ItemSubset.select_most_frequent(matrix, _MAX_NEIGHBOUR_ITEMS)
    residuals = subset.restrict_columns(replace(matrix, values=users.residuals))
    neighbours = fit_item_weights(subset, residuals, _NEIGHBOUR_PENALTY)
    counts = np.bincount(matrix.indices, minlength=matrix.item_count)
    squares = np.bincount(matrix.indices, users.residuals**2, matrix.item_count)
    excess = (squares - counts * squares.sum() / counts.sum()) / (counts + _ITEM_PRIOR_WEIGHT)
    rates = find_enjoyed(matrix, scale, matrix).mean(), scale.find_dislikes(matrix.values).mean()
    arrays = factorization._asdict() | add_prefix("neighbours", neighbours.get_arrays())
    arrays["moments"] = np.array([mean, std, *rates], np.float32)
    arrays["by_item"] = np.array([np.log((counts + 1) / (len(matrix) + 1)), excess], np.float32)
    return RatingFeatures(arrays, scale, matrix.item_count)
