"""A denoising autoencoder that predicts a user's held-out items from the others.

It is the most accurate component of `auto` for users with few interactions.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.data.splits import sample_rows
from evenhand.models import sparse
from evenhand.models.adam import Adam
from evenhand.models.base import (
    Arrays,
    Model,
    ProgressCallback,
    Scorer,
    limit_blas_threads,
    require_array,
    split_progress,
)
from evenhand.models.factors import ItemFactors, write_selected_scores
from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.jit import run_in_threads
from evenhand.utils.specs import declare_option

_MAX_ITEM_COUNT = 5000
_MAX_UNIT_COUNT = 256
_MAX_BATCH_SIZE = 256
_MAX_EPOCHS = 45
# Samples × sampled items × units over all steps. A count, unlike a time limit, is reproducible.
_COMPUTE_BUDGET = 4.6e10
_SAMPLED_ITEM_COUNT = 1500
_MIN_THREADED_SIZE = 500_000  # of the encoder; below it, starting threads costs more than it saves
_INPUT_KEEP_RATE, _LEARNING_RATE = 0.65, 0.012
# Many passes over small data overfit, so regularization grows between these epoch counts.
_EPOCH_RANGE, _DROPOUT_RANGE, _WEIGHT_DECAY_RANGE = (20, _MAX_EPOCHS), (0.25, 0.5), (0.7, 1.3)
_REFIT_STEP_FRACTION, _REFIT_LEARNING_RATE = 0.4, 0.006
_INITIAL_RANK, _POWER_ITERATION_COUNT, _MAX_ENTRY_COUNT = 64, 3, 2_000_000
_ENCODER_STD, _DECODER_STD = 0.05, 0.03
_NON_LIKE_WEIGHT = 0.22
_REFERENCE_LENGTH, _LENGTH_DAMPING = 60, 0.7
_MASKED_LOGIT = -1e4
_ARRAY_NAMES = ("encoder", "hidden_bias", "decoder", "item_bias")


def _encode_inputs(rows: InteractionMatrix) -> InteractionMatrix:
    """Encode each interaction as two inputs: an indicator and a centred preference."""
    norms = (_REFERENCE_LENGTH / (rows.row_lengths + 2)) ** _LENGTH_DAMPING
    norms *= _REFERENCE_LENGTH**-0.5
    values = np.empty((len(rows.indices), 2), np.float32)
    values[:, 0] = np.repeat(norms, rows.row_lengths)
    values[:, 1] = values[:, 0] * (rows.values - 0.75) * 2
    items = np.add(2 * rows.indices[:, None], np.arange(2, dtype=np.int32))
    return InteractionMatrix(2 * rows.indptr, items.ravel(), values.ravel(), 2 * rows.item_count)


def _apply_masked_softmax(logits: Floats, rows: Ints, columns: Ints) -> Floats:
    """Apply a softmax to each row in place, masking the cells at (`rows`, `columns`)."""
    logits[rows, columns] += _MASKED_LOGIT
    logits -= logits.max(axis=1, keepdims=True)
    # The lower bound keeps the exponentials out of the slow subnormal range.
    np.exp(np.maximum(logits, -40, out=logits), out=logits)
    logits /= logits.sum(axis=1, keepdims=True)
    return logits


class _Batch(NamedTuple):
    """The data of one training step."""

    rows: InteractionMatrix
    importance: Floats  # each entry's weight as a target
    is_input: Bools  # the other entries are targets
    dropout: Floats
    items: Ints  # the sampled items, over which the softmax runs
    rates: Floats  # each item's probability of being sampled


class _ForwardPass(NamedTuple):
    """What the gradients need. It shares no array with the weights, which may then be updated."""

    batch: _Batch
    inputs: InteractionMatrix
    activations: Floats
    sampled_decoder: Floats
    errors: Floats  # the derivatives of the loss by the sampled items' logits

    def compute_encoder_gradients(self) -> list[Floats]:
        """Return the gradients of the encoder and of the hidden bias."""
        unit_errors = self.errors @ self.sampled_decoder
        unit_errors *= (self.activations > 0) * self.batch.dropout
        by_input = sparse.transpose_matrix(self.inputs)
        gradient = np.zeros((len(by_input), unit_errors.shape[1]), np.float32)
        sparse.add_products(*sparse.get_csr_arrays(by_input), unit_errors, gradient)
        return [gradient, unit_errors.sum(axis=0)]

    def compute_decoder_gradients(self) -> list[Floats]:
        """Return the gradients of the decoder and of the item bias."""
        items, item_count = self.batch.items, self.batch.rows.item_count
        gradient = np.zeros((item_count, self.activations.shape[1]), np.float32)
        bias_gradient = np.zeros(item_count, np.float32)
        gradient[items] = self.errors.T @ self.activations
        bias_gradient[items] = self.errors.sum(axis=0)
        return [gradient, bias_gradient]


def _run_forward_pass(weights: list[Floats], batch: _Batch) -> _ForwardPass:
    """The loss is the targets' negative log-likelihood, as estimated from the sampled items."""
    encoder, hidden_bias, decoder, item_bias = weights
    rows, importance, is_input, dropout, items, rates = batch
    item_columns = np.full(rows.item_count, -1)
    item_columns[items] = np.arange(len(items))
    users, columns = rows.row_indices, item_columns[rows.indices]
    observed, targets = (np.flatnonzero(mask & (columns >= 0)) for mask in (is_input, ~is_input))

    inputs, sampled_decoder = _encode_inputs(rows.filter_entries(is_input)), decoder[items]
    activations = np.maximum(sparse.multiply_sparse(inputs, encoder) + hidden_bias, 0) * dropout
    errors = activations @ sampled_decoder.T
    errors += item_bias[items] - np.log(rates[items])
    _apply_masked_softmax(errors, users[observed], columns[observed])
    weight = importance[targets] / rates[rows.indices[targets]]
    users, columns = users[targets], columns[targets]
    totals = np.bincount(users, weight, len(rows))
    row_weights = np.maximum(totals, 1) ** -0.5
    errors *= (totals * row_weights).astype(np.float32)[:, None]
    errors[users, columns] -= weight * row_weights[users]
    return _ForwardPass(batch, inputs, activations, sampled_decoder, errors)


