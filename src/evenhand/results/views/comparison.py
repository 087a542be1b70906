"""A side-by-side comparison of several rules' lists for one group."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from operator import itemgetter
from statistics import fmean

from evenhand.results.views import grid, layout
from evenhand.results.views.csv import format_at_risk, format_csv
from evenhand.results.views.grid import Cell, ResultDict
from evenhand.results.views.layout import Column, Line, make_header, measure_width, wrap_text
from evenhand.results.views.text import build_name_column
from evenhand.utils.errors import format_count
from evenhand.utils.escaping import escape_control_characters, escape_spreadsheet_cell

_MIN_TITLE_WIDTH = 22
_SUMMARY_KEYS = {"least": "least_satisfaction", "mean": "mean_satisfaction"}
_PREDICTION_LEGEND = (
    "Predictions are means over the list. all like: the chance that every member likes an item."
)


def _add_summary(result: ResultDict) -> ResultDict:
    values = [member["satisfaction"] for member in result["members"] if member["has_scores"]]
    values = values or [1.0]
    return {**result, "least_satisfaction": min(values), "mean_satisfaction": fmean(values)}


def build_comparison(results: Sequence[ResultDict]) -> ResultDict:
    """Combine `results` into one JSON-compatible dict, in which shared notes appear once."""
    shared_notes = [
        note for note in results[0]["notes"] if all(note in r["notes"] for r in results)
    ]
    rule_notes = [
        f"{r['rule']}: {note}" for r in results for note in r["notes"] if note not in shared_notes
    ]
    return {
        "results": [_add_summary(result) for result in results],
        "notes": shared_notes + rule_notes,
    }


def _build_headers(results: Iterable[ResultDict]) -> list[list[str]]:
    """Split each rule's spec string into lines, so that truncation keeps its options."""
    specs = (escape_control_characters(result["rule"]) for result in results)
    parts = [re.split(r"(?<=[:,])(?=\w+=)", spec) for spec in specs]
    height = max(map(len, parts))
    return [lines + [""] * (height - len(lines)) for lines in parts]


def _layout_block(labels: Column, columns: list[Column], free_width: int) -> list[Line]:
    """Lay out one block, without the empty lines that another block's taller header causes."""
    spacer = Column([Cell("")])
    fitted = (part for column in columns for part in (spacer, column.truncate_cells(free_width)))
    lines = layout.layout_table([labels, *fitted])
    return [[], *(line for line in lines if any(cell.text.strip() for cell in line))]


def _layout_blocks(labels: Column, columns: list[Column], width: int) -> list[Line]:
    """Lay out `columns` in as many blocks as `width` requires, each with `labels`."""
    free_width = width - labels.width
    column_width = max(column.width for column in columns) + 2
    fits = measure_width(columns) + len(columns) <= free_width
    tables = [columns] if fits else layout.split_columns(columns, free_width, column_width)
    return [line for block in tables for line in _layout_block(labels, block, free_width - 2)]


