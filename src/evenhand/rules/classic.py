"""Rules that score each item independently of the rest of the list."""

from dataclasses import dataclass

import numpy as np

from evenhand.rules.base import RULES, Rule
from evenhand.rules.engine.aggregation import (
    AggregationInput,
    AggregationResult,
    PackedArguments,
    unpack_arguments,
)
from evenhand.rules.engine.greedy import (
    compute_mean_scores,
    get_group_view,
    mark_dropped_items,
)
from evenhand.rules.engine.static_ranking import (
    LOWEST_KEY,
    compute_extreme_scores,
    compute_log_products,
    compute_order_statistic,
    select_by_key,
)
from evenhand.utils.arrays import Floats
from evenhand.utils.jit import jit_kernel
from evenhand.utils.ranking import find_finite_range, get_tie_threshold
from evenhand.utils.specs import declare_option

MASTHOFF_CITATION = "Masthoff, UMUAI 2004"


@jit_kernel
def _aggregate_average(packed: PackedArguments, start: int, stop: int) -> None:
    args = unpack_arguments(packed)
    keys = np.empty(args.scores.shape[1])
    for group in range(start, stop):
        compute_mean_scores(get_group_view(args, group), keys, True)
        select_by_key(args, group, keys)


@jit_kernel
def _aggregate_extreme(packed: PackedArguments, start: int, stop: int, use_max: bool) -> None:
    args = unpack_arguments(packed)
    keys = np.empty(args.scores.shape[1])
    for group in range(start, stop):
        compute_extreme_scores(get_group_view(args, group), use_max, keys)
        select_by_key(args, group, keys)


