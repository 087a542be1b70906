"""Lists from scores that the caller already has."""

import functools
from collections.abc import Iterable
from typing import Any, Literal, Unpack

import numpy as np
import polars as pl

from evenhand.api.candidates import Candidates, select_from_candidates
from evenhand.catalog.loading import load_catalog, read_catalog
from evenhand.catalog.lookup import ItemLookup
from evenhand.data.groups import parse_groups
from evenhand.data.ids import IdMap
from evenhand.guests.merging import add_catalog_columns
from evenhand.ledger import Ledger
from evenhand.pipeline.batch import BatchRecommender, build_list_frame, emit_warnings
from evenhand.pipeline.options import BlankPolicy, Filters, RuleLike, SeenPolicy, build_options
from evenhand.pipeline.scaling import Scaling
from evenhand.pipeline.single import recommend_group
from evenhand.pipeline.sources import GroupScores
from evenhand.pipeline.weights import Weights
from evenhand.readers.polls.direction import orient_answers
from evenhand.readers.polls.labels import AnswerKind, Answers
from evenhand.readers.scores.loading import read_scores
from evenhand.results.recommendation import Recommendation
from evenhand.rules.engine.score_matrix import (
    MAX_ABS_SCORE,
    ScoreMatrix,
    copy_and_check_scores,
    has_only_valid_scores,
)
from evenhand.utils.arrays import Floats
from evenhand.utils.errors import EvenhandError, format_value
from evenhand.utils.validation import check_choice, to_id_list

_ARRAY_TYPES = (np.ndarray, list, tuple)
_UNLABELLED_TYPES = (*_ARRAY_TYPES, Candidates, GroupScores)


@functools.lru_cache(maxsize=64)
def _build_index_ids(user_count: int, item_count: int) -> tuple[IdMap, ItemLookup]:
    return IdMap(range(user_count)), ItemLookup(IdMap(range(item_count)), None)


def _to_matrix(scores: Any) -> Floats:
    """Return a C-ordered 2-D array of float32 or float64, copying only if necessary."""
    if type(scores) is not np.ndarray or scores.dtype.char not in "df" or not scores.dtype.isnative:
        try:
            is_valid = not np.iscomplexobj(scores)
            if is_valid:
                scores = np.ma.filled(np.ma.asarray(scores, dtype=np.float64), np.nan)
        except TypeError, ValueError:
            is_valid = False
        if not is_valid:
            raise EvenhandError(
                "scores is not a table of numbers. Give each member a row of the same length."
            )
    if scores.ndim != 2:
        raise EvenhandError(
            f"scores must have a row for each member and a column for each item, got the shape "
            f"{scores.shape}."
        )
    return np.ascontiguousarray(scores)


def _check_finite(scores: Floats, members: Iterable[object], lookup: ItemLookup) -> None:
    for member, row in zip(members, scores, strict=True):
        for item in np.flatnonzero(np.abs(row, dtype=np.float64) > MAX_ABS_SCORE)[:1]:
            raise EvenhandError(
                f"The score of member {format_value(member)} for item "
                f"{format_value(lookup.items.ids[item])} is {row[item]:g}. Give a finite number "
                f"within ±{MAX_ABS_SCORE:g}, leave it blank (NaN), or exclude the item."
            )


def _has_oversized_scores(scores: Floats) -> bool:
    low, high = ScoreMatrix(scores, True).get_row_ranges()
    return bool((np.fmax(-low, high) > MAX_ABS_SCORE).any())


def _read_table_source(scores: Any, read_options: dict[str, Any]) -> GroupScores:
    """Read `scores` in any form, without copying an array or checking its values."""
    if isinstance(scores, Candidates):
        users, lookup = scores.scores.users, ItemLookup(scores.scores.items, None)
        return GroupScores(users, lookup, scores.scores.build_dense(np.arange(len(users)))[1])
    if not isinstance(scores, _ARRAY_TYPES):
        table = read_scores(scores, **read_options)
        lookup, matrix = ItemLookup(table.items, None), _to_matrix(table.scores)
        return GroupScores(
            table.members, lookup, matrix, notes=table.notes, voter_counts=table.voter_counts
        )
    matrix = _to_matrix(scores)
    if read_options.get("members_in") == "columns":
        matrix = _to_matrix(matrix.T)
    users, lookup = _build_index_ids(*matrix.shape)
    if read_options.get("best") == "low" and matrix.size:
        _check_finite(matrix, users.ids, lookup)
        matrix = _to_matrix(
            orient_answers(Answers(matrix.T, AnswerKind.NUMBER), "", "low").scores.T
        )
    return GroupScores(users, lookup, matrix)


def read_group_scores(scores: Any, catalog: object = None, **read_options: Any) -> GroupScores:
    """Copy one group's scores from any form. `read_options` are those of `read_scores`."""
    if isinstance(scores, _UNLABELLED_TYPES):
        if read_options.get("ignore") or read_options.get("keep"):
            raise EvenhandError("ignore and keep apply to a table with labels. Leave them out.")
        if (best := read_options.get("best")) is not None:
            check_choice(
                "best", best, ("low", "high") if isinstance(scores, _ARRAY_TYPES) else ("high",)
            )
    if isinstance(scores, GroupScores):
        return scores if catalog is None else add_catalog_columns(scores, read_catalog(catalog))
    read_options["merge_ballots"] = True
    source = _read_table_source(scores, read_options)
    original, source.scores = source.scores, np.empty(source.scores.shape)
    if copy_and_check_scores(original, source.scores):
        source.has_blanks, source.missing_is_zero = False, True
    else:
        _check_finite(source.scores, source.users.ids, source.lookup)
    if catalog is not None:
        items = source.lookup.items
        source.lookup = ItemLookup(items, load_catalog(items, catalog))
    return source


