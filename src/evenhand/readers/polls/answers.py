"""Parse columns of answers into scores on one scale."""

from collections import Counter
from collections.abc import Callable, Sequence

import polars as pl

from evenhand.data.tables.cells import MISSING_VALUE_TOKENS, parse_numbers, parse_strings
from evenhand.data.tables.delimited import is_number
from evenhand.data.tables.table import Table
from evenhand.readers.polls.direction import parse_best
from evenhand.readers.polls.labels import (
    LIKERT_FALLBACK_STEPS,
    VOTE_VALUES,
    AnswerKind,
    Answers,
    ParsedLabel,
    parse_label,
)
from evenhand.readers.scores.table import Best
from evenhand.utils.errors import EvenhandError, format_value

_SAMPLE_ROW_COUNT = 1000
_FRACTION_SUFFIX = r"\d ?(%|/ ?\d+|out of \d+)$"


def is_score_cell(cell: str) -> bool:
    """Return whether `cell` is a number or a vote. A single letter (Y, N) could be an id."""
    is_letter = len(cell) == 1 and cell.isalpha()
    return is_number(cell) or (cell.lower() in VOTE_VALUES and not is_letter)


def matches_majority(table: Table, index: int, predicate: Callable[[str], bool]) -> bool:
    """Return whether at least half of a column's sampled non-null cells satisfy `predicate`."""
    cells = table.get_column(index).drop_nulls().head(_SAMPLE_ROW_COUNT)
    return 2 * sum(predicate(str(cell)) for cell in cells) >= len(cells)


def contains_scores(table: Table, index: int) -> bool:
    """Return whether most non-null cells are scores. Parsing reports the others."""
    return matches_majority(table, index, is_score_cell)


def infer_answer_kind(table: Table, index: int) -> AnswerKind | None:
    """Return the most common kind of answer in a column, or None for free text."""
    cells = parse_strings(table, index).drop_nulls().head(_SAMPLE_ROW_COUNT)
    kinds: Counter[AnswerKind | None] = Counter()
    for cell, count in Counter(cells).items():
        label = parse_label(cell)
        kinds[label.kind if label else None] += count
    del kinds[AnswerKind.BLANK]
    return max(kinds, key=lambda kind: (kinds[kind], kind is not None), default=AnswerKind.BLANK)


def parse_score_columns(table: Table, columns: Sequence[int]) -> Answers:
    """Parse columns of numbers, fractions, or labels of one scale."""
    try:
        return Answers(parse_numbers(table, columns), AnswerKind.NUMBER)
    except EvenhandError:
        kinds = {infer_answer_kind(table, index) for index in columns} - {AnswerKind.BLANK}
        has_labels = AnswerKind.VOTE in kinds or kinds in ({AnswerKind.LIKERT}, {AnswerKind.RANK})
        if not has_labels and not any(
            parse_strings(table, index).str.contains(_FRACTION_SUFFIX).any() for index in columns
        ):
            raise
    return parse_answer_columns(table, columns)


def parse_answer_columns(table: Table, columns: Sequence[int]) -> Answers:
    """Parse one question's columns. `orient_answers` then sets their direction."""
    cells = pl.concat([parse_strings(table, index) for index in columns])
    distinct = cells.drop_nulls().unique(maintain_order=True)
    labels = {cell: parse_label(cell) for cell in distinct}
    counts: Counter[AnswerKind] = Counter()
    for label, count in zip(labels.values(), cells.drop_nulls().unique_counts(), strict=True):
        if label and label.kind is not AnswerKind.BLANK:
            counts[label.kind] += count
    kind = max(counts, key=counts.__getitem__, default=AnswerKind.BLANK)
    is_in_vote_range = not any(label and abs(label.value - 0.5) > 0.5 for label in labels.values())
    if counts.keys() == {AnswerKind.NUMBER, AnswerKind.VOTE} and is_in_vote_range:
        kind = AnswerKind.VOTE
        labels = {cell: label and label._replace(kind=kind) for cell, label in labels.items()}

    valid_labels = {}
    for cell, label in labels.items():
        if label is None or label.kind not in (kind, AnswerKind.BLANK):
            column, row = divmod(int(cells.index_of(cell) or 0), table.frame.height)
            raise _create_label_error(table.format_location(row, columns[column]), cell, kind)
        valid_labels[cell] = label
    if all(is_number(cell) or cell.lower() in MISSING_VALUE_TOKENS for cell in valid_labels):
        scores = parse_numbers(table, columns)
    else:
        values = pl.Series(_compute_label_values([*valid_labels.values()], kind), dtype=pl.Float64)
        numbers = cells.replace_strict(distinct, values, default=None, return_dtype=pl.Float64)
        scores = numbers.to_numpy().reshape(len(columns), -1)
    return Answers(scores, kind, best=_infer_best(list(valid_labels.values())))


def _create_label_error(location: str, cell: str, kind: AnswerKind) -> EvenhandError:
    problem = "a recognized answer" if kind is AnswerKind.BLANK else f"{kind.value}, as others are"
    return EvenhandError(
        f"{location}: {format_value(cell)} is not {problem}. Use one scale throughout: numbers, "
        "labels that start with one ('5 - love it'), Yes/Maybe/No, or 1st, 2nd, 3rd."
    )


def _compute_label_values(labels: list[ParsedLabel], kind: AnswerKind) -> list[float]:
    denominator = max((label.denominator for label in labels), default=0)  # 4/5 is 8/10.
    values = [
        float(label.value * denominator / label.denominator if label.denominator else label.value)
        for label in labels
    ]
    if kind is not AnswerKind.LIKERT:
        return values
    # Both ends are remapped or neither is, so that the scale stays symmetric.
    remapping = {
        extra: step
        for extra, step in LIKERT_FALLBACK_STEPS.items()
        if not {step, 6 - step} & set(values)
    }
    return [remapping.get(value, value) for value in values]


def _infer_best(labels: list[ParsedLabel]) -> Best | None:
    """Infer the best end of a scale from the words beside its numbers, as in `1 - love it`."""
    labelled = sorted((label.value, label.words) for label in labels if label.words)
    sentiments = [
        label.value
        for _, words in labelled
        if (label := parse_label(words)) and label.kind in (AnswerKind.LIKERT, AnswerKind.VOTE)
    ]
    if sentiments and sentiments[0] != sentiments[-1]:
        return "low" if sentiments[0] > sentiments[-1] else "high"
    return next((parse_best(f"1 = {words}") for value, words in labelled if value == 1), None)
