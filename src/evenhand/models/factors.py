"""Deterministic products of user factors and item factors.

BLAS selects its kernel by shape and thread count, so a row's rounding would depend on its batch.
Here every score is accumulated in the same order.
"""

import numpy as np

from evenhand.models.simd import (
    LANES,
    allocate_aligned,
    broadcast,
    load,
    multiply_add,
    pad_length,
    store,
)
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_fastmath, jit_noalloc, make_slices, map_in_threads

_TILE_ROWS = 4
_CACHE_BLOCK_SIZE = 1 << 16  # Item factor values that stay cached across all rows.
_MIN_TASK_ROWS = 64
_MIN_TASK_PRODUCTS = 1 << 25


class ItemFactors:
    """An items × factors matrix, packed into the kernel's memory layout."""

    def __init__(self, factors: Floats) -> None:
        if factors.ndim != 2 or not factors.shape[1]:
            raise ValueError(f"factors must be a matrix with columns, got shape {factors.shape}")
        self.item_count, self.factor_count = factors.shape
        # A panel holds LANES items, with a row per factor and a lane per item.
        if self.item_count == LANES:  # Aligning one panel would take longer than its products.
            self._panels = np.array(factors.T, np.float32, order="C")
            return
        panels = allocate_aligned(pad_length(self.item_count) // LANES, self.factor_count, LANES)
        remainder = self.item_count % LANES
        end = self.item_count - remainder
        by_item = panels.transpose(0, 2, 1)
        by_item[: end // LANES] = factors[:end].reshape(-1, LANES, self.factor_count)
        by_item[end // LANES :, :remainder] = factors[end:]
        self._panels = panels.reshape(-1, LANES)

    def compute_scores(self, users: Floats) -> Floats:
        """Return `users @ factors.T` as a new float32 array, using threads for large inputs."""
        out = np.empty((len(users), self.item_count), dtype=np.float32)
        rows = max(_MIN_TASK_ROWS, _MIN_TASK_PRODUCTS // max(1, self._panels.size))
        if len(users) <= rows:
            self.write_scores(users, out)
        else:
            blocks = make_slices(len(users), rows)
            map_in_threads(lambda block: self.write_scores(users[block], out[block]), blocks)
        return out

    def write_scores(self, users: Floats, out: Floats) -> None:
        """Write `users @ factors.T` to the C-contiguous float32 `out`, on the calling thread."""
        if users.shape[1:] != (self.factor_count,) or out.shape != (len(users), self.item_count):
            raise ValueError("the shapes of user factors, item factors and scores do not match")
        scratch = np.empty((_TILE_ROWS, LANES), dtype=np.float32)
        _multiply_panels(np.array(users, np.float32, order="C"), self._panels, out, scratch)


@jit_fastmath
def write_selected_scores(
    users: Floats, factors: Floats, biases: Floats, items: Ints, out: Floats
) -> None:
    """Write each user's biased product with each of their `items` to `out`. Skip an item of -1."""
    for user in range(len(out)):
        vector = users[user]
        for slot in range(out.shape[1]):
            item = items[user, slot]
            if item >= 0:
                row, total = factors[item], np.float32(0)
                for factor in range(len(vector)):
                    total += vector[factor] * row[factor]
                out[user, slot] = total + biases[item]


@jit_noalloc
def _multiply_panels(users: Floats, panels: Floats, out: Floats, scratch: Floats) -> None:
    rows, items = out.shape
    factors = users.shape[1]
    block = (1 + _CACHE_BLOCK_SIZE // (factors * LANES)) * LANES
    for first in range(0, items, block):
        for a in range(0, rows, _TILE_ROWS):
            # A partial tile repeats its last row, so that there is a single code path.
            b, c, d = min(a + 1, rows - 1), min(a + 2, rows - 1), min(a + 3, rows - 1)
            for item in range(first, min(first + block, items), LANES):
                panel = item // LANES * factors
                sum_a = sum_b = sum_c = sum_d = broadcast(0)
                for factor in range(factors):
                    vector = load(panels, panel + factor, 0)
                    sum_a = multiply_add(broadcast(users[a, factor]), vector, sum_a)
                    sum_b = multiply_add(broadcast(users[b, factor]), vector, sum_b)
                    sum_c = multiply_add(broadcast(users[c, factor]), vector, sum_c)
                    sum_d = multiply_add(broadcast(users[d, factor]), vector, sum_d)
                if item + LANES <= items:
                    store(out, a, item, sum_a)
                    store(out, b, item, sum_b)
                    store(out, c, item, sum_c)
                    store(out, d, item, sum_d)
                    continue
                store(scratch, 0, 0, sum_a)
                store(scratch, 1, 0, sum_b)
                store(scratch, 2, 0, sum_c)
                store(scratch, 3, 0, sum_d)
                for row in range(a, d + 1):
                    for lane in range(items - item):
                        out[row, item + lane] = scratch[row - a, lane]