def select(
    scores: Any,
    k: int = 10,
    rule: RuleLike = None,
    weights: Weights = None,
    exclude: Iterable[object] | None = None,
    *,
    scale: Scaling = None,
    blanks: BlankPolicy = "lowest",
    members_in: Literal["rows", "columns"] | None = None,
    best: Literal["low", "high"] | None = None,
    ignore: Iterable[object] = (),
    keep: Iterable[object] = (),
    items: object = None,
    seen: SeenPolicy | None = None,
    ledger: Ledger | None = None,
    **filters: Unpack[Filters],
) -> Recommendation:
    """Aggregate the members' scores into one list.

    Args:
        scores: A members × items array (ids are indices), `{member: {item: score}}`, a pandas,
            polars or Arrow table, a file's path, `Candidates`, or `read_exports(...)`. NaN or a
            missing entry is a blank.
        k: The length of the list.
        rule: An aggregation rule, its spec string, such as `"gfar:depth=20"`, or a function. By
            default `gfar`, or `catch-up` with a ledger.
        weights: `{member: weight}`, where an omitted member has 1, or a weight for each member.
        exclude: Items that may not be chosen.
        scale: Rescale each member's scores to 0–1 first, by `"minmax"` or by `"rank"`.
        blanks: Whether a blank counts as the `"lowest"` score or as the member's `"mean"`.
        members_in: Whether a wide table has its members in `"rows"` or `"columns"`.
        best: Whether `"low"` or `"high"` numbers are better. By default the headers decide.
        ignore: Labels of a wide table's rows or columns that are not scores, such as `"Price"`.
        keep: Labels of those that are scores, whatever their names and values suggest.
        items: A catalogue, for titles and for conditions: a path, a table or `{id: title}`.
        seen: The policy on seen items in exports. By default they count, unless a member rated
            one as a dislike. `"allow"` keeps those, and a ledger's earlier choices.
        ledger: Earlier sessions. The list favours the members who are behind.
        **filters: The keys of `Filters`, such as `pool`, `where`, `spacing` and `played`.

    Returns:
        The list and its explanation.

    Raises:
        EvenhandError: If the scores or an option are invalid, or the filters leave no item.
    """
    options = build_options(k, rule, seen, scale, exclude, filters, Filters, blanks)
    source = read_group_scores(
        scores,
        items,
        members_in=members_in,
        best=best,
        ignore=ignore and [*map(str, to_id_list(ignore))],
        keep=keep and [*map(str, to_id_list(keep))],
        check_scales=scale is None,
    )
    return recommend_group(source, options, weights, ledger)


def select_many(
    scores: Any,
    groups: Any,
    k: int = 20,
    rule: RuleLike = "gfar",
    weights: Any = None,
    exclude: Iterable[object] | None = None,
    *,
    scale: Scaling = None,
) -> pl.DataFrame:
    """Aggregate one table of scores into a list for each of many groups.

    Args:
        scores: A users × items array, sparse `Candidates`, or any other table that `select`
            takes. NaN is a blank.
        groups: A 2-D array of members (row indices, for an array), lists, or `{name: members}`.
        k: The length of each list.
        rule: An aggregation rule, its spec string, or a function.
        weights: A weight for each member, in the shape of `groups`.
        exclude: Items that may not be chosen. One that matches nothing gives a `UserWarning`.
        scale: Rescale each member's scores to 0–1 first, by `"minmax"` or by `"rank"`.

    Returns:
        Rows of group, rank and item.

    Raises:
        EvenhandError: If the scores, a group or an option are invalid.
    """
    options = build_options(k, rule, None, scale, exclude)
    if isinstance(scores, Candidates):
        frame, warnings = select_from_candidates(scores.scores, groups, weights, options)
        emit_warnings(warnings)
        return frame
    source = _read_table_source(scores, {})
    if not source.scores.size:
        raise EvenhandError("scores is empty. Give at least one user and one item.")
    labels, parsed_groups = parse_groups(groups, source.users, weights)
    is_subset = len(parsed_groups.members) < len(source.users)
    rows = np.unique(parsed_groups.members) if is_subset else None
    used_scores = source.score_users(rows)
    if all(ScoreMatrix(used_scores, True).map_row_blocks(has_only_valid_scores)):
        source.missing_is_zero = True  # No score is missing, so no fill value is needed.
    elif _has_oversized_scores(used_scores):
        users = source.users.ids if rows is None else source.users.get_ids(rows)
        _check_finite(used_scores, users, source.lookup)
    batch = BatchRecommender(source, options)
    emit_warnings(batch.candidates.warnings)
    return build_list_frame(labels, batch.recommend_groups(parsed_groups), source.lookup.items)
