"""`evenhand match`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import evenhand as eh
from evenhand.cli.output import print_json, print_notes, print_stderr, print_stdout
from evenhand.results.views.layout import build_text_column, layout_table, render_lines
from evenhand.utils.escaping import escape_control_characters
from evenhand.utils.files import parse_path
from evenhand.utils.outputs import check_output


def _render_unmatched(unmatched: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    from evenhand.guests.corrections import format_suggestions

    if rows := [row for row in unmatched if row["suggestions"]]:
        entries = (row["entry"] for row in rows)
        match_phrases = ("is one of" if row["ambiguous"] else "might be" for row in rows)
        columns = entries, match_phrases, map(format_suggestions, rows)
        yield render_lines(layout_table([build_text_column(None, texts) for texts in columns]))
    yield from (escape_control_characters(row["entry"]) for row in unmatched[len(rows) :])


def run_match(
    model: Path,
    export: Path,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o", metavar="FILE")] = None,
    corrections: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    format: Literal["table", "json"] = "table",
) -> None:
    """See which rows of an export match a model's titles, and correct the rest.

    Parameters
    ----------
    model
        A file that `evenhand fit` wrote.
    export
        From Letterboxd, IMDb, Goodreads, BoardGameGeek or Spotify, or a plain file of ratings.
    output
        Write the unmatched entries to a file of corrections. Existing corrections are kept.
    corrections
        A file of corrections that you have filled in.
    format
        List the unmatched entries, or print the whole report as JSON.
    """
    from evenhand.guests.corrections import CORRECTIONS_OUTPUT, read_corrections, write_corrections

    resolved = read_corrections(corrections)
    if output is not None:
        check_output(output, CORRECTIONS_OUTPUT, model, export)
        if parse_path(output).exists() and parse_path(output).stat().st_size:
            resolved = read_corrections(output) | resolved
    result = eh.load(model).match(export, resolved)
    unmatched = sorted(result.unmatched, key=lambda row: not row["suggestions"])
    if format == "json":
        print_json(result.to_dict())
    elif output is None and unmatched:
        print_stdout("\n".join(_render_unmatched(unmatched)))
    print_notes(result.notes)
    if output is not None and (unmatched or resolved):
        write_corrections(output, unmatched, resolved)
        print_stderr(
            f"Wrote {output}. Put ids or titles under item, and pass it with --corrections."
        )
    elif output is not None:
        print_stderr(f"Nothing needs correcting, so {output} was not written.")
