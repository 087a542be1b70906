"""Small synthetic interaction matrices for the model tests."""

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale


def build_matrix(table):
    """Convert a dense users × items table, with NaN for no interaction."""
    table = np.asarray(table, dtype=np.float32)
    users, items = np.nonzero(~np.isnan(table))
    return InteractionMatrix.from_pairs(users, items, table[users, items], table.shape)


def infer_scale(matrix, kind="ratings"):
    values = matrix.values.astype(float)
    liked = np.median(values) if kind == "ratings" else 1
    return RatingScale(kind, float(values.min()), float(values.max()), float(liked))


def generate_clustered_ratings(users=120, items=50, seed=0):
    """Users rate items of their own index parity highly, and a few of the others low."""
    rng = np.random.default_rng(seed)
    is_same_cluster = np.arange(users)[:, None] % 2 == np.arange(items) % 2
    table = np.where(
        is_same_cluster,
        rng.integers(4, 6, is_same_cluster.shape),
        rng.integers(1, 3, is_same_cluster.shape),
    )
    return np.where(
        rng.random(is_same_cluster.shape) < np.where(is_same_cluster, 0.5, 0.04), table, np.nan
    )


def fit_model(model, matrix, kind="ratings", seed=0):
    return model.fit(matrix, infer_scale(matrix, kind), seed, lambda fraction: None)


def score_known_users(scorer, matrix):
    return scorer.score_items(matrix, np.arange(len(matrix)))


def score_new_users(scorer, matrix):
    return scorer.score_items(matrix, np.full(len(matrix), -1))