@jit_kernel
def _aggregate_median(packed: PackedArguments, start: int, stop: int) -> None:
    args = unpack_arguments(packed)
    keys = np.empty(args.scores.shape[1])
    for group in range(start, stop):
        view = get_group_view(args, group)
        compute_order_statistic(view, (len(view.rows) - 1) // 2, len(view.rows) // 2, keys)
        select_by_key(args, group, keys)


@jit_kernel
def _aggregate_multiplicative(
    packed: PackedArguments, start: int, stop: int, shifts: Floats, highs: Floats
) -> None:
    args = unpack_arguments(packed)
    keys, products = np.empty(args.scores.shape[1]), np.empty(args.scores.shape[1])
    for group in range(start, stop):
        view, shift = get_group_view(args, group), shifts[group]
        scale = max(0.0, highs[group]) + shift or 1.0
        compute_log_products(view, shift, scale, products, keys)
        select_by_key(args, group, keys)
        gains = args.gains[group]
        for slot in range(len(gains)):
            gains[slot] = scale * np.exp(gains[slot] + 1)


@jit_kernel
def _aggregate_approval(packed: PackedArguments, start: int, stop: int, thresholds: Floats) -> None:
    args = unpack_arguments(packed)
    keys = np.empty(args.scores.shape[1])
    for group in range(start, stop):
        view, threshold = get_group_view(args, group), get_tie_threshold(thresholds[group])
        for item in range(len(keys)):
            keys[item] = 0.0
        for member in range(len(view.rows)):
            scores, vote = view.scores[view.rows[member]], view.weights[member] * len(view.rows)
            for item in range(len(keys)):
                keys[item] += vote if scores[item] >= threshold else 0.0
        select_by_key(args, group, keys)


@jit_kernel
def _aggregate_without_misery(
    packed: PackedArguments, start: int, stop: int, thresholds: Floats
) -> None:
    """If `thresholds` is empty, use half of the group's highest per-item minimum score."""
    args = unpack_arguments(packed)
    keys, minima = np.empty(args.scores.shape[1]), np.empty(args.scores.shape[1])
    for group in range(start, stop):
        view = get_group_view(args, group)
        compute_mean_scores(view, keys, True)
        compute_extreme_scores(view, False, minima)
        if len(thresholds):
            threshold = get_tie_threshold(thresholds[group])
        else:
            mark_dropped_items(view, minima, np.nan)
            threshold = get_tie_threshold(0.5 * find_finite_range(minima)[1])
        for item in range(len(keys)):
            keys[item] = keys[item] if minima[item] >= threshold else LOWEST_KEY
        select_by_key(args, group, keys)


@jit_kernel
def _interpolate_ranges(lows: Floats, highs: Floats, fraction: float) -> Floats:
    points = np.empty(len(lows))
    for group in range(len(lows)):
        width = highs[group] - lows[group]
        point = lows[group] + fraction * width
        # Snap rounding error to 0, so that a score of 0 meets the threshold.
        points[group] = 0.0 if abs(point) < 1e-14 * width else point
    return points


def _compute_thresholds(
    inputs: AggregationInput, threshold: float | None, fraction: float
) -> Floats:
    if threshold is not None:
        return np.full(inputs.groups.group_count, threshold)
    return _interpolate_ranges(*inputs.get_score_ranges(), fraction)


@RULES.add
@dataclass(frozen=True, kw_only=True)
class Average(Rule):
    """The weighted mean score."""

    name = "average"
    summary = "The highest mean score. Best in total, but may leave the same person out."
    citation = MASTHOFF_CITATION

    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        return inputs.run_kernel(_aggregate_average)


@RULES.add
@dataclass(frozen=True, kw_only=True)
class LeastMisery(Rule):
    """The minimum score."""

    name = "least-misery"
    summary = "The highest lowest score: items that nobody minds."
    citation = MASTHOFF_CITATION
    weighted = False

    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        return inputs.run_kernel(_aggregate_extreme, False)


@RULES.add
@dataclass(frozen=True, kw_only=True)
class MostPleasure(Rule):
    """The maximum score."""

    name = "most-pleasure"
    summary = "The highest single score: items that someone loves."
    citation = MASTHOFF_CITATION
    weighted = False

    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        return inputs.run_kernel(_aggregate_extreme, True)


@RULES.add
@dataclass(frozen=True, kw_only=True)
class Median(Rule):
    """The median score, which in an even group is the mean of the middle two."""

    name = "median"
    summary = "The highest middle score, which one extreme voter cannot move."
    weighted = False

    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        return inputs.run_kernel(_aggregate_median)


@RULES.add
@dataclass(frozen=True, kw_only=True)
class Multiplicative(Rule):
    """The weighted geometric mean, after shifting negative scores up."""

    name = "multiplicative"
    summary = "The highest product of scores: between the mean and least misery."
    citation = MASTHOFF_CITATION

    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        _, highs = inputs.get_score_ranges()
        return inputs.run_kernel(_aggregate_multiplicative, inputs.get_shifts(), highs)


@RULES.add
@dataclass(frozen=True, kw_only=True)
class Approval(Rule):
    """The weighted count of members who score the item at or above a threshold."""

    name = "approval"
    summary = "The items that the most members find good enough."
    citation = MASTHOFF_CITATION

    threshold: float | None = declare_option(
        None,
        "The lowest score that approves. By default, three quarters up the table's range; "
        "one quarter for a model's probabilities.",
    )

    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        fraction = 0.25 if inputs.matrix.has_probabilities else 0.75
        thresholds = _compute_thresholds(inputs, self.threshold, fraction)
        return inputs.run_kernel(_aggregate_approval, thresholds)


@RULES.add
@dataclass(frozen=True, kw_only=True)
class AverageWithoutMisery(Rule):
    """The weighted mean, with items that anyone scores below a threshold last."""

    name = "average-without-misery"
    summary = "The highest mean score among the items that nobody hates."
    citation = MASTHOFF_CITATION

    threshold: float | None = declare_option(
        None,
        "The lowest acceptable score. By default, a quarter up the table's range; for a "
        "model's probabilities, half of the most that any item gives every member.",
    )

    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        # Nearly all probabilities are in the lowest quarter of their range.
        if self.threshold is None and inputs.matrix.has_probabilities:
            return inputs.run_kernel(_aggregate_without_misery, np.empty(0))
        thresholds = _compute_thresholds(inputs, self.threshold, 0.25)
        result = inputs.run_kernel(_aggregate_without_misery, thresholds)
        if not np.isnan(result.gains[0]).all():
            return result
        note = (
            f"Every item scores below the threshold of {thresholds[0]:.3g} for some member, so "
            f"this is the list of average. Lower it with {self.name}:threshold=X."
        )
        return result._replace(notes=(note,))
