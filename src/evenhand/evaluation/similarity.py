"""On-demand Pearson correlation of user rows, with 0 for unrated items."""

from typing import NamedTuple

import numpy as np

from evenhand.data.groups import Groups
from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_fastmath, jit_noalloc


class UserVectors(NamedTuple):
    """CSR user rows. corr(u, v) = (u·v) × both `inverse_norms` − both `scaled_means` multiplied.

    A row with zero variance has an inverse norm of 0, and so a correlation of 0 with every row.
    """

    indptr: Ints
    indices: Ints
    values: Floats
    inverse_norms: Floats
    scaled_means: Floats
    item_count: int


def build_user_vectors(matrix: InteractionMatrix, scale: RatingScale) -> UserVectors:
    """Build the user vectors, with play counts log-scaled as in training."""
    values, moments = scale.transform_values(matrix.values), np.zeros((2, len(matrix)))
    rows = UserVectors(
        matrix.indptr, matrix.indices, values, moments[0], moments[1], matrix.item_count
    )
    _compute_moments(rows)
    return rows


@jit_fastmath
def _compute_moments(rows: UserVectors) -> None:
    for user in range(len(rows.inverse_norms)):
        total = squares = 0.0
        for value in rows.values[rows.indptr[user] : rows.indptr[user + 1]]:
            total += value
            squares += np.float64(value) * value
        centered_squares = squares - total * total / rows.item_count
        if centered_squares > 1e-12 * squares:
            rows.inverse_norms[user] = 1 / np.sqrt(centered_squares)
            rows.scaled_means[user] = total / np.sqrt(centered_squares * rows.item_count)


@jit_noalloc
def add_row(rows: UserVectors, user: int, factor: float, dense: Floats) -> None:
    """Add `factor` times the row of `user` to `dense`."""
    for entry in range(rows.indptr[user], rows.indptr[user + 1]):
        dense[rows.indices[entry]] += factor * rows.values[entry]


@jit_noalloc
def clear_row(rows: UserVectors, user: int, dense: Floats) -> None:
    """Zero `dense` at the items of `user`."""
    for entry in range(rows.indptr[user], rows.indptr[user + 1]):
        dense[rows.indices[entry]] = 0


@jit_fastmath
def compute_dot_product(rows: UserVectors, user: int, dense: Floats) -> float:
    """Return the dot product of `dense` and the normalized row of `user`."""
    start, stop = rows.indptr[user], rows.indptr[user + 1]
    items, values = rows.indices[start:stop], rows.values[start:stop]
    total = 0.0
    for entry in range(len(items)):
        total += dense[np.uint32(items[entry])] * values[entry]
    return total * rows.inverse_norms[user]  # type: ignore[no-any-return]


def compute_mean_similarities(rows: UserVectors, groups: Groups) -> Floats:
    """Return each group's mean pairwise correlation, which is NaN for a singleton."""
    means = np.empty(groups.group_count)
    _fill_mean_similarities(rows, groups.members, groups.indptr, np.zeros(rows.item_count), means)
    return means


@jit_noalloc
def _fill_mean_similarities(
    rows: UserVectors, members: Ints, indptr: Ints, row_sum: Floats, means: Floats
) -> None:
    for group in range(len(means)):
        users = members[indptr[group] : indptr[group + 1]]
        total = mean_sum = 0.0
        for user in users:
            total += compute_dot_product(rows, user, row_sum) - rows.scaled_means[user] * mean_sum
            add_row(rows, user, rows.inverse_norms[user], row_sum)
            mean_sum += rows.scaled_means[user]
        for user in users:
            clear_row(rows, user, row_sum)
        means[group] = total / (len(users) * (len(users) - 1) / 2)
