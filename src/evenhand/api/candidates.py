"""Sparse scores from the caller's own retrieval."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from evenhand.catalog.lookup import ItemLookup
from evenhand.data.groups import parse_groups
from evenhand.data.ids import IdMap
from evenhand.data.interaction_matrix import argsort_stable, make_indptr
from evenhand.data.tables import column_names
from evenhand.data.tables.cells import parse_ids, parse_numbers
from evenhand.data.tables.table import read_table
from evenhand.pipeline.batch import build_list_frame
from evenhand.pipeline.candidates import prepare_candidates
from evenhand.pipeline.options import RecommendOptions
from evenhand.pipeline.sparse import SparseScores
from evenhand.utils.errors import EvenhandError

_COLUMN_NAMES = (
    ("user", *column_names.USERS),
    ("item", *column_names.ITEMS),
    (*column_names.VALUES, *column_names.RATINGS),
)


class Candidates:
    """Sparse scores for `select` and `select_many`, which then build no users × items matrix.

    A group's candidates are the union of its members'. An item that a member lacks is a blank.
    Ties go to the lower id.

    Args:
        scores: Rows of user, item and score: a path, or a pandas, polars or Arrow table.

    Raises:
        EvenhandError: If a column is missing, or a cell is invalid.
    """

    def __init__(self, scores: object) -> None:
        table = read_table(scores)
        user, item, score = (column_names.find_column(table, names) for names in _COLUMN_NAMES)
        if user is None or item is None or score is None:
            raise EvenhandError(
                f"{table.name} needs columns named user, item and score. "
                f"Its columns are {column_names.format_columns(table)}."
            )
        values = parse_numbers(table, [score])[0]
        if not (has_score := ~np.isnan(values)).any():
            raise EvenhandError(f"{table.name} has no scores. Give at least one.")
        user_ids, item_ids = (parse_ids(table, index).filter(has_score) for index in (user, item))
        users, items = IdMap(user_ids.unique(maintain_order=True)), IdMap(item_ids.unique().sort())
        rows = users.find_series_indices(user_ids)
        order = argsort_stable(rows)
        indices, indptr = items.find_series_indices(item_ids)[order], make_indptr(np.bincount(rows))
        self.scores = SparseScores(users, items, indptr, indices, values[has_score][order])


def select_from_candidates(
    scores: SparseScores, groups: Any, weights: Any, options: RecommendOptions
) -> tuple[pl.DataFrame, tuple[str, ...]]:
    """Return the rows of `select_many`, and its warnings."""
    labels, parsed_groups = parse_groups(groups, scores.users, weights)
    indices, _, warnings = prepare_candidates(ItemLookup(scores.items, None), options)
    if indices is not None:
        is_candidate = np.isin(scores.indices, indices)
        scores = replace(scores, values=np.where(is_candidate, scores.values, np.nan))
    lists = scores.recommend_groups(parsed_groups, replace(options, filters={}))
    return build_list_frame(labels, lists, scores.items), warnings
