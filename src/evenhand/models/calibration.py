"""Probability calibration: from model scores to the probability that a user likes an item.

A fifth of each user's interactions is held out, the models are trained on the rest, and a network
learns to predict the held-out likes. The output is the probability that the item is among the
user's next likes, if their history grows by a quarter.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.data.overlay import OverlayMatrix
from evenhand.data.splits import Split, split_interactions
from evenhand.models.base import (
    Arrays,
    Scorer,
    add_prefix,
    limit_blas_threads,
)
from evenhand.models.features import CentredScores, FeatureExtractor, count_features
from evenhand.models.network import Network, train_network
from evenhand.models.sparse import make_row_blocks
from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.jit import map_in_threads

type Examples = tuple[Floats, Bools, Floats]
"""Feature vectors, labels (whether each pair is a held-out like) and sample weights."""

HOLDOUT_FRACTION = 0.2
_MIN_LIKE_COUNT, _TARGET_LIKE_COUNT, _MAX_SPLIT_COUNT = 40, 8000, 3
_MAX_USER_COUNT, _USERS_PER_GUEST = 8000, 5
_HARD_NEGATIVES, _RANDOM_NEGATIVES = 192, 96


def get_calibration_skip_reason(matrix: InteractionMatrix, scale: RatingScale) -> str | None:
    """Return the reason why `matrix` cannot be calibrated, or None if it can."""
    if scale.kind == "ratings" and scale.low == scale.high:
        return "all the ratings are equal (if each is a play or a click, say --kind plays)"
    can_hold_out = np.repeat(matrix.row_lengths > 1, matrix.row_lengths)
    likes = scale.find_likes(matrix.values)
    if not likes.any():
        return f"nothing is liked, that is, rated {scale.liked:g} or more"
    if not can_hold_out.any():
        return "each user has only one entry"
    if (likes & can_hold_out).sum() * HOLDOUT_FRACTION < _MIN_LIKE_COUNT:
        required_count = _MIN_LIKE_COUNT / HOLDOUT_FRACTION
        return f"it takes {required_count:.0f} likes by users with several entries"
    if np.median(matrix.row_lengths) >= matrix.item_count:
        return "most users have seen every item"
    return None


def simulate_guests(
    matrix: InteractionMatrix, max_length: int, rng: np.random.Generator
) -> InteractionMatrix:
    """Subsample each row to an expected length of at most `max_length`, as in a cold start."""
    keep_rates = rng.integers(max_length + 1, size=len(matrix)) / np.maximum(1, matrix.row_lengths)
    return matrix.filter_entries(rng.random(len(matrix.indices)) < keep_rates[matrix.row_indices])


def _sample_examples(
    extractor: FeatureExtractor,
    train: InteractionMatrix,
    users: Ints,
    liked: InteractionMatrix,
    rng: np.random.Generator,
) -> list[Examples]:
    """Collect each user's held-out likes, hard negatives and a sample of the other negatives."""
    examples = []
    for block in make_row_blocks(train):
        rows = np.arange(block.start, block.stop)
        batch = train.select_rows(rows)
        features = extractor.extract_features(batch, users[block])
        totals = features.by_pair.sum(axis=1)[:, : train.item_count]
        totals[batch.row_indices, batch.indices] = -np.inf
        for user, row in enumerate(rows):
            positives = liked.indices[liked.indptr[row] : liked.indptr[row + 1]]
            totals[user, positives] = -np.inf
            negatives = np.flatnonzero(totals[user] > -np.inf)
            if len(negatives) > _HARD_NEGATIVES:
                negatives = negatives[np.argpartition(-totals[user, negatives], _HARD_NEGATIVES)]
            rest = negatives[_HARD_NEGATIVES:]
            sample = rng.choice(rest, min(_RANDOM_NEGATIVES, len(rest)), replace=False)
            items = np.concatenate([positives, negatives[:_HARD_NEGATIVES], sample])
            # Down-weight long histories, which would otherwise dominate the loss.
            weights = np.full(len(items), (50 / max(10, batch.row_lengths[user])) ** 0.5)
            weights[len(items) - len(sample) :] *= len(rest) / max(1, len(sample))
            labels = np.arange(len(items)) < len(positives)
            examples.append((features.gather_vectors(user, items), labels, weights))
    return examples


