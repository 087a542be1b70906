"""Encoding a column of ids as an `IdMap` and each row's index into it."""

import numpy as np
import polars as pl

from evenhand.data.ids import IdMap, get_near_duplicate_notes
from evenhand.data.tables.cells import cast_numbers, parse_keys
from evenhand.data.tables.table import Table
from evenhand.utils.arrays import Ints
from evenhand.utils.jit import make_slices

_MAX_SLOTS_PER_ROW = 2
_MAX_HASH_SLOTS = 1 << 22
_BLOCK_ROWS = 1 << 18


def encode_ids(table: Table, index: int, noun: str) -> tuple[IdMap, Ints, list[str]]:
    """Return the sorted ids (numeric ones first), each row's int32 index, and any warnings."""
    column = table.get_column(index)
    # Canonical integers are already what `parse_keys` would return.
    if encoded := _encode_integers(column) or _encode_integers(ids := parse_keys(table, index)):
        return *encoded, []
    distinct, codes = _factorize_by_hash(ids)
    keys = [pl.col("id").cast(pl.Int128, strict=False), pl.col("id")]
    ordered = distinct.to_frame("id").with_row_index().sort(keys, nulls_last=True)
    id_map, index_by_code = IdMap(ordered["id"].rechunk()), np.empty(len(distinct), np.int32)
    index_by_code[ordered["index"].to_numpy()] = np.arange(len(distinct))
    return id_map, index_by_code.take(codes), get_near_duplicate_notes(id_map, noun)


def _encode_integers(ids: pl.Series) -> tuple[IdMap, Ints] | None:
    """Return None unless the ids are small non-negative integers, spelled unlike `007` or `+7`."""
    if ids.dtype not in (pl.String, pl.Int64) or cast_numbers(ids.head(), pl.Int64).has_nulls():
        return None
    if (numbers := cast_numbers(ids, pl.Int64)).has_nulls():
        return None
    values = numbers.to_numpy()
    if values.min() < 0 or values.max() > max(_BLOCK_ROWS, _MAX_SLOTS_PER_ROW * len(values)):
        return None
    distinct, indices, counts = _factorize_small_integers(values)
    sorted_ids = pl.Series("id", distinct).cast(ids.dtype)
    if ids.dtype == pl.String:
        # Every other spelling of an integer is longer, so the total lengths would differ.
        canonical_length = counts @ sorted_ids.str.len_bytes().to_numpy()
        if ids.str.len_bytes().sum() != canonical_length:
            return None
    return IdMap(sorted_ids), indices


def _factorize_small_integers(values: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the ascending distinct values, each row's index into them, and their counts."""
    counts = np.bincount(values)
    distinct = np.flatnonzero(counts > 0)
    index_by_value = np.empty(len(counts), np.int32)
    index_by_value[distinct] = np.arange(len(distinct))
    return distinct, index_by_value.take(values), counts[distinct]


def _factorize_by_hash(ids: pl.Series, seed: int = 0) -> tuple[pl.Series, Ints]:
    """Return the distinct ids in any order, and each row's index into them.

    One id represents each hash slot. The rows that differ from it are hashed again with a new
    `seed`. This is several times as fast as polars's `unique` and a cast to `Enum`.
    """
    slot_count = min(1 << len(ids).bit_length(), _MAX_HASH_SLOTS)
    slots = ids.hash(seed).to_numpy().view(np.int64) & (slot_count - 1)
    used_slots, codes, _ = _factorize_small_integers(slots)
    del slots
    representative_rows = np.empty(len(used_slots), np.int64)
    representative_rows[codes] = np.arange(len(ids))
    distinct = ids.gather(representative_rows)
    blocks = make_slices(len(ids), _BLOCK_ROWS)
    is_collision = pl.concat(distinct.gather(codes[block]) != ids[block] for block in blocks)
    if is_collision.any():
        others, other_codes = _factorize_by_hash(ids.filter(is_collision), seed + 1)
        codes[is_collision.to_numpy()] = other_codes + len(distinct)
        distinct = pl.concat([distinct, others])
    return distinct, codes
