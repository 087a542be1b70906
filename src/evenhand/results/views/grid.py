"""The content of the member-by-item grid, shared by the terminal and HTML renderers."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from evenhand.utils.errors import format_count
from evenhand.utils.escaping import escape_control_characters

type ResultDict = Mapping[str, Any]
type CellStyle = Literal["plain", "strong", "favourite", "faint", "warning"]
# An exact solver's outputs. Other rule-specific keys appear only in JSON.
_HEADING_KEYS = ("value", "bound", "optimal")
_MAX_REASON_COUNT = 2
PREDICTION_LABELS = {"ratings": "predicted rating", "plays": "predicted plays"}
_PREDICTION_LEGENDS = {
    "ratings": "all like: the predicted chance that every member likes it.",
    "plays": "Predicted plays: how often the member would play it, if at all. all like: the chance "
    "that every member plays it more than their typical item.",
}


class Cell(NamedTuple):
    """A styled text fragment. The style carries no information that the text lacks."""

    text: str
    style: CellStyle = "plain"


@dataclass(frozen=True)
class GridTable:
    """One value for each item and member: a score, or a predicted rating."""

    title_header: str
    cells: list[list[Cell]]  # a row for each item, a cell for each member
    item_columns: dict[str, list[Cell]]  # by header, a cell for each item
    summaries: dict[str, list[Cell]]  # by label, a cell for each member
    member_counts: dict[str, list[int]]  # like `item_columns`, for a layout without member columns


@dataclass(frozen=True)
class Grid:
    """A result as formatted and escaped strings."""

    heading: str
    titles: list[str]
    member_names: list[str]
    tables: list[GridTable]
    reasons: list[str]  # for each item; "" if it has none
    legend: list[str]
    notes: list[str]


def _make_number_formatter(values: list[float]) -> Callable[[float], str]:
    """Use one precision for `values`: 3 significant digits of the largest, no trailing zeros."""
    largest = max(map(abs, values), default=0) or 1
    if not 1e-3 <= largest < 1e6:
        return "{:.3g}".format
    max_decimals = max(0, 2 - math.floor(math.log10(largest)))
    decimals = next(
        count
        for count in range(max_decimals + 1)
        if all(round(value, count) == round(value, max_decimals) for value in values)
    )
    return lambda value: f"{value:z.{decimals}f}"


def make_rating_formatter(ratings: Iterable[float]) -> Callable[[float], str]:
    """Use one precision for `ratings`: 2 significant digits of the largest."""
    decimals = max(0, 1 - math.floor(math.log10(max(map(abs, ratings), default=0) or 1)))
    return lambda rating: f"{rating:z.{decimals}f}"


def has_utilities(result: ResultDict) -> bool:
    """Return whether the scores are utilities, which the views replace with predicted ratings."""
    return bool((enjoyment := result.get("enjoyment")) and enjoyment["has_utilities"])


def predicts_dislikes(result: ResultDict) -> bool:
    """Return whether the predictions of `result` have `p_dislike`. If not, `at_risk` is unknown."""
    predictions = (value for item in result["items"] for value in item["predictions"].values())
    return any(prediction["p_dislike"] is not None for prediction in predictions)


def format_probability(probability: float) -> str:
    """Format a percentage that never rounds to 0% or 100%."""
    if 0 < probability < 0.01:
        return "<1%"
    return ">99%" if 0.99 < probability < 1 else f"{probability:.0%}"


def _format_reasons(item: ResultDict) -> str:
    """Format the most common of the members' top reasons, grouping members by reason."""
    members_by_title: dict[str, list[str]] = {}
    for member, liked in item.get("because", {}).items():
        members_by_title.setdefault(format_title(liked[0]), []).append(
            escape_control_characters(member)
        )
    ordered = sorted(members_by_title.items(), key=lambda pair: -len(pair[1]))
    parts = []
    for title, names in ordered[:_MAX_REASON_COUNT]:
        subject = " and ".join(names) if len(names) <= 2 else format_count(len(names), "member")
        parts.append(f"{subject} liked {title}")
    if others := sum(len(names) for _, names in ordered[_MAX_REASON_COUNT:]):
        parts.append(f"and {others:,} more")
    return "; ".join(parts) or ("widely liked" if item.get("widely_liked") else "")


def _build_score_row(
    item: ResultDict, members: list[str], format_score: Callable[[float], str]
) -> list[Cell]:
    served, seen = set(map(str, item["serves"])), set(map(str, item["seen_by"]))
    row = []
    for member in members:
        score = item["scores"][member]
        if score is None:
            text = "seen" if member in seen else "-"
        else:
            text = f"({format_score(score)})" if member in seen else format_score(score)
        if member in served:
            row.append(Cell(f"{text}*", "favourite"))
        else:
            row.append(Cell(f"{text} ", "faint" if score is None else "plain"))
    return row


def _build_prediction_row(
    item: ResultDict, members: list[str], format_rating: Callable[[float], str]
) -> list[Cell]:
    at_risk, seen = set(map(str, item["at_risk"])), set(map(str, item["seen_by"]))
    row = []
    for member in members:
        text = format_rating(item["predictions"][member]["rating"])
        text = f"({text})" if member in seen else text
        row.append(Cell(f"{text}!", "warning") if member in at_risk else Cell(f"{text} "))
    return row


def format_satisfaction(member: ResultDict) -> Cell:
    """Format a member's satisfaction as a percentage, which is 100% only for their best list."""
    if not member["has_scores"]:
        return Cell("- ", "faint")
    satisfaction = member["satisfaction"]
    return Cell(f"{satisfaction if satisfaction == 1 else min(satisfaction, 0.99):.0%} ", "strong")


