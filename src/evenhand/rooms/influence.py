"""Whose taste a room's recorded sessions have followed."""

from evenhand.api.influence import estimate_group_influence
from evenhand.models.influence import MIN_CHOICE_COUNT
from evenhand.rooms import limits
from evenhand.rooms.catalog import Catalog
from evenhand.rooms.inputs import build_model_input
from evenhand.rooms.state import load_state
from evenhand.rooms.transactions import RoomTransaction
from evenhand.rooms.views import InfluenceView


def describe_influence(transaction: RoomTransaction, catalog: Catalog | None) -> InfluenceView:
    """Name the leader among all members, present or away, if the evidence is sufficient."""
    no_claim, state = InfluenceView(leader=None, summary=None), load_state(transaction, catalog)
    members = state.members
    choice_count = sum(len(session.chosen) for session in state.ledger.evenings)
    if catalog is None or state.is_poll or len(members) < 2 or choice_count < MIN_CHOICE_COUNT:
        return no_claim
    if len(members) * len(catalog.recommender.items) > limits.MAX_CELL_COUNT:
        return no_claim
    inputs = build_model_input(transaction, state, catalog, members, uses_choices=False)
    assert inputs.model is not None
    report = estimate_group_influence(inputs.model.recommender.source, inputs.source, inputs.chosen)
    if (index := report.posterior.find_leader()) is None:
        return no_claim
    summary = f"So far, the evenings have followed {members[index].name}'s taste the most."
    return InfluenceView(leader=members[index].id, summary=summary)
