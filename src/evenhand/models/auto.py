"""The default model: a calibrated ensemble that needs no tuning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.models import calibration
from evenhand.models.als import Als, estimate_regularization
from evenhand.models.autoencoder import Autoencoder, AutoencoderScorer
from evenhand.models.base import (
    MODELS,
    Arrays,
    Model,
    ProgressCallback,
    Scorer,
    limit_blas_threads,
    select_prefix,
    split_progress,
)
from evenhand.models.ease import Ease
from evenhand.models.features import FeatureExtractor
from evenhand.models.popular import Popular
from evenhand.utils.jit import map_in_threads, run_in_threads
from evenhand.utils.specs import declare_option

_COMPONENT_NAMES = ("ease", "als", "autoencoder")
_EASE_ITEM_COUNT, _ALS_SWEEP_COUNT = 6000, 10
# Above this many users and items, the factors dominate memory, so `als` has its default count.
_MAX_WIDE_ROW_COUNT, _WIDE_FACTOR_COUNT = 50_000, 64


def _parse_blend(value: object) -> tuple[str, ...]:
    names = value.lower().split("+") if isinstance(value, str) else value
    if not (
        isinstance(names, Sequence) and names and all(name in _COMPONENT_NAMES for name in names)
    ):
        raise ValueError(f"a subset of {', '.join(_COMPONENT_NAMES)}, joined by +")
    return tuple(name for name in _COMPONENT_NAMES if name in names)


@MODELS.add
@dataclass(frozen=True, kw_only=True)
class Auto(Model):
    """Stacks several models: a network trained on holdout splits maps scores to probabilities."""

    name = "auto"
    predicts_enjoyment = True
    summary = "A blend that gives the probability of a like, and needs no tuning."

    blend: tuple[str, ...] = declare_option(
        _COMPONENT_NAMES,
        "The models to blend. ease+als fits faster, and is a little less accurate.",
        parse=_parse_blend,
        serialize="+".join,
    )

    def fit(
        self, matrix: InteractionMatrix, scale: RatingScale, seed: int, progress: ProgressCallback
    ) -> Scorer:
        if skip_reason := calibration.get_calibration_skip_reason(matrix, scale):
            fallback = _select_fallback_model(matrix, scale)
            scorer = fallback.fit(matrix, scale, seed, progress)
            scorer.notes = (
                f"This data cannot give probabilities: {skip_reason}. "
                f"The model is {fallback.name} instead, and the default rule is gfar.",
            )
            return scorer

        with limit_blas_threads():
            return _fit_blend(self.blend, matrix, scale, seed, progress)

    def load_scorer(self, arrays: Arrays, matrix: InteractionMatrix, scale: RatingScale) -> Scorer:
        if "hidden" not in arrays:
            fallback = Popular() if "popularity" in arrays else Ease()
            return fallback.load_scorer(arrays, matrix, scale)
        scorers = [
            _load_component(name, select_prefix(arrays, str(index)), matrix, scale)
            for index, name in enumerate(self.blend)
        ]
        extractor = FeatureExtractor(scorers, matrix, scale)
        return calibration.CalibratedScorer.from_arrays(extractor, arrays)


def _load_component(
    name: str, arrays: Arrays, matrix: InteractionMatrix, scale: RatingScale
) -> Scorer:
    if name == "als":
        factor_count = arrays["item_factors"].size // matrix.item_count
        return Als(factors=factor_count).load_scorer(arrays, matrix, scale)
    return (Ease() if name == "ease" else Autoencoder()).load_scorer(arrays, matrix, scale)


def _configure_component(
    name: str, matrix: InteractionMatrix, scale: RatingScale, is_first_split: bool
) -> Model:
    if name == "als":
        model = Als(sweeps=_ALS_SWEEP_COUNT, regularization=estimate_regularization(matrix, scale))
        is_wide = len(matrix) + matrix.item_count <= _MAX_WIDE_ROW_COUNT
        return replace(model, factors=_WIDE_FACTOR_COUNT) if is_wide else model
    if name == "ease":
        return Ease(items=_EASE_ITEM_COUNT)
    # The other splits only add calibration examples, for which one network is enough.
    return Autoencoder() if is_first_split else Autoencoder(ensemble_size=1)


def _fit_blend(
    names: Sequence[str],
    matrix: InteractionMatrix,
    scale: RatingScale,
    seed: int,
    progress: ProgressCallback,
) -> Scorer:
    """Fit the components on holdout splits to train the network, and on all of `matrix`.

    The autoencoder, which costs the most, continues from a split instead of starting again.
    """
    rng = np.random.default_rng(seed)
    splits = calibration.make_holdout_splits(matrix, scale, rng)
    datasets = [*(split.train for split in splits), matrix]
    first_progress, second_progress = split_progress(progress, [7, 3])
    # The slowest job starts first, and only it reports progress.
    jobs = [(name, index) for name in reversed(names) for index in range(len(datasets))]
    jobs = [job for job in jobs if job != ("autoencoder", len(splits))]

    def fit_component(job: tuple[str, int]) -> Scorer:
        name, index = job
        report = first_progress if job == jobs[0] else lambda fraction: None
        model = _configure_component(name, datasets[index], scale, index == 0)
        return model.fit(datasets[index], scale, seed, report)

    scorers = dict(zip(jobs, map_in_threads(fit_component, jobs), strict=True))

    def iterate_examples() -> Iterator[calibration.Examples]:
        for index, split in enumerate(splits):
            components = [scorers[name, index] for name in names]
            yield from calibration.build_examples(components, split, scale, rng)

    def finish_components() -> list[Scorer]:
        return [
            scorer.resume_training(matrix, seed + 1, second_progress)
            if isinstance(scorer := scorers[name, 0], AutoencoderScorer)
            else scorers[name, len(splits)]
            for name in names
        ]

    fit_network = partial(calibration.fit_calibrator, iterate_examples(), rng)
    network, components = run_in_threads(fit_network, finish_components)
    progress(1)
    return calibration.CalibratedScorer(FeatureExtractor(components, matrix, scale), network)


def _select_fallback_model(matrix: InteractionMatrix, scale: RatingScale) -> Model:
    """Return `Popular` if no user has two interactions or nothing is liked, else `Ease`."""
    has_cooccurrence = matrix.row_lengths.max() > 1 and scale.find_likes(matrix.values).any()
    return Ease() if has_cooccurrence else Popular()
