"""Parse form responses: find the questions that score items, and merge them."""

import re
from collections import Counter
from itertools import compress

import numpy as np

from evenhand.data.ids import IdMap
from evenhand.data.tables import column_names
from evenhand.data.tables.cells import parse_strings
from evenhand.data.tables.summary_rows import SUMMARY_LABELS
from evenhand.data.tables.table import Table
from evenhand.readers.polls.answers import contains_scores, infer_answer_kind, parse_answer_columns
from evenhand.readers.polls.checkboxes import parse_checkbox_question
from evenhand.readers.polls.direction import get_shared_wording, orient_answers
from evenhand.readers.polls.labels import AnswerKind
from evenhand.readers.polls.rankings import (
    Question,
    contains_lists,
    is_ranking,
    parse_list_question,
    parse_rank_columns,
    parse_rank_label,
)
from evenhand.readers.polls.respondents import (
    has_timestamp_column,
    identify_respondents,
    is_microsoft_form,
)
from evenhand.readers.scores.scale_checks import describe_mixed_scales, select_score_rows
from evenhand.readers.scores.table import ID_COLUMNS, ReadOptions, ScoreTable, require_scores
from evenhand.utils.arrays import Floats
from evenhand.utils.errors import EvenhandError, format_list, format_value

type Grid = dict[int, str]  # column index -> item, for one question

# Google writes `Question [Row]`, and Microsoft writes `Row` or `Question?.Row`.
_GOOGLE_ROW = re.compile(r"\[((?:[^\[\]]|\[[^\[\]]*+\])++)\]$")
_MICROSOFT_ROW = re.compile(r"(?<=[?:])\.(\S.*)$")
_QUIZ_COLUMN = re.compile(r"^(Points|Feedback) - |\[(Score|Feedback)\]$")  # A quiz's own columns.
_COMMENT_PROMPT = re.compile(
    r"\b(comments?|remarks?|feedback|suggestions?|anything else|your age|how (old|many))\b"
    r"|phone number|^(notes?|age|phone)$",
    re.I,
)
_PERSONAL_PROMPT = re.compile(r"(?=.*\?$).*\b(you|your|we|any)\b", re.I)


def _get_labels(table: Table) -> list[str]:
    return [" ".join(str(label).split()) for label in table.header or ()]


def _find_grids(table: Table) -> dict[str, Grid]:
    """Group the columns by question. `Dune [1984]` and `Dune [2021]` are items, not a grid."""
    grids: dict[str, Grid] = {}
    for index, label in enumerate(_get_labels(table)):
        row = _GOOGLE_ROW.search(label) or _MICROSOFT_ROW.search(label)
        if row and not _QUIZ_COLUMN.search(label):
            grids.setdefault(label[: row.start()].strip(), {})[index] = row[1].strip()
    return {
        title: grid
        for title, grid in grids.items()
        if title.endswith("?")
        or (len(grid) > 1 and not all(re.fullmatch(r"(19|20)\d\d", row) for row in grid.values()))
    }


def has_questions(table: Table) -> bool:
    """Return whether `table` is certainly a form: a Microsoft Forms export, or one with a grid."""
    if is_microsoft_form(table):
        return True
    in_grids = {index for grid in _find_grids(table).values() for index in grid}
    if not in_grids or has_timestamp_column(table):
        return bool(in_grids)
    keys = [column_names.normalize_name(label) for label in _get_labels(table)]
    others = {index for index in range(1, len(keys)) if keys[index] not in ID_COLUMNS} - in_grids
    has_more_scores = any(
        table.get_column(index).count() and contains_scores(table, index) for index in others
    )
    return keys[0] not in column_names.ITEMS and not (has_more_scores and keys[0] in ID_COLUMNS)


