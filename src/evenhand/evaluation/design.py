"""The validated configuration of an experiment."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from evenhand.evaluation.custom_metrics import CustomMetric, MetricsLike, parse_metrics
from evenhand.evaluation.merged_profile import MergedProfile
from evenhand.evaluation.methods import (
    CO_RATED_CONTENDERS,
    CO_RATED_RULES,
    DEFAULT_CONTENDERS,
    DEFAULT_MODEL,
    DEFAULT_RULES,
    Contender,
    ModelRulePair,
    can_predict_probabilities,
    resolve_contenders,
)
from evenhand.evaluation.metrics import CO_RATED_METRICS, LOWER_IS_BETTER, METRICS
from evenhand.evaluation.time_split import SplitDate, parse_split_date
from evenhand.models import Model
from evenhand.pipeline.options import (
    MAX_LIST_LENGTH,
    RuleLike,
    SeenPolicy,
    UnknownPolicy,
    allows_unknown,
    get_list_length,
)
from evenhand.pipeline.scaling import Scaling
from evenhand.rules.maxmin.options import Satisfaction, parse_satisfaction
from evenhand.utils.errors import EvenhandError, format_value
from evenhand.utils.files import PathLike
from evenhand.utils.validation import check_choice, check_seed, to_id_list

MAX_FOLD_COUNT = 100
_DEFAULT_LIST_LENGTH = 20
_OTHER_COLUMNS = ("size", "kind", "model", "rule", "group", "rmse")


@dataclass(frozen=True, kw_only=True)
class Design:
    """The configuration of an offline experiment.

    Args:
        models: Models or spec strings. By default `auto`.
        rules: Rules, spec strings or functions, each run on each model. Without `models` and
            `rules`, the defaults are compared with the baseline rules on `als`.
        contenders: (model, rule) pairs, instead of the product of `models` and `rules`.
        k: The list length. By default 20, and always 1 for a co-rated split.
        folds: The number of random splits. A time split runs once.
        split: Hold out `random` ratings, each user's latest (`time`), all from one point in time
            (`global-time`), or items that a whole group has rated (`co-rated`).
        test_share: The fraction of each user's ratings to hold out; for `global-time`, of all.
        split_date: Where a `global-time` test part starts, instead of `test_share`: a date, an ISO
            8601 string or Unix seconds.
        metrics: Functions of `items` and `relevant`, or `{name: function}`, to report as well.
        sizes: Group sizes. By default 2, 4 and 8, up to the user count; 3 for a co-rated split.
        kinds: Any of `random`, `similar` and `divergent`.
        group_count: Groups per size and kind. By default up to 1,000.
        own_groups: A file or table of group and member, or `{name: members}`, to use instead.
        unknown: Whether an unknown member of `own_groups` is an `"error"` or a `"guest"`.
        seed: The seed of the splits, groups, training and tie-breaking.
        paper_protocol: Score members without relevant items as the GFAR paper does; shuffle `fai`.
        gain: The gain function of nDCG.
        seen: The policy for seen items. The default is the papers' protocol.
        tune: Tune hyperparameters on a validation split of each fold.
        scale: Per-member score normalization: `minmax` or `rank`.
        unit_scores: Divide scores by the maximum rating, and clip them to [0, 1].
        satisfaction: The OWA weights of `least_satisfaction`, as for `maxmin`.
        enjoyment_metrics: Report the dislike share, the RMSE and the calibration of predictions.

    Raises:
        EvenhandError: If an option is invalid, or no model is compatible with any rule.
    """

    models: Sequence[Model | str] | None = None
    rules: Sequence[RuleLike] | None = None
    contenders: Sequence[Contender] | None = None
    k: int = None  # type: ignore[assignment]  # The default depends on `split`.
    folds: int = 3
    split: Literal["random", "time", "global-time", "co-rated"] = "random"
    test_share: float = 0.2
    sizes: Sequence[int] | None = None
    kinds: Sequence[str] = ("random",)
    group_count: int | None = None
    own_groups: Any = None
    seed: int = 0
    paper_protocol: bool = False
    gain: Literal["graded", "binary"] = "graded"
    seen: SeenPolicy = "unless-all"
    tune: bool = False
    scale: Scaling = None
    unit_scores: bool = False
    satisfaction: Satisfaction = "average"
    enjoyment_metrics: bool = True
    unknown: UnknownPolicy = "error"
    split_date: SplitDate = None
    metrics: MetricsLike = None

    def __post_init__(self) -> None:
        for name in ("models", "rules", "contenders", "kinds", "sizes"):
            if name != "kinds" and getattr(self, name) is None:
                continue
            values = tuple(to_id_list(getattr(self, name)))
            if not values:
                raise EvenhandError(f"No {name} are given: {name} must not be empty.")
            object.__setattr__(self, name, values)
        if self.k is None:
            object.__setattr__(self, "k", 1 if self.is_co_rated else _DEFAULT_LIST_LENGTH)
        get_list_length(self.k, MAX_LIST_LENGTH + 1)
        check_seed(self.seed)
        allows_unknown(self.unknown)
        check_count("folds", self.folds, MAX_FOLD_COUNT)
        check_choice("split", self.split, ("random", "time", "global-time", "co-rated"))
        check_choice("seen", self.seen, ("unless-all", "unless-disliked", "drop"))
        check_choice("gain", self.gain, ("graded", "binary"))
        if self.scale is not None:
            check_choice("scale", self.scale, ("minmax", "rank"))
        if not (isinstance(self.test_share, float) and 0 < self.test_share < 1):
            actual = format_value(self.test_share)
            raise EvenhandError(f"test_share must be a float between 0 and 1, got {actual}.")
        if self.own_groups is not None and (
            self.sizes or self.group_count is not None or self.kinds != ("random",)
        ):
            raise EvenhandError(
                "sizes, kinds and group_count apply to synthetic groups: omit them with own_groups."
            )
        if self.is_co_rated and (self.k, self.kinds, self.test_share) != (1, ("random",), 0.2):
            raise EvenhandError(
                "split='co-rated' chooses one of up to 10 held-out items for random groups: "
                "omit k, kinds and test_share."
            )
        if self.split_date is not None:
            parse_split_date(self.split_date)
            if (self.split, self.test_share) != ("global-time", 0.2):
                raise EvenhandError(
                    "split_date needs split='global-time' (--split global-time), and replaces "
                    "test_share."
                )
        _ = self.custom_metrics  # Rejects an invalid function before any work.
        self._check_satisfaction()
        self._check_contenders()

    def _check_contenders(self) -> None:
        if self.contenders and (
            self.models
            or self.rules
            or not all(
                isinstance(pair, tuple | list) and len(pair) == 2 for pair in self.contenders
            )
        ):
            raise EvenhandError(
                'contenders must be pairs such as [("als", "gfar")], without models or rules.'
            )
        if not self.pairs:
            pair = self._requested_pairs[0]
            raise EvenhandError(
                f"Cannot run {pair}: {self._find_incompatibility(pair)}. "
                "Use gfar, or the model auto without scaling."
            )

    def _check_satisfaction(self) -> None:
        try:
            weights = parse_satisfaction(self.satisfaction)
            if isinstance(weights, tuple) and len(weights) != self.k:
                raise ValueError(f"{self.k} weights, one per rank")
        except ValueError as expected:
            raise EvenhandError(
                f"satisfaction must be {expected}, got {format_value(self.satisfaction)}."
            ) from None
        object.__setattr__(self, "satisfaction", weights)

    @property
    def groups_file(self) -> PathLike | None:
        """`own_groups`, if it is a path."""
        return self.own_groups if isinstance(self.own_groups, str | os.PathLike) else None

    @property
    def is_co_rated(self) -> bool:
        """Whether the experiment follows the co-rated protocol."""
        return self.split == "co-rated"

    @property
    def built_in_metric_names(self) -> tuple[str, ...]:
        """The names of the built-in per-group metrics."""
        if self.is_co_rated:
            return CO_RATED_METRICS
        return (*METRICS, "dislike_share") if self.enjoyment_metrics else METRICS

    @cached_property
    def custom_metrics(self) -> tuple[CustomMetric, ...]:
        """The validated `metrics`."""
        return parse_metrics(self.metrics, (*_OTHER_COLUMNS, *METRICS, *CO_RATED_METRICS))

    @property
    def metric_names(self) -> tuple[str, ...]:
        """The names of all per-group metrics: the built-in ones, then the custom ones."""
        return (*self.built_in_metric_names, *(metric.name for metric in self.custom_metrics))

    def is_lower_better(self, metric_name: str) -> bool:
        """Return whether the lowest mean of a metric is the best."""
        custom = (metric.name for metric in self.custom_metrics if metric.lower_is_better)
        return metric_name in (*LOWER_IS_BETTER, *custom)

    @property
    def is_temporal(self) -> bool:
        """Whether the split depends on timestamps."""
        return self.split in ("time", "global-time")

    @property
    def split_count(self) -> int:
        """The number of train/test splits."""
        return 1 if self.is_temporal else self.folds

    @cached_property
    def pairs(self) -> tuple[ModelRulePair, ...]:
        """The compatible (model, rule) pairs."""
        return tuple(pair for pair in self._requested_pairs if not self._find_incompatibility(pair))

    @property
    def has_explicit_rules(self) -> bool:
        """Whether `rules` or `contenders` is set."""
        return bool(self.rules or self.contenders)

    @property
    def skipped_pair_notes(self) -> list[str]:
        """A note per incompatible pair, except for default rules on an uncalibrated model."""
        return [
            f"{pair} is left out: {reason}."
            for pair in self._requested_pairs
            if (reason := self._find_incompatibility(pair))
            and (self.has_explicit_rules or can_predict_probabilities(pair.model))
        ]

    @cached_property
    def _requested_pairs(self) -> tuple[ModelRulePair, ...]:
        if not (self.models or self.rules):
            defaults = CO_RATED_CONTENDERS if self.is_co_rated else DEFAULT_CONTENDERS
            return resolve_contenders(self.contenders or defaults)
        models = self.models or [DEFAULT_MODEL]
        rules = self.rules or (CO_RATED_RULES if self.is_co_rated else DEFAULT_RULES)
        return resolve_contenders((model, rule) for model in models for rule in rules)

    def _find_incompatibility(self, pair: ModelRulePair) -> str | None:
        if pair.rule.needs_enjoyment and not pair.model.predicts_enjoyment:
            return f"the rule needs predicted ratings, and {pair.model_name} has none"
        if self.is_co_rated and isinstance(pair.rule, MergedProfile):
            return "the rule takes no pool, which a co-rated split needs"
        if not pair.rule.needs_probabilities:
            return None
        if not can_predict_probabilities(pair.model):
            return f"the rule needs probabilities, and {pair.model_name} gives plain scores"
        if self.scale or self.unit_scores:
            return "the rule needs probabilities, and rescaled scores are not"
        return None


def check_count(name: str, value: object, limit: int) -> None:
    """Raise EvenhandError unless `value` is an integer in [1, `limit`]."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not 0 < value <= limit:
        raise EvenhandError(
            f"{name} must be an integer from 1 to {limit:,}, got {format_value(value)}."
        )
