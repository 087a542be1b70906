"""Parse a Google Forms checkbox question, whose cells are `A;B` in a CSV and `A, B` in a sheet."""

import re
from collections import Counter

from evenhand.data.tables.cells import parse_strings
from evenhand.data.tables.table import Table
from evenhand.readers.polls.labels import AnswerKind, Answers
from evenhand.readers.polls.rankings import CHECKBOX_PROMPT, Question
from evenhand.readers.scores.table import allocate_scores
from evenhand.utils.errors import format_value


def parse_checkbox_question(table: Table, index: int, max_cells: int) -> Question | None:
    """Score 1 for each ticked item and 0 for the others, or return None if the column is prose.

    Unless its header mentions ticking, a cell must share one of its several items with another.
    """
    title = str((table.header or ())[index])
    cells = [cell or "" for cell in parse_strings(table, index)]
    has_semicolons = any(";" in cell for cell in cells)
    # Among capitalized items, a lower-case word continues one: `The Good, the Bad and the Ugly`.
    comma = ", " if any(cell[:1].islower() for cell in cells) else ", (?![a-z])"
    rows = [
        dict.fromkeys(
            filter(None, map(str.strip, re.split(";" if has_semicolons else comma, cell)))
        )
        for cell in cells
    ]
    counts = Counter(item for row in rows for item in row)
    has_shared_item = any(counts[item] > 1 for row in rows if len(row) > 1 for item in row)
    if not counts or not (has_shared_item or CHECKBOX_PROMPT.search(title)):
        return None
    columns = {item: column for column, item in enumerate(counts)}
    scores = allocate_scores(len(rows), len(columns), max_cells)
    scores.fill(0)
    for row_scores, row in zip(scores, rows, strict=True):
        row_scores[[columns[item] for item in row]] = 1
    note = f"Read {format_value(title)} as ticked boxes."
    if not has_semicolons:
        note += " If an option has a comma in it, put semicolons between the options."
    return Question(
        title, list(columns), Answers(scores.T, AnswerKind.VOTE)._replace(notes=(note,))
    )
