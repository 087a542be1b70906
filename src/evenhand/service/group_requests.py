"""The members, choices and cost of a request that may name a stored group."""

from typing import NamedTuple

from evenhand.api.recommender import Recommender
from evenhand.service import limits
from evenhand.service.costs import estimate_influence_steps
from evenhand.service.schemas import InfluenceRequest, RecommendRequest
from evenhand.utils.errors import EvenhandError, format_value


class RequestedGroup(NamedTuple):
    """The ids of a request's stored users, and the number of the group's choices."""

    user_ids: set[str]
    choice_count: int

    def check_influence_cost(self, member_count: int, item_count: int) -> int:
        """Return the cost of the influence estimate, and reject one above MAX_COST."""
        cost = estimate_influence_steps(member_count, item_count, self.choice_count)
        subject, remedy = "The step count of influence", "Send fewer members, or use the library"
        limits.check_limit(cost, limits.MAX_COST, subject, remedy)
        return cost


def resolve_requested_group(
    body: RecommendRequest | InfluenceRequest, recommender: Recommender
) -> RequestedGroup:
    """Look up `body.group`. The library's error would suggest another group's name."""
    user_ids, choice_count = set(map(str, body.members or ())), len(body.choices or ())
    if body.group is None:
        return RequestedGroup(user_ids, choice_count)
    stored = recommender.group_choices
    if stored is None or (index := stored.groups.find_index(body.group)) < 0:
        raise EvenhandError(
            f"Unknown group: {format_value(body.group)}. Check the name, or send members."
        )
    roster = recommender.users.get_ids(stored.get_members(index))
    choice_count += len(stored.get_chosen_items(index))
    return RequestedGroup(user_ids or set(map(str, roster)), choice_count)
