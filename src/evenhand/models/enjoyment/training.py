"""Fitting an `EnjoymentModel`: base predictors on all data, and networks on held-out entries."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.data.splits import sample_rows, split_interactions
from evenhand.models.base import limit_blas_threads
from evenhand.models.calibration import simulate_guests
from evenhand.models.enjoyment.features import (
    FEATURE_COUNT,
    RatingFeatures,
    find_enjoyed,
    fit_rating_features,
)
from evenhand.models.enjoyment.model import EnjoymentModel
from evenhand.models.network import Network, train_network
from evenhand.utils.arrays import Bools, Floats
from evenhand.utils.jit import make_slices, map_in_threads

_MAX_ENTRY_COUNT = 8_000_000
_HOLDOUT_FRACTION, _TARGET_EXAMPLE_COUNT, _MAX_SPLIT_COUNT = 0.12, 30_000, 3
_MAX_USER_COUNT, _USERS_PER_BLOCK = 8000, 64
_USERS_PER_GUEST, _MAX_GUEST_LENGTH = 4, 20
_MIN_CALIBRATION_ENTRY_COUNT, _MIN_DISLIKE_COUNT = 1000, 50
_MAX_UNIT_COUNT, _MAX_STEPS = 12, 1500
_MAX_MODE_SHARE = 0.95


class _Examples(NamedTuple):
    vectors: Floats
    values: Floats
    is_liked: Bools
    weights: Floats


def _get_skip_reason(matrix: InteractionMatrix, scale: RatingScale) -> str | None:
    """Return why `matrix` says nothing about enjoyment, or None if it does."""
    is_liked = find_enjoyed(matrix, scale, matrix)
    if scale.kind == "plays":
        is_flat = is_liked.mean() < 1 - _MAX_MODE_SHARE
        return "the play counts hardly vary within a user" if is_flat else None
    if is_liked.all() or not is_liked.any():
        return f"{'every' if is_liked.any() else 'no'} rating is a like"
    return None


def _build_examples(
    features: RatingFeatures,
    known: InteractionMatrix,
    test: InteractionMatrix,
    scale: RatingScale,
    basis: InteractionMatrix,
) -> _Examples:
    """Describe each entry of `test` from its row of `known`. `basis` has the full histories."""
    vectors = []
    for block in make_slices(len(known), _USERS_PER_BLOCK):
        rows = np.arange(block.start, block.stop)
        entries = test.select_rows(rows)
        items, columns = np.unique(entries.indices, return_inverse=True)
        states = features.compute_states(known.select_rows(rows))
        by_pair, by_item, by_user = features.extract_features(states, items)
        users = entries.row_indices
        vectors.append(np.hstack([by_pair[users, :, columns], by_item.T[columns], by_user[users]]))
    # Without this, the longest histories would decide the calibration of all.
    weights = np.repeat(np.maximum(10.0, test.row_lengths) ** -0.5, test.row_lengths)
    return _Examples(np.vstack(vectors), test.values, find_enjoyed(test, scale, basis), weights)


def _sample_examples(
    matrix: InteractionMatrix, scale: RatingScale, rng: np.random.Generator
) -> list[_Examples]:
    """Fit on most of `matrix`, and describe the rest for its users and for simulated guests."""
    train, test, _ = split_interactions(matrix, _HOLDOUT_FRACTION, rng)
    features = fit_rating_features(train, scale, rng)
    users = rng.permutation(np.flatnonzero(test.row_lengths))[:_MAX_USER_COUNT]
    guests = users[: len(users) // _USERS_PER_GUEST + 1]
    histories, guest_histories = train.select_rows(users), train.select_rows(guests)
    truncated = simulate_guests(guest_histories, _MAX_GUEST_LENGTH, rng)
    return [
        _build_examples(features, histories, test.select_rows(users), scale, histories),
        _build_examples(features, truncated, test.select_rows(guests), scale, guest_histories),
    ]


def _build_linear_network(slope: float, intercept: float) -> Network:
    """Return the network whose logit is linear in the factorisation's prediction."""
    hidden = np.zeros((2, FEATURE_COUNT + 1), np.float32)
    hidden[:, 0], hidden[:, -1] = (slope, -slope), (intercept, -intercept)
    limits = np.zeros((2, FEATURE_COUNT), np.float32)
    return Network(hidden, np.array([1, -1], np.float32), limits)


def _build_prior_networks(matrix: InteractionMatrix, scale: RatingScale) -> dict[str, Network]:
    """Return cautious links around the base rates, for data too small to calibrate on."""
    positions, is_liked = _get_positions(matrix.values, scale), find_enjoyed(matrix, scale, matrix)
    rates = {"rating": positions.mean(), "like": (is_liked.sum() + 1) / (len(is_liked) + 2)}
    slopes = {"rating": positions.std() / (rates["rating"] * (1 - rates["rating"])), "like": 1.5}
    return {
        name: _build_linear_network(slopes[name], np.log(rate / (1 - rate)))
        for name, rate in rates.items()
    }


