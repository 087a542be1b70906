"""Calibrating content scores on items whose interactions are all held out."""

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.models.calibration import Examples, simulate_guests
from evenhand.models.content.regression import ContentFeatures, fit_regression
from evenhand.models.network import Network, train_network
from evenhand.models.sparse import ItemSubset, compute_preferences
from evenhand.utils.arrays import Ints
from evenhand.utils.jit import make_slices, map_in_threads

_FOLD_COUNT, _MAX_FOLDS_USED, _TARGET_LIKE_COUNT = 5, 3, 15_000
_MAX_ITEM_COUNT, _MAX_USER_COUNT, _USERS_PER_BLOCK = 4000, 2000, 128
_USERS_PER_GUEST, _MAX_GUEST_LENGTH = 5, 10
_NEGATIVES_PER_USER = 100
_MAX_UNIT_COUNT, _MAX_STEPS = 12, 1000


def _sample_examples(
    matrix: InteractionMatrix,
    scale: RatingScale,
    vectors: InteractionMatrix,
    regressor_count: int,
    held_out: Ints,
    rng: np.random.Generator,
) -> list[Examples]:
    """Fit without the items `held_out`, and describe their likes and a sample of other pairs."""
    subset = ItemSubset(np.sort(held_out), matrix.item_count)
    train = matrix.filter_entries(subset.subset_indices[matrix.indices] < 0)
    regression = fit_regression(train, scale, vectors, regressor_count, rng)
    extractor = ContentFeatures(regression, vectors, vectors.select_rows(subset.items))
    liked = subset.restrict_columns(matrix.filter_entries(scale.find_likes(matrix.values)))
    users = rng.permutation(len(matrix))[:_MAX_USER_COUNT]
    blocks = [(users[block], False) for block in make_slices(len(users), _USERS_PER_BLOCK)]
    blocks.append((users[: len(users) // _USERS_PER_GUEST + 1], True))
    examples: list[Examples] = []
    coverage = max(0.5, train.entry_count / matrix.entry_count)
    for block_users, are_guests in blocks:
        rows = train.select_rows(block_users)
        rows = simulate_guests(rows, _MAX_GUEST_LENGTH, rng) if are_guests else rows
        preferences = compute_preferences(rows, scale)
        by_pair, by_item, by_user = extractor.extract_features(
            preferences, regression.embed_users(preferences), coverage
        )
        labels = liked.select_rows(block_users).to_mask()
        # Importance sampling: the negatives that score highest decide the top of a list.
        rates = np.exp(3 * by_pair.sum(axis=1)[:, : len(subset)])
        rates *= _NEGATIVES_PER_USER / rates.sum(axis=1, keepdims=True)
        rates = np.where(labels, 1, rates.clip(_NEGATIVES_PER_USER / len(subset) / 3, 1))
        row, item = np.nonzero(rng.random(rates.shape, np.float32) < rates)
        inputs = np.hstack([by_pair[row, :, item], by_item.T[item], by_user[row]])
        weights = (50 / np.maximum(10, train.row_lengths[block_users])) ** 0.5
        examples.append((inputs, labels[row, item], weights[row] / rates[row, item]))
    return examples


def fit_content_network(
    matrix: InteractionMatrix,
    scale: RatingScale,
    vectors: InteractionMatrix,
    regressor_count: int,
    rng: np.random.Generator,
) -> Network:
    """Train the network that gives the probability that a user likes a held-out item."""
    items = rng.permutation(np.flatnonzero(np.bincount(matrix.indices)))
    folds = np.array_split(items, min(len(items), _FOLD_COUNT))
    like_count = scale.find_likes(matrix.values).sum() * min(1, _MAX_USER_COUNT / len(matrix))
    like_count *= min(1 / _FOLD_COUNT, _MAX_ITEM_COUNT / len(items))
    fold_count = min(_MAX_FOLDS_USED, len(folds), int(_TARGET_LIKE_COUNT / (like_count + 1)) + 1)
    results = map_in_threads(
        lambda job: _sample_examples(matrix, scale, vectors, regressor_count, *job),
        zip((fold[:_MAX_ITEM_COUNT] for fold in folds), rng.spawn(fold_count), strict=False),
    )
    columns = zip(*(example for result in results for example in result), strict=True)
    inputs, labels, weights = (np.concatenate(column, dtype=np.float32) for column in columns)
    return train_network(inputs, labels, weights, rng, _MAX_UNIT_COUNT, _MAX_STEPS)
