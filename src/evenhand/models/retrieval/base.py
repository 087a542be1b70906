"""The interface of estimators, and the compact rows that they expand to scores."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.models.base import Arrays, Scorer
from evenhand.models.sparse import compute_item_stats
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_noalloc

type FloatType = type[np.float32 | np.float64]


class CandidateRows(NamedTuple):
    """Each user's candidates. Any other column has the probability `tail_scale * prior`."""

    columns: Ints  # users × candidates; a column past the last is padding
    probabilities: Floats
    tail_scales: Floats

    def expand_scores(
        self, priors: Floats, out: Floats | None = None, rows: Ints | None = None
    ) -> Floats:
        """Return the dense probabilities of `rows`, or of all rows, in `out` or a new array."""
        rows = np.arange(len(self.columns)) if rows is None else rows
        scores = np.empty((len(rows), len(priors)), np.float32) if out is None else out
        _expand_rows(*self, rows, priors, scores)
        return scores


@jit_noalloc
def _expand_rows(
    columns: Ints,
    probabilities: Floats,
    tail_scales: Floats,
    rows: Ints,
    priors: Floats,
    out: Floats,
) -> None:
    for index in range(len(out)):
        user = rows[index]
        row, tail_scale = out[index], tail_scales[user]
        for column in range(len(row)):
            row[column] = tail_scale * priors[column]
        for slot in range(columns.shape[1]):
            if columns[user, slot] < len(row):
                row[columns[user, slot]] = probabilities[user, slot]


def compute_tail_scales(probability_sums: Floats, prior_sums: Floats) -> Floats:
    """Return the factors that give each user's priors the sum of their probabilities."""
    return np.minimum(probability_sums / np.maximum(prior_sums, 1e-30), 1).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Estimator(ABC):
    """Approximates the probabilities of `scorer`, whose users' rows are `histories`."""

    scorer: Scorer
    histories: InteractionMatrix
    scale: RatingScale

    def bind_model(self, scorer: Scorer, histories: InteractionMatrix) -> Estimator:
        """Return this estimator, or for a changed model a new one that has nothing cached."""
        if scorer is self.scorer and histories is self.histories:
            return self
        return type(self)(scorer, histories, self.scale)

    @cached_property
    def priors(self) -> Floats:
        """Each item's smoothed like count, as a fraction of the highest."""
        likes = compute_item_stats(self.histories, self.scale)[1] + 0.5
        return np.asarray(likes / likes.max(), np.float32)

    @property
    def items(self) -> Ints | None:
        """The ascending item indices of the estimates' columns, or None for all items."""
        return None

    @abstractmethod
    def estimate_scores(
        self, matrix: InteractionMatrix, users: Ints, dtype: FloatType = np.float32
    ) -> Floats:
        """Estimate `Scorer.score_items` at `items`, with NaN at the entries of `matrix`."""

    def get_arrays(self) -> Arrays:
        """Return the named arrays to store."""
        return {}