def build_examples(
    scorers: Sequence[Scorer],
    split: Split,
    scale: RatingScale,
    rng: np.random.Generator,
    with_guests: bool = True,
) -> list[Examples]:
    """Build examples for known users and simulated guests, from `scorers` of `split.train`."""
    extractor = FeatureExtractor(scorers, split.train, scale)
    users = rng.permutation(np.flatnonzero(split.test.row_lengths))[:_MAX_USER_COUNT]
    liked = split.test.filter_entries(scale.find_likes(split.test.values))
    rows = split.train.select_rows(users)
    examples = _sample_examples(extractor, rows, users, liked.select_rows(users), rng)
    if not with_guests:
        return examples
    # A history shorter than the training rows is a guest's, who reports only part of it.
    max_length = int(np.quantile(rows.row_lengths, 0.02)) * 2 // 3
    users = users[: len(users) // (_USERS_PER_GUEST if max_length else 50)]
    guests = simulate_guests(split.train.select_rows(users), max_length, rng)
    new_users = np.full(len(users), -1)
    return examples + _sample_examples(extractor, guests, new_users, liked.select_rows(users), rng)


def _correct_holdout_bias(probabilities: Floats, like_rate: float) -> Floats:
    """Convert the probability of a held-out like to that of a future like.

    The most probable items are mostly in the training part already, so they are held out less
    often than they occur next, by a factor of about 1 + p / `like_rate`.
    """
    correction = probabilities * probabilities
    correction /= np.float32(max(0.5, like_rate))
    return (probabilities + correction) / (1 + correction)


def fit_calibrator(examples: Iterable[Examples], rng: np.random.Generator) -> Network:
    """Train the calibration network on `examples`."""
    vectors, labels, weights = (
        np.concatenate(column, dtype=np.float32) for column in zip(*examples, strict=True)
    )
    with limit_blas_threads():
        return train_network(vectors, labels, weights, rng)


def make_holdout_splits(
    matrix: InteractionMatrix, scale: RatingScale, rng: np.random.Generator
) -> list[Split]:
    """Split `matrix` once, or several times if one split holds out too few likes."""
    like_count = HOLDOUT_FRACTION * scale.find_likes(matrix.values).sum()
    split_count = min(_MAX_SPLIT_COUNT, int(np.ceil(_TARGET_LIKE_COUNT / like_count)))
    return [split_interactions(matrix, HOLDOUT_FRACTION, rng) for _ in range(split_count)]


class CalibratedScorer(Scorer):
    """Fitted models, and the network that maps their scores to probabilities."""

    gives_probabilities = True

    def __init__(self, extractor: FeatureExtractor, network: Network) -> None:
        self._extractor = extractor
        self._network = network

    @classmethod
    def from_arrays(cls, extractor: FeatureExtractor, arrays: Arrays) -> CalibratedScorer:
        """Rebuild the network from `get_arrays`. `extractor` holds the loaded models."""
        return cls(extractor, Network.from_arrays(arrays, count_features(len(extractor.scorers))))

    def score_items(self, matrix: InteractionMatrix, users: Ints) -> Floats:
        probabilities = np.empty((len(matrix), matrix.item_count), np.float32)

        def score_block(block: slice) -> None:
            rows = matrix.select_rows(np.arange(block.start, block.stop))
            features = self._extractor.extract_features(rows, users[block])
            uncorrected = self._network.predict_probabilities(features, matrix.item_count)
            probabilities[block] = _correct_holdout_bias(uncorrected, self._extractor.like_rate)

        map_in_threads(score_block, make_row_blocks(matrix))
        return probabilities

    @property
    def components(self) -> Sequence[Scorer]:
        """The blended models."""
        return self._extractor.scorers

    def score_candidates(
        self, matrix: InteractionMatrix, items: Ints, centred_scores: Iterable[CentredScores]
    ) -> Floats:
        """Return the probabilities of users × slots `items`, given each component's scores."""
        features = self._extractor.extract_candidate_features(matrix, items, centred_scores)
        network = self._candidate_network
        uncorrected = network.predict_probabilities(features, items.shape[1])
        return _correct_holdout_bias(uncorrected, self._extractor.like_rate)

    @cached_property
    def _candidate_network(self) -> Network:
        """The network for features whose `by_pair` includes the two rows of `by_item`."""
        columns = [len(self.components) + 2] * 2
        return self._network._replace(hidden=np.insert(self._network.hidden, columns, 0, axis=1))

    def compute_affinities(self, sources: Ints, targets: Ints) -> Floats | None:
        scorers = self._extractor.scorers
        results = (scorer.compute_affinities(sources, targets) for scorer in scorers)
        return next((affinities for affinities in results if affinities is not None), None)

    def update_histories(self, histories: OverlayMatrix) -> Scorer:
        scorers = [scorer.update_histories(histories) for scorer in self._extractor.scorers]
        return CalibratedScorer(self._extractor.with_scorers(scorers, histories), self._network)

    def select_users(self, users: Ints, histories: InteractionMatrix) -> Scorer:
        scorers = [scorer.select_users(users, histories) for scorer in self._extractor.scorers]
        return CalibratedScorer(self._extractor.with_scorers(scorers, histories), self._network)

    def get_arrays(self) -> Arrays:
        """Return the network's arrays, and each model's with its index as the prefix."""
        arrays = self._network._asdict()
        for index, scorer in enumerate(self._extractor.scorers):
            arrays |= add_prefix(str(index), scorer.get_arrays())
        return arrays
