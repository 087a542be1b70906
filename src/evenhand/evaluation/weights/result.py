"""Learned weights, and their measured gain."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenhand.data.groups import Groups
from evenhand.data.ids import Id, IdMap
from evenhand.evaluation.statistics import compute_margins
from evenhand.utils.arrays import Floats
from evenhand.utils.validation import to_id_list


class Gain(NamedTuple):
    """A metric's mean improvement over equal weights, with a 95% confidence interval."""

    baseline: float  # the metric with equal weights
    mean: float  # positive is better, also for a metric that is minimized
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:+z.4f} ({self.low:+z.4f} to {self.high:+z.4f})"


def estimate_gain(groups: Groups, baselines: Floats, gains: Floats) -> Gain:
    """Average each group's gain. The variance is clustered by user, since groups share members."""
    residuals = gains - gains.mean()
    user_sums = np.bincount(groups.members, np.repeat(residuals, groups.sizes))
    covariance_sum = float(user_sums @ user_sums - groups.sizes @ residuals**2)
    variance = (residuals @ residuals + max(0.0, covariance_sum)) / len(gains) ** 2
    user_count = np.array(len(np.unique(groups.members)))
    mean, margin = gains.mean(), compute_margins(np.sqrt(variance * user_count), user_count)
    return Gain(*map(float, (baselines.mean(), mean, mean - margin, mean + margin)))


@dataclass(frozen=True, eq=False, repr=False)
class LearnedWeights:
    """What `learn_weights` returns.

    Attributes:
        goal: The metric that was optimized.
        rule: The rule for which the weights were learned.
        model: The model with which they were learned.
        is_equal: Whether validation showed no reliable gain, so that every weight is 1.
        coefficients: The search's result: the effect of each feature's z-score on the log weight.
        validation_gain: The cross-validated gain of the search, which decides `is_equal`.
        test_gain: The gain of `coefficients` on test data, even if they were rejected.
        notes: Warnings from reading the data and from training.
    """

    goal: str
    rule: str
    model: str
    is_equal: bool
    coefficients: dict[str, float]
    validation_gain: Gain
    test_gain: Gain
    notes: tuple[str, ...]
    _users: IdMap
    _weights: Floats

    def get_weights(self, members: Iterable[object]) -> dict[Id, float]:
        """Look up one group's weights, for `recommend` or for a group of `recommend_many`.

        Args:
            members: Ids of users. An unknown one, such as a guest, has the typical weight of 1.

        Returns:
            `{member: weight}`.
        """
        ids = IdMap.from_unique_ids(to_id_list(members), "member").ids
        weights = np.append(self._weights, 1.0)[self._users.find_indices(ids)]
        return dict(zip(ids, weights.tolist(), strict=True))

    def to_frame(self) -> pl.DataFrame:
        """Convert the weights to a data frame.

        Returns:
            Rows of member and weight, for every user.
        """
        return pl.DataFrame({"member": self._users.series, "weight": self._weights})

    def to_dict(self) -> dict[str, Any]:
        """Convert the result, without the users' weights, to JSON values.

        Returns:
            The attributes by name. A gain has `baseline`, `mean`, `low` and `high`.
        """
        return {
            name: value._asdict() if isinstance(value, Gain) else value
            for name, value in vars(self).items()
            if not name.startswith("_")
        }

    def __repr__(self) -> str:
        decision = (
            "Validation shows no reliable gain, so the weights stay equal."
            if self.is_equal
            else "Validation shows a reliable gain, so the learned weights apply."
        )
        terms = ", ".join(f"{name} {value:+g}" for name, value in self.coefficients.items())
        return (
            f"Weights for {self.goal}, with {self.rule} on {self.model}.\n"
            f"Coefficients: {terms}.\n"
            f"Validation gain: {self.validation_gain}. {decision}\n"
            f"Test gain{' of the rejected weights' * self.is_equal}: {self.test_gain}, "
            f"from {self.test_gain.baseline:.4f} with equal weights.\n"
            "A positive gain is better. The ranges are 95% confidence intervals."
        )
