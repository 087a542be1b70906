"""Groups of user indices in CSR form, with each member's weight."""

import functools
import itertools
from collections.abc import Mapping, Sized
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand.data.ids import IdMap, coerce_id, make_id_series
from evenhand.data.interaction_matrix import gather_segments, make_indptr
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.errors import EvenhandError, format_list, format_value
from evenhand.utils.jit import jit_kernel

MAX_MEMBER_COUNT = 10_000
GUEST_REMEDY = 'To treat unknown members as guests, use --unknown guest (unknown="guest").'


class Groups(NamedTuple):
    """Group g is `members[indptr[g]:indptr[g + 1]]`. Its weights are positive, and sum to 1."""

    members: Ints  # int64
    indptr: Ints  # int64
    weights: Floats  # float64
    has_unequal_weights: bool = (
        False  # whether the members of any group were given different weights
    )
    member_ids: NDArray[np.object_] | None = None  # aligned with `members`; see `label_members`

    @property
    def group_count(self) -> int:
        """The number of groups."""
        return len(self.indptr) - 1

    @property
    def sizes(self) -> Ints:
        """The member count of each group."""
        return np.diff(self.indptr)

    def select_groups(self, group_indices: Ints) -> Groups:
        """Return the groups at `group_indices`, in that order."""
        indptr, entries = gather_segments(self.indptr, group_indices)
        return self._select_entries(entries, indptr)

    def slice_groups(self, start: int, stop: int) -> Groups:
        """Return the groups from `start` up to, but excluding, `stop`."""
        indptr = self.indptr[start : stop + 1]
        return self._select_entries(slice(indptr[0], indptr[-1]), indptr - indptr[0])

    def label_members(self, users: IdMap) -> Groups:
        """Fill in `member_ids` from `users`. Guests, who share an index, keep the ids they have."""
        ids = users.get_id_array(self.members)
        if self.member_ids is not None:
            ids = np.where(np.equal(self.member_ids, np.array(None)), ids, self.member_ids)
        return self._replace(member_ids=ids)

    def _select_entries(self, entries: Ints | slice, indptr: Ints) -> Groups:
        ids = None if self.member_ids is None else self.member_ids[entries]
        members, weights = self.members[entries], self.weights[entries]
        return self._replace(members=members, indptr=indptr, weights=weights, member_ids=ids)


@functools.lru_cache(maxsize=256)
def make_single_group(size: int) -> Groups:
    """Return one group of the indices `range(size)`, with equal weights."""
    return Groups(np.arange(size), np.array([0, size]), np.full(size, 1 / size))


def make_weighted_groups(members: Ints, sizes: Ints, weights: Floats | None = None) -> Groups:
    """Build groups with normalized weights, dropping the members of weight 0."""
    indptr = make_indptr(sizes)
    if weights is None or not len(sizes):
        return Groups(members, indptr, np.repeat(1 / sizes, sizes))
    invalid = weights[~(np.isfinite(weights) & (weights >= 0))]
    if len(invalid):
        raise EvenhandError(f"weights must be finite numbers >= 0, got {invalid[0]:g}.")
    maxima = np.maximum.reduceat(weights, indptr[:-1])
    if not maxima.all():
        raise EvenhandError("Every weight in a group is 0. At least one weight must be > 0.")
    weights = weights / np.repeat(maxima, sizes)
    has_unequal_weights = bool((weights != 1).any())
    weights /= np.repeat(np.add.reduceat(weights, indptr[:-1]), sizes)
    is_positive = weights > 0
    indptr = make_indptr(is_positive)[indptr]
    return Groups(members[is_positive], indptr, weights[is_positive], has_unequal_weights)


def parse_weights(weights: Any) -> Floats:
    """Convert `weights` to a float64 array of the same shape."""
    try:
        return np.array(weights, dtype=np.float64)
    except TypeError, ValueError:
        raise EvenhandError(f"weights must be numbers, got {format_value(weights)}.") from None


@jit_kernel
def _find_duplicate_member(members: Ints, indptr: Ints, last_group: Ints) -> int:
    for group in range(len(indptr) - 1):
        for entry in range(indptr[group], indptr[group + 1]):
            if last_group[members[entry]] == group:
                return entry
            last_group[members[entry]] = group
    return -1


def make_validated_groups(
    labels: pl.Series,
    members: Ints,
    sizes: Ints,
    weights: Floats | None,
    users: IdMap,
    guest_ids: pl.Series | None = None,
) -> Groups:
    """Build groups, rejecting an invalid size, a duplicate member or all-zero weights.

    `guest_ids` has an id for each -1 in `members`. All guests get the index `len(users)`.
    """
    if guest_ids is not None and len(guest_ids):
        guests, members = IdMap(guest_ids.unique()), members.copy()
        members[members < 0] = len(users) + guests.find_series_indices(guest_ids)
        everyone = IdMap(pl.concat([ids.series.cast(pl.String) for ids in (users, guests)]))
        groups = make_validated_groups(labels, members, sizes, weights, everyone)
        ids = np.array([None, *guests.ids], object)[(groups.members - len(users) + 1).clip(0)]
        return groups._replace(members=np.minimum(groups.members, len(users)), member_ids=ids)
    for group in np.flatnonzero((sizes < 1) | (sizes > MAX_MEMBER_COUNT))[:1].tolist():
        raise EvenhandError(
            f"The group {format_value(labels[group])} has {sizes[group]:,} members. "
            f"The member count must be 1 to {MAX_MEMBER_COUNT:,}."
        )
    indptr = make_indptr(sizes)
    entry = _find_duplicate_member(members, indptr, np.full(len(users), -1))
    if entry >= 0:
        label = labels[int(np.searchsorted(indptr, entry, side="right")) - 1]
        raise EvenhandError(
            f"The member {format_value(users.ids[members[entry]])} is in the group "
            f"{format_value(label)} more than once. Give each member once."
        )
    if weights is not None and len(sizes):
        for group in np.flatnonzero(~np.logical_or.reduceat(weights, indptr[:-1]))[:1].tolist():
            raise EvenhandError(
                f"Every weight in the group {format_value(labels[group])} is 0. "
                "At least one weight must be > 0."
            )
    return make_weighted_groups(members, sizes, weights)


