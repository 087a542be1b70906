"""One ALS half-sweep: update each row's factors with the other side's fixed.

A row x minimises Σ c (r − x·y)² + λ‖x‖² over every column y. With G = YᵀY + λI and w = α|r|,

    (G + Σ w y yᵀ) x = Σ (1 + w) r y,    summed over the row's own entries only.

All rows share G = L Lᵀ, so they are solved for x' = Lᵀx against y' = L⁻¹y, where G becomes the
identity. That preconditions conjugate gradients, and removes a factors² product from each step.
"""

import itertools

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.models.cholesky import add_scaled_row, eliminate_rows, factorize_gram
from evenhand.models.row_groups import GROUP_SIZE, add_scaled_group, compute_group_dots
from evenhand.models.simd import (
    LANES,
    allocate_aligned,
    broadcast,
    load,
    multiply_add,
    pad_length,
    store,
    sum_lanes,
)
from evenhand.models.tiles import add_upper_gram, multiply_triangular
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_inline, jit_noalloc, make_slices, map_in_threads

_GRAM_ROWS = 1024
_TASK_ENTRIES = 1 << 16
_TASK_PRODUCTS = 1 << 24
_ROW_COST = 8  # The fixed overhead of a row, in entries.
_MIN_SQUARED_RESIDUAL = 1e-30  # float32 cannot reduce a smaller one.


