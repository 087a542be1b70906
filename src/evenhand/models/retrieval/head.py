"""Candidates retrieved on demand, for a model with too many users to keep them."""

from functools import cached_property

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.models.base import Scorer
from evenhand.models.content.scorer import ColdStartScorer, restrict_to_warm
from evenhand.models.retrieval.base import Estimator, FloatType
from evenhand.models.retrieval.retriever import Retriever
from evenhand.models.sparse import ItemSubset
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import make_slices, map_in_threads

_CELLS_PER_TASK = 1_000_000


def get_warm_scorer(scorer: Scorer) -> Scorer:
    """Return the part of `scorer` that scores the items that had interactions at the fit."""
    return scorer.warm if isinstance(scorer, ColdStartScorer) else scorer


class HeadEstimator(Estimator):
    """Has a column for each item of the retriever's head, and for each cold item."""

    @cached_property
    def _retriever(self) -> Retriever:
        return Retriever(get_warm_scorer(self.scorer), self.priors)

    @cached_property
    def _scorer(self) -> Scorer:
        if not isinstance(self.scorer, ColdStartScorer):
            return self.scorer
        return self.scorer.select_warm_items(self._retriever.head)

    @cached_property
    def _subset(self) -> ItemSubset:
        retriever, item_count = self._retriever, self.histories.item_count
        cold_items = np.arange(retriever.item_count, item_count)
        return ItemSubset(np.append(retriever.head.items, cold_items), item_count)

    @property
    def items(self) -> Ints | None:
        return self._subset.items if self._subset.is_partial else None

    def estimate_scores(
        self, matrix: InteractionMatrix, users: Ints, dtype: FloatType = np.float32
    ) -> Floats:
        retriever, scorer, subset = self._retriever, self._scorer, self._subset
        scores = np.empty((len(matrix), len(subset)), np.float32)

        def fill_block(block: slice) -> None:
            rows = matrix.select_rows(np.arange(block.start, block.stop))
            warm_rows = restrict_to_warm(rows, retriever.item_count)
            candidates = retriever.score_candidates(warm_rows, users[block])
            if isinstance(scorer, ColdStartScorer):
                warm = candidates.expand_scores(retriever.head_priors)
                scorer.fill_scores(rows, warm, scores[block])
            else:
                candidates.expand_scores(retriever.head_priors, scores[block])
            subset.restrict_columns(rows).fill_dense(scores[block], np.nan)

        map_in_threads(fill_block, make_slices(len(matrix), max(8, _CELLS_PER_TASK // len(subset))))
        return scores.astype(dtype, copy=False)
