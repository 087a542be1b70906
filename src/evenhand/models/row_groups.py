"""SIMD operations on a group of 8 gathered rows of a float32 matrix.

A dot product of one row ends in a serial sum over the lanes. A group shares that sum between its
rows, and loads the other operand once. Matrices are C-contiguous, with one width that is a
multiple of `LANES`, and `rows` is an intp array. Each sum has a fixed order.
"""

import numpy as np

from evenhand.models.simd import LANES
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_intrinsic

GROUP_SIZE = 8


@jit_intrinsic("evenhand.models.row_groups_llvm:define_compute_group_dots")
def compute_group_dots(matrix: Floats, rows: Ints, first: int, work: Floats, row: int) -> Floats:
    """Return `matrix[rows[first : first + GROUP_SIZE]] @ work[row]`, zero-padded to a vector."""
    return np.pad(matrix[rows[first : first + GROUP_SIZE]] @ work[row], (0, LANES - GROUP_SIZE))


@jit_intrinsic("evenhand.models.row_groups_llvm:define_add_scaled_group")
def add_scaled_group(
    matrix: Floats, rows: Ints, first: int, work: Floats, row: int, scales: Floats
) -> None:
    """Compute `work[row] += scales[:GROUP_SIZE] @ matrix[rows[first : first + GROUP_SIZE]]`."""
    work[row] += scales[:GROUP_SIZE] @ matrix[rows[first : first + GROUP_SIZE]]
