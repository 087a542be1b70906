"""The options, result type and constants that all score readers share."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np

from evenhand.data.ids import IdMap
from evenhand.data.tables import column_names
from evenhand.data.tables.table import Table
from evenhand.utils.arrays import Floats
from evenhand.utils.errors import EvenhandError

type MemberAxis = Literal["rows", "columns"]
type Best = Literal["low", "high"]

MAX_CELL_COUNT = 250_000_000  # 2 GB of scores
MEMBER_COLUMNS = (*column_names.USERS, "name", "names", "yourname")
ID_COLUMNS = MEMBER_COLUMNS + column_names.ITEMS
MEMBERS_IN_OPTION = "--members-in rows|columns (members_in=)"
BEST_OPTION = "--best low|high (best=)"
_WORKING_COPY_COUNT = 5  # Filters, imputation, scaling and rules each copy the score matrix.
_RUNTIME_BYTES = 2**29  # The compiler and the threads, which start after the table is read.
_MIN_PROBED_CELL_COUNT = 1_000_000


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table of scores.

    Attributes:
        members_in: Whether a wide table's members are its rows or its columns.
        best: Whether low or high numbers are better. By default the headers decide.
        ignore: Labels of a wide table's rows or columns that are not scores.
        keep: Labels of those that are scores, whatever their name and values suggest.
        check_scales: Whether to warn of members who seem to use different scales.
        merge_ballots: Whether equal PrefLib ballots may become one member, with `voter_counts`.
    """

    members_in: MemberAxis | None = None
    best: Best | None = None
    ignore: Collection[str] = ()
    keep: Collection[str] = ()
    check_scales: bool = True
    merge_ballots: bool = False


@dataclass(frozen=True)
class ScoreTable:
    """Each member's score for each item, with NaN for a missing score."""

    members: IdMap
    items: IdMap
    scores: Floats  # members × items
    notes: tuple[str, ...] = ()
    voter_counts: Floats | None = None  # How many voters each member stands for, if not one.


def get_header_keys(table: Table) -> list[str]:
    """Return the normalized name of each column, or [] if `table` has no header."""
    return [column_names.normalize_name(label) for label in table.header or ()]


def allocate_scores(member_count: int, item_count: int, max_cells: int) -> Floats:
    """Allocate a members × items array of NaN, if it is within `max_cells` and fits in memory."""
    if member_count * item_count > max_cells:
        raise EvenhandError(
            f"{member_count:,} members × {item_count:,} items is above the limit of "
            f"{max_cells:,} scores. Give only the group's members, or fit a model on the table. "
            "For sparse scores in Python, use select_many(Candidates(table), groups)."
        )
    if member_count * item_count >= _MIN_PROBED_CELL_COUNT:
        byte_count = 8 * member_count * item_count * _WORKING_COPY_COUNT + _RUNTIME_BYTES
        try:
            np.empty(byte_count, np.uint8)  # Reserves address space, and touches no page.
        except MemoryError:
            raise EvenhandError(
                f"{member_count:,} members × {item_count:,} items needs about "
                f"{byte_count / 2**30:.1f} GiB, which is above the limit of available memory. "
                "Give only the group's members, or fit a model on the table."
            ) from None
    return np.full((member_count, item_count), np.nan)


def require_scores(table: ScoreTable, name: str) -> ScoreTable:
    """Return `table`, or raise if every score is missing."""
    if np.isnan(table.scores).all():
        raise EvenhandError(
            f"{name} holds no scores. Give at least one member a score for an item."
        )
    return table
