"""User-defined metrics: `function(items, relevant)` returns one group's value."""

import math
import numbers
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from evenhand.data.ids import Id
from evenhand.utils.errors import EvenhandError, format_value
from evenhand.utils.user_functions import find_optional_parameters, get_function_name

type MetricFunction = Callable[..., Any]
type MetricsLike = MetricFunction | Sequence[MetricFunction] | Mapping[str, MetricFunction] | None

OPTIONAL_PARAMETERS = ("k", "weights", "train", "test")


@dataclass(frozen=True)
class CustomMetric:
    """A named metric function. Higher is better, unless `function.lower_is_better` is true.

    `items` is the list's item ids, best first, and `relevant` is `{member: set of item ids}`. The
    optional parameters are `k`, `weights` (`{member: weight}`), and `train` and `test`
    (`{member: {item: value}}`).
    """

    name: str
    function: MetricFunction

    @property
    def lower_is_better(self) -> bool:
        """Whether the lowest mean is the best."""
        return bool(getattr(self.function, "lower_is_better", False))

    @cached_property
    def optional_parameters(self) -> list[str]:
        """The `OPTIONAL_PARAMETERS` that the function declares."""
        required = ("items", "relevant")
        return find_optional_parameters(self.function, "metric", required, OPTIONAL_PARAMETERS)

    def compute_value(
        self, items: Sequence[Id], relevant: Mapping[Id, Collection[Id]], **optional: Any
    ) -> float:
        """Return one group's value, or NaN if undefined. `optional` has `optional_parameters`."""
        keywords = {name: optional[name] for name in self.optional_parameters}
        value = self.function(list(items), dict(relevant), **keywords)
        if value is None:
            return math.nan
        if not isinstance(value, numbers.Real | np.bool_) or math.isinf(value):
            raise EvenhandError(
                f"The metric {self.name} must return a finite number, or None where it is "
                f"undefined, got {format_value(value)}."
            )
        return float(value)


def parse_metrics(metrics: object, reserved_names: Collection[str]) -> tuple[CustomMetric, ...]:
    """Validate a function, a list of them or `{name: function}`. `reserved_names` are columns."""
    if isinstance(metrics, Mapping):
        named = list(metrics.items())
    else:
        functions: Sequence[Any] = metrics if isinstance(metrics, list | tuple) else [metrics]
        named = [] if metrics is None else [(get_function_name(one), one) for one in functions]
    parsed: dict[str, CustomMetric] = {}
    for name, function in named:
        if not callable(function):
            raise EvenhandError(
                f"metrics must be functions of items and relevant, got {format_value(function)}. "
                "The built-in metrics are always reported."
            )
        if not (isinstance(name, str) and name.isidentifier()):
            raise EvenhandError(
                f"A metric's name must be an identifier, got {format_value(name)}. "
                'Name it, as in metrics={"hit_rate": function}.'
            )
        if name in reserved_names or name in parsed:
            raise EvenhandError(
                f"The results already have a column {format_value(name)}. Rename the metric."
            )
        parsed[name] = CustomMetric(name, function)
        _ = parsed[name].optional_parameters  # Rejects a bad signature before any training.
    return tuple(parsed.values())
