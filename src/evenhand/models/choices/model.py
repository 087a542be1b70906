"""`ChoiceModel`, which adjusts members' scores by what groups have chosen."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.models.base import Scorer
from evenhand.models.choices.features import (
    ChoiceGraph,
    GroupQuery,
    average_tastes,
    compute_choice_tastes,
    compute_features,
    compute_tastes,
)
from evenhand.models.choices.graph import Relation
from evenhand.models.choices.weights import ChoiceWeights
from evenhand.utils.arrays import Floats, Ints

__all__ = ["ChoiceModel", "ChoiceWeights"]

_MAX_LOGIT_GAP = 40


@dataclass(frozen=True, eq=False)
class ChoiceModel:
    """Learned weights bound to the current scorer and groups. Build a new one after an update.

    `ChoiceModel(scorer, scale)` is the prior, with no stored groups.
    """

    scorer: Scorer
    scale: RatingScale
    rosters: InteractionMatrix | None = None  # groups × users
    choices: InteractionMatrix | None = None  # groups × items; a value is the times chosen
    weights: ChoiceWeights = field(default_factory=ChoiceWeights)

    @cached_property
    def _graph(self) -> ChoiceGraph | None:
        if self.rosters is None or self.choices is None:
            return None
        return ChoiceGraph(Relation(self.rosters), Relation(self.choices))

    def adjust_scores(
        self,
        member_scores: Floats,
        member_histories: InteractionMatrix,
        user_indices: Ints,
        chosen: Ints,
        group_index: int = -1,
        choice_taste: Floats | None = None,
    ) -> Floats:
        """Return new members × items scores: what the group would choose if it followed each.

        The scores are in [0, 1]. Given probabilities, the best new item keeps the members' best
        mean probability, so the scale is preserved.

        Args:
            member_scores: The scorer's rows for the members, before any seen item is masked.
            member_histories: The members' interactions.
            user_indices: Each member's user index, or -1 for a guest.
            chosen: The group's earlier choices. An item index occurs once for each time chosen.
            group_index: The group's row in `rosters`, or -1 for a group that is not stored.
            choice_taste: The group's row of `compute_choice_tastes`, if a batch has computed it.
        """
        tastes = compute_tastes(member_scores, self.scorer.gives_probabilities)
        taste, item_count = average_tastes(tastes, member_histories), tastes.shape[1]
        if choice_taste is None:
            choice_taste = compute_choice_tastes(self.scorer, self.scale, [chosen], item_count)[0]
        history_length = member_histories.entry_count / len(tastes)
        query = GroupQuery(taste, choice_taste, history_length, user_indices, chosen, group_index)
        slope = self.weights.taste_slope
        # A slope above 1 would favour the mean taste over each member's, so it is divided out.
        logits = self.weights.compute_logits(compute_features(self._graph, query)) / max(1, slope)
        is_new = np.bincount(member_histories.indices, minlength=item_count) < len(tastes)
        is_new[chosen] = self.weights.allows_repeats
        is_new |= not is_new.any()
        gaps = (logits - logits[is_new].max()).clip(-_MAX_LOGIT_GAP, _MAX_LOGIT_GAP)
        rows = (tastes / taste) ** min(1, max(0, slope)) * (np.exp(gaps) * taste[is_new].max())
        is_eligible = is_new & ~member_histories.to_mask()
        scale_limit = rows.max(where=is_eligible, initial=1)
        return np.asarray(np.minimum(rows / scale_limit, 1), np.float32)
