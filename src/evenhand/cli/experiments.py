"""The output that `evaluate` and `reproduce` share."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from evenhand.cli.output import describe_rating_scale, print_notes, print_stderr, print_stdout
from evenhand.results.views.layout import build_text_column, layout_table, render_lines
from evenhand.utils.escaping import escape_control_characters

if TYPE_CHECKING:
    import polars as pl

    from evenhand.data.interaction_matrix import RatingScale


def _format_cell(value: object) -> str:
    return f"{value:.4f}" if isinstance(value, float) else str(value or "")


def render_metrics(table: pl.DataFrame) -> str:
    """Render `table` for a terminal, with four decimals."""
    columns = [build_text_column(column.name, map(_format_cell, column)) for column in table]
    return render_lines(layout_table(columns))


def print_summary(
    lines: Iterable[str], scale: RatingScale, notes: Iterable[str], output_directory: Path
) -> None:
    """Print an experiment's findings, thresholds and notes, and the paths of its reports."""
    from evenhand.evaluation.report.writer import (
        LISTS_FILE_NAME,
        REPORT_FILE_NAME,
        RESULTS_FILE_NAME,
    )

    print_stdout("\n".join(map(escape_control_characters, lines)))
    print_stderr(describe_rating_scale(scale))
    print_notes(notes)
    paths = output_directory / REPORT_FILE_NAME, output_directory / RESULTS_FILE_NAME
    if (lists_path := output_directory / LISTS_FILE_NAME).exists():
        print_stderr(f"Saved each group's list in {lists_path}.")
    print_stderr(f"Saved {paths[0]} and {paths[1]}.")
