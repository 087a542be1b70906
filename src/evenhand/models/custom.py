"""User-supplied models, calibrated on held-out interactions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.data.ids import IdMap
from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.data.splits import Split, split_interactions
from evenhand.models.adapters import ModelIds, adapt_model, supports_fold_in, to_csr_matrix
from evenhand.models.base import Arrays, Model, ProgressCallback, Scorer, select_prefix
from evenhand.models.calibration import (
    HOLDOUT_FRACTION,
    CalibratedScorer,
    build_examples,
    fit_calibrator,
    get_calibration_skip_reason,
)
from evenhand.models.embeddings import EmbeddingScorer
from evenhand.models.features import FeatureExtractor
from evenhand.models.network import Network
from evenhand.utils.errors import EvenhandError, format_value


def calibrate_scorer(
    scorer: Scorer, split: Split, scale: RatingScale, rng: np.random.Generator
) -> Network:
    """Train the calibration network for a `scorer` that was trained only on `split.train`."""
    examples = build_examples([scorer], split, scale, rng, supports_fold_in(scorer))
    return fit_calibrator(examples, rng)


def format_uncalibrated_note(skip_reason: str) -> str:
    """Format the warning that calibration was skipped because of `skip_reason`."""
    return f"This data cannot give probabilities: {skip_reason}. The default rule is gfar."


@dataclass(frozen=True, kw_only=True)
class WrappedModel(Model):
    """A model that was trained by another library."""

    name = "own"
    summary = "A model of your own."

    def fit(
        self, matrix: InteractionMatrix, scale: RatingScale, seed: int, progress: ProgressCallback
    ) -> Scorer:
        raise EvenhandError("A wrapped model cannot be trained again. Pass OwnModel(train).")

    def load_scorer(self, arrays: Arrays, matrix: InteractionMatrix, scale: RatingScale) -> Scorer:
        if "hidden" not in arrays:
            return EmbeddingScorer.from_arrays(arrays, matrix, scale)
        scorer = EmbeddingScorer.from_arrays(select_prefix(arrays, "0"), matrix, scale)
        return CalibratedScorer.from_arrays(FeatureExtractor([scorer], matrix, scale), arrays)


@dataclass(frozen=True)
class OwnModel(WrappedModel):
    """A training function as a model, for `fit` and `evaluate`.

    Args:
        train: Takes a users × items `scipy.sparse.csr_matrix` of ratings or plays, and returns
            anything that `wrap` accepts. Its ids are the matrix's row and column indices.
        calibrate: Train once more on a holdout split, to convert scores to probabilities.

    Raises:
        EvenhandError: `train` is not callable.
    """

    train: Callable[[Any], Any]
    calibrate: bool = True

    def __post_init__(self) -> None:
        if not callable(self.train):
            raise EvenhandError(
                f"train must be a training function, got {format_value(self.train)}. "
                "For a trained model, use wrap."
            )
        name = getattr(self.train, "__name__", "")
        object.__setattr__(self, "name", name if name.isidentifier() else WrappedModel.name)

    def fit(
        self, matrix: InteractionMatrix, scale: RatingScale, seed: int, progress: ProgressCallback
    ) -> Scorer:
        ids = ModelIds(IdMap(range(len(matrix))), IdMap(range(matrix.item_count)))

        def train_scorer(train_matrix: InteractionMatrix) -> Scorer:
            return adapt_model(self.train(to_csr_matrix(train_matrix)), ids, train_matrix, scale)

        skip_reason = get_calibration_skip_reason(matrix, scale) if self.calibrate else None
        if skip_reason or not self.calibrate:
            scorer = train_scorer(matrix)
            scorer.notes = (format_uncalibrated_note(skip_reason),) if skip_reason else ()
        else:
            # Finish with the holdout model first: `train` may return the same object twice.
            rng = np.random.default_rng(seed)
            split = split_interactions(matrix, HOLDOUT_FRACTION, rng)
            network = calibrate_scorer(train_scorer(split.train), split, scale, rng)
            progress(0.5)
            extractor = FeatureExtractor([train_scorer(matrix)], matrix, scale)
            scorer = CalibratedScorer(extractor, network)
        progress(1)
        return scorer
