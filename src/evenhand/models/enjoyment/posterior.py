"""Gaussian posteriors of one side's factors, given the other side's.

A factor vector is one SIMD vector: 31 latent factors and, last, a bias.
"""

from typing import NamedTuple

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.models.simd import (
    LANES,
    allocate_aligned,
    broadcast,
    load,
    multiply_add,
    store,
    sum_lanes,
)
from evenhand.models.sparse import Csr, get_csr_arrays
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_kernel, jit_noalloc


class Regressors(NamedTuple):
    """The fixed side of the model, as the design of a linear regression."""

    means: Floats  # columns × LANES, with 1 in place of the bias
    variances: Floats  # with 0 in place of the bias's
    biases: Floats


class Posteriors(NamedTuple):
    """The solved side of the model."""

    means: Floats  # rows × LANES
    variances: Floats
    residuals: Floats  # for each entry
    uncertainties: Floats  # each row's expected squared error beyond its residuals
    last_covariance: Floats  # of the last row


def build_regressors(means: Floats, variances: Floats) -> Regressors:
    """Convert one side's posteriors to the design of the other side's regressions."""
    regressors = Regressors(means.copy(), variances.copy(), means[:, -1].copy())
    regressors.means[:, -1], regressors.variances[:, -1] = 1, 0
    return regressors


def solve_posteriors(
    matrix: InteractionMatrix,
    regressors: Regressors,
    prior_means: Floats,
    prior_precision: Floats,
    noise_variance: float,
) -> Posteriors:
    """Solve each row's Bayesian linear regression. Rows are bitwise independent."""
    posteriors = Posteriors(
        np.array(prior_means, np.float32),
        np.empty((len(matrix), LANES), np.float32),
        np.empty(len(matrix.values), np.float32),
        np.empty(len(matrix), np.float32),
        allocate_aligned(LANES, LANES),
    )
    penalty = (prior_precision * noise_variance).astype(np.float32)
    _solve_rows(get_csr_arrays(matrix), regressors, penalty, np.float32(noise_variance), posteriors)
    return posteriors


@jit_noalloc
def _invert_in_place(system: Floats, factors: Floats) -> None:
    """Run Gauss-Jordan elimination, which needs no pivoting on a positive definite matrix."""
    for pivot in range(LANES):
        reciprocal = np.float32(1) / system[pivot, pivot]
        system[pivot, pivot] = 1
        pivot_row = multiply_add(broadcast(reciprocal), load(system, pivot, 0), broadcast(0))
        # A separate loop, because a vector load stalls directly after a scalar store to its row.
        for row in range(LANES):
            factors[row], system[row, pivot] = -system[row, pivot], 0
        for row in range(LANES):
            factor = broadcast(factors[row])
            store(system, row, 0, multiply_add(factor, pivot_row, load(system, row, 0)))
        store(system, pivot, 0, pivot_row)


@jit_noalloc
def _add_outer_products(design: Floats, columns: Ints, system: Floats) -> None:
    """Add the outer products of `design[columns]`, four for each load and store of `system`."""
    unrolled_count = len(columns) // 4 * 4
    for entry in range(0, unrolled_count, 4):
        a, b = int(np.uint32(columns[entry])), int(np.uint32(columns[entry + 1]))
        c, d = int(np.uint32(columns[entry + 2])), int(np.uint32(columns[entry + 3]))
        va, vb, vc, vd = (
            load(design, a, 0),
            load(design, b, 0),
            load(design, c, 0),
            load(design, d, 0),
        )
        for lane in range(LANES):
            sums = multiply_add(broadcast(design[a, lane]), va, load(system, lane, 0))
            sums = multiply_add(broadcast(design[b, lane]), vb, sums)
            sums = multiply_add(broadcast(design[c, lane]), vc, sums)
            store(system, lane, 0, multiply_add(broadcast(design[d, lane]), vd, sums))
    for column in columns[unrolled_count:]:
        vector = load(design, column, 0)
        for lane in range(LANES):
            weight = broadcast(design[column, lane])
            store(system, lane, 0, multiply_add(weight, vector, load(system, lane, 0)))


@jit_kernel
def _solve_rows(
    csr: Csr, regressors: Regressors, penalty: Floats, noise_variance: np.float32, out: Posteriors
) -> None:
    """`out.means` holds the prior means on entry."""
    (indptr, columns, values), (design, design_variances, biases) = csr, regressors
    means, variances, residuals, uncertainties, system = out
    vectors = np.empty((3, LANES), np.float32)
    for row in range(len(means)):
        target, variance_sum = broadcast(0), broadcast(0)
        for lane in range(LANES):
            store(system, lane, 0, load(penalty, lane, 0))
            target = multiply_add(broadcast(means[row, lane]), load(penalty, lane, 0), target)
        for entry in range(indptr[row], indptr[row + 1]):
            column = int(columns[entry])
            vector = load(design, column, 0)
            target = multiply_add(broadcast(values[entry] - biases[column]), vector, target)
            variance_sum = multiply_add(
                broadcast(1), load(design_variances, column, 0), variance_sum
            )
        _add_outer_products(design, columns[indptr[row] : indptr[row + 1]], system)
        store(vectors, 0, 0, target)
        store(vectors, 1, 0, variance_sum)
        for lane in range(LANES):
            system[lane, lane] += vectors[1, lane]
        _invert_in_place(system, vectors[2])

        mean, shrinkage = broadcast(0), broadcast(0)
        for lane in range(LANES):
            inverse_row = load(system, lane, 0)
            mean = multiply_add(broadcast(vectors[0, lane]), inverse_row, mean)
            shrinkage = multiply_add(load(penalty, lane, 0), inverse_row, shrinkage)
            store(
                system, lane, 0, multiply_add(broadcast(noise_variance), inverse_row, broadcast(0))
            )
        store(means, row, 0, mean)
        uncertainty = noise_variance * (LANES - sum_lanes(shrinkage))
        for lane in range(LANES):
            variances[row, lane] = system[lane, lane]
            uncertainty += means[row, lane] * means[row, lane] * vectors[1, lane]
        uncertainties[row] = uncertainty
        for entry in range(indptr[row], indptr[row + 1]):
            column = int(columns[entry])
            fitted = sum_lanes(multiply_add(mean, load(design, column, 0), broadcast(0)))
            residuals[entry] = values[entry] - biases[column] - fitted
