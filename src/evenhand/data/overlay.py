"""Changed rows and new ids over a shared base, so that a change never copies the old data."""

import copy
import itertools
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from evenhand.data.ids import Id, IdMap, format_id, normalize_id
from evenhand.data.interaction_matrix import InteractionMatrix, make_indptr
from evenhand.data.layered_map import LayeredMap
from evenhand.utils.arrays import Bools, Floats, Ints


class OverlayMatrix(InteractionMatrix):
    """A base matrix with some rows replaced or appended.

    `select_rows` and `get_item_stats` do not scan the base. Reading `indptr`, `indices` or
    `values` builds the whole CSR matrix, once.
    """

    def __init__(self, base: InteractionMatrix, liked: float) -> None:
        object.__setattr__(self, "item_count", base.item_count)
        self._base, self._liked = base, liked
        self._rows = LayeredMap[int, tuple[Ints, Floats]]()
        self._row_count, self._entry_count = len(base), base.entry_count
        self._stats_delta: Floats = np.zeros((3, base.item_count))

    def with_rows(self, rows: Ints, contents: InteractionMatrix) -> OverlayMatrix:
        """Return a matrix whose unique `rows` hold `contents`, which may have more columns."""
        old = self.select_rows(rows[rows < len(self)])
        spans = itertools.starmap(slice, itertools.pairwise(contents.indptr.tolist()))
        entries = [(contents.indices[span], contents.values[span]) for span in spans]
        delta = contents.get_item_stats(self._liked).copy()
        delta[:, : self.item_count] += self._stats_delta - old.get_item_stats(self._liked)
        result = copy.copy(self)
        for cached_name in ("_flattened", "_item_stats"):
            vars(result).pop(cached_name, None)
        object.__setattr__(result, "item_count", contents.item_count)
        result._rows = self._rows.with_entries(dict(zip(rows.tolist(), entries, strict=True)))
        result._row_count = max(len(self), int(rows.max(initial=-1)) + 1)
        result._entry_count += contents.entry_count - old.entry_count
        result._stats_delta = delta
        return result

    def __len__(self) -> int:
        return self._row_count

    @property
    def entry_count(self) -> int:
        return self._entry_count

    def find_changed_rows(self, rows: Ints) -> Bools:
        """Return a mask of the `rows` that were replaced or appended."""
        return np.array(self._rows.find_keys(rows.tolist()), np.bool_)

    def select_rows(self, rows: Ints) -> InteractionMatrix:
        is_changed = self.find_changed_rows(rows)
        unchanged = self._base.select_rows(rows[~is_changed])
        indptr, indices, values = unchanged.indptr, unchanged.indices, unchanged.values
        if changed := [self._rows[row] for row in rows[is_changed].tolist()]:
            lengths = np.empty(len(rows), np.int64)
            lengths[~is_changed] = unchanged.row_lengths
            lengths[is_changed] = [len(items) for items, _ in changed]
            indptr, mask = make_indptr(lengths), np.repeat(is_changed, lengths)
            indices, values = np.empty(len(mask), np.int32), np.empty(len(mask), np.float32)
            indices[~mask], values[~mask] = unchanged.indices, unchanged.values
            indices[mask], values[mask] = map(np.concatenate, zip(*changed, strict=True))
        return InteractionMatrix(indptr, indices, values, self.item_count)

    def _compute_item_stats(self, liked: float) -> Floats:
        if liked != self._liked:
            return super()._compute_item_stats(liked)
        stats = self._stats_delta.copy()
        stats[:, : self._base.item_count] += self._base.get_item_stats(liked)
        return stats

    @cached_property
    def _flattened(self) -> InteractionMatrix:
        return self.select_rows(np.arange(len(self)))

    @property
    def indptr(self) -> Ints:
        """The index pointer of the whole matrix."""
        return self._flattened.indptr

    @property
    def indices(self) -> Ints:
        """The item indices of the whole matrix."""
        return self._flattened.indices

    @property
    def values(self) -> Floats:
        """The values of the whole matrix."""
        return self._flattened.values


class _ExtendedIdMap(IdMap):
    """A base map, whose index it shares, followed by appended ids."""

    def __init__(self, base: IdMap, appended: LayeredMap[str, int], length: int) -> None:
        self.base, self.appended, self._length = base, appended, length

    def __len__(self) -> int:
        return self._length

    @cached_property
    def series(self) -> pl.Series:
        base = self.base.series
        appended = pl.Series(values=list(self.appended), dtype=pl.String)
        numbers = appended.cast(pl.Int64, strict=False)
        if base.dtype == pl.Int64 and numbers.cast(pl.String).equals(appended):
            return pl.concat([base, numbers.alias(base.name)], rechunk=True)
        return pl.concat([base.cast(pl.String), appended.alias(base.name)], rechunk=True)

    @cached_property
    def _ids(self) -> Sequence[Id] | pl.Series:  # type: ignore[override]
        return self.series

    def find_index(self, value: object) -> int:
        index = self.base.find_index(value)
        return index if index >= 0 else self.appended.get(normalize_id(format_id(value)), -1)


def append_ids(ids: IdMap, new_ids: Sequence[object]) -> IdMap:
    """Return `ids` followed by `new_ids`, which must be unique and not among them."""
    if not new_ids:
        return ids
    if not isinstance(ids, _ExtendedIdMap):
        ids = _ExtendedIdMap(ids, LayeredMap(), len(ids))
    entries = {normalize_id(format_id(value)): row for row, value in enumerate(new_ids, len(ids))}
    return _ExtendedIdMap(ids.base, ids.appended.with_entries(entries), len(ids) + len(new_ids))


def widen_matrix(matrix: InteractionMatrix, item_count: int) -> InteractionMatrix:
    """Return `matrix` with `item_count` columns, sharing its arrays and its changed rows."""
    if isinstance(matrix, OverlayMatrix):
        return matrix.with_rows(np.zeros(0, np.int64), InteractionMatrix.from_dicts([], item_count))
    return InteractionMatrix(matrix.indptr, matrix.indices, matrix.values, item_count)


def set_rows(
    matrix: InteractionMatrix, row_count: int, rows: Ints, contents: InteractionMatrix
) -> InteractionMatrix:
    """Return `matrix` with `row_count` rows, of which `rows`, and all new ones, hold `contents`."""
    stacked = InteractionMatrix(
        make_indptr(np.concatenate([matrix.row_lengths, contents.row_lengths])),
        np.concatenate([matrix.indices, contents.indices]),
        np.concatenate([matrix.values, contents.values]),
        matrix.item_count,
    )
    sources = np.arange(row_count)
    sources[rows] = np.arange(len(matrix), len(stacked))
    return stacked.select_rows(sources)