def _format_first_favourite(member: ResultDict) -> Cell:
    if rank := member["first_favourite"]:
        return Cell(f"#{rank} ")
    return Cell("none " if member["has_scores"] else "no ratings yet ", "warning")


def _build_summary_rows(members: list[ResultDict]) -> dict[str, list[Cell]]:
    summaries = {
        "satisfaction": [format_satisfaction(member) for member in members],
        "first favourite": [_format_first_favourite(member) for member in members],
    }
    if members[0].get("chance") is not None:
        summaries["chance"] = [
            Cell(f"{format_probability(member['chance'])} ", "strong") for member in members
        ]
    return summaries | _build_weight_row(members)


def _build_weight_row(members: list[ResultDict]) -> dict[str, list[Cell]]:
    if len({member["weight"] for member in members}) == 1:
        return {}
    return {"weight": [Cell(f"{member['weight']:.3g} ") for member in members]}


def build_influence_rows(influence: ResultDict | None) -> dict[str, list[Cell]]:
    """Format each member's share of influence and its interval. None gives no rows."""
    if influence is None:
        return {}
    members = influence["members"]
    return {
        "influence": [Cell(f"{format_probability(member['influence'])} ") for member in members],
        f"{influence['interval_level']:.0%} interval": [
            Cell(f"{100 * member['low']:.0f}-{member['high']:.0%} ", "faint") for member in members
        ],
    }


def format_result_size(result: ResultDict) -> str:
    """Format the size of `result`, as in "4 items for 3 members"."""
    items, members = len(result["items"]), len(result["members"])
    return f"{format_count(items, 'item')} for {format_count(members, 'member')}"


def format_title(item: ResultDict) -> str:
    """Return the escaped title of `item`, or else its id."""
    return escape_control_characters(item["title"] or item["id"])


def _format_heading(result: ResultDict) -> str:
    solver_outputs = [
        f"{key} {value:.4g}" if isinstance(value, float) else f"{key} {str(value).lower()}"
        for key, value in result.items()
        if key in _HEADING_KEYS
    ]
    heading = f"{format_result_size(result)}, by {escape_control_characters(result['rule'])}"
    return f"{heading} ({', '.join(solver_outputs)})" if solver_outputs else heading


def _build_score_table(result: ResultDict, members: list[str]) -> GridTable:
    items = result["items"]
    known = [score for item in items for score in item["scores"].values() if score is not None]
    is_probability = result.get("probability")
    format_score = format_probability if is_probability else _make_number_formatter(known)
    raw_gains = [item["gain"] for item in items]
    known_gains = [gain for gain in raw_gains if gain is not None]
    format_gain = _make_number_formatter(known_gains)
    gains = [Cell("" if gain is None else format_gain(gain), "faint") for gain in raw_gains]
    return GridTable(
        title_header="item",
        cells=[_build_score_row(item, members, format_score) for item in items],
        item_columns={"gain": gains} if known_gains else {},
        summaries=_build_summary_rows(result["members"]),
        member_counts={"serves": [len(item["serves"]) for item in items]},
    )


def _build_prediction_table(result: ResultDict, members: list[str]) -> GridTable:
    items = result["items"]
    format_rating = make_rating_formatter(
        prediction["rating"] for item in items for prediction in item["predictions"].values()
    )
    all_like = [Cell(format_probability(item["p_all_like"]), "strong") for item in items]
    at_risk_counts = [len(item["at_risk"]) for item in items]
    return GridTable(
        title_header=PREDICTION_LABELS[result["enjoyment"]["kind"]],
        cells=[_build_prediction_row(item, members, format_rating) for item in items],
        item_columns={"all like": all_like},
        summaries=_build_weight_row(result["members"]) if has_utilities(result) else {},
        member_counts={"at risk": at_risk_counts} if any(at_risk_counts) else {},
    )


def _build_legend(result: ResultDict, tables: list[GridTable]) -> list[str]:
    texts = {cell.text for table in tables for row in table.cells for cell in row}
    entries = {
        "* a favourite": not has_utilities(result),
        "! at risk of disliking it": any(text.endswith("!") for text in texts),
        "seen: not scored": any(text.startswith("seen") for text in texts),
        "(n) seen": any(text.startswith("(") for text in texts),
        "- blank": any(text[:-1] == "-" for text in texts),
        "gain: its worth to the rule": "gain" in tables[0].item_columns,
    }
    markers = "   ".join(entry for entry, is_used in entries.items() if is_used)
    legend = [markers] if markers else []
    if meaning := result.get("probability"):
        legend += [
            f"An item's %: {escape_control_characters(meaning)}.",
            "chance: that this holds for at least one item, if items are independent.",
        ]
    if enjoyment := result.get("enjoyment"):
        legend.append(_PREDICTION_LEGENDS[enjoyment["kind"]])
        if not predicts_dislikes(result):
            legend.append("This model does not predict dislikes.")
    if influence := result.get("influence"):
        legend.append(
            "influence: how far the group's choices followed the member's taste. "
            + escape_control_characters(influence["summary"])
        )
    return legend


def build_grid(result: ResultDict) -> Grid:
    """Format `result`. Member cells end in a marker or a space, so that digits align."""
    members = [str(member["id"]) for member in result["members"]]
    tables = [] if has_utilities(result) else [_build_score_table(result, members)]
    if result.get("enjoyment"):
        tables.append(_build_prediction_table(result, members))
    tables[0].summaries.update(build_influence_rows(result.get("influence")))
    return Grid(
        heading=_format_heading(result),
        titles=[format_title(item) for item in result["items"]],
        member_names=[escape_control_characters(member) for member in members],
        tables=tables,
        reasons=[_format_reasons(item) for item in result["items"]],
        legend=_build_legend(result, tables),
        notes=[escape_control_characters(note) for note in result["notes"]],
    )
