"""Write results.csv and report.html."""

import base64
import contextlib
import itertools
from collections.abc import Iterable, Sequence
from importlib.metadata import version

import polars as pl

from evenhand.evaluation.report import plots
from evenhand.evaluation.report.blocks import Section
from evenhand.evaluation.report.sections import (
    build_closing_sections,
    build_opening_sections,
    format_subtitle,
)
from evenhand.evaluation.result import ExperimentResult
from evenhand.readers.ratings import Interactions
from evenhand.results.views.csv import format_csv
from evenhand.utils.escaping import escape_control_characters, escape_spreadsheet_cell
from evenhand.utils.files import PathLike, parse_path, write_atomically
from evenhand.utils.outputs import create_directory

RESULTS_FILE_NAME = "results.csv"
REPORT_FILE_NAME = "report.html"
LISTS_FILE_NAME = "group-lists.parquet"


def write_results(
    result: ExperimentResult,
    output_directory: PathLike,
    *,
    data: Interactions | None = None,
    source: str = "",
    title: str = "Rules and models compared",
    sections: Sequence[Section] | None = None,
) -> list[str]:
    """Write results.csv, report.html and the lists atomically, and return notes for the user.

    The subtitle describes `data` and its name, `source`. `sections` replace the opening sections.
    """
    opening = build_opening_sections(result) if sections is None else sections
    closing = build_closing_sections(result, data)
    subtitle = format_subtitle(result, data, source)
    create_directory(directory := parse_path(output_directory))
    with contextlib.ExitStack() as stack:  # The lists are replaced only if the report is.
        if result.group_lists is not None:
            path = stack.enter_context(write_atomically(directory / LISTS_FILE_NAME))
            result.group_lists.build_frame().sink_parquet(path)
        return write_report(result.table(), title, subtitle, [*opening, *closing], directory)


def write_report(
    table: pl.DataFrame,
    title: str,
    subtitle: str,
    sections: Sequence[Section],
    output_directory: PathLike,
) -> list[str]:
    """Write `table` as results.csv and `sections` as report.html, and return notes for the user."""
    html = _render_html(title, subtitle, sections)
    directory = parse_path(output_directory)
    create_directory(directory)
    # The report is deleted first and replaced last, so that it always matches results.csv.
    with (
        write_atomically(directory / REPORT_FILE_NAME) as report,
        write_atomically(directory / RESULTS_FILE_NAME) as results,
    ):
        results.write_text(format_table_csv(table), encoding="utf-8")
        report.write_text(html, encoding="utf-8")
        (directory / REPORT_FILE_NAME).resolve().unlink(missing_ok=True)
    return [] if plots.has_matplotlib() else [plots.INSTALL_HINT]


def format_table_csv(table: pl.DataFrame) -> str:
    """Format `table` as CSV, with text escaped so that a spreadsheet does not evaluate it."""
    rows = (
        [escape_spreadsheet_cell(cell) if isinstance(cell, str) else cell for cell in row]
        for row in table.iter_rows()
    )
    return format_csv([table.columns, *rows])


def _encode_run_lengths(values: Iterable[str]) -> list[tuple[str, int]]:
    return [(value, len(list(run))) for value, run in itertools.groupby(values)]


def _render_html(title: str, subtitle: str, sections: Sequence[Section]) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup

    environment = Environment(
        loader=PackageLoader("evenhand.evaluation.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        finalize=lambda value: (
            value if isinstance(value, Markup) else escape_control_characters(value)
        ),
    )
    environment.filters["base64"] = lambda text: base64.b64encode(text.encode()).decode()
    environment.filters["run_lengths"] = _encode_run_lengths
    return environment.get_template(REPORT_FILE_NAME).render(
        title=title,
        subtitle=subtitle,
        sections=[section for section in sections if section.blocks],
        plots_hint="" if plots.has_matplotlib() else plots.INSTALL_HINT,
        version=version("evenhand"),
    )