def parse_form(table: Table, options: ReadOptions, max_cells: int) -> ScoreTable:
    """Parse the scores in a form's grids and rankings, or else in one question for each item."""
    grids, labels = _find_grids(table), _get_labels(table)
    ignored = {index for index, label in enumerate(labels) if label in options.ignore}
    in_grids = {index for grid in grids.values() for index in grid}
    respondents = identify_respondents(table, in_grids)
    grids = {
        title: kept
        for title, grid in grids.items()
        if (kept := {index: item for index, item in grid.items() if index not in ignored})
    }
    table = respondents.table
    remaining = sorted(respondents.question_columns - in_grids - ignored)
    remaining = [index for index in remaining if not _QUIZ_COLUMN.search(labels[index])]
    may_have_lists = is_microsoft_form(table)
    lists = [index for index in remaining if may_have_lists and contains_lists(table, index)]
    rankings = [index for index in lists if is_ranking(table, index)]
    if not grids:
        others = [index for index in remaining if index not in lists]
        rank_columns = {index: labels[index] for index in others if parse_rank_label(labels[index])}
        grid = rank_columns if len(rank_columns) > 1 else _find_implicit_grid(table, others, labels)
        # Beside a ranking, one number is more likely an age or an appetite than an item's score.
        if len(grid) > 1 or (grid and not lists):
            grids = {"": grid}
        elif not rankings:
            rankings = lists
    max_cells //= len(grids) + len(rankings) or 1
    questions = [_parse_grid(table, title, grid, max_cells) for title, grid in grids.items()]
    questions += [parse_list_question(table, index, max_cells) for index in rankings]
    used = {*rankings, *(index for grid in grids.values() for index in grid)}
    if not questions:
        for index in remaining:
            if _COMMENT_PROMPT.search(labels[index]):
                continue
            if question := parse_checkbox_question(table, index, max_cells // len(remaining)):
                questions.append(question)
                used.add(index)
    if not questions:
        raise EvenhandError(
            f"{table.name} has no question that scores items, among "
            f"{format_list(labels[index] for index in remaining) or 'its columns'}. Ask with a "
            "grid or a ranking, whose answers are numbers, labels such as '5 - love it', or Yes, "
            "Maybe and No."
        )
    notes = list(table.notes)
    if unused := [labels[index] for index in remaining if index not in used and labels[index]]:
        notes.append(f"Left out {format_list(unused)}, as not being scores.")
    questions = [_convert_question(question, options) for question in questions]
    items, scores, merge_notes = _merge_questions(table, questions)
    notes += merge_notes
    members, is_empty = respondents.members, np.asarray(np.isnan(scores).all(axis=1))
    if is_empty.any():
        notes.append(f"Left out {format_list(compress(members, is_empty))}, who scored nothing.")
        members, scores = list(compress(members, ~is_empty)), scores[~is_empty]
    kinds = {question.answers.kind for question in questions}
    if options.check_scales and kinds == {AnswerKind.NUMBER}:
        notes += describe_mixed_scales(members, scores)
    score_table = ScoreTable(IdMap(members), IdMap(items), scores, tuple(notes))
    return require_scores(score_table, table.name)


def _find_implicit_grid(table: Table, columns: list[int], labels: list[str]) -> Grid:
    """Select the single-item columns that use the most common kind of answer."""
    columns = [
        index
        for index in columns
        if labels[index]
        and not _COMMENT_PROMPT.search(labels[index])
        and column_names.normalize_name(labels[index]) not in SUMMARY_LABELS
    ]
    kinds = {index: infer_answer_kind(table, index) for index in columns}
    kinds = {index: kind for index, kind in kinds.items() if kind not in (None, AnswerKind.BLANK)}
    statements = [index for index in columns if not _PERSONAL_PROMPT.match(labels[index])]
    if len(kinds.keys() & statements) > 1:
        columns = statements
    counts = Counter(kinds[index] for index in columns if index in kinds)
    if not counts:
        return {}
    scored = [index for index in columns if kinds.get(index) is counts.most_common(1)[0][0]]
    answers = {cell for index in scored for cell in parse_strings(table, index).unique()} - {None}
    # A column between these, or sharing their answers, is an item too: its other labels are errors.
    scored = [
        index
        for index in columns
        if (scored[0] <= index <= scored[-1] and not labels[index].endswith("?"))
        or index in scored
        or answers.intersection(parse_strings(table, index))
    ]
    question = re.match(r"[^ ]* .*?\.(?=[^\s.])", labels[scored[0]])  # Rate these films.Heat
    prefix = question[0] if question and len(scored) > 1 else ""
    is_shared = all(labels[index].startswith(prefix) for index in scored)
    return {index: labels[index].removeprefix(prefix if is_shared else "") for index in scored}


def _parse_grid(table: Table, title: str, grid: Grid, max_cells: int) -> Question:
    columns, items = list(grid), list(grid.values())
    ranks = [rank for item in items if (rank := parse_rank_label(item))]
    if len(ranks) == len(items) and not all(contains_scores(table, index) for index in columns):
        return parse_rank_columns(table, title or items[0], columns, ranks, max_cells)
    ((item, count),) = Counter(items).most_common(1)
    if count > 1:
        raise EvenhandError(
            f"{table.name} repeats the item {format_value(item)}. Give each item one named column."
        )
    labels = _get_labels(table)
    wording = get_shared_wording([labels[index] for index in columns])
    return Question(title, items, parse_answer_columns(table, columns), wording)


def _convert_question(question: Question, options: ReadOptions) -> Question:
    """Drop the columns that are not items, and make higher scores better."""
    title, items, answers, wording = question
    notes: list[str] = []
    if not title and answers.kind is AnswerKind.NUMBER:
        is_item, notes = select_score_rows(items, answers.scores, "item", options)
        answers = answers._replace(scores=answers.scores[is_item])
        items = list(compress(items, is_item))
    answers = orient_answers(answers, title or wording, options.best)
    return Question(title, items, answers._replace(notes=(*notes, *answers.notes)))


def _merge_questions(
    table: Table, questions: list[Question]
) -> tuple[list[str], Floats, list[str]]:
    """Return the items of all questions, the members × items scores, and warnings."""
    notes = [note for question in questions for note in question.answers.notes]
    counts = Counter(item for question in questions for item in question.items)
    shared = [item for item, count in counts.items() if count > 1]
    titles = format_list(question.title or question.items[0] for question in questions)
    blocks = [question.answers.scores for question in questions]
    kinds = [question.answers.kind for question in questions]
    scales = {
        (kind, len(block) if kind is AnswerKind.RANK else 0)
        for kind, block in zip(kinds, blocks, strict=True)
        if kind is not AnswerKind.BLANK
    }
    if shared and (len(scales) > 1 or len({question.title for question in questions}) < len(kinds)):
        raise EvenhandError(
            f"{table.name} asks about {format_value(shared[0])} in different ways: {titles}. "
            "Keep the columns of the question to choose by, and delete the others."
        )
    if len(questions) > 1:
        scaled = ", each on a scale of 0 to 1" if len(scales) > 1 else ""
        notes.append(f"The list draws on {titles} together{scaled}.")
    if len(scales) > 1:
        blocks = list(map(_normalize_scores, blocks, kinds, strict=True))
    items = [
        f"{question.title} [{item}]" if shared else item
        for question in questions
        for item in question.items
    ]
    return items, np.concatenate(blocks).T.copy("C"), notes


def _normalize_scores(scores: Floats, kind: AnswerKind) -> Floats:
    if kind in (AnswerKind.VOTE, AnswerKind.BLANK):
        return scores
    bounds = {AnswerKind.LIKERT: (1, 5), AnswerKind.RANK: (0, len(scores) - 1)}.get(kind, ())
    values = np.append(scores, bounds)
    low, high = np.nanmin(values), np.nanmax(values)
    return np.asarray((scores - low) / (high - low) if high > low else scores * 0 + 0.5)
