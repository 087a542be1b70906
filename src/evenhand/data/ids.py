"""Mapping between ids and indices. Ids match by their text: 7 equals "7", but not "007"."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand.utils.arrays import Ints
from evenhand.utils.errors import EvenhandError, format_count, format_list, format_suggestion

type Id = int | str
_MAX_SUGGESTION_ID_COUNT = 10_000
_MAX_SLOTS_PER_ID = 8
# No-break spaces, and zero-width characters.
_SPACE_REPLACEMENTS = dict.fromkeys("\u00a0\u2007\u202f", " ") | dict.fromkeys(
    "\u200b\u2060\ufeff", ""
)
_SPECIAL_SPACES = "".join(_SPACE_REPLACEMENTS)
_SPACE_TRANSLATION = str.maketrans(_SPACE_REPLACEMENTS)


def coerce_id(value: object) -> Id:
    """Convert to int or str. An integral float becomes an int: pandas upcasts int columns."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return int(value)
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return int(value)
    return str(value)


def format_id(value: object) -> str:
    """Return the text by which an id is compared."""
    return str(value if type(value) in (str, int) else coerce_id(value))


def normalize_spaces(ids: pl.Series) -> pl.Series:
    """Replace no-break spaces in a String column with U+0020, and remove zero-width characters."""
    if not ids.str.contains(f"[{_SPECIAL_SPACES}]").any():
        return ids
    return ids.str.strip_chars(_SPECIAL_SPACES).str.replace_many(_SPACE_REPLACEMENTS)


def normalize_id(text: str) -> str:
    """Apply `normalize_spaces` to one id."""
    return text if text.isascii() else text.strip(_SPECIAL_SPACES).translate(_SPACE_TRANSLATION)


def make_id_series(ids: Sequence[Id]) -> pl.Series:
    """Return an Int64 series if every id is an integer in its range, or else a String series."""
    if all(type(value) is int and abs(value) < 2**63 for value in ids):
        return pl.Series(values=ids, dtype=pl.Int64)
    return pl.Series(values=[str(value) for value in ids], dtype=pl.String)


