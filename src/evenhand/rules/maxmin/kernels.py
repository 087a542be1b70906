"""Kernels shared by branch and bound and tabu search.

`table` has a row for each candidate: the members' scores, then the two tie-breaking terms.
`sorted_scores` has a row for each member: +inf, the list's scores in descending order, then -inf.
"""

import numpy as np

from evenhand.rules.engine.aggregation import Constraints
from evenhand.rules.maxmin.instance import Instance
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_noalloc
from evenhand.utils.ranking import get_tie_threshold


def build_candidate_table(instance: Instance, columns: Ints) -> Floats:
    """Return the `table` of `columns`."""
    table = np.empty((len(columns), len(instance.scores) + 2))
    for member, scores in enumerate(instance.scores):
        table[:, member] = scores[columns]
    table[:, -2], table[:, -1] = table[:, :-2].sum(axis=1), -columns
    return table


def build_sorted_scores(instance: Instance, columns: Ints) -> Floats:
    """Return the `sorted_scores` of the pins and `columns`."""
    scores = instance.get_list_scores(columns)
    padded = np.full((len(scores), len(instance.weights) + 2), -np.inf)
    padded[:, 0], padded[:, 1 : scores.shape[1] + 1] = np.inf, -np.sort(-scores, axis=1)
    return padded


@jit_noalloc
def insert_scores(sorted_scores: Floats, scores: Floats, count: int) -> None:
    """Insert one item's `scores` into a list of `count` items."""
    for member in range(len(sorted_scores)):
        index = count + 1
        while sorted_scores[member, index - 1] < scores[member]:
            sorted_scores[member, index] = sorted_scores[member, index - 1]
            index -= 1
        sorted_scores[member, index] = scores[member]


@jit_noalloc
def remove_scores(sorted_scores: Floats, scores: Floats, count: int) -> None:
    """Remove one item's `scores` from a list of `count` items."""
    for member in range(len(sorted_scores)):
        for index in range(1, count + 1):
            if sorted_scores[member, index] <= scores[member]:
                sorted_scores[member, index] = sorted_scores[member, index + 1]


@jit_noalloc
def consume_capacity(caps: Constraints, item: int, amount: int) -> bool:
    """Subtract `amount` from the capacities of `item`'s labels. Return whether all are >= 0."""
    fits = True
    if len(caps.capacities):
        for entry in range(caps.label_indptr[item], caps.label_indptr[item + 1]):
            caps.capacities[caps.labels[entry]] -= amount
            fits &= caps.capacities[caps.labels[entry]] >= 0
    return fits


@jit_noalloc
def sort_objective_key(key: Floats, members: Ints) -> int:
    """Insertion-sort the satisfactions in `key`, and `members` with them. Return the step count.

    The next key, filled in this member order, is nearly sorted and starts with its lowest values.
    """
    steps = len(members)
    for start in range(1, len(members)):
        value, member, index = key[start + 1], members[start], start
        while index and key[index] > value:
            key[index + 1], members[index] = key[index], members[index - 1]
            index -= 1
        key[index + 1], members[index] = value, member
        steps += start - index
    return 3 * steps


@jit_noalloc
def is_better_key(key: Floats, other: Floats) -> bool:
    """Return whether `key` is lexicographically greater than `other`, within the tie tolerance."""
    for index in range(len(key)):
        if other[index] < get_tie_threshold(key[index]):
            return True
        if key[index] < get_tie_threshold(other[index]):
            return False
    return False
