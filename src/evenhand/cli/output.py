"""Results go to standard output; notes and progress go to standard error."""

import contextlib
import io
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Literal

from evenhand.results.views.comparison import layout_comparison, render_comparison_csv
from evenhand.results.views.csv import format_csv, render_csv
from evenhand.results.views.grid import ResultDict
from evenhand.results.views.layout import DEFAULT_WIDTH, MIN_WIDTH, render_lines
from evenhand.results.views.text import layout_grid
from evenhand.utils.errors import EvenhandError, format_count
from evenhand.utils.escaping import escape_control_characters, escape_spreadsheet_cell

if TYPE_CHECKING:
    import polars as pl

    from evenhand.api.recommender import Recommender
    from evenhand.data.interaction_matrix import RatingScale

OutputFormat = Literal["table", "json", "csv"]


def get_terminal_width() -> int:
    """Return `COLUMNS` or else the terminal's width, and at least MIN_WIDTH."""
    return max(shutil.get_terminal_size((DEFAULT_WIDTH, 24)).columns, MIN_WIDTH)


def print_stdout(text: str = "") -> None:
    """Print `text`, which the caller has escaped, to standard output."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        with contextlib.suppress(OSError):
            sys.stdout.close()  # Otherwise Python retries the write at exit.
        raise EvenhandError(
            f"Cannot write the result: {error.strerror}. Redirect standard output."
        ) from error


def print_json(document: object) -> None:
    """Print `document` as indented ASCII JSON."""
    print_stdout(json.dumps(document, indent=2))


def _print_utf8(text: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    print_stdout(text)


def print_csv(text: str) -> None:
    """Print CSV in UTF-8, since a narrower encoding would damage ids."""
    _print_utf8(text.removesuffix("\n"))


def print_qr_code(text: str) -> None:
    """Print `text` as a QR code in block characters, which stand for the light modules."""
    import segno

    segno.make_qr(text).terminal(buffer := io.StringIO(), compact=True)
    # Fixed colours keep the code's polarity on a terminal with a light theme.
    template = "\x1b[97;40m{}\x1b[0m" if _supports_color() else "{}"
    _print_utf8("\n".join(map(template.format, buffer.getvalue().splitlines())))


def print_frame(frame: pl.DataFrame, output_format: Literal["json", "csv"]) -> None:
    """Print the rows of `frame` as a JSON array of objects, or as CSV."""
    if output_format == "json":
        print_json(frame.to_dicts())
        return
    rows = (
        [escape_spreadsheet_cell(value) if isinstance(value, str) else value for value in row]
        for row in frame.iter_rows()
    )
    print_csv(format_csv([frame.columns, *rows]))


def print_stderr(message: str) -> None:
    """Print `message`, escaped, as one line on standard error."""
    print(escape_control_characters(message), file=sys.stderr)


def print_notes(notes: Iterable[str]) -> None:
    """Print `notes` to standard error, and mark them as reported."""
    from evenhand.data.tables.decoding import mark_reported  # Its package imports polars.

    for note in notes:
        print_stderr(f"Note: {note}")
        mark_reported(note)


def describe_rating_scale(scale: RatingScale) -> str:
    """Describe the like and dislike thresholds of `scale` in one sentence."""
    if scale.kind != "ratings":
        if scale.liked <= scale.low:
            return f"The values are {scale.kind}, and any counts as a like."
        return f"The values are {scale.kind}, and {scale.liked:g} or more count as a like."
    dislikes = "nothing" if scale.disliked is None else f"{scale.disliked:g} or less"
    return (
        f"Ratings run from {scale.low:g} to {scale.high:g}, and {scale.liked:g} or more "
        f"counts as a like, {dislikes} as a dislike; --liked and --disliked change that."
    )


def _supports_color() -> bool:
    is_terminal = sys.stdout is not None and sys.stdout.isatty()
    return is_terminal and not os.environ.get("NO_COLOR") and os.getenv("TERM") != "dumb"


def print_result(result: ResultDict, output_format: OutputFormat = "table") -> None:
    """Print a list or a comparison, and then its notes."""
    is_comparison = "results" in result
    if output_format == "json":
        print_json(result)
    elif output_format == "csv":
        print_csv((render_comparison_csv if is_comparison else render_csv)(result))
    else:
        layout_result = layout_comparison if is_comparison else layout_grid
        lines = layout_result({**result, "notes": []}, get_terminal_width())
        print_stdout(render_lines(lines, _supports_color()))
    print_notes(result["notes"])


@contextlib.contextmanager
def show_progress(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a callback for the completed fraction. The bar is drawn only on a terminal."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_interactive) as bar:
        task = bar.add_task(escape(escape_control_characters(label)), total=1)
        yield lambda fraction: bar.update(task, completed=fraction)


@contextlib.contextmanager
def report_progress(label: str) -> Iterator[Callable[[float], None]]:
    """As `show_progress`, but without a terminal, print a line at each tenth of the work."""
    from rich.console import Console

    if Console(stderr=True).is_interactive:
        with show_progress(label) as progress:
            yield progress
        return
    reported_percent = -1

    def print_percent(fraction: float) -> None:
        nonlocal reported_percent
        if (percent := int(fraction * 10) * 10) > reported_percent:
            reported_percent = percent
            print_stderr(f"{label}: {percent}%")

    print_percent(0)
    yield print_percent


def print_group_counts(recommender: Recommender) -> None:
    """Print the number of stored groups and of their choices, if there are groups."""
    if (stored := recommender.group_choices) is not None:
        groups = format_count(len(stored.groups), "group")
        print_stderr(f"It stores {groups}, with {format_count(stored.choice_count, 'choice')}.")
