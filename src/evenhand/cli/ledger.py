"""`evenhand ledger`, and recording a session for `--chose`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from evenhand.cli.options import Integer
from evenhand.cli.output import get_terminal_width, print_json, print_stdout
from evenhand.results.views import layout
from evenhand.results.views.layout import Line, build_text_column, wrap_text
from evenhand.utils.errors import EvenhandError, format_list
from evenhand.utils.escaping import escape_control_characters

if TYPE_CHECKING:
    from evenhand.ledger import Ledger, Standing
    from evenhand.ledger.schema import Session
    from evenhand.results.recommendation import Recommendation

_LEGEND = (
    "On each evening a member gets from 0, for their worst, to 1, for their favourite. To be "
    "behind is to have got less than one's share of the evenings that one came to."
)


def _format_balance(balance: float) -> str:
    if not round(balance, 2):
        return "level"
    return f"{abs(balance):.2f} {'behind' if balance < 0 else 'ahead'}"


def _layout_standings(rows: list[Standing], width: int) -> list[Line]:
    columns = [
        build_text_column("evenings", (f"{row.evenings:,}" for row in rows), is_left=False),
        build_text_column("got", (f"{row.got:,.2f}" for row in rows), is_left=False),
        build_text_column("standing", (_format_balance(row.balance) for row in rows)),
    ]
    name_width = max(8, width - layout.measure_width(columns))
    names = build_text_column("member", (row.id for row in rows)).truncate_cells(name_width)
    return layout.layout_table([names, *columns])


def _layout_session(session: Session, width: int) -> list[Line]:
    heading = f"{session.date}  {'; '.join(map(str, session.chosen))}"
    utilities = ", ".join(f"{member.id} {member.got:.2f}" for member in session.members)
    return [
        *wrap_text(escape_control_characters(heading), "plain", width),
        *wrap_text(escape_control_characters(utilities), "faint", width),
    ]


def _layout_ledger(ledger: Ledger, width: int) -> list[Line]:
    if not ledger.evenings:
        return wrap_text("The ledger has no evenings, so nobody is behind.", "plain", width)
    indent = len(str(len(ledger.evenings))) + 2
    paragraphs = (_layout_session(session, width - indent) for session in ledger.evenings)
    sessions = layout.number_paragraphs(paragraphs, indent)
    standings = _layout_standings(ledger.standings, width)
    return [*sessions, [], *standings, [], *wrap_text(_LEGEND, "faint", width)]


def _describe_session(session: Session) -> str:
    members = format_list((member.id for member in session.members), 8)
    return f"{format_list(session.chosen)} on {session.date}, for {members}"


def _get_session_key(session: Session) -> tuple[object, ...]:
    parts = session.chosen, session.members
    return session.date, *({str(entry.id) for entry in part} for part in parts)


def record_session(file: Path, result: Recommendation, chosen: list[str]) -> list[str]:
    """Append a session to the ledger in `file`, and return the messages for standard error."""
    from evenhand.ledger import Ledger

    try:
        result.evaluate_choice(chosen)
    except EvenhandError as error:
        example = shlex.quote(str(result.titles[0] or result.items[0]))
        raise EvenhandError(
            f"{error} Nothing was recorded. Give a whole title or an id, as in --chose {example}."
        ) from None
    ledger = Ledger.update(file, lambda stored: stored.record(result, chosen))
    *previous, session = ledger.evenings
    lines = [f"Recorded evening {len(ledger.evenings):,} in {file}: {_describe_session(session)}."]
    if previous and _get_session_key(previous[-1]) == _get_session_key(session):
        lines.append(f"Warning: evening {len(previous):,} is the same. Did you record it twice?")
    elif unlisted := [item for item in session.chosen if item.id not in result.items]:
        lines.append(f"Note: Chosen, but not on this list: {format_list(unlisted)}.")
    lowest = ledger.standings[0]
    if round(lowest.balance, 2):
        lines.append(f"Furthest behind now: {format_list([lowest.id])}, by {-lowest.balance:.2f}.")
    return [*lines, f"To take it back: evenhand ledger undo {shlex.quote(str(file))}"]


def _undo_session(file: Path, number: int | None) -> tuple[Ledger, str]:
    from evenhand.ledger import Ledger

    previous: list[Session] = []

    def undo_session(stored: Ledger) -> Ledger:
        previous.extend(stored.evenings)
        return stored.undo(number)

    updated, undone_number = Ledger.update(file, undo_session), number or len(previous)
    return (
        updated,
        f"Took back evening {undone_number:,}: {_describe_session(previous[undone_number - 1])}.",
    )


def run_ledger(
    action: Literal["show", "undo"],
    file: Path,
    /,
    *,
    evening: Annotated[Integer | None, Parameter(metavar="N")] = None,
    format: Literal["table", "json"] = "table",
) -> None:
    """Show who is behind after past evenings, or undo an entry.

    Parameters
    ----------
    action
        Show the evenings and who is behind, or undo an evening.
    file
        A ledger that --ledger FILE --chose ITEM wrote.
    evening
        The number of the evening to undo, if it is not the last.
    format
        The output format.
    """
    from evenhand.ledger import Ledger

    ledger = Ledger.load(file, missing_ok=False)
    if action == "undo":
        ledger, message = _undo_session(file, evening)
    elif evening is not None:
        raise EvenhandError("--evening is valid only with undo. Omit it to show the ledger.")
    if format == "json":
        members = [standing._asdict() for standing in ledger.standings]
        print_json({"evenings": ledger.to_dict()["evenings"], "members": members})
    elif action == "undo":
        print_stdout(escape_control_characters(message))
    else:
        print_stdout(layout.render_lines(_layout_ledger(ledger, get_terminal_width())))
