"""Products of float32 matrices that are triangular or symmetric, skipping the needless tiles.

A tile has 2 rows × `LANES` columns: a third row would spill AVX2's registers. Each sum has a fixed
order.
"""

import numpy as np

from evenhand.models.simd import LANES, broadcast, load, multiply_add, store
from evenhand.utils.arrays import Floats
from evenhand.utils.jit import jit_inline, jit_noalloc

_TILE_ROWS = 2
_GRAM_CACHE_ROWS = 64


@jit_inline
def _add_tile(
    left: Floats, right: Floats, out: Floats, a: int, column: int, start: int, stop: int
) -> None:
    """Add `left[:, start:stop] @ right[start:stop]` to the tile of `out` at (`a`, `column`)."""
    # A partial tile repeats its last row.
    b = min(a + 1, len(out) - 1)
    sum_a, sum_b = load(out, a, column), load(out, b, column)
    for index in range(np.uintp(start), np.uintp(stop)):
        vector = load(right, index, column)
        sum_a = multiply_add(broadcast(left[a, index]), vector, sum_a)
        sum_b = multiply_add(broadcast(left[b, index]), vector, sum_b)
    store(out, a, column, sum_a)
    store(out, b, column, sum_b)


@jit_noalloc
def multiply_triangular(rows: Floats, triangle: Floats, is_upper: bool, out: Floats) -> None:
    """Write `rows @ triangle` to `out`. All are C-contiguous, and padded to `LANES` columns."""
    width = len(triangle)
    for row in range(0, len(rows), _TILE_ROWS):
        for column in range(0, width, LANES):
            for tile_row in range(row, min(row + _TILE_ROWS, len(rows))):
                store(out, tile_row, column, broadcast(0))
            start, stop = (0, column + LANES) if is_upper else (column, width)
            _add_tile(rows, triangle, out, row, column, start, stop)


@jit_noalloc
def add_upper_gram(rows: Floats, out: Floats) -> None:
    """Add `rows.T @ rows` to the upper triangle of `out`. Its other cells are undefined."""
    for start in range(0, len(rows), _GRAM_CACHE_ROWS):
        stop = min(start + _GRAM_CACHE_ROWS, len(rows))
        for column in range(0, len(out), LANES):
            for row in range(0, column + LANES, _TILE_ROWS):
                _add_tile(rows.T, rows, out, row, column, start, stop)
