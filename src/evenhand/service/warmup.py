"""Small calls that load or compile every kernel, so that no request waits for one."""

import contextlib
from typing import Any

import numpy as np

from evenhand.api.recommender import Recommender
from evenhand.api.selection import select
from evenhand.guests.predictions import predict_pairs
from evenhand.pipeline.candidates import NoCandidatesError
from evenhand.rules import RULES, Rule
from evenhand.rules.consensus import Consensus
from evenhand.rules.maxmin.options import SATISFACTION_NAMES
from evenhand.utils.errors import EvenhandError
from evenhand.utils.kernels.dispatch import disable_interpreter

EXTRA_SETTINGS = {
    "maxmin": (
        *(f"satisfaction={name}" for name in SATISFACTION_NAMES),
        "satisfaction=least-misery,solver=paper",
        "satisfaction=most-pleasure,solver=paper",
        "floors=0.5",
    )
}
"""By rule, the settings that reach kernels which the options' choices do not."""


def warm_up_rules() -> None:
    """Run each rule with each choice of each option."""
    disable_interpreter()
    scores = np.random.default_rng(0).random((5, 40))
    # Too large for exhaustive search, so that the solver runs all of its heuristics.
    large_scores = np.random.default_rng(0).random((12, 400))
    select(large_scores, 4, "maxmin:work=1e7").to_dict()
    select(large_scores, 4, "borda")  # A short list of many items has a kernel of its own.
    select(scores, 4, "gfar", scale="minmax").to_dict()
    select(scores, 4, "gfar", scale="rank").to_dict()
    for rule in RULES:
        options = rule.list_options()
        settings = [f"{option.name}={choice}" for option in options for choice in option.choices]
        for setting in ("", *settings, *EXTRA_SETTINGS.get(rule.name, ())):
            select(scores, 4, f"{rule.name}:{setting}").to_dict()


def warm_up_list(recommender: Recommender, rule: Rule | None = None, **options: Any) -> None:
    """Build and explain a list for the model's first user."""
    disable_interpreter()
    members = recommender.users.ids[:1]
    try:
        recommender.recommend(members, rule=rule, **options).to_dict()
    except NoCandidatesError:  # The members have seen every item.
        options["seen"] = "allow"
        recommender.recommend(members, rule=rule, **options).to_dict()


def warm_up_model(recommender: Recommender) -> None:
    """Score a member, a guest and a group with choices, and build the indexes of ids and titles."""
    # These import SQLAlchemy, which would delay the child process that compiles a default list.
    from evenhand.feedback.replay import build_interaction_frame
    from evenhand.feedback.store import Interaction

    guest = {recommender.items.ids[0]: recommender.scale.high}
    members = recommender.users.ids[:1]
    guests = {f"not {members[0]}": guest}
    variants: list[dict[str, Any]] = [{}, {"guests": guests}, {"seen": "allow"}]
    for options in variants:
        warm_up_list(recommender, **options)
    with contextlib.suppress(EvenhandError):  # Some models cannot be updated.
        row = Interaction(
            f"not {members[0]}", str(recommender.items.ids[0]), recommender.scale.high
        )
        updated = recommender.update(build_interaction_frame([row]), allow_repeat=True)
        updated.recommend([*members, row.user_id], seen="allow").to_dict()
    choices = recommender.items.ids[:2]
    recommender.recommend(members, choices=choices, influence="predict", seen="allow").to_dict()
    if recommender.enjoyment is not None:
        for options in variants:
            warm_up_list(recommender, Consensus(), **options)
        warm_up_list(recommender, k=1)  # The weights of one item have another memory layout.
        predict_pairs(recommender.source, members, recommender.items.ids[:2], guests)
        recommender.choose_questions(guest)
    if (stored := recommender.group_choices) is not None:
        recommender.recommend(members, group=stored.groups.ids[0], seen="allow")
    recommender.source.precompute_user_states()
    recommender.lookup.search_titles("some title")
    recommender.lookup.resolve_items(["a title that needs suggestions"])
