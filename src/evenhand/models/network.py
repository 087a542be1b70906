"""A multilayer perceptron that maps features to the probability of a like."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenhand.models.adam import Adam
from evenhand.models.base import Arrays, require_array
from evenhand.models.features import Features
from evenhand.models.simd import LANES, apply_relu, broadcast, load, multiply_add, store
from evenhand.utils.arrays import Floats
from evenhand.utils.jit import jit_kernel

_MAX_UNIT_COUNT, _LIKES_PER_UNIT = 30, 300
_BATCH_SIZE, _MAX_STEPS, _MIN_STEPS = 2048, 4000, 400
_LEARNING_RATE = 0.01
_LOGIT_RANGE = (-25, 3)


class Network(NamedTuple):
    """logit = output · max(0, hidden × (features, 1)), with user features clipped to `limits`."""

    hidden: Floats  # units × (features + 1)
    output: Floats
    limits: Floats  # the minimum and maximum of each feature in training

    @classmethod
    def from_arrays(cls, arrays: Arrays, feature_count: int) -> Network:
        """Rebuild a stored network. Raise KeyError or ValueError if it is inconsistent."""
        unit_count = arrays["output"].size
        return cls(
            require_array(arrays, "hidden", unit_count, feature_count + 1),
            require_array(arrays, "output", unit_count),
            require_array(arrays, "limits", 2, feature_count),
        )

    def predict_probabilities(
        self, features: Features, item_count: int, logit_range: tuple[float, float] = _LOGIT_RANGE
    ) -> Floats:
        """Return users × items probabilities. Each row is bitwise independent of the others."""
        return np.asarray(run_networks([self], features, item_count, logit_range)[0])


def run_networks(
    networks: Sequence[Network],
    features: Features,
    item_count: int,
    logit_range: tuple[float, float],
) -> Floats:
    """Return networks × users × items probabilities, from logits clipped to `logit_range`."""
    shape = len(networks), len(features.by_pair), features.by_item.shape[1]
    logits = np.empty(shape, np.float32)
    for index, network in enumerate(networks):
        _compute_logits(*features, *network, logits[index])
    values: Floats = np.maximum(logits[:, :, :item_count], logit_range[0])
    np.minimum(values, logit_range[1], out=values)
    np.exp(np.negative(values, values), values)
    values += 1
    return np.asarray(np.reciprocal(values, values))


@jit_kernel
def _compute_logits(
    by_pair: Floats,
    by_item: Floats,
    by_user: Floats,
    hidden: Floats,
    output: Floats,
    limits: Floats,
    out: Floats,
) -> None:
    model_count = by_pair.shape[1]
    biases = np.empty(len(hidden), np.float32)
    for user in range(len(by_pair)):
        for unit in range(len(hidden)):
            biases[unit] = hidden[unit, -1]
            for feature in range(by_user.shape[1]):
                value, limit = by_user[user, feature], limits.shape[1] - by_user.shape[1] + feature
                value = limits[0, limit] if value < limits[0, limit] else value
                value = limits[1, limit] if value > limits[1, limit] else value
                biases[unit] += hidden[unit, model_count + 2 + feature] * value
        scores = by_pair[user]
        for item in range(0, out.shape[1], LANES):
            popularity, like_rate = load(by_item, 0, item), load(by_item, 1, item)
            logits = broadcast(0)
            for unit in range(len(hidden)):
                sums = broadcast(biases[unit])
                sums = multiply_add(broadcast(hidden[unit, model_count]), popularity, sums)
                sums = multiply_add(broadcast(hidden[unit, model_count + 1]), like_rate, sums)
                for model in range(model_count):
                    weight = broadcast(hidden[unit, model])
                    sums = multiply_add(weight, load(scores, model, item), sums)
                logits = multiply_add(broadcast(output[unit]), apply_relu(sums), logits)
            store(out, user, item, logits)


def train_network(
    examples: Floats,
    labels: Floats,
    weights: Floats,
    rng: np.random.Generator,
    max_unit_count: int = _MAX_UNIT_COUNT,
    max_steps: int = _MAX_STEPS,
) -> Network:
    """Fit a logistic regression plus a hidden layer whose width grows with the positive count."""
    limits = np.array([examples.min(axis=0), examples.max(axis=0)])
    mean = examples.mean(axis=0, dtype=np.float64).astype(np.float32)
    # By column and in place, since a temporary copy of `examples` would set the peak memory.
    std = np.array([max(column.std(dtype=np.float64), 1e-2) for column in examples.T], np.float32)
    inputs = np.ones((len(examples), len(mean) + 1), np.float32)
    np.subtract(examples, mean, out=inputs[:, :-1])
    inputs[:, :-1] /= std
    like_count, size = float(labels.sum()), inputs.shape[1]
    units = min(max_unit_count, int(like_count / _LIKES_PER_UNIT))
    hidden = rng.standard_normal((units, size), np.float32) / np.float32(size**0.5)
    output = rng.standard_normal((1, units), np.float32) * 0.05
    linear = np.zeros(size, np.float32)
    base_rate = np.average(labels, weights=weights).clip(1e-6, 1 - 1e-6)
    linear[-1] = np.log(base_rate / (1 - base_rate))
    # A standard normal prior on the linear weights prevents overconfidence on few positives.
    prior = np.append(np.full(size - 1, _BATCH_SIZE / len(inputs)), 0).astype(np.float32)
    steps = int(np.clip(like_count / 5, _MIN_STEPS, max_steps))
    optimiser = Adam([hidden, output, linear], steps, _LEARNING_RATE, decay=0.2)
    for _ in range(steps):
        rows = rng.integers(len(inputs), size=_BATCH_SIZE)
        batch = inputs.take(rows, axis=0)
        activations = np.maximum(batch @ hidden.T, 0)
        logits = (activations @ output[0] + batch @ linear).clip(-30, 30)
        errors = (1 / (1 + np.exp(-logits)) - labels[rows]) * weights[rows]
        unit_errors = (activations > 0) * output * errors[:, None]
        gradients = [unit_errors.T @ batch, errors @ activations, errors @ batch + prior * linear]
        optimiser.apply_gradients(gradients)
    # The linear part is two more units, as x = max(0, x) − max(0, −x).
    stacked = np.vstack([hidden, linear, -linear])
    stacked[:, :-1] /= std
    stacked[:, -1] -= stacked[:, :-1] @ mean
    return Network(stacked, np.append(output, np.array([1, -1], np.float32)), limits)
