"""The liked items that drive a recommended item's score."""

from typing import NamedTuple

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.models import Scorer
from evenhand.models.enjoyment.model import EnjoymentModel
from evenhand.models.enjoyment.user_states import KnownUsers
from evenhand.models.sparse import compute_preferences
from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.jit import jit_noalloc

_MAX_REASON_COUNT = 3
_MIN_CONTRIBUTION_SHARE = 0.1  # of all that the member's likes add to the score
_MIN_REASON_SIMILARITY = 0.5  # the cosine of two items' embeddings
_PAIRS_PER_BLOCK = 80  # of a member and a target


@jit_noalloc
def _select_top_contributors(
    affinities: Floats,
    sources: Ints,
    preference_weights: Floats,
    indptr: Ints,
    targets: Ints,
    is_requested: Bools,
    reasons: Ints,
) -> None:
    """Fill `reasons` for each requested pair. `sources` begins at `indptr[0]`."""
    for row in range(len(is_requested)):
        for slot in range(len(targets)):
            first = second = third = total = 0.0
            item_1 = item_2 = item_3 = -1
            for entry in range(indptr[row] - indptr[0], indptr[row + 1] - indptr[0]):
                if not is_requested[row, slot]:
                    break
                if sources[entry] == targets[slot]:
                    continue
                contribution = affinities[entry, slot] * preference_weights[entry]
                total += max(0.0, contribution)
                if contribution > third:
                    third, item_3 = contribution, sources[entry]
                    if third > second:
                        second, third, item_2, item_3 = third, second, item_3, item_2
                    if second > first:
                        first, second, item_1, item_2 = second, first, item_2, item_1
            threshold = _MIN_CONTRIBUTION_SHARE * total
            reasons[row, slot, 0] = item_1 if first >= threshold else -1
            reasons[row, slot, 1] = item_2 if second >= threshold else -1
            reasons[row, slot, 2] = item_3 if third >= threshold else -1


class Explainer(NamedTuple):
    """A group's interactions, a row for each member, and the model that scored them."""

    scorer: Scorer
    interactions: InteractionMatrix
    scale: RatingScale
    enjoyment: EnjoymentModel | None
    is_widely_liked: Bools  # for each item
    known_users: KnownUsers | None = None

    def select_rows(self, rows: Ints) -> Explainer:
        """Return the explainer of the members at the indices `rows`."""
        known = self.known_users
        return self._replace(
            interactions=self.interactions.select_rows(rows),
            known_users=known and known._replace(indices=known.indices[rows]),
        )

    def find_reasons(self, targets: Ints, is_requested: Bools) -> Ints:
        """Return members × targets × reasons: liked items, strongest first, padded with -1."""
        interactions = self.interactions
        liked = self.scale.find_likes(interactions.values).nonzero()[0]
        items, indptr = interactions.indices.take(liked), liked.searchsorted(interactions.indptr)
        preference_weights = compute_preferences(interactions, self.scale).values.take(liked)
        reasons = np.empty((*is_requested.shape, _MAX_REASON_COUNT), np.int64)
        block_size = max(1, _PAIRS_PER_BLOCK // len(targets))
        for first in range(0, len(is_requested), block_size):
            rows = slice(first, first + block_size)
            block_indptr = indptr[first : first + block_size + 1]
            entries = slice(block_indptr[0], block_indptr[-1])
            affinities = self.scorer.compute_affinities(items[entries], targets)
            if affinities is None:
                return np.full_like(reasons, -1)
            _select_top_contributors(
                np.ascontiguousarray(affinities, np.float32),
                items[entries],
                preference_weights[entries],
                block_indptr,
                targets,
                is_requested[rows],
                reasons[rows],
            )
        if self.enjoyment is None:
            return reasons
        # Any popular item lifts every other a little, so a reason must be of the target's kind.
        embeddings = self.enjoyment.features.factorization.item_embeddings
        similarities = np.einsum("mtrd,td->mtr", embeddings[reasons], embeddings[targets])
        is_dropped = (reasons < 0) | (similarities < _MIN_REASON_SIMILARITY)
        order = is_dropped.argsort(axis=2, kind="stable")
        return np.take_along_axis(np.where(is_dropped, -1, reasons), order, axis=2)
