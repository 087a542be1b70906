"""`ChoiceWeights`: a conditional logit model with one optional hidden layer, and its optimiser."""

from dataclasses import dataclass, field, fields, replace
from typing import NamedTuple

import numpy as np

from evenhand.models.adam import Adam
from evenhand.models.base import Arrays, require_array
from evenhand.models.choices.features import (
    CHOICE_TASTE,
    FEATURE_COUNT,
    POPULARITY,
    REPEATS,
    SOURCES,
    TASTE,
    TASTE_SHIFT,
)
from evenhand.utils.arrays import Floats

_PRIOR_MEANS = np.zeros(FEATURE_COUNT, np.float32)
_PRIOR_MEANS[[TASTE, TASTE_SHIFT]] = 1, 0.7
_PRIOR_DEVIATIONS = np.full(FEATURE_COUNT, 0.1, np.float32)
_PRIOR_DEVIATIONS[[TASTE, TASTE_SHIFT, CHOICE_TASTE, POPULARITY]] = 0.15
_PRIOR_DEVIATIONS[REPEATS] = 1
_HIDDEN_DEVIATION = 0.25
_UNIT_COUNT, _MIN_HIDDEN_EXAMPLE_COUNT = 16, 300
_BATCH_SIZE, _MIN_STEPS, _MAX_STEPS, _LEARNING_RATE = 64, 100, 500, 0.02


class Examples(NamedTuple):
    """Held-out choices. Candidate 0 is the chosen item, and the rest are sampled negatives."""

    features: Floats  # examples × candidates × features
    offsets: Floats  # examples × candidates: the log of the item count that a candidate represents


def _create_zeros(*shape: int) -> Floats:
    return np.zeros(shape, np.float32)


