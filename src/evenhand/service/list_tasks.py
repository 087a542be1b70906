"""Converts a list request to a `Task`: the library call and its estimated cost."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any, cast

from evenhand.api.recommender import Recommender
from evenhand.api.selection import select
from evenhand.data.ids import IdMap
from evenhand.guests import Guest
from evenhand.ledger import Ledger
from evenhand.pipeline.options import parse_rule
from evenhand.pipeline.sources import resolve_rule
from evenhand.results.recommendation import Recommendation, build_redacted_dict
from evenhand.rules import Rule
from evenhand.service import limits, privacy
from evenhand.service.costs import (
    STEPS_PER_PREDICTION,
    estimate_choice_steps,
    estimate_steps,
    limit_work,
)
from evenhand.service.executors import THREAD_COST_THRESHOLD, Task
from evenhand.service.group_requests import resolve_requested_group
from evenhand.service.schemas import ListRequest, RecommendRequest, SelectRequest
from evenhand.utils.errors import EvenhandError, format_list, format_value

type ItemIds = IdMap | set[str]
type JsonObject = dict[str, Any]
type ListFunction = Callable[..., Recommendation]

# Costs in addition to the rule's. A cell is one member's entry for one listed item.
COST_PER_MEMBER = 100_000
COST_PER_CELL = 3_000
_COST_PER_CONDITION = 2_000_000
COST_PER_SEARCH = 20_000_000
_STEPS_PER_SIMILARITY = 200
_STEPS_PER_SKIPPED_SCORE = 5
_FORWARDED_KEYS = frozenset(
    {"weights", "scale", "exclude", "pool", "where", "vetoes", "caps", "pins", "ledger", "blanks"}
    | {
        "seen",
        "watchlist",
        "spacing",
        "variety",
        "seed",
        "unknown",
        "group",
        "choices",
        "influence",
    }
)
# Any other key may require a title lookup, which is too slow for the event loop.
_LOOKUP_FREE_KEYS = frozenset(
    {"scores", "members", "k", "rule", "weights", "scale", "blanks", "seen", "explain", "unknown"}
    | {"group"}
)


def _compute_response(
    body: ListRequest, make_list: ListFunction, rule: Rule | None, private_ids: set[str] | None
) -> JsonObject:
    options = {key: getattr(body, key) for key in body.model_fields_set & _FORWARDED_KEYS}
    if body.played:
        options["played"] = [entry.model_dump(exclude_none=True) for entry in body.played]
    result = make_list(k=body.k, rule=rule, **options)
    ledger = body.ledger
    if body.chose:
        ledger = (ledger or Ledger()).record(result, body.chose, date=body.date)
    response = result.to_dict() if private_ids is None else build_redacted_dict(result, private_ids)
    return response if ledger is None else response | {"ledger": ledger.to_dict()}


def _count_searches(body: ListRequest, items: ItemIds, guests: Iterable[Guest]) -> int:
    """Count title searches: one for each veto or guest's list that contains a non-id."""
    vetoes = [[veto] for member_vetoes in (body.vetoes or {}).values() for veto in member_vetoes]
    limits.check_limit(len(vetoes), limits.MAX_CONDITION_COUNT, "The veto count", "Use exclude")
    lists = [names for guest in guests for names in (guest.ratings, guest.seen, guest.wanted)]
    played = [entry.item for entry in body.played or ()]
    return count_title_searches([*vetoes, *lists, played], items)


def _estimate_skip_steps(body: ListRequest, item_count: int) -> int:
    """Check the size of the skipped items' similarity matrix, and return the cost of the skips."""
    skip_counts = [len(entry.skipped_by) for entry in body.played or () if entry.skipped_by]
    subject, remedy = "Skipped items × items", "Send only the latest skips"
    limits.check_limit(len(skip_counts) * item_count, limits.MAX_SCORE_COUNT, subject, remedy)
    steps = len(skip_counts) * _STEPS_PER_SIMILARITY + sum(skip_counts) * _STEPS_PER_SKIPPED_SCORE
    limits.check_limit(steps * item_count, limits.MAX_COST, "The step count of the skips", remedy)
    return steps * item_count


def count_title_searches(lists: Iterable[Iterable[object]], items: ItemIds) -> int:
    """Count the `lists` that contain a non-id, and reject more than MAX_SEARCH_COUNT."""
    count = sum(not all(str(name) in items for name in names) for names in lists)
    subject = "The number of vetoes and guests' lists that are not all ids"
    limits.check_limit(count, limits.MAX_SEARCH_COUNT, subject, "Name the items by their ids")
    return count


