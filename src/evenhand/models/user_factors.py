"""Trained user factors, with a fold-in for guests and for users whose history has changed."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.data.overlay import OverlayMatrix
from evenhand.models.base import Scorer
from evenhand.utils.arrays import Floats, Ints


@dataclass(frozen=True)
class UserFactors:
    """`fold_in` maps rows with `item_count` columns to factors, each independent of the others."""

    trained: Floats
    fold_in: Callable[[InteractionMatrix], Floats]
    item_count: int
    histories: OverlayMatrix | None = None

    def compute_rows(self, matrix: InteractionMatrix, users: Ints) -> Floats:
        """Return the factors for the arguments of `Scorer.score_items`."""
        is_folded = users < 0
        if self.histories is not None:
            is_folded |= self.histories.find_changed_rows(users)
        factors = self.trained.take(users, 0, mode="clip")
        if len(rows := is_folded.nonzero()[0]):
            factors[rows] = self.fold_in(matrix.select_rows(rows))
        return factors

    def to_array(self) -> Floats:
        """Return the current factors of every user."""
        if self.histories is None:
            return self.trained
        users = np.arange(len(self.histories))
        matrix = self.histories.filter_entries(self.histories.indices < self.item_count)
        return self.compute_rows(replace(matrix, item_count=self.item_count), users)

    def select_users(self, users: Ints) -> UserFactors:
        """Return the factors of only these user indices."""
        return replace(self, trained=self.to_array()[users], histories=None)


class FactorScorer(Scorer):
    """A scorer whose only state about users is their factors."""

    _user_factors: UserFactors

    def update_histories(self, histories: OverlayMatrix) -> Scorer:
        return self._with_factors(replace(self._user_factors, histories=histories))

    def select_users(self, users: Ints, histories: InteractionMatrix) -> Scorer:
        return self._with_factors(self._user_factors.select_users(users))

    def _with_factors(self, factors: UserFactors) -> Scorer:
        scorer = copy.copy(self)
        scorer._user_factors = factors
        return scorer