@dataclass(frozen=True, eq=False)
class ChoiceWeights:
    """What training learns. It holds no index, so it stays valid as the data grows.

    logit = linear · x + output · max(0, hidden × x + biases). `ChoiceWeights()` is the prior.
    """

    allows_repeats: bool = False
    taste_slope: float = 1.0
    """The mean derivative of the logit with respect to the log of the members' taste."""
    linear: Floats = field(default_factory=_PRIOR_MEANS.copy)
    hidden: Floats = field(default_factory=lambda: _create_zeros(0, FEATURE_COUNT))
    biases: Floats = field(default_factory=lambda: _create_zeros(0))
    output: Floats = field(default_factory=lambda: _create_zeros(0))
    limits: Floats = field(default_factory=lambda: _create_zeros(2, FEATURE_COUNT))
    """Each feature's range in training, to which the hidden layer's input is clipped."""
    source_shares: Floats = field(default_factory=lambda: np.eye(len(SOURCES), dtype=np.float32)[0])

    @property
    def trust(self) -> dict[str, float]:
        """Each source's share of the evidence for the held-out choices. The shares sum to 1."""
        return dict(zip(SOURCES, self.source_shares.tolist(), strict=True))

    def compute_logits(self, features: Floats) -> Floats:
        """Return a logit for each column of the features × items array."""
        # Unlike BLAS, einsum rounds the same on any thread count.
        logits = np.einsum("f,fi->i", self.linear, features)
        if len(self.output):
            inputs = features.clip(*self.limits[:, :, None])
            activations = np.einsum("uf,fi->ui", self.hidden, inputs)
            activations += self.biases[:, None]
            logits += np.einsum("u,ui->i", self.output, np.maximum(activations, 0, out=activations))
        return np.asarray(logits)

    def get_arrays(self) -> Arrays:
        """Return the named arrays from which `from_arrays` rebuilds the weights."""
        return {
            entry.name: np.array(getattr(self, entry.name), np.float32, ndmin=1)
            for entry in fields(self)
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> ChoiceWeights:
        """Rebuild stored weights. Raise KeyError or ValueError if they are inconsistent."""
        unit_count = arrays["output"].size
        return cls(
            bool(require_array(arrays, "allows_repeats", 1)[0]),
            float(require_array(arrays, "taste_slope", 1)[0]),
            require_array(arrays, "linear", FEATURE_COUNT),
            require_array(arrays, "hidden", unit_count, FEATURE_COUNT),
            require_array(arrays, "biases", unit_count),
            require_array(arrays, "output", unit_count),
            require_array(arrays, "limits", 2, FEATURE_COUNT),
            require_array(arrays, "source_shares", len(SOURCES)),
        )


def _compute_softmax(logits: Floats) -> Floats:
    exponentials = np.exp((logits - logits.max(axis=1, keepdims=True)).clip(-40))
    return np.asarray(exponentials / exponentials.sum(axis=1, keepdims=True))


def train_weights(
    examples: Examples, rng: np.random.Generator, freezes_taste: bool = False
) -> ChoiceWeights:
    """Maximise the sampled softmax likelihood, under a Gaussian prior around `ChoiceWeights()`.

    With `freezes_taste`, the features that come from the scorer keep their prior weights.
    """
    features, offsets = examples
    count, rows = len(features), features.reshape(-1, FEATURE_COUNT)
    means, limits = rows.mean(axis=0), np.array([rows.min(axis=0), rows.max(axis=0)])
    inputs = np.concatenate([features - means, np.ones_like(features[:, :, :1])], axis=2)
    unit_count = _UNIT_COUNT if count >= _MIN_HIDDEN_EXAMPLE_COUNT else 0
    hidden = 0.2 * rng.standard_normal((FEATURE_COUNT + 1, unit_count), np.float32)
    output, linear = _create_zeros(unit_count), np.append(_PRIOR_MEANS, np.float32(0))
    is_trained = np.ones(FEATURE_COUNT + 1, np.float32)
    is_trained[[TASTE, TASTE_SHIFT, CHOICE_TASTE]] = not freezes_taste
    hidden *= is_trained[:, None]
    batch_size = min(count, _BATCH_SIZE)
    prior_means = linear.copy()
    precisions = batch_size / count / np.append(_PRIOR_DEVIATIONS, np.float32(1)) ** 2
    hidden_precision = batch_size / count / _HIDDEN_DEVIATION**2
    step_count = int(np.clip(count // 2, _MIN_STEPS, _MAX_STEPS))
    optimizer = Adam([hidden, output, linear], step_count, _LEARNING_RATE, decay=0)
    for _ in range(step_count):
        batch_rows = rng.choice(count, batch_size, replace=False)
        batch = inputs[batch_rows].reshape(-1, FEATURE_COUNT + 1)
        activations = np.maximum(batch @ hidden, 0)
        logits = (activations @ output + batch @ linear).reshape(batch_size, -1)
        errors = _compute_softmax(logits + offsets[batch_rows])
        errors[:, 0] -= 1
        errors = errors.ravel()
        hidden_gradient = (batch * errors[:, None]).T @ (activations > 0).astype(np.float32)
        optimizer.apply_gradients(
            [
                hidden_gradient * output * is_trained[:, None] + hidden_precision * hidden,
                errors @ activations + hidden_precision * output,
                errors @ batch * is_trained + precisions * (linear - prior_means),
            ]
        )
    weights = ChoiceWeights(
        linear=linear[:-1],
        hidden=np.ascontiguousarray(hidden[:-1].T),
        biases=hidden[-1] - means @ hidden[:-1],
        output=output,
        limits=limits,
    )
    return _measure_sources(weights, examples)


def _measure_sources(weights: ChoiceWeights, examples: Examples) -> ChoiceWeights:
    """Return `weights` with `taste_slope` and `source_shares` measured on `examples`."""
    chosen = np.ascontiguousarray(examples.features[:, 0].T)
    item_shares = _compute_softmax(examples.offsets[:, 1:])
    average_item = np.einsum("ec,ecf->fe", item_shares, examples.features[:, 1:])
    logits, gains = weights.compute_logits(chosen), []
    for rows in SOURCES.values():
        ablated = chosen.copy()
        ablated[rows] = average_item[rows]
        gains.append(max(0.0, float((logits - weights.compute_logits(ablated)).mean())))
    chosen[TASTE] -= 1
    slope = float((logits - weights.compute_logits(chosen)).mean())
    shares = np.array(gains, np.float32) / sum(gains) if any(gains) else weights.source_shares
    return replace(weights, taste_slope=slope, source_shares=shares)
