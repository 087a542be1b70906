"""Enjoyment of cold items: factors regressed on features, and updated as ratings arrive."""

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.models.content.regression import normalize_rows
from evenhand.models.content.vocabulary import fit_ridge, predict_ridge
from evenhand.models.enjoyment.model import EnjoymentModel
from evenhand.models.enjoyment.posterior import build_regressors
from evenhand.models.simd import LANES
from evenhand.models.sparse import transpose_matrix
from evenhand.utils.arrays import Bools, Floats, Ints

_PENALTY, _SUPPORT_PRIOR = 3.0, 5
_COEFFICIENTS = "content_coefficients"


def regress_factors(
    model: EnjoymentModel, vectors: InteractionMatrix, regressor_count: int, counts: Floats
) -> EnjoymentModel:
    """Return `model` with the ridge from the warm items' `vectors` to their factors."""
    factorization = model.features.factorization
    targets = np.hstack([factorization.item_means, factorization.item_embeddings])
    support = counts / (counts + _SUPPORT_PRIOR)
    coefficients = fit_ridge(vectors, regressor_count, targets, support, _PENALTY)
    return model.replace_feature_arrays({_COEFFICIENTS: coefficients})


def set_cold_items(
    model: EnjoymentModel, item_count: int, items: Ints, vectors: InteractionMatrix | None
) -> EnjoymentModel:
    """Widen `model` to `item_count` items, and give `items` the prior that `vectors` predict."""
    features = model.features
    old, warm_count = features.factorization, features.warm_count
    padding = 0, item_count - len(old.item_means)
    names = "item_means", "item_variances", "prior_loadings", "item_embeddings"
    arrays = {name: np.pad(getattr(old, name), (padding, (0, 0))) for name in names}
    warm_means = old.item_means[:warm_count]
    arrays["item_means"][items] = warm_means.mean(axis=0)
    if vectors is not None and _COEFFICIENTS in features.arrays:
        predicted = predict_ridge(vectors, features.arrays[_COEFFICIENTS])
        arrays["item_means"][items] = predicted[:, :LANES]
        arrays["item_embeddings"][items] = normalize_rows(predicted[:, LANES:])
    # The variance of the whole population of items, which exceeds that of any posterior.
    variances = warm_means.var(axis=0) + old.item_variances[:warm_count].mean(axis=0)
    arrays["item_variances"][items] = variances
    arrays["by_item"] = np.pad(features.by_item, ((0, 0), padding))
    arrays["by_item"][0, items] = features.by_item[0, :warm_count].min()
    return model.replace_feature_arrays({**arrays, "warm_count": np.array([warm_count])})


def absorb_ratings(
    model: EnjoymentModel, rows: InteractionMatrix, is_new: Bools, user_count: int
) -> EnjoymentModel:
    """Update the cold items' posteriors with the entries of the histories `rows` in `is_new`."""
    features = model.features
    is_added = is_new & (rows.indices >= features.warm_count)
    users = build_regressors(*features.fold_in_users(rows.filter_entries(~is_added))[1][:2])
    ratings = transpose_matrix(features.standardize_values(rows.filter_entries(is_added)))
    means, variances, by_item = (
        features.arrays[name].copy() for name in ("item_means", "item_variances", "by_item")
    )
    noise_variance = features.factorization.noise_variance[0]
    for item in np.flatnonzero(ratings.row_lengths):
        entries = slice(ratings.indptr[item], ratings.indptr[item + 1])
        raters = ratings.indices[entries]
        design = users.means[raters].astype(np.float64)
        prior = noise_variance / variances[item].clip(1e-9)
        system = design.T @ design + np.diag(prior + users.variances[raters].sum(axis=0))
        target = prior * means[item] + (ratings.values[entries] - users.biases[raters]) @ design
        means[item] = np.linalg.solve(system, target)
        variances[item] = noise_variance / system.diagonal()
        by_item[0, item] = np.logaddexp(by_item[0, item], np.log(len(raters) / (user_count + 1)))
    arrays = {"item_means": means, "item_variances": variances, "by_item": by_item}
    return model.replace_feature_arrays(arrays)
