"""Parse `{member: {item: score}}`, from a Python mapping or a JSON file."""

import json
import math
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from evenhand.data.ids import Id, IdMap, coerce_id, format_id
from evenhand.data.tables.table import check_nesting
from evenhand.readers.polls.labels import AnswerKind, parse_label
from evenhand.readers.scores.table import ScoreTable, allocate_scores, require_scores
from evenhand.utils.arrays import Floats
from evenhand.utils.errors import EvenhandError, format_value

_PLAIN_TYPES = {float, int, bool, type(None)}


def parse_json_scores(data: bytes, name: str, max_cells: int) -> ScoreTable:
    """Parse UTF-8 JSON that spans at most `max_cells` scores."""

    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        entries = {
            key: _parse_quoted_score(value) if type(value) is str else value for key, value in pairs
        }
        if len(entries) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise EvenhandError(f"{format_value(key)} is given more than once. Keep one of them.")
        "".join(entries).encode()  # Rejects lone surrogates, which JSON escapes allow.
        return entries

    check_nesting(data, name)
    try:
        source = json.loads(data, object_pairs_hook=build_object, parse_int=float)
        return parse_score_mapping(source, max_cells, "it")
    except EvenhandError as error:
        raise EvenhandError(f"{name}: {error}") from error
    except ValueError as error:
        raise EvenhandError(
            f'Cannot read {name} as JSON: {error}. Write it as {{"member": {{"item": 5}}}}.'
        ) from error


def _parse_quoted_score(text: str) -> object:
    """Convert a quoted number or vote to a score. Other text is returned, to be reported later."""
    label = parse_label(text)
    if (
        label
        and label.kind in (AnswerKind.BLANK, AnswerKind.VOTE, AnswerKind.NUMBER)
        and "," not in text
    ):
        return label.value
    return text


def parse_score_mapping(
    source: Mapping[Any, Any], max_cells: int, name: str = "The table"
) -> ScoreTable:
    """Parse a mapping that spans at most `max_cells` scores."""
    members = IdMap.from_unique_ids(source, "member")
    if not source:
        raise EvenhandError("The group is empty. Give the scores of at least one member.")
    items: list[Id] = []
    item_indices: dict[str, int] = {}
    parsed_rows = []
    keys: list[object] | None = None
    for member, row in source.items():
        if not isinstance(row, Mapping):
            raise EvenhandError(
                f"The scores of {format_value(member)} are a {type(row).__name__}. "
                "Give them as {item: score}."
            )
        # Members usually list the same items in the same order.
        if (row_keys := list(row)) != keys:
            keys, texts = row_keys, list(map(format_id, row_keys))
            if len(set(texts)) < len(texts):
                IdMap.from_unique_ids(keys, "item")
            for key, text in zip(keys, texts, strict=True):
                if text not in item_indices:
                    item_indices[text] = len(items)
                    items.append(key if key is text else coerce_id(key))
            columns = np.fromiter(map(item_indices.__getitem__, texts), np.intp, len(texts))
        parsed_rows.append((columns, _parse_member_scores(member, row)))
    scores = allocate_scores(len(members), len(items), max_cells)
    for index, (columns, values) in enumerate(parsed_rows):
        scores[index, columns] = values
    return require_scores(ScoreTable(members, IdMap(items), scores), name)


def _parse_member_scores(member: object, row: Mapping[Any, Any]) -> Floats:
    values = list(row.values())
    if _PLAIN_TYPES.issuperset(map(type, values)):
        with suppress(OverflowError):
            if not np.isinf(scores := np.array(values, dtype=np.float64)).any():
                return scores
    return np.array([_parse_score(member, item, value) for item, value in row.items()])


def _parse_score(member: object, item: object, value: object) -> float:
    if value is None:
        return math.nan
    problem = f"{format_value(value)}, which is not a number"
    if isinstance(value, Real | Decimal | np.bool_):
        with suppress(OverflowError):
            if not math.isinf(score := float(value)):
                return score
        problem = "infinite"
    raise EvenhandError(
        f"The score of {format_value(member)} for {format_value(item)} is {problem}. "
        "Give a finite number, or leave it out."
    )
