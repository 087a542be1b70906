"""Converts a request for predictions, influence or questions to a `Task`."""

from evenhand.api.influence import estimate_group_influence
from evenhand.api.recommender import Recommender
from evenhand.guests.choices import resolve_group
from evenhand.guests.predictions import predict_pairs
from evenhand.guests.scoring import score_group
from evenhand.service import limits, privacy
from evenhand.service.executors import THREAD_COST_THRESHOLD, Task
from evenhand.service.group_requests import resolve_requested_group
from evenhand.service.list_tasks import (
    COST_PER_CELL,
    COST_PER_MEMBER,
    COST_PER_SEARCH,
    JsonObject,
    count_title_searches,
)
from evenhand.service.schemas import InfluenceRequest, PredictRequest, QuestionsRequest
from evenhand.utils.errors import EvenhandError, format_value


def create_predict_task(body: PredictRequest, recommender: Recommender) -> Task:
    """Check the limits, and return the task that predicts each pair of member and item."""
    guests = body.guests or {}
    members = set(map(str, body.members or ())).union(guests)
    pair_count = len(members) * len(body.items)
    limits.check_matrix_size(len(members), len(recommender.items))
    subject, remedy = "Members × requested items", "Send fewer, or use the library"
    limits.check_limit(pair_count, limits.MAX_PREDICTION_COUNT, subject, remedy)
    limits.check_repeated_id_length(len(body.items) * sum(map(len, members)), "send fewer items")
    cost = THREAD_COST_THRESHOLD + len(members) * COST_PER_MEMBER + pair_count * COST_PER_CELL
    search_count = count_title_searches(guests.values(), recommender.items)
    search_count += count_title_searches([body.items], recommender.items)

    def compute_response() -> JsonObject:
        privacy.check_users_exist(body.members or (), recommender.users, body.unknown)
        frame, notes = predict_pairs(
            recommender.source, body.members, body.items, guests, body.unknown
        )
        return {"predictions": frame.to_dicts(), "notes": notes}

    return Task(cost + search_count * COST_PER_SEARCH, compute_response, recommender.fingerprint)


def create_influence_task(body: InfluenceRequest, recommender: Recommender) -> Task:
    """Check the limits, and return the task that estimates each member's influence."""
    group, guests = resolve_requested_group(body, recommender), body.guests or {}
    if body.group is not None and not body.explain:
        raise EvenhandError(
            f"The influence in the group {format_value(body.group)} shows stored users' data. "
            'Set "explain": true.'
        )
    member_count, item_count = len(group.user_ids.union(guests)), len(recommender.items)
    limits.check_matrix_size(member_count, item_count)
    cost = THREAD_COST_THRESHOLD + group.check_influence_cost(member_count, item_count)
    search_count = count_title_searches([*guests.values(), body.choices or ()], recommender.items)

    def compute_response() -> JsonObject:
        privacy.check_users_exist(body.members or (), recommender.users, body.unknown)
        source = recommender.source
        request = resolve_group(source, body.members, body.group, body.choices)
        scores = score_group(source, request.members, guests, body.unknown)
        return estimate_group_influence(source, scores, request.chosen).to_dict()

    return Task(cost + search_count * COST_PER_SEARCH, compute_response, recommender.fingerprint)


def create_questions_task(body: QuestionsRequest, recommender: Recommender) -> Task:
    """Return the task that calls `choose_questions`. It reads no stored user's history."""
    ratings, skipped = body.ratings or {}, body.skipped or []

    def compute_response() -> JsonObject:
        frame = recommender.choose_questions(ratings, body.count, skipped=skipped)
        return {"items": frame.rename({"item": "id"}).to_dicts()}

    search_count = count_title_searches([ratings, skipped], recommender.items)
    cost = THREAD_COST_THRESHOLD + search_count * COST_PER_SEARCH
    return Task(cost, compute_response, recommender.fingerprint)
