"""Training of the choice model's weights on held-out choices."""

from dataclasses import replace

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.models.base import Scorer, limit_blas_threads
from evenhand.models.choices.examples import ExampleBuilder
from evenhand.models.choices.weights import ChoiceWeights, train_weights

_MIN_REPEAT_COUNT, _MIN_REPEAT_RATE = 3, 0.1
_MAX_LEAK_RATE = 0.25


def _detect_repeats(choices: InteractionMatrix) -> bool:
    """Return whether enough choices, after each group's first, repeat an earlier one."""
    total = int(choices.values.sum(dtype=np.float64))
    later_count = total - np.count_nonzero(choices.row_lengths)
    repeat_count = total - choices.entry_count
    return bool(repeat_count >= max(_MIN_REPEAT_COUNT, _MIN_REPEAT_RATE * later_count))


def fit_choice_weights(
    rosters: InteractionMatrix,
    choices: InteractionMatrix,
    histories: InteractionMatrix,
    scale: RatingScale,
    scorer: Scorer,
    seed: int,
) -> ChoiceWeights:
    """Learn how far to trust each source. `scorer` must score every item of `choices`."""
    rng, allows_repeats = np.random.default_rng(seed), _detect_repeats(choices)
    builder = ExampleBuilder(rosters, choices, histories, scale, scorer, allows_repeats, rng)
    targets, is_leaked = builder.sample_targets()
    examples = builder.build_examples(targets)
    if examples is None:
        return ChoiceWeights(allows_repeats)
    with limit_blas_threads():
        # A scorer that was trained on the targets would seem more accurate than it is.
        weights = train_weights(examples, rng, bool(is_leaked.mean() > _MAX_LEAK_RATE))
    return replace(weights, allows_repeats=allows_repeats)
