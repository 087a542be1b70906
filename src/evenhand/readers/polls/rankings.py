"""Parse questions whose answers are items: `B;A;C;` in one cell, or one column for each rank."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenhand.data.tables.cells import parse_strings
from evenhand.data.tables.table import Table
from evenhand.readers.polls.direction import RANKING_PROMPT
from evenhand.readers.polls.labels import AnswerKind, Answers, parse_label
from evenhand.readers.scores.table import allocate_scores
from evenhand.utils.errors import EvenhandError, format_value

CHECKBOX_PROMPT = re.compile(r"\b(all that|tick|(select|check|choose) (all|any))\b", re.I)


class Question(NamedTuple):
    """A question's items, and its answers before `orient_answers`."""

    title: str
    items: list[str]
    answers: Answers
    wording: str = ""  # Text that may state the direction, if there is no title.


def _split_lists(table: Table, index: int) -> list[list[str]]:
    parts = ((cell or "").split(";") for cell in parse_strings(table, index))
    return [[item for part in row if (item := part.strip())] for row in parts]


def contains_lists(table: Table, index: int) -> bool:
    """Return whether the answers are lists, and not prose that contains a semicolon."""
    cells = parse_strings(table, index).drop_nulls()
    if cells.is_empty():
        return False
    return cells.str.ends_with(";").all() or (
        cells.str.contains(";").any()
        and (len(cells) > 1 or _matches_header(table, index, RANKING_PROMPT))
        and is_ranking(table, index)
    )


def _matches_header(table: Table, index: int, pattern: re.Pattern[str]) -> bool:
    return pattern.search(str((table.header or ())[index])) is not None


def is_ranking(table: Table, index: int) -> bool:
    """Return whether a list column is a ranking: unlike checkboxes, it always has every item."""
    if _matches_header(table, index, RANKING_PROMPT):
        return True
    sets = {frozenset(row) for row in _split_lists(table, index) if row}
    return (
        len(sets) == 1
        and len(sets.pop()) > 1
        and not _matches_header(table, index, CHECKBOX_PROMPT)
    )


def parse_list_question(table: Table, index: int, max_cells: int) -> Question:
    """Parse a list column as a ranking (best first), or as checkboxes if its header says so."""
    title = str((table.header or ())[index])
    lists = _split_lists(table, index)
    question = _build_ranking_question(
        table, title, [list(enumerate(row)) for row in lists], max_cells
    )
    if is_ranking(table, index):
        return question
    if _matches_header(table, index, CHECKBOX_PROMPT):
        is_checked = np.array(
            [[item in row for item in question.items] for row in map(set, lists)], float
        )
        return question._replace(answers=Answers(is_checked.T, AnswerKind.VOTE))
    note = (
        f"Read {format_value(title)} as a ranking, best first. "
        "If it holds ticked boxes, add 'tick all' to its header."
    )
    return question._replace(answers=question.answers._replace(notes=(note,)))


def parse_rank_label(label: str) -> float | None:
    """Return the rank in a label such as `2nd choice`, or None."""
    parsed = parse_label(label.rstrip("?: ").lower().removeprefix("your "))
    return parsed.value if parsed and parsed.kind is AnswerKind.RANK else None


def parse_rank_columns(
    table: Table, title: str, columns: Sequence[int], ranks: Sequence[float], max_cells: int
) -> Question:
    """Parse one column for each of `ranks`, whose cells are items."""
    rows = zip(*(parse_strings(table, index) for index in columns), strict=True)
    ballots = [[entry for entry in zip(ranks, row, strict=True) if entry[1]] for row in rows]
    return _build_ranking_question(table, title, ballots, max_cells)


def _build_ranking_question(
    table: Table, title: str, ballots: Sequence[Sequence[tuple[float, str]]], max_cells: int
) -> Question:
    items = list(dict.fromkeys(item for ballot in ballots for _, item in ballot))
    if not items:
        return Question(title, [], Answers(np.empty((0, len(ballots))), AnswerKind.BLANK))
    indices = {item: index for index, item in enumerate(items)}
    ranks = allocate_scores(len(ballots), len(items), max_cells)
    for row, ballot in enumerate(ballots):
        row_ranks = {indices[item]: rank for rank, item in ballot}
        if len(row_ranks) < len(ballot):
            duplicate = next(
                item for rank, item in ballot if row_ranks.pop(indices[item], None) != rank
            )
            raise EvenhandError(
                f"{table.format_location(row)}: {format_value(duplicate)} has two ranks in "
                f"{format_value(title)}. Keep one."
            )
        ranks[row, list(row_ranks)] = list(row_ranks.values())
    return Question(title, items, Answers(ranks.T, AnswerKind.RANK))
