"""An experiment's results, with confidence intervals and significance tests."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.evaluation.design import Design
from evenhand.evaluation.group_lists import TOO_MANY_LISTS_NOTE, GroupLists
from evenhand.evaluation.methods import DEFAULT_CONTENDER, GFAR_PAPER_CONTENDER, resolve_contenders
from evenhand.evaluation.reliability import RELIABILITY_SHAPE, build_reliability_frame
from evenhand.evaluation.statistics import (
    SIGNIFICANCE_LEVEL,
    compute_margins,
    compute_p_value,
    format_p_value,
    format_significance,
)
from evenhand.utils.arrays import Floats
from evenhand.utils.errors import EvenhandError, format_count, format_value
from evenhand.utils.validation import check_choice

KEY_COLUMNS = ("size", "kind", "model", "rule")
_HEADLINE_CLAIMS = {
    "zrecall": "leaves the fewest members with nothing",
    "ndcg_mean": "ranks best for the average member",
    "ndcg_min": "ranks best for the worst-off member",
}
_CO_RATED_CLAIMS = {
    "someone_disliked": "least often chooses an item that a member dislikes",
    "all_liked": "most often chooses an item that all members like",
}
_COMPARISON_SCHEMA = pl.Schema(
    {"size": pl.Int64, "kind": pl.String, "metric": pl.String, "best": pl.String}
    | {"runner_up": pl.String, "p": pl.Float64}
)


class _TopTwoComparison(NamedTuple):
    best: str
    runner_up: str
    best_mean: float
    runner_up_mean: float
    p_value: float


@dataclass(frozen=True, eq=False)
class ExperimentResult:
    """An experiment's results. A contender is a rule, or `rule on model` with several models."""

    design: Design
    notes: tuple[str, ...]
    per_group: pl.DataFrame
    """Size, kind, model, rule, group and each metric's mean over the splits; null if undefined."""
    similarities: pl.DataFrame
    """Size, kind, group, and the mean correlation over the group's pairs of members."""
    reliability_sums: Floats = field(default_factory=lambda: np.zeros((0, *RELIABILITY_SHAPE)))
    """Contenders × `RELIABILITY_SHAPE`, summed over the splits."""
    rmse: tuple[float | None, ...] = ()
    """Each contender's RMSE on all members' held-out ratings; None if its model predicts none."""
    group_lists: GroupLists | None = None
    """The source of `lists`. None if they were too many to keep."""

    @cached_property
    def contenders(self) -> tuple[str, ...]:
        """The contenders' names, in the order of each scenario's rows."""
        pairs = self.design.pairs
        if len({pair.model_name for pair in pairs}) == 1:
            return tuple(pair.rule_name for pair in pairs)
        return tuple(map(str, pairs))

    def table(self) -> pl.DataFrame:
        """Average each metric over the groups.

        Returns:
            A row per size, kind, model and rule, with a column per metric. `rmse` is the model's,
            over the members of all groups.
        """
        return self._append_rmse(
            self._aggregate_groups(pl.col(self.design.metric_names).mean()), self.rmse
        )

    def _append_rmse(self, table: pl.DataFrame, values: tuple[float | None, ...]) -> pl.DataFrame:
        if not self.design.enjoyment_metrics:
            return table
        column = (values or (None,) * len(self.contenders)) * (len(table) // len(self.contenders))
        return table.with_columns(rmse=pl.Series(column, dtype=pl.Float64))

    def lists(self) -> pl.DataFrame:
        """List what each contender recommended to each group.

        Returns:
            A row per size, kind, model, rule, group and split, with the list columns `members`
            and `items` (best first), which hold ids.

        Raises:
            EvenhandError: If the lists were too many to keep.
        """
        if self.group_lists is None:
            raise EvenhandError(TOO_MANY_LISTS_NOTE)
        return self.group_lists.build_frame().collect()

    def intervals(self) -> pl.DataFrame:
        """Compute the 95% confidence interval of each mean in `table`.

        Returns:
            The half-widths, in the layout of `table`. `rmse` has none.
        """
        counts = self._aggregate_groups(pl.col(self.design.metric_names).count().cast(pl.Float64))
        deviations = self._aggregate_groups(pl.col(self.design.metric_names).std())
        margins = deviations.with_columns(
            pl.Series(
                name,
                compute_margins(deviations[name].to_numpy(), counts[name].to_numpy()),
                nan_to_null=True,
            )
            for name in self.design.metric_names
        )
        return self._append_rmse(margins, ())

    def reliability(self) -> pl.DataFrame:
        """Compare predicted probabilities with observed frequencies, for calibrated models only.

        Returns:
            Contender, event, cases, predicted and observed, per bin of predicted probability.
            The event is `item` (an unseen listed item is a hit), `member` (the list has any hit),
            or `like` or `dislike` (a held-out rating is one).
        """
        return build_reliability_frame(list(self.contenders), self.reliability_sums)

    def comparisons(self, *, pooled: bool = False) -> pl.DataFrame:
        """Apply `test` to the best contender and the runner-up.

        Args:
            pooled: Pool the groups of all sizes, within each kind. `size` is then null.

        Returns:
            A row per size, kind and metric, with both names, `p` and `significant`.
        """
        keys = ((None if pooled else size, kind) for size, kind in self._values_by_scenario)
        rows = [
            (size, kind, metric, top.best, top.runner_up, top.p_value)
            for size, kind in dict.fromkeys(keys)
            for metric in self.design.metric_names
            if (top := self._compare_top_two(self._pool_values(size, kind, metric), metric))
        ]
        frame = pl.DataFrame(rows, _COMPARISON_SCHEMA, orient="row")
        return frame.with_columns(significant=pl.col("p") < SIGNIFICANCE_LEVEL)

    def test(
        self, size: int | None, kind: str | None, metric: str, first: str, second: str
    ) -> float:
        """Compare two contenders with a two-sided paired t-test over groups.

        Args:
            size: The group size, or None to pool the groups of all sizes.
            kind: The group kind, or None to pool all kinds.
            metric: A metric column of `table`, other than `rmse`.
            first: A name in `contenders`.
            second: Another name in `contenders`.

        Returns:
            The p-value, Bonferroni-corrected for the number of pairs of contenders.

        Raises:
            EvenhandError: If an argument is not in the results.
        """
        check_choice("metric", metric, self.design.metric_names)
        check_choice("first", first, self.contenders)
        check_choice("second", second, self.contenders)
        values = self._pool_values(size, kind, metric)
        return self._compute_p_value(
            values[self.contenders.index(first)] - values[self.contenders.index(second)]
        )

    def verdict(self) -> list[str]:
        """Summarize the results over all groups.

        Returns:
            Sentences that name the best contender, and state the significance of its lead.
        """
        if len(self.contenders) < 2:
            return [f"Only {self.contenders[0]} was run. Name more rules or models to compare."]
        sentences, claims = [], _CO_RATED_CLAIMS if self.design.is_co_rated else _HEADLINE_CLAIMS
        claims = claims | {metric.name: "is best" for metric in self.design.custom_metrics}
        for metric, claim in claims.items():
            scenarios = self._get_metric_by_scenario(metric)
            top = self._compare_top_two(np.concatenate(scenarios, axis=1), metric)
            if top is None:
                continue
            if math.isclose(top.best_mean, top.runner_up_mean):
                sentences.append(
                    f"{top.best} and {top.runner_up} tie for best on {metric}, "
                    f"at {top.best_mean:.4f}: the difference is not significant."
                )
                continue
            sentence = (
                f"{top.best} {claim}: {metric} is {top.best_mean:.4f}, against "
                f"{top.runner_up_mean:.4f} for {top.runner_up}. The difference is "
                f"{format_significance(top.p_value)} "
                f"({format_p_value(top.p_value)})."
            )
            if len(scenarios) > 1:
                per_scenario = filter(
                    None, (self._compare_top_two(values, metric) for values in scenarios)
                )
                win_count = sum(
                    local.best == top.best and local.best_mean != local.runner_up_mean
                    for local in per_scenario
                )
                sentence += (
                    f" It leads in {win_count} of {format_count(len(scenarios), 'scenario')}."
                )
            sentences.append(sentence)
        return sentences + self._compare_defaults_with_gfar()

    def _compare_defaults_with_gfar(self) -> list[str]:
        evaluated = [pair[:2] for pair in self.design.pairs]
        required = [
            pair[:2] for pair in resolve_contenders([DEFAULT_CONTENDER, GFAR_PAPER_CONTENDER])
        ]
        if self.design.is_co_rated or not all(key in evaluated for key in required):
            return []
        rows, clauses = [evaluated.index(key) for key in required], []
        for metric in _HEADLINE_CLAIMS:
            default, baseline = self._pool_values(None, None, metric)[rows]
            label = format_significance(self._compute_p_value(default - baseline))
            means = np.nanmean(default), np.nanmean(baseline)
            clauses.append(f"{metric} is {means[0]:.4f} against {means[1]:.4f} ({label})")
        default_name, baseline_name = (self.contenders[row] for row in rows)
        return [
            f"The defaults, {default_name}, beside the GFAR paper's {baseline_name}: "
            f"{'; '.join(clauses)}."
        ]

    def _pool_values(self, size: int | None, kind: str | None, metric: str) -> Floats:
        """Return contenders × groups values for the scenarios of `size` and `kind`; None is any."""
        scenarios = zip(self._values_by_scenario, self._get_metric_by_scenario(metric), strict=True)
        parts = [
            values for key, values in scenarios if size in (None, key[0]) and kind in (None, key[1])
        ]
        if not parts:
            raise EvenhandError(
                f"size and kind must be a pair in table(), got {size} and {format_value(kind)}."
            )
        return np.concatenate(parts, axis=1)

    def _get_metric_by_scenario(self, metric: str) -> list[Floats]:
        """Return contenders × groups values for each scenario."""
        return [
            values[self.design.metric_names.index(metric)]
            for values in self._values_by_scenario.values()
        ]

    def _aggregate_groups(self, statistic: pl.Expr) -> pl.DataFrame:
        return self.per_group.group_by(KEY_COLUMNS, maintain_order=True).agg(statistic)

    @cached_property
    def _values_by_scenario(self) -> dict[tuple[int, str], Floats]:
        """For each size and kind, metrics × contenders × groups."""
        shape = (len(self.design.metric_names), len(self.contenders), -1)
        return {
            (size, kind): rows.select(self.design.metric_names).to_numpy().T.reshape(shape)
            for (size, kind), rows in self.per_group.group_by("size", "kind", maintain_order=True)
        }

    def _compare_top_two(self, values: Floats, metric: str) -> _TopTwoComparison | None:
        counts = (~np.isnan(values)).sum(axis=1)
        if np.count_nonzero(counts) < 2:
            return None
        means = np.nansum(values, axis=1) / np.where(counts, counts, np.nan)  # NaN sorts last.
        keys = means if self.design.is_lower_better(metric) else -means
        best, second = np.argsort(keys, stable=True)[:2]
        p = self._compute_p_value(values[best] - values[second])
        return _TopTwoComparison(
            self.contenders[best], self.contenders[second], means[best], means[second], p
        )

    def _compute_p_value(self, differences: Floats) -> float:
        # Bonferroni correction over all pairs, since the top two are selected post hoc.
        return compute_p_value(differences, math.comb(len(self.contenders), 2))