def _get_positions(values: Floats, scale: RatingScale) -> Floats:
    """Map values to [0, 1] over the range of `scale`."""
    low, high = scale.transform_values(np.array([scale.low, scale.high]))
    return np.asarray((scale.transform_values(values) - low) / (high - low), np.float32)


def _shrink_network(network: Network, vectors: Floats, labels: Floats, weights: Floats) -> Network:
    """Shrink the logits toward the base rate by the James-Stein factor.

    Each parameter explains some variance by chance. Without this, noise would pass for taste.
    """
    hidden, output = network.hidden.copy(), network.output.copy()
    logits = np.maximum(vectors @ hidden[:, :-1].T + hidden[:, -1], 0) @ output
    rate = np.average(labels, weights=weights).clip(1e-6, 1 - 1e-6)
    error = weights @ (labels - 1 / (1 + np.exp(-logits.clip(-30, 30)))) ** 2
    explained = weights @ (labels - rate) ** 2 - error
    by_chance = hidden.size * error * (weights @ weights) / weights.sum() ** 2
    factor = 1 - by_chance / explained if explained > by_chance else 0
    # The last two units are the linear part and its negation, so they carry the intercept.
    output[:-2] *= factor
    hidden[-2:] *= factor
    hidden[-2:, -1] += (1 - factor) * np.log(rate / (1 - rate)) * output[-2:]
    return Network(hidden, output, network.limits)


def _fit_network(task: tuple[Floats, Floats, Floats], rng: np.random.Generator) -> Network:
    return _shrink_network(train_network(*task, rng, _MAX_UNIT_COUNT, _MAX_STEPS), *task)


def _train_networks(
    examples: list[_Examples], scale: RatingScale, has_dislikes: bool, rng: np.random.Generator
) -> dict[str, Network]:
    columns = zip(*examples, strict=True)
    vectors, values, is_liked, weights = (np.concatenate(c, dtype=np.float32) for c in columns)
    weights /= weights.mean()
    tasks = {"rating": (vectors, _get_positions(values, scale), weights)}
    tasks["like"] = vectors, is_liked, weights
    if has_dislikes and (rows := is_liked == 0).any():
        is_disliked = scale.find_dislikes(values[rows]).astype(np.float32)
        tasks["dislike"] = vectors[rows], is_disliked, weights[rows]
    jobs = zip(tasks.values(), rng.spawn(len(tasks)), strict=True)
    return dict(zip(tasks, map_in_threads(lambda job: _fit_network(*job), jobs), strict=True))


def fit_enjoyment_model(
    matrix: InteractionMatrix, scale: RatingScale, seed: int
) -> tuple[EnjoymentModel | None, list[str]]:
    """Return the model, or None if the data cannot support one, and notes for the user."""
    if skip_reason := _get_skip_reason(matrix, scale):
        return None, [f"This data cannot predict enjoyment: {skip_reason}."]
    rng = np.random.default_rng([seed, 1])
    matrix, notes = sample_rows(matrix, _MAX_ENTRY_COUNT, rng), []
    # A user's only entry cannot be held out, so it does not help calibration.
    usable_values = matrix.values[np.repeat(matrix.row_lengths > 1, matrix.row_lengths)]
    entry_count = len(usable_values)
    is_calibrated = entry_count >= _MIN_CALIBRATION_ENTRY_COUNT
    dislike_count = int(scale.find_dislikes(usable_values).sum())
    split_count = int(np.ceil(_TARGET_EXAMPLE_COUNT / (_HOLDOUT_FRACTION * len(matrix.values))))
    tasks: list[Callable[..., Any]] = [
        fit_rating_features,
        *[_sample_examples] * min(split_count, _MAX_SPLIT_COUNT),
    ]
    jobs = zip(tasks if is_calibrated else tasks[:1], rng.spawn(len(tasks)), strict=False)
    with limit_blas_threads():
        features, *splits = map_in_threads(lambda job: job[0](matrix, scale, job[1]), jobs)
        if is_calibrated:
            examples = [part for split in splits for part in split]
            networks = _train_networks(examples, scale, dislike_count >= _MIN_DISLIKE_COUNT, rng)
        else:
            networks = _build_prior_networks(matrix, scale)
    if scale.kind == "plays":
        notes.append(
            "Plays have no dislikes. Enjoyment is predicted from the counts: a like is an item "
            "that a user plays more than their typical item."
        )
    elif is_calibrated and "dislike" not in networks:
        notes.append(
            f"Dislikes are not predicted: it takes {_MIN_DISLIKE_COUNT} by users with several "
            f"ratings, and the data has {dislike_count}."
        )
    if not is_calibrated:
        notes.append(
            f"Predicted ratings are rough, and dislikes are not predicted: calibration takes "
            f"{_MIN_CALIBRATION_ENTRY_COUNT:,} {scale.kind} by users with several, and the data "
            f"has {entry_count:,}."
        )
    return EnjoymentModel(features, networks, scale), notes
