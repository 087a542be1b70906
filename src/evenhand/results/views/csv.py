"""CSV rendering of a result."""

import csv
import io
from collections.abc import Iterable

from evenhand.results.views.grid import ResultDict, has_utilities
from evenhand.utils.escaping import escape_spreadsheet_cell


def build_column_names(members: Iterable[object]) -> list[str]:
    """List rank, item, title and `members`, appending underscores to duplicate names."""
    names = dict.fromkeys(["rank", "item", "title"])
    for name in map(str, members):
        while name in names:
            name += "_"
        names[name] = None
    return list(names)


def format_csv(rows: Iterable[Iterable[object]]) -> str:
    """Format `rows`, whose text the caller has escaped for spreadsheets."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def format_at_risk(item: ResultDict) -> str:
    """Join the members who are at risk of disliking `item` into one escaped cell."""
    return escape_spreadsheet_cell("; ".join(map(str, item["at_risk"])))


def render_csv(result: ResultDict) -> str:
    """Render rank, item, title, each member's score, and then any predictions.

    A missing or masked score is empty. A utility is replaced with the predicted rating.
    """
    items, members = result["items"], [str(member["id"]) for member in result["members"]]
    columns: list[tuple[str, list[object]]] = []
    if not has_utilities(result):
        columns += ((member, [item["scores"][member] for item in items]) for member in members)
    if enjoyment := result.get("enjoyment"):
        suffix = "_plays" if enjoyment["kind"] == "plays" else "_rating"
        for member in members:
            ratings = [item["predictions"][member]["rating"] for item in items]
            columns.append((member if has_utilities(result) else member + suffix, ratings))
        columns.append(("p_all_like", [item["p_all_like"] for item in items]))
        columns.append(("at_risk", [*map(format_at_risk, items)]))
    header = build_column_names(escape_spreadsheet_cell(name) for name, _ in columns)
    rows: list[Iterable[object]] = [header]
    for index, item in enumerate(items):
        names = map(escape_spreadsheet_cell, (item["id"], item["title"] or ""))
        rows.append([item["rank"], *names, *(values[index] for _, values in columns)])
    return format_csv(rows)