def _compute_sampling_rates(counts: Ints) -> Floats:
    """Return rates in proportion to `counts`, capped at 1, that sum to `_SAMPLED_ITEM_COUNT`."""
    if len(counts) <= _SAMPLED_ITEM_COUNT:
        return np.ones(len(counts), np.float32)
    smoothed = counts + 0.5
    remainders = np.cumsum(np.sort(smoothed))[::-1][:_SAMPLED_ITEM_COUNT]
    factor = ((_SAMPLED_ITEM_COUNT - np.arange(_SAMPLED_ITEM_COUNT)) / remainders).max()
    return np.asarray(np.minimum(1, factor * smoothed), np.float32)


class _Trainer:
    """The training data over `subset`, and the sizes that the compute budget allows for it."""

    def __init__(
        self, matrix: InteractionMatrix, scale: RatingScale, subset: sparse.ItemSubset, seed: int
    ) -> None:
        self._matrix, self._scale, self._subset = matrix, scale, subset
        self._rng = np.random.default_rng(seed)
        self._counts = np.bincount(matrix.indices, minlength=matrix.item_count)[subset.items]
        self._rates = _compute_sampling_rates(self._counts)
        self.units = min(_MAX_UNIT_COUNT, 16 * int(np.ceil(0.3 * np.cbrt(self._counts.sum() + 1))))
        max_samples = _COMPUTE_BUDGET / (min(len(subset), _SAMPLED_ITEM_COUNT) * self.units)
        self.sample_count = min(_MAX_EPOCHS * len(matrix), max_samples)
        self.max_ensemble_size = int(max_samples / self.sample_count)
        epochs = self.sample_count / len(matrix)
        self._dropout = float(np.interp(epochs, _EPOCH_RANGE, _DROPOUT_RANGE))
        self._weight_decay = float(np.interp(epochs, _EPOCH_RANGE, _WEIGHT_DECAY_RANGE))

    def create_weights(self) -> list[Floats]:
        """Start from a random mix of the top singular vectors, which saves half of the steps."""
        rng, item_count = self._rng, len(self._subset)
        rows = self._subset.restrict_columns(sample_rows(self._matrix, _MAX_ENTRY_COUNT, rng))
        values = (rows.row_lengths + 2.0)[rows.row_indices] ** -0.5
        values *= (self._counts + 10.0)[rows.indices] ** -0.4
        rows = replace(rows, values=values.astype(np.float32))
        columns = sparse.transpose_matrix(rows)
        basis = rng.standard_normal((item_count, min(_INITIAL_RANK, item_count)), np.float32)
        for _ in range(_POWER_ITERATION_COUNT):
            product = sparse.multiply_sparse(columns, sparse.multiply_sparse(rows, basis))
            basis = np.ascontiguousarray(np.linalg.qr(product)[0])
        vectors = basis @ rng.standard_normal((basis.shape[1], self.units), np.float32)
        vectors /= np.sqrt(np.mean(vectors**2))
        encoder = rng.standard_normal((2 * item_count, self.units), np.float32) * _DECODER_STD
        encoder[::2] = vectors * _ENCODER_STD
        item_bias = np.log(self._counts + 0.5).astype(np.float32)
        return [encoder, np.zeros(self.units, np.float32), vectors * _DECODER_STD, item_bias]

    def train_weights(
        self, weights: list[Floats], sample_count: float, rate: float, progress: ProgressCallback
    ) -> list[Floats]:
        """Update `weights` in place, and return them."""
        batch_size = int(np.clip(len(self._matrix) // 8, 16, _MAX_BATCH_SIZE))
        steps = 1 + int(sample_count / batch_size)
        encoder_optimiser, decoder_optimiser = (
            Adam(arrays, steps, rate, self._weight_decay) for arrays in (weights[:2], weights[2:])
        )
        batches = self._iterate_batches(batch_size, len(weights[1]))

        def update_encoder() -> None:
            encoder_optimiser.apply_gradients(forward.compute_encoder_gradients())

        def update_decoder_and_sample() -> _Batch:
            decoder_optimiser.apply_gradients(forward.compute_decoder_gradients())
            return next(batches)

        batch = next(batches)
        for step in range(1, steps + 1):
            forward = _run_forward_pass(weights, batch)
            if weights[0].size < _MIN_THREADED_SIZE:
                update_encoder()
                batch = update_decoder_and_sample()
            else:
                batch = run_in_threads(update_encoder, update_decoder_and_sample)[1]
            progress(step / steps)
        return weights

    def _iterate_batches(self, batch_size: int, units: int) -> Iterator[_Batch]:
        while True:
            queue = self._rng.permutation(len(self._matrix))
            # A remainder of less than half a batch is skipped.
            for start in range(0, max(1, len(queue) - batch_size // 2 + 1), batch_size):
                yield self._sample_batch(queue[start : start + batch_size], units)

    def _sample_batch(self, users: Ints, units: int) -> _Batch:
        rng, histories = self._rng, self._matrix.select_rows(users)
        rows = self._subset.restrict_columns(sparse.compute_preferences(histories, self._scale))
        is_liked = self._scale.find_likes(self._subset.restrict_columns(histories).values)
        is_kept = rng.random((len(rows), units), np.float32) >= self._dropout
        return _Batch(
            rows,
            np.where(is_liked, 1, _NON_LIKE_WEIGHT),
            rng.random(len(is_liked)) < _INPUT_KEEP_RATE,
            is_kept / np.float32(1 - self._dropout),
            np.flatnonzero(rng.random(len(self._rates)) < self._rates),
            self._rates,
        )


def _merge_networks(networks: Sequence[list[Floats]]) -> list[Floats]:
    """Concatenate an ensemble along the hidden axis, into one network that averages its logits."""
    encoders, hidden_biases, decoders, item_biases = zip(*networks, strict=True)
    decoder, item_bias = np.hstack(decoders) / len(networks), np.mean(item_biases, axis=0)
    return [np.hstack(encoders), np.hstack(hidden_biases), decoder, item_bias]


def _split_network(weights: list[Floats], count: int) -> list[list[Floats]]:
    """Invert `_merge_networks` into new arrays. Each network gets the mean item bias."""
    encoder, hidden_bias, decoder, item_bias = weights
    parts = (np.hsplit(array, count) for array in (encoder, hidden_bias, decoder * count))
    return [
        [*map(np.ndarray.copy, arrays), item_bias.copy()] for arrays in zip(*parts, strict=True)
    ]


@dataclass(frozen=True, kw_only=True)
class Autoencoder(Model):
    """One hidden layer, trained by a sampled softmax within a fixed compute budget.

    If the budget allows, an ensemble is trained and its logits are averaged.
    """

    name = "autoencoder"
    summary = "A denoising autoencoder over the most used items."
    citation = "Liang et al., WWW 2018"

    ensemble_size: int = declare_option(3, "The maximum number of networks.", ge=1, le=10)

    def fit(
        self, matrix: InteractionMatrix, scale: RatingScale, seed: int, progress: ProgressCallback
    ) -> AutoencoderScorer:
        subset = sparse.ItemSubset.select_most_frequent(matrix, _MAX_ITEM_COUNT)
        trainer = _Trainer(matrix, scale, subset, seed)
        sample_count, count = (
            trainer.sample_count,
            min(self.ensemble_size, trainer.max_ensemble_size),
        )
        with limit_blas_threads():
            networks = [
                trainer.train_weights(
                    trainer.create_weights(), sample_count, _LEARNING_RATE, report
                )
                for report in split_progress(progress, [1] * count)
            ]
        return AutoencoderScorer(subset, _merge_networks(networks), scale, count)

    def load_scorer(self, arrays: Arrays, matrix: InteractionMatrix, scale: RatingScale) -> Scorer:
        subset, units = (
            sparse.ItemSubset(arrays["items"], matrix.item_count),
            arrays["hidden_bias"].size,
        )
        shapes = [(2 * len(subset), units), (units,), (len(subset), units), (len(subset),)]
        named_shapes = zip(_ARRAY_NAMES, shapes, strict=True)
        weights = [require_array(arrays, name, *shape) for name, shape in named_shapes]
        return AutoencoderScorer(subset, weights, scale)


class AutoencoderScorer(Scorer):
    """The trained network: `ensemble_size` networks side by side."""

    def __init__(
        self,
        subset: sparse.ItemSubset,
        weights: list[Floats],
        scale: RatingScale,
        ensemble_size: int = 1,
    ) -> None:
        self._ensemble_size = ensemble_size
        self._subset = subset
        self._weights = weights
        self._scale = scale
        self._decoder = ItemFactors(weights[2])

    def resume_training(
        self, matrix: InteractionMatrix, seed: int, progress: ProgressCallback
    ) -> AutoencoderScorer:
        """Return a copy that is trained further on `matrix`, a superset of its training data."""
        trainer, count = _Trainer(matrix, self._scale, self._subset, seed), self._ensemble_size
        sample_count = _REFIT_STEP_FRACTION * trainer.sample_count
        jobs = zip(
            _split_network(self._weights, count), split_progress(progress, [1] * count), strict=True
        )
        with limit_blas_threads():
            networks = [
                trainer.train_weights(weights, sample_count, _REFIT_LEARNING_RATE, report)
                for weights, report in jobs
            ]
        return AutoencoderScorer(self._subset, _merge_networks(networks), self._scale, count)

    def _encode_rows(self, matrix: InteractionMatrix) -> tuple[InteractionMatrix, Floats]:
        """Return the preferences for the subset's items, and the hidden activations."""
        encoder, hidden_bias, _, _ = self._weights
        preferences = self._subset.restrict_columns(sparse.compute_preferences(matrix, self._scale))
        activations = sparse.multiply_sparse(_encode_inputs(preferences), encoder) + hidden_bias
        return preferences, np.maximum(activations, 0)

    def score_candidates(self, matrix: InteractionMatrix, items: Ints, weights: Floats) -> Floats:
        """Estimate the scores of users × slots `items`, which represent `weights` unseen items."""
        columns = np.where(weights > 0, self._subset.subset_indices.take(items), -1)
        logits = np.full(items.shape, _MASKED_LOGIT, np.float32)
        _, _, decoder, item_bias = self._weights
        write_selected_scores(self._encode_rows(matrix)[1], decoder, item_bias, columns, logits)
        logits -= logits.max(axis=1, keepdims=True)
        scores = np.exp(np.maximum(logits, -40)) * (columns >= 0)
        scores /= np.maximum((scores * weights).sum(axis=1, keepdims=True), 1e-30)
        return np.asarray(scores)

    def score_items(self, matrix: InteractionMatrix, users: Ints) -> Floats:
        preferences, activations = self._encode_rows(matrix)
        logits = self._decoder.compute_scores(activations)
        logits += self._weights[3]
        _apply_masked_softmax(logits, preferences.row_indices, preferences.indices)
        return self._subset.expand_scores(logits)

    def get_arrays(self) -> Arrays:
        return {"items": self._subset.items, **dict(zip(_ARRAY_NAMES, self._weights, strict=True))}