def _create_list_task(
    body: ListRequest,
    rule: Rule,
    members: Collection[str],
    items: ItemIds,
    make_list: ListFunction,
    guests: Iterable[Guest] = (),
    private_ids: set[str] | None = None,
) -> Task:
    k = min(body.k, len(items))
    limits.check_matrix_size(len(members), len(items))
    limits.check_repeated_id_length(k * sum(map(len, members)), "lower k")
    rule = limit_work(rule, limits.MAX_COST)
    cost = estimate_steps(rule, len(members), len(items), k)
    remedy = "Lower k or the rule's work, or use the library"
    limits.check_limit(cost, limits.MAX_COST, f"The step count of the rule {rule.name}", remedy)
    cost += len(members) * (COST_PER_MEMBER + k * COST_PER_CELL)
    if not body.model_fields_set <= _LOOKUP_FREE_KEYS:
        cost += THREAD_COST_THRESHOLD + _count_searches(body, items, guests) * COST_PER_SEARCH
        cost += len(body.where or ()) * _COST_PER_CONDITION
        cost += _estimate_skip_steps(body, len(items))
    explicit_rule = None if body.rule is None else rule
    return Task(cost, partial(_compute_response, body, make_list, explicit_rule, private_ids))


def create_select_task(body: SelectRequest) -> Task:
    """Check the limits, and return the task that calls `select`."""
    items = set().union(*body.scores.values())
    limits.check_item_count(len(items))
    rule = parse_rule("gfar" if body.rule is None else body.rule)
    return _create_list_task(body, rule, body.scores, items, partial(select, body.scores))


def _build_guests(body: RecommendRequest, stored_users: set[str]) -> dict[str, Guest]:
    ratings, seen, watchlists = body.guests or {}, body.has_seen or {}, body.wants or {}
    names = dict.fromkeys([*ratings, *seen, *watchlists])
    if unknown := sorted(names.keys() - ratings.keys() - stored_users):
        raise EvenhandError(
            f"{format_list(unknown)} is in has_seen or wants, but not in members or guests."
        )
    return {
        name: Guest(ratings.get(name, {}), seen.get(name, ()), watchlists.get(name, ()))
        for name in names
    }


def create_recommend_task(body: RecommendRequest, recommender: Recommender) -> Task:
    """Check the limits, and return the task that calls `recommend` and redacts its result."""
    group = resolve_requested_group(body, recommender)
    stored_users, item_count = group.user_ids, len(recommender.items)
    guests = _build_guests(body, stored_users) if body.guests or body.has_seen or body.wants else {}
    make_list = partial(recommender.recommend, body.members, guests=guests)
    explicit_rule = None if body.rule is None else parse_rule(body.rule)
    rule = resolve_rule(explicit_rule, recommender.source, body.k, body.ledger is not None)
    members = stored_users.union(guests)
    if body.unknown == "guest":
        stored_users = {member for member in stored_users if member in recommender.users}
    hides_group = body.group is not None and not body.explain
    is_redacted = hides_group or (bool(stored_users) and not body.explain)
    private_ids = stored_users if is_redacted else None
    task = _create_list_task(
        body, rule, members, recommender.items, make_list, guests.values(), private_ids
    )
    cost = task.cost
    if recommender.enjoyment is not None and (rule.uses_enjoyment or body.chose):
        cost += len(members) * item_count * STEPS_PER_PREDICTION
    if group.choice_count or recommender.choice_weights is not None:
        cost += estimate_choice_steps(len(members), item_count)
    if body.choices:
        cost += count_title_searches([body.choices], recommender.items) * COST_PER_SEARCH
    if body.influence:
        cost += group.check_influence_cost(len(members), item_count)
    hidden_ids = stored_users - guests.keys() if hides_group and not body.members else set()
    if hidden_ids and body.chose:
        raise EvenhandError(
            f"chose returns a ledger with the members of the group {format_value(body.group)}. "
            "Set explain, or send members."
        )

    def compute_redacted_response() -> JsonObject:
        privacy.check_users_exist(body.members or (), recommender.users, body.unknown)
        try:
            response = cast(JsonObject, task.compute_response())
        except EvenhandError as error:
            message = privacy.remove_member_suggestion(str(error))
            message = privacy.redact_group_error(message, hidden_ids)
            raise EvenhandError(privacy.redact_error(message) if is_redacted else message) from None
        response["notes"] = list(map(privacy.remove_member_suggestion, response["notes"]))
        if is_redacted:
            response["notes"] = privacy.redact_notes(response["notes"])
        return privacy.redact_group(response, hidden_ids) if hides_group else response

    return Task(cost, compute_redacted_response, recommender.fingerprint)
