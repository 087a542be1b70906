"""The results on real groups, with confidence intervals and paired tests."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenhand.evaluation.real_groups.methods import BASELINE
from evenhand.evaluation.statistics import (
    compute_margins,
    compute_p_value,
    format_p_value,
    format_significance,
)
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.validation import check_choice


@dataclass(frozen=True, eq=False, repr=False)
class GroupEvaluation:
    """What `evaluate_groups` returns.

    Attributes:
        methods: The methods' names. The first is the baseline, `popularity`.
        metrics: The metrics' names, such as `hr@5` and `ndcg@5`.
        ranks: A row for each method, test choice and k: method, group, item, k, rank (null if the
            item is not listed) and list.
        notes: What the user should know, such as test items that training lacks.
    """

    methods: tuple[str, ...]
    metrics: tuple[str, ...]
    ranks: pl.DataFrame
    notes: tuple[str, ...]
    _values: Floats  # methods × metrics × test choices; NaN if undefined
    _group_indices: Ints  # of each test choice

    def __repr__(self) -> str:
        return repr(self.table())

    def table(self) -> pl.DataFrame:
        """Average each metric over the test choices.

        Returns:
            A row for each method, with a column for each metric.
        """
        return self._build_frame(self._compute_means())

    def intervals(self) -> pl.DataFrame:
        """Compute each mean's 95% confidence interval, with the group as the sampling unit.

        Returns:
            The half-widths, in the layout of `table`.
        """
        margins = np.full(self._values.shape[:2], np.nan)
        for index in np.ndindex(margins.shape):
            if len(values := self._cluster_by_group(self._values[index])) > 1:
                margins[index] = compute_margins(*np.array([values.std(ddof=1), len(values)]))
        return self._build_frame(margins)

    def test(self, metric: str, first: str, second: str = BASELINE) -> float:
        """Compare two methods with a two-sided paired t-test over groups.

        Args:
            metric: A name in `metrics`.
            first: A name in `methods`.
            second: Another name in `methods`.

        Returns:
            The p-value, Bonferroni-corrected for the number of pairs of methods.

        Raises:
            EvenhandError: If an argument is not in the results.
        """
        check_choice("metric", metric, self.metrics)
        check_choice("first", first, self.methods)
        check_choice("second", second, self.methods)
        values = self._values[:, self.metrics.index(metric)]
        differences = values[self.methods.index(first)] - values[self.methods.index(second)]
        return compute_p_value(self._cluster_by_group(differences), math.comb(len(values), 2))

    def comparisons(self) -> pl.DataFrame:
        """Apply `test` to each method and the baseline.

        Returns:
            The p-values, in the layout of `table`. The baseline's are null.
        """
        rows = [[self.test(metric, name) for metric in self.metrics] for name in self.methods[1:]]
        return self._build_frame(np.array([[np.nan] * len(self.metrics), *rows]))

    def verdict(self) -> list[str]:
        """Compare the best of the other methods with the baseline, at the smallest k.

        Returns:
            A sentence for HR, and one for NDCG.
        """
        sentences = []
        for metric, means in zip(self.metrics[:2], self._compute_means().T, strict=False):
            best = 1 + int(means[1:].argmax())
            p_value = self.test(metric, self.methods[best])
            sentences.append(
                f"{self.methods[best]} has {metric} {means[best]:.4f}, against {means[0]:.4f} for "
                f"{BASELINE}. The difference is {format_significance(p_value)} "
                f"({format_p_value(p_value)})."
            )
        return sentences

    def _compute_means(self) -> Floats:
        counts = (~np.isnan(self._values)).sum(axis=2)
        return np.asarray(np.nansum(self._values, axis=2) / np.where(counts, counts, np.nan))

    def _build_frame(self, values: Floats) -> pl.DataFrame:
        columns = dict(zip(self.metrics, values.T, strict=True))
        return pl.DataFrame({"method": self.methods, **columns}).fill_nan(None)

    def _cluster_by_group(self, values: Floats) -> Floats:
        """Return one value per group, with the mean of `values` and its cluster-robust variance."""
        if not (is_defined := ~np.isnan(values)).any():
            return values[:0]
        _, groups = np.unique(self._group_indices[is_defined], return_inverse=True)
        mean, counts = values[is_defined].mean(), np.bincount(groups)
        return np.asarray(mean + np.bincount(groups, values[is_defined] - mean) / counts.mean())
