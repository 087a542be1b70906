"""Greedy max-min selection: the paper's Algorithm 2, and the ordering of a selected set."""

import numpy as np

from evenhand.rules.maxmin.instance import (
    Instance,
    find_capped_columns,
    get_labels,
    get_tie_thresholds,
    restrict_caps,
)
from evenhand.utils.arrays import Floats, Ints


def _find_leximin_column(outcomes: Floats) -> int:
    """Return the first column that is leximin-optimal."""
    ranked, columns = np.sort(outcomes, axis=0), np.arange(outcomes.shape[1])
    while True:
        is_worse = ranked < get_tie_thresholds(ranked.max(axis=1, keepdims=True))
        if not is_worse.any():
            return int(columns[0])
        kept = ~is_worse[is_worse.any(axis=1).argmax()]
        ranked, columns = ranked[:, kept], columns[kept]


def _select_greedily(instance: Instance, columns: Ints | None, *, leximin: bool) -> Ints:
    """Repeatedly add the column that maximises the minimum satisfaction."""
    combine: np.ufunc = np.add
    identity = 0.0
    if instance.single_rank == 1:
        combine, identity = np.maximum, -np.inf
    elif instance.is_least_misery:
        combine, identity = np.minimum, np.inf
    scores = instance.scores if columns is None else instance.scores[:, columns]
    caps = restrict_caps(instance.caps, np.arange(scores.shape[1]) if columns is None else columns)
    current = combine.reduce(instance.pinned_scores, axis=1, initial=identity)
    is_closed, outcomes = np.zeros(scores.shape[1], np.bool_), np.empty_like(scores)
    selected: list[int] = []
    while len(selected) < instance.slot_count and not is_closed.all():
        minima = combine(current[:, None], scores, out=outcomes).min(axis=0)
        minima[is_closed] = -np.inf
        tied = np.flatnonzero(minima >= get_tie_thresholds(minima.max()))
        index = _find_leximin_column(outcomes[:, tied]) if leximin and len(tied) > 1 else 0
        column = int(tied[index])
        selected.append(column)
        current, is_closed[column] = outcomes[:, column].copy(), True
        if len(caps.capacities):
            caps.capacities[get_labels(caps, column)] -= 1
            is_closed |= find_capped_columns(caps, len(is_closed))
    return np.array(selected, np.int64)


def solve_most_pleasure(instance: Instance) -> Ints:
    """Return the selection of Algorithm 2."""
    return instance.ensure_complete(_select_greedily(instance, None, leximin=False))


def order_selection(instance: Instance, columns: Ints, *, leximin: bool) -> Ints:
    """Order `columns` greedily, so that each prefix is also fair."""
    columns = np.sort(columns)
    return columns[_select_greedily(instance, columns, leximin=leximin)]
