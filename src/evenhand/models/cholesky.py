"""Cholesky factorisation in float64 that, unlike LAPACK's, does not depend on the thread count."""

import math

import numpy as np

from evenhand.utils.arrays import Floats
from evenhand.utils.jit import jit_noalloc

_DAMPINGS = (0.0, *(10.0**power for power in range(-6, 4)))


def factorize_gram(gram: Floats, ridge: float) -> tuple[Floats, Floats]:
    """Return the lower triangular L with L Lᵀ = gram + ridge × I, and its inverse.

    If rounding has made `gram` indefinite, its diagonal gets the smallest damping that suffices.
    """
    size = len(gram)
    for damping in _DAMPINGS:
        shift = ridge + damping * gram.diagonal()
        system = np.hstack([gram + np.diag(shift), np.eye(size)])
        if eliminate_rows(system, np.maximum(shift / 2, 1e-7 * gram.diagonal())):
            return np.triu(system[:, :size]).T, system[:, size:]
    raise ValueError("the Gram matrix is not finite")


@jit_noalloc
def eliminate_rows(system: Floats, min_pivots: Floats) -> bool:
    """Reduce [A | B] in place to [Lᵀ | L⁻¹B], where L Lᵀ = A. Return False on a small pivot.

    Only the upper triangle of A is read or written.
    """
    size, width = system.shape
    for row in range(size):
        for previous in range(row):
            add_scaled_row(system, row, -system[previous, row], system, previous, row)
        if not system[row, row] >= min_pivots[row]:
            return False
        scale = 1 / math.sqrt(system[row, row])
        for column in range(row, width):
            system[row, column] *= scale
    return True


@jit_noalloc
def add_scaled_row(
    target: Floats, row: int, factor: float, source: Floats, source_row: int, first: int
) -> None:
    """Compute `target[row, first:] += factor * source[source_row, first:]`."""
    # Unsigned indices need no wraparound check, so the loop vectorises.
    for column in range(np.uintp(first), np.uintp(target.shape[1])):
        target[row, column] += factor * source[source_row, column]
