"""Build the tables and plots that all reports share from an experiment's result."""

from collections.abc import Sequence
from typing import Any

from evenhand.evaluation.report import plots
from evenhand.evaluation.report.blocks import Cell, Plot, Row, Table
from evenhand.evaluation.result import ExperimentResult
from evenhand.evaluation.statistics import SIGNIFICANCE_LEVEL

type Scenario = tuple[int, str]
type RowsByScenario = dict[Scenario, dict[str, dict[str, Any]]]

_METRIC_FAMILY_LABELS = {"recall": "Recall", "ndcg": "nDCG", "dfh": "DFH", "precision": "Precision"}
_METRIC_LABELS = {"zrecall": "zRecall"}
TABLE_LEGEND = (
    "The best of each column is in bold, with a star if it beats the runner-up significantly. "
    "Under each mean is its 95% confidence interval."
)


def get_column_header(metric: str) -> tuple[str, str]:
    """Return the (family, name) table header of `metric`."""
    family, _, statistic = metric.partition("_")
    if family in _METRIC_FAMILY_LABELS:
        return _METRIC_FAMILY_LABELS[family], statistic
    return "", _METRIC_LABELS.get(metric, metric.replace("_", " ").capitalize())


def get_metric_label(metric: str) -> str:
    """Return the display name of `metric`."""
    return " ".join(get_column_header(metric)).strip()


def format_number(value: float | None) -> str:
    """Format `value` with four decimals, as the papers do."""
    return "–" if value is None else f"{value:.4f}"


def format_scenario(scenario: Scenario) -> str:
    """Format `scenario`, as in 'Similar groups of 8'."""
    size, kind = scenario
    return f"{kind.capitalize()} groups of {size}"


class FigureBuilder:
    """Builds figures from the means and margins of error, by scenario, contender and metric."""

    def __init__(self, result: ExperimentResult) -> None:
        self.result = result
        self.means = self._index_rows(result.table().to_dicts())
        self.margins = self._index_rows(result.intervals().to_dicts())
        self.sizes = sorted({size for size, _ in self.means})

    def _index_rows(self, rows: list[dict[str, Any]]) -> RowsByScenario:
        indexed: RowsByScenario = {}
        for row in rows:
            contenders = indexed.setdefault((row["size"], row["kind"]), {})
            contenders[self.result.contenders[len(contenders)]] = row
        return indexed

    def rank_contenders(self, scenario: Scenario, metric: str) -> list[str]:
        """Return the contenders for which `metric` is defined, best first."""
        rows = self.means[scenario]
        return sorted(
            (name for name in rows if rows[name][metric] is not None),
            key=lambda name: rows[name][metric],
            reverse=not self.result.design.is_lower_better(metric),
        )

    def is_significant(self, scenario: Scenario, metric: str, first: str, second: str) -> bool:
        """Return whether two contenders differ significantly on `metric`."""
        return self.result.test(*scenario, metric, first, second) < SIGNIFICANCE_LEVEL

    def build_cell(self, scenario: Scenario, name: str, metric: str, *details: str) -> Cell:
        """Build the cell of a mean, highlighted if it is the best."""
        rows, ranking = self.means[scenario], self.rank_contenders(scenario, metric)
        text = format_number(rows[name][metric])
        if len(ranking) < 2 or rows[name][metric] != rows[ranking[0]][metric]:
            return Cell(text, details)
        star = "★ " if self.is_significant(scenario, metric, *ranking[:2]) else ""
        return Cell(star + text, details, "best")

    def build_table(self, scenario: Scenario, metrics: Sequence[str], title: str = "") -> Table:
        """Build the table of one scenario's means and confidence intervals."""

        def build_interval_cell(name: str, metric: str) -> Cell:
            margin = self.margins[scenario][name][metric]
            details = [] if margin is None else [f"± {format_number(margin)}"]
            return self.build_cell(scenario, name, metric, *details)

        rows = [
            Row(name, [build_interval_cell(name, metric) for metric in metrics])
            for name in self.result.contenders
        ]
        columns = list(map(get_column_header, metrics))
        return Table(title or format_scenario(scenario), "Rule", columns, rows)

    def plot_by_size(self, metric: str, caption: str) -> Plot:
        """Plot `metric` against group size, with a panel per kind."""
        points: dict[str, dict[str, dict[int, float]]] = {}
        for (size, kind), rows in self.means.items():
            for name, row in rows.items():
                if row[metric] is not None:
                    panel = points.setdefault(f"{kind.capitalize()} groups", {})
                    panel.setdefault(name, {})[size] = row[metric]
        return Plot(caption, plots.plot_lines(points, "Group size", get_metric_label(metric)))

    def plot_intervals(self, scenario: Scenario, metrics: Sequence[str]) -> Plot:
        """Plot one scenario's means and confidence intervals, with a panel per metric."""
        intervals: dict[str, dict[str, tuple[float, float, float]]] = {}
        for metric in metrics:
            suffix = " (lower is better)" if self.result.design.is_lower_better(metric) else ""
            title = get_metric_label(metric) + suffix
            for name, row in self.means[scenario].items():
                if (mean := row[metric]) is not None:
                    margin = self.margins[scenario][name][metric] or 0
                    intervals.setdefault(title, {})[name] = (mean - margin, mean, mean + margin)
        caption = (
            f"{format_scenario(scenario)}: means and 95% confidence intervals. The tests pair the "
            "groups, so a difference can be significant even where intervals overlap."
        )
        return Plot(caption, plots.plot_error_bars(intervals))

    def plot_similarities(self, caption: str) -> Plot:
        """Plot the distribution of intra-group similarity, with a panel per kind."""
        samples: dict[str, dict[int, Any]] = {}
        similarities = self.result.similarities.drop_nulls("similarity").drop_nans("similarity")
        for (size, kind), rows in similarities.group_by("size", "kind", maintain_order=True):
            panel = samples.setdefault(f"{kind.capitalize()} groups", {})
            panel[size] = rows["similarity"].to_numpy()
        caption += " A box holds the middle half of the groups, and its whiskers the rest."
        return Plot(caption, plots.plot_boxes(samples, "Group size", "Mean correlation of members"))