def _layout_lists(results: Sequence[ResultDict], width: int) -> list[Line]:
    headers = _build_headers(results)
    titles = ([Cell(grid.format_title(item)) for item in result["items"]] for result in results)
    columns = [
        Column([*map(make_header, header), *cells], is_left_aligned=True)
        for header, cells in zip(headers, titles, strict=True)
    ]
    length = max(len(result["items"]) for result in results)
    rank_header = [make_header("#"), *[Cell("")] * (len(headers[0]) - 1)]
    ranks = Column([*rank_header, *(Cell(str(rank + 1)) for rank in range(length))])
    free_width, lines = width - ranks.width, []
    column_width = min(max(column.width for column in columns), _MIN_TITLE_WIDTH) + 2
    for block in layout.split_columns(columns, free_width, column_width):
        fits = measure_width(block) + len(block) <= free_width
        lines += _layout_block(ranks, block, free_width if fits else free_width // len(block) - 2)
    return lines


def _format_satisfaction_cell(member: ResultDict) -> Cell:
    text = grid.format_satisfaction(member).text
    return Cell(f"{text[:-1]}!", "warning") if _has_no_favourite(member) else Cell(text)


def _has_no_favourite(member: ResultDict) -> bool:
    return member["has_scores"] and member["first_favourite"] is None


def _layout_satisfaction(results: Sequence[ResultDict], width: int) -> list[Line]:
    headers, members = _build_headers(results), results[0]["members"]
    header_padding = [Cell("")] * (len(headers[0]) - 1)
    names = [Cell(escape_control_characters(member["id"])) for member in members]
    footer = (make_header(f"({key})") for key in _SUMMARY_KEYS)
    labels = build_name_column(
        [make_header("satisfaction"), *header_padding, *names, *footer], width
    )
    columns = [
        Column(
            [
                *(make_header(f"{line} ") for line in header),
                *map(_format_satisfaction_cell, result["members"]),
                *(make_header(f"{result[key]:.0%} ") for key in _SUMMARY_KEYS.values()),
            ]
        )
        for header, result in zip(headers, results, strict=True)
    ]
    # With a ledger, each rule adjusts the weights differently.
    weight_vector, *others = {
        tuple(member["weight"] for member in entry["members"]) for entry in results
    }
    if len(set(weight_vector)) > 1 and not others:
        weights = (Cell(f"{member['weight']:.3g} ", "faint") for member in members)
        columns.insert(0, Column([Cell("weight ", "faint"), *header_padding, *weights]))
    return _layout_blocks(labels, columns, width)


def _compute_mean_ratings(result: ResultDict) -> list[float]:
    """Average each member's predicted ratings over the list."""
    return [
        fmean(item["predictions"][str(member["id"])]["rating"] for item in result["items"])
        for member in result["members"]
    ]


def _layout_predictions(results: Sequence[ResultDict], width: int) -> list[Line]:
    headers, means = _build_headers(results), [*map(_compute_mean_ratings, results)]
    label = make_header(grid.PREDICTION_LABELS[results[0]["enjoyment"]["kind"]])
    names = (Cell(escape_control_characters(member["id"])) for member in results[0]["members"])
    header_padding = [Cell("")] * (len(headers[0]) - 1)
    footer_length = 2 if grid.predicts_dislikes(results[0]) else 1
    footer = map(make_header, ("(all like)", "(at risk)")[:footer_length])
    labels = build_name_column([label, *header_padding, *names, *footer], width)
    format_rating, columns = grid.make_rating_formatter(chain(*means)), []
    for header, result, ratings in zip(headers, results, means, strict=True):
        items = result["items"]
        all_like = grid.format_probability(fmean(item["p_all_like"] for item in items))
        at_risk = f"{sum(bool(item['at_risk']) for item in items)} of {len(items)}"
        cells = [
            *(make_header(f"{line} ") for line in header),
            *(Cell(f"{format_rating(rating)} ") for rating in ratings),
            *(make_header(f"{text} ") for text in (all_like, at_risk)[:footer_length]),
        ]
        columns.append(Column(cells))
    return _layout_blocks(labels, columns, width)


def layout_comparison(comparison: ResultDict, width: int) -> list[Line]:
    """Lay out the lists, the satisfactions and any predictions, within `width` cells."""
    results = comparison["results"]
    heading = f"{grid.format_result_size(results[0])}, by {format_count(len(results), 'rule')}"
    lines = wrap_text(heading, "strong", width)
    lines += _layout_lists(results, width) + _layout_satisfaction(results, width)
    legend = []
    if any(_has_no_favourite(member) for result in results for member in result["members"]):
        legend.append("! no favourite in the list")
    if len({*map(grid.has_utilities, results)}) > 1:
        rules = ", ".join(result["rule"] for result in results if grid.has_utilities(result))
        legend.append(f"Satisfaction under {rules} is on its own scale. Compare the predictions.")
    if results[0].get("enjoyment"):
        lines += _layout_predictions(results, width)
        legend.append(_PREDICTION_LEGEND)
        if grid.predicts_dislikes(results[0]):
            legend.append("at risk: the items that a member may dislike.")
    if influence := results[0].get("influence"):
        legend.append(f"influence: {escape_control_characters(influence['summary'])}")
    legend_lines = [line for text in legend for line in wrap_text(text, "faint", width)]
    return [*lines, [], *legend_lines] if legend else lines


def _build_prediction_rows(results: Sequence[ResultDict]) -> Iterator[list[object]]:
    members = (escape_spreadsheet_cell(member["id"]) for member in results[0]["members"])
    for member, *ratings in zip(members, *map(_compute_mean_ratings, results), strict=True):
        yield ["mean_prediction", member, *ratings]
    for row_kind, get_value in (
        ("p_all_like", itemgetter("p_all_like")),
        ("at_risk", format_at_risk),
    ):
        lists = (map(get_value, result["items"]) for result in results)
        yield from ([row_kind, rank, *values] for rank, values in enumerate(zip_longest(*lists), 1))


def render_comparison_csv(comparison: ResultDict) -> str:
    """Render one column per rule, and one row per rank's item, title and satisfaction."""
    results = comparison["results"]
    rule_specs = (escape_spreadsheet_cell(result["rule"]) for result in results)
    rows: list[list[object]] = [["what", "of", *rule_specs]]
    for row_kind, key in (("item", "id"), ("title", "title")):
        lists = ([item[key] for item in result["items"]] for result in results)
        for rank, values in enumerate(zip_longest(*lists), 1):
            if any(value is not None for value in values):
                texts = (
                    value if value is None else escape_spreadsheet_cell(value) for value in values
                )
                rows.append([row_kind, rank, *texts])
    for member in zip(*(result["members"] for result in results), strict=True):
        name = escape_spreadsheet_cell(member[0]["id"])
        rows.append(["satisfaction", name, *(entry["satisfaction"] for entry in member)])
    rows += [[key, "", *(result[key] for result in results)] for key in _SUMMARY_KEYS.values()]
    if results[0].get("enjoyment"):
        rows += _build_prediction_rows(results)
    return format_csv(rows)
