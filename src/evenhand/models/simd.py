"""Vectors of 32 float32 values that kernels hold in SIMD registers.

LLVM splits a vector into the CPU's registers. Unlike an auto-vectorised loop, it has no remainder
loop and a fixed summation order. Each operation has an LLVM implementation in `simd_llvm`, and a
numpy one here for when the JIT is disabled.
"""

import math
from typing import Any

import numpy as np

from evenhand.utils.arrays import Floats
from evenhand.utils.jit import jit_intrinsic

LANES = 32
_CACHE_LINE = 64


def pad_length(count: int) -> int:
    """Round `count` up to a multiple of `LANES`."""
    return -(-count // LANES) * LANES


def allocate_aligned(*shape: int) -> Floats:
    """Allocate float32 zeros aligned to a cache line, so that no load straddles two lines."""
    size = 4 * math.prod(shape)
    memory = np.zeros(size + _CACHE_LINE, dtype=np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(np.float32).reshape(shape)


@jit_intrinsic("evenhand.models.simd_llvm:define_load")
def load(matrix: Floats, row: int, column: int) -> Floats:
    """Load the vector at (`row`, `column`) of a C-contiguous float32 matrix."""
    return matrix[row, column : column + LANES].copy()


@jit_intrinsic("evenhand.models.simd_llvm:define_store")
def store(matrix: Floats, row: int, column: int, vector: Floats) -> None:
    """Store `vector` at (`row`, `column`) of a C-contiguous float32 matrix."""
    matrix[row, column : column + LANES] = vector


@jit_intrinsic("evenhand.models.simd_llvm:define_broadcast")
def broadcast(scalar: float | np.floating[Any]) -> Floats:
    """Return a vector with `scalar` in every lane."""
    return np.full(LANES, scalar, dtype=np.float32)


@jit_intrinsic("evenhand.models.simd_llvm:define_multiply_add")
def multiply_add(left: Floats, right: Floats, addend: Floats) -> Floats:
    """Return `left * right + addend`, lane by lane."""
    return left * right + addend


@jit_intrinsic("evenhand.models.simd_llvm:define_sum_lanes")
def sum_lanes(vector: Floats) -> np.float32:
    """Return the sum of the lanes."""
    return np.float32(vector.sum())


@jit_intrinsic("evenhand.models.simd_llvm:define_apply_relu")
def apply_relu(vector: Floats) -> Floats:
    """Return `max(vector, 0)`, lane by lane."""
    return np.maximum(vector, 0)