def _list_rows(rows: Any, noun: str) -> list[Any]:
    # A frame would yield its columns, and each would be read as a group.
    is_flat = isinstance(rows, str) or not np.iterable(rows)
    if is_flat or hasattr(rows, "columns"):
        raise EvenhandError(
            f"Cannot take the {noun} from a {type(rows).__name__}. "
            "Give {name: [...]}, a list for each group, or a 2-D array."
        )
    return list(rows.values() if isinstance(rows, Mapping) else rows)


def _flatten_rows(rows: Any, noun: str) -> tuple[Any, Ints]:
    """Return the concatenated values of a 2-D array or of lists, and each row's length."""
    if isinstance(rows, np.ndarray) and rows.ndim == 2:
        return rows.ravel(), np.full(len(rows), rows.shape[1])
    row_list = _list_rows(rows, noun)
    if any(isinstance(row, str | bytes) or not isinstance(row, Sized) for row in row_list):
        raise EvenhandError(f"{noun} must be a list for each group, or a 2-D array.")
    sizes = np.fromiter(map(len, row_list), np.int64, len(row_list))
    return list(itertools.chain.from_iterable(row_list)), sizes


def _find_member_indices(members: Any, users: IdMap, remedy: str | None) -> tuple[Ints, pl.Series]:
    """Return each member's index or -1, and the unknown ids."""
    if isinstance(members, np.ndarray) and members.dtype.kind in "iu":
        column = pl.Series(members, dtype=pl.Int64)
    elif (types := set(map(type, members))) == {str}:
        column = pl.Series(values=list(members), dtype=pl.String)
    else:
        column = make_id_series(members if types == {int} else [*map(coerce_id, members)])
    indices = users.find_series_indices(column)
    unknown = column.gather(np.flatnonzero(indices < 0))
    if len(unknown) and remedy is not None:
        names = format_list(unknown.unique(maintain_order=True))
        raise EvenhandError(f"Unknown members: {names}. {remedy}")
    return indices, unknown


def _align_weights(label: object, members: Any, weights: Any) -> Any:
    """Return a group's weights in member order. An omitted member has weight 1."""
    if not hasattr(weights, "keys"):
        return [1] * len(members) if weights is None else weights
    by_member = dict(weights)
    remedy = f"Give weights only for members of the group {format_value(label)}."
    rows = IdMap([*map(coerce_id, members)]).require_indices(by_member, "member", remedy)
    by_row = dict(zip(rows.tolist(), by_member.values(), strict=True))
    return [by_row.get(row, 1) for row in range(len(members))]


def _flatten_weights(weights: Any, source: Any, labels: IdMap, sizes: Ints) -> Floats:
    if isinstance(weights, Mapping):
        group_indices = labels.require_indices(
            weights, "group", "Give weights as {group: {member: weight}}."
        )
        by_index = dict(zip(group_indices.tolist(), weights.values(), strict=True))
        weights = [by_index.get(index) for index in range(len(labels))]
    if not isinstance(weights, np.ndarray):
        weights, groups = _list_rows(weights, "weights"), _list_rows(source, "groups")
        if len(weights) == len(groups):
            weights = list(map(_align_weights, labels.ids, groups, weights, strict=True))
    values, counts = _flatten_rows(weights, "weights")
    if not np.array_equal(counts, sizes):
        raise EvenhandError("weights must have one weight for each member of each group.")
    return parse_weights(values)


def parse_groups(
    source: Any,
    users: IdMap,
    weights: Any = None,
    remedy: str | None = "Remove them from the groups.",
) -> tuple[pl.Series, Groups]:
    """Return labels and groups from `{label: members}`, lists of members, or a 2-D array.

    `weights` has the shape of `source`, and one group's may be `{member: weight}`. Unknown members
    raise an error that ends with `remedy`. If that is None, they are guests.
    """
    if not isinstance(source, np.ndarray | Mapping):
        source = _list_rows(source, "groups")  # An iterator can be read only once.
    members, sizes = _flatten_rows(source, "members")
    is_mapping = isinstance(source, Mapping)
    labels = IdMap.from_unique_ids(source, "group") if is_mapping else IdMap(range(len(sizes)))
    if weights is not None:
        weights = _flatten_weights(weights, source, labels, sizes)
    indices, guest_ids = _find_member_indices(members, users, remedy)
    return labels.series, make_validated_groups(
        labels.series, indices, sizes, weights, users, guest_ids
    )