def compute_gram(factors: Floats) -> Floats:
    """Compute factorsᵀ factors deterministically: fixed blocks are summed in order, in float64."""
    width = factors.shape[1]

    def accumulate_rows(rows: Floats) -> Floats:
        gram, padded_width = np.zeros((width, width)), pad_length(width)
        for block in make_slices(len(rows), _GRAM_ROWS):
            padded = rows[block]
            if width < padded_width:
                padded = np.pad(padded, ((0, 0), (0, padded_width - width)))
            buffer = allocate_aligned(padded_width, padded_width)
            add_upper_gram(np.ascontiguousarray(padded, np.float32), buffer)
            gram += buffer[:width, :width]
        return gram

    task_rows = max(_GRAM_ROWS, _TASK_PRODUCTS // width**2, len(factors) // 16)
    tasks = [factors[block] for block in make_slices(len(factors), task_rows)]
    upper = sum(map_in_threads(accumulate_rows, tasks), np.zeros((width, width)))
    return np.where(np.tri(width, dtype=bool), upper.T, upper)


def update_factors(
    factors: Floats,
    fixed: Floats,
    matrix: InteractionMatrix,
    alpha: float,
    ridge: float,
    steps: int,
) -> None:
    """Apply `steps` conjugate-gradient steps to each row of `factors`, in place.

    `factors` and `fixed` are float32, zero-padded to a multiple of `LANES` columns.
    """
    width = factors.shape[1]
    lower, inverse = factorize_gram(compute_gram(fixed), ridge)
    whiten, to_basis, from_basis = triangles = allocate_aligned(3, width, width)
    triangles[:] = inverse.T, lower, inverse
    whitened = allocate_aligned(*fixed.shape)
    map_in_threads(
        lambda block: multiply_triangular(fixed[block], whiten, True, whitened[block]),
        make_slices(len(fixed), max(_GRAM_ROWS, _TASK_PRODUCTS // width**2)),
    )

    def update_block(block: slice) -> None:
        rows = allocate_aligned(*factors[block].shape)
        multiply_triangular(factors[block], to_basis, False, rows)
        indptr = matrix.indptr[block.start : block.stop + 1]
        capacity = int(np.diff(indptr).max()) + LANES
        work, entries = allocate_aligned(4, width), allocate_aligned(3, capacity)
        scratch = work, np.zeros(capacity, np.intp), entries
        _run_conjugate_gradient(
            rows, whitened, indptr, matrix.indices, matrix.values, alpha, steps, *scratch
        )
        multiply_triangular(rows, from_basis, False, factors[block])

    map_in_threads(update_block, _make_balanced_slices(matrix.indptr, _TASK_ENTRIES))


def _make_balanced_slices(indptr: Ints, size: int) -> list[slice]:
    """Partition the rows into slices of about `size` entries each."""
    cost = indptr + _ROW_COST * np.arange(len(indptr))
    boundaries = np.searchsorted(cost, np.arange(0, cost[-1], size)).tolist()
    return [slice(*bounds) for bounds in itertools.pairwise(sorted({*boundaries, len(indptr) - 1}))]


# Row indices of the scratch matrices `work` and `entries`.
_SOLUTION, _RESIDUAL, _DIRECTION, _PRODUCT = range(4)
_WEIGHTS, _NEGATED_VALUES, _ZEROS = range(3)


@jit_noalloc
def _run_conjugate_gradient(
    rows: Floats,
    fixed: Floats,
    indptr: Ints,
    columns: Ints,
    values: Floats,
    alpha: float,
    steps: int,
    work: Floats,
    row_columns: Ints,
    entries: Floats,
) -> None:
    width = rows.shape[1]
    zero = broadcast(0)
    for row in range(len(rows)):
        start, count = np.uintp(indptr[row]), indptr[row + 1] - indptr[row]
        for index in range(np.uintp(count)):
            row_columns[index] = columns[start + index]
            entries[_WEIGHTS, index] = np.float32(alpha) * abs(values[start + index])
            entries[_NEGATED_VALUES, index] = -values[start + index]
        # The last group is padded with stale columns, whose terms these zeros cancel.
        store(entries, _WEIGHTS, count, zero)
        store(entries, _NEGATED_VALUES, count, zero)
        # Step 0 computes the residual, as a unit step from the origin along the current solution.
        for offset in range(0, width, LANES):
            store(work, _SOLUTION, offset, zero)
            store(work, _RESIDUAL, offset, zero)
            store(work, _DIRECTION, offset, load(rows, row, offset))
        squared_norm = np.float32(0)
        for step in range(steps + 1):
            curvature = _apply_operator(fixed, row_columns, entries, count, step, steps, work)
            if step and not curvature > 0:
                break
            step_size = squared_norm / curvature if step else np.float32(1)
            squares = zero
            for offset in range(0, width, LANES):
                solution, residual = load(work, _SOLUTION, offset), load(work, _RESIDUAL, offset)
                direction, product = load(work, _DIRECTION, offset), load(work, _PRODUCT, offset)
                solution = multiply_add(broadcast(step_size), direction, solution)
                residual = multiply_add(broadcast(-step_size), product, residual)
                store(work, _SOLUTION, offset, solution)
                store(work, _RESIDUAL, offset, residual)
                squares = multiply_add(residual, residual, squares)
            beta = sum_lanes(squares) / squared_norm if step else np.float32(0)
            squared_norm = sum_lanes(squares)
            if squared_norm < _MIN_SQUARED_RESIDUAL:
                break
            for offset in range(0, width, LANES):
                direction, residual = load(work, _DIRECTION, offset), load(work, _RESIDUAL, offset)
                store(work, _DIRECTION, offset, multiply_add(broadcast(beta), direction, residual))
        for offset in range(0, width, LANES):
            store(rows, row, offset, load(work, _SOLUTION, offset))


@jit_inline
def _apply_operator(
    fixed: Floats,
    columns: Ints,
    entries: Floats,
    count: int,
    step: int,
    steps: int,
    work: Floats,
) -> np.float32:
    """Set the product row to (I + Σ w y yᵀ) direction, minus Σ (1 + w) r y at step 0.

    Return direction · product, except at step 0. The last step needs only that, and no product.
    """
    one, curvature = broadcast(1), broadcast(0)
    for offset in range(0, fixed.shape[1], LANES):
        direction = load(work, _DIRECTION, offset)
        store(work, _PRODUCT, offset, direction)
        curvature = multiply_add(direction, direction, curvature)
    shift_row = _ZEROS if step else _NEGATED_VALUES
    group_count = (count + GROUP_SIZE - 1) // GROUP_SIZE
    for group in range(group_count):
        # Odd steps run backward, so that they start with the entries that are still cached.
        first = GROUP_SIZE * (group_count - 1 - group if step % 2 else group)
        dots = compute_group_dots(fixed, columns, first, work, _DIRECTION)
        shifts = load(entries, shift_row, first)
        errors = multiply_add(one, dots, shifts)
        scales = multiply_add(load(entries, _WEIGHTS, first), errors, shifts)
        curvature = multiply_add(scales, dots, curvature)
        if step < steps:
            add_scaled_group(fixed, columns, first, work, _PRODUCT, scales)
    return sum_lanes(curvature)


def solve_row(whitened: Floats, values: Floats, alpha: float) -> Floats:
    """Solve for one row's x' exactly, in float64, from the y' of its entries."""
    size = whitened.shape[1]
    weights = alpha * np.abs(values)
    weighted = np.column_stack([whitened * weights[:, None], (1 + weights) * values])
    solution = np.empty(size)
    _solve_normal_equations(np.eye(size, size + 1), whitened, weighted, np.zeros(size), solution)
    return solution


@jit_noalloc
def _solve_normal_equations(
    system: Floats, whitened: Floats, weighted: Floats, zeros: Floats, out: Floats
) -> None:
    size = len(system)
    for entry in range(len(whitened)):
        for row in range(size):
            add_scaled_row(system, row, whitened[entry, row], weighted, entry, row)
    eliminate_rows(system, zeros)
    for row in range(size - 1, -1, -1):
        remainder = system[row, size]
        for column in range(row + 1, size):
            remainder -= system[row, column] * out[column]
        out[row] = remainder / system[row, row]