class IdMap:
    """An immutable sequence of unique ids: `range(n)`, a list, or an Int64 or String series."""

    def __init__(self, ids: Sequence[Id] | pl.Series) -> None:
        self._ids, self._length = ids, len(ids)
        if not isinstance(ids, pl.Series):
            self.ids = ids

    @classmethod
    def from_unique_ids(cls, ids: Iterable[object], noun: str) -> IdMap:
        """Build the map from user input, rejecting duplicates. `noun` names an id in the error."""
        coerced = [value if type(value) in (int, str) else coerce_id(value) for value in ids]
        if len(set(map(str, coerced))) < len(coerced):
            counts = Counter(map(str, coerced))
            duplicates = [text for text, count in counts.items() if count > 1]
            raise EvenhandError(
                f"The {noun} {format_list(duplicates)} is given more than once. Give it once."
            )
        return cls(coerced)  # type: ignore[arg-type]

    def __len__(self) -> int:
        return self._length

    def __contains__(self, value: object) -> bool:
        return self.find_index(value) >= 0

    @cached_property
    def ids(self) -> Sequence[Id]:
        """The ids as Python values."""
        return self.series.to_list()

    @cached_property
    def series(self) -> pl.Series:
        """The ids as an Int64 or String column."""
        if isinstance(self._ids, range):
            return pl.int_range(len(self), eager=True)
        return self._ids if isinstance(self._ids, pl.Series) else make_id_series(self._ids)

    @cached_property
    def _index_by_id(self) -> dict[str, int]:
        return {str(value): index for index, value in enumerate(self.ids)}

    @cached_property
    def _index_by_normalized_id(self) -> dict[str, int]:
        """The ids that `normalize_spaces` changes, which a stored model may hold, normalized."""
        if isinstance(self._ids, range) or getattr(self._ids, "dtype", None) == pl.Int64:
            return {}
        return {
            normalized: index
            for index, value in enumerate(self.ids)
            if isinstance(value, str) and (normalized := normalize_id(value)) != value
        }

    def get_ids(self, indices: Ints) -> list[Id]:
        """Return the ids at `indices` as a list."""
        ids = self.ids
        index_list: list[Any] = indices.tolist()
        return index_list if isinstance(ids, range) else [ids[index] for index in index_list]

    def get_id_array(self, indices: Ints | None) -> NDArray[np.object_]:
        """Return the ids at `indices`, or all of them, as an array of Python values."""
        return np.array(self.ids if indices is None else self.get_ids(indices), object)

    def get_id_series(self, indices: Ints) -> pl.Series:
        """Return the ids at `indices` as a series."""
        if isinstance(self._ids, range):
            return pl.Series(indices, dtype=pl.Int64)
        return self.series.gather(indices)

    def find_index(self, value: object) -> int:
        """Return an id's index, or -1. An exact match precedes one under `normalize_spaces`."""
        index = self._index_by_id.get(text := format_id(value), -1)
        if index >= 0:
            return index
        text = normalize_id(text)
        return self._index_by_id.get(text, self._index_by_normalized_id.get(text, -1))

    def find_indices(self, ids: Iterable[object]) -> Ints:
        """Return each id's index, or -1."""
        return np.array([self.find_index(value) for value in ids], dtype=np.int64)

    def find_series_indices(self, ids: pl.Series) -> Ints:
        """Return each id's index, or -1, vectorized over an Int64 or String series."""
        if ids.dtype == pl.Int64 and not ids.has_nulls():
            return self._find_integer_indices(ids.to_numpy())
        texts = ids.cast(pl.String)
        found = self._find_string_indices(texts)
        if (is_missing := found.is_null()).any():
            normalized = normalize_spaces(texts.filter(is_missing))
            retried = normalized.replace_strict(
                self._index_by_normalized_id,
                default=self._find_string_indices(normalized),
                return_dtype=pl.Int64,
            )
            found = found.scatter(is_missing.arg_true(), retried)
        return found.fill_null(-1).to_numpy(writable=True)

    def _find_string_indices(self, texts: pl.Series) -> pl.Series:
        return texts.cast(self._enum_dtype, strict=False).to_physical().cast(pl.Int64)

    def _find_integer_indices(self, queries: Ints) -> Ints:
        if isinstance(self._ids, range):
            return np.where((queries >= 0) & (queries < len(self)), queries, -1)
        if self._index_table is not None:
            return self._index_table.take(queries.clip(-1, len(self._index_table) - 1))
        numbers, indices = self._sorted_integer_ids
        slots, order = np.empty(len(queries), np.int64), queries.argsort()  # cache locality
        slots[order] = np.searchsorted(numbers, queries[order]).clip(max=len(numbers) - 1)
        return np.where(numbers[slots] == queries, indices[slots], -1)

    # These lookup structures are cached, since a stream queries them for each block.
    @cached_property
    def _enum_dtype(self) -> pl.Enum:
        return pl.Enum(self.series.cast(pl.String))

    @cached_property
    def _sorted_integer_ids(self) -> tuple[Ints, Ints]:
        """The ids that are canonical integers, in ascending order, and their indices."""
        numbers = self.series.cast(pl.Int64, strict=False)
        indices = (numbers.cast(self.series.dtype) == self.series).arg_true()
        values = numbers.gather(indices).to_numpy()
        order = values.argsort()
        return values[order], indices.to_numpy().astype(np.int64)[order]

    @cached_property
    def _index_table(self) -> Ints | None:
        """A direct-address table of indices, ending in a -1 sentinel. None for sparse ids."""
        numbers, indices = self._sorted_integer_ids
        if numbers.min(initial=0) < 0 or numbers.max(initial=0) > _MAX_SLOTS_PER_ID * (
            len(self) + 1
        ):
            return None
        table = np.full(numbers.max(initial=0) + 2, -1)
        table[numbers] = indices
        return table

    def require_indices(self, ids: Iterable[object], noun: str, remedy: str) -> Ints:
        """Return each id's index. The error for unknown ids names them, and ends in `remedy`."""
        queries = list(ids)
        indices = self.find_indices(queries)
        if -1 in (found := indices.tolist()):
            unknown = [value for value, index in zip(queries, found, strict=True) if index < 0]
            # Numeric ids get no spelling suggestion: a similar number is an unrelated id.
            is_name = any(map(str.isalpha, str(unknown[0])))
            can_suggest = is_name and len(self) <= _MAX_SUGGESTION_ID_COUNT
            hint = format_suggestion(unknown[0], self._index_by_id) if can_suggest else ""
            plural = "s" if len(unknown) > 1 else ""
            raise EvenhandError(f"Unknown {noun}{plural}: {format_list(unknown)}.{hint} {remedy}")
        return indices


def get_near_duplicate_notes(ids: IdMap, noun: str) -> list[str]:
    """Return a warning if ids differ only in case, spacing or a period, as `Ann` and `ann` do."""
    if ids.series.dtype != pl.String:
        return []
    keys = ids.series.str.normalize("NFKC").str.to_lowercase()
    keys = keys.str.replace_all(r"\s+", " ").str.strip_chars(" .")
    duplicates = keys.filter(keys.is_duplicated())
    if duplicates.is_empty():
        return []
    other_count = duplicates.n_unique() - 1
    others = f", like {format_count(other_count, 'other set')} of ids" if other_count else ""
    return [
        f"The {noun} ids {format_list(ids.series.filter(keys == duplicates[0]))} differ only in "
        f"case, spacing or a period{others}. They count as different {noun}s: to merge them, spell "
        "them identically."
    ]
