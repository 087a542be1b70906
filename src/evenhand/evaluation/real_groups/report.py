"""Write results.csv, ranks.csv and report.html for real groups."""

import json
from collections.abc import Collection
from pathlib import Path

import polars as pl

from evenhand.evaluation.output_directory import RANKS_FILE_NAME
from evenhand.evaluation.real_groups.dataset import GroupDataset
from evenhand.evaluation.real_groups.experiment import BUILT_IN_METRICS, GroupDesign
from evenhand.evaluation.real_groups.folds import NEW_GROUP_FOLD_COUNT
from evenhand.evaluation.real_groups.methods import BASELINE, DEFAULT, MEMBERS_ONLY
from evenhand.evaluation.real_groups.result import GroupEvaluation
from evenhand.evaluation.report.blocks import (
    Block,
    Cell,
    DefinitionList,
    Paragraph,
    Plot,
    Row,
    Section,
    Table,
)
from evenhand.evaluation.report.figures import format_number
from evenhand.evaluation.report.plots import plot_error_bars
from evenhand.evaluation.report.writer import format_table_csv, write_report
from evenhand.evaluation.statistics import format_p_value
from evenhand.utils.errors import format_count
from evenhand.utils.files import write_atomically

_DEFINITIONS = (
    ("HR@k", "The share of test choices that are in the list of k items."),
    ("NDCG@k", "The mean of 1 / log₂(rank + 1), with 0 for a test choice that is not listed."),
    (BASELINE, "Ranks by how often groups chose the item in training."),
    (MEMBERS_ONLY, "The default list from a model that was given no choices."),
    (DEFAULT, "The default list from a model that was given the training choices."),
)


def write_group_results(
    result: GroupEvaluation, dataset: GroupDataset, design: GroupDesign, directory: Path
) -> list[str]:
    """Write the three files into `directory`, and return notes for the user."""
    lists = [json.dumps(items, ensure_ascii=False) for items in result.ranks["list"].to_list()]
    with write_atomically(directory / RANKS_FILE_NAME) as path:
        text = format_table_csv(result.ranks.with_columns(list=pl.Series(lists)))
        path.write_text(text, encoding="utf-8")

    means, margins, p_values = result.table(), result.intervals(), result.comparisons()
    minimized = [metric.name for metric in design.custom_metrics if metric.lower_is_better]
    findings: list[Block] = [Paragraph(text, is_highlighted=True) for text in result.verdict()]
    findings += [
        _plot_intervals(means, margins, result.metrics[:2]),
        _build_table(means, margins, p_values, minimized),
        Paragraph(
            "The best of each column is in bold. Under each mean are its 95% confidence interval "
            f"and the p-value of its difference from {BASELINE}."
        ),
    ]
    sections = [
        Section("Which is best", findings),
        Section("Notes", [Paragraph(note) for note in result.notes]),
        Section("Method", [DefinitionList(_describe_protocol(dataset, design))]),
        Section("The metrics and methods", [DefinitionList(_DEFINITIONS)]),
    ]
    counts = {
        "group": len(dataset.groups),
        "training choice": len(dataset.training),
        "test choice": len(dataset.test),
    }
    subtitle = " · ".join(format_count(count, noun) for noun, count in counts.items())
    table = means
    for suffix, frame in (("_margin", margins), ("_p", p_values)):
        table = table.hstack(frame.select(pl.exclude("method").name.suffix(suffix)))
    return write_report(table, "Methods compared on real groups", subtitle, sections, directory)


def _get_column_header(metric: str) -> tuple[str, str]:
    name, _, k = metric.partition("@")
    return f"k = {k}", name.upper() if name in BUILT_IN_METRICS else name


def _build_table(
    means: pl.DataFrame, margins: pl.DataFrame, p_values: pl.DataFrame, minimized: Collection[str]
) -> Table:
    def build_cell(row: int, metric: str) -> Cell:
        column, margin, p_value = means[metric], margins[row, metric], p_values[row, metric]
        if column[row] is None:
            return Cell(format_number(None))
        details = [] if margin is None else [f"± {format_number(margin)}"]
        details += [] if p_value is None else [format_p_value(p_value)]
        best = column.min() if metric.partition("@")[0] in minimized else column.max()
        return Cell(format_number(column[row]), (*details,), "best" if column[row] == best else "")

    metrics = means.columns[1:]
    rows = [
        Row(name, [build_cell(row, metric) for metric in metrics])
        for row, name in enumerate(means["method"])
    ]
    return Table("Held-out choices", "Method", list(map(_get_column_header, metrics)), rows)


def _plot_intervals(means: pl.DataFrame, margins: pl.DataFrame, metrics: Collection[str]) -> Plot:
    panels = {
        metric.upper(): {
            name: (mean - margin, mean, mean + margin)
            for name, mean, margin in zip(
                means["method"], means[metric], margins[metric].fill_null(0), strict=True
            )
        }
        for metric in metrics
    }
    return Plot("Means and 95% confidence intervals.", plot_error_bars(panels))


def _describe_protocol(dataset: GroupDataset, design: GroupDesign) -> list[tuple[str, str]]:
    negatives = "Every known item" if dataset.negatives is None else "As given, without duplicates"
    if isinstance(dataset.negatives, int):
        negatives = f"{dataset.negatives:,} known items, sampled uniformly"
    groups = "Known, with their training choices"
    if design.new_groups:
        groups = f"New: each of {NEW_GROUP_FOLD_COUNT} folds of groups is left out of training"
    return [
        ("Models", "; ".join(model.format_full_spec() for model in design.models)),
        ("Test choices", "Held out from training at random" if dataset.is_holdout else "As given"),
        ("Negatives", negatives),
        ("Groups", groups),
        ("Ties", f"Broken by shuffling each test choice's candidates. The seed is {design.seed}."),
        (
            "Significance",
            "Paired t-tests over groups, with Bonferroni's correction for every pair of methods. "
            "Groups can share members, which makes tests and intervals too confident.",
        ),
    ]
