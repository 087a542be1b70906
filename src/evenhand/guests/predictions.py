"""Predicted ratings for members and guests, and the questions to ask a newcomer."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from evenhand.catalog.lookup import ItemLookup
from evenhand.guests.scoring import build_group_history
from evenhand.models.enjoyment.questions import select_questions
from evenhand.pipeline.options import UnknownPolicy
from evenhand.pipeline.sources import ModelSource, require_enjoyment
from evenhand.utils.arrays import Ints
from evenhand.utils.errors import EvenhandError, format_problems, format_value
from evenhand.utils.validation import to_id_list

MAX_QUESTION_COUNT = 100
_MAX_PAIR_COUNT = 50_000_000
_INTEREST_WEIGHT = 0.25


def _resolve_items(lookup: ItemLookup, items: Iterable[object]) -> Ints:
    found = lookup.resolve_items(to_id_list(items))
    if found.errors:
        raise EvenhandError(format_problems(found.errors))
    return found.indices


def predict_pairs(
    model: ModelSource,
    members: Iterable[object] | None,
    items: Iterable[object],
    guests: Mapping[Any, Any] | None,
    unknown: UnknownPolicy = "error",
) -> tuple[pl.DataFrame, list[str]]:
    """Return the rows of `Recommender.predict`, and the notes about the guests."""
    enjoyment = require_enjoyment(model, "predict")
    group = build_group_history(model, members, guests, include_summaries=False, unknown=unknown)
    indices = _resolve_items(model.lookup, items)
    member_count, item_count = len(group.members), len(indices)
    if not 0 < member_count * item_count <= _MAX_PAIR_COUNT:
        raise EvenhandError(
            f"predict takes 1 to {_MAX_PAIR_COUNT:,} pairs of member and item, got "
            f"{member_count:,} members × {item_count:,} items."
        )
    known_users = model.get_known_users(group.user_indices)
    predictions = enjoyment.predict_items(group.interactions, indices, known_users)
    frame = pl.DataFrame(
        {
            "member": group.members.get_id_series(np.repeat(np.arange(member_count), item_count)),
            "item": model.lookup.items.get_id_series(np.tile(indices, member_count)),
        }
    )
    columns = {
        name: pl.lit(None if values is None else pl.Series(values.ravel())).cast(pl.Float64)
        for name, values in predictions._asdict().items()
    }
    unrated_notes = [
        f"{format_value(group.members.ids[row])} has no ratings that the model can use, and gets "
        "the predictions for an average user."
        for row in np.flatnonzero(group.interactions.row_lengths == 0).tolist()
    ]
    return frame.with_columns(**columns), group.notes + unrated_notes


def choose_questions(
    model: ModelSource, ratings: object, count: int, skipped: Iterable[object]
) -> pl.DataFrame:
    """Return the rows of `Recommender.choose_questions`."""
    enjoyment, lookup = require_enjoyment(model, "choose_questions"), model.lookup
    if not isinstance(count, int | np.integer) or not 0 < count <= MAX_QUESTION_COUNT:
        raise EvenhandError(
            f"count must be an integer from 1 to {MAX_QUESTION_COUNT}, got {format_value(count)}."
        )
    group = build_group_history(model, (), {"newcomer": {} if ratings is None else ratings})
    familiarity = np.exp(enjoyment.features.by_item[0])
    if model.probability:  # Interest alone would leave out what they know and dislike.
        interest = model.scorer.score_items(group.interactions, group.user_indices)[0]
        familiarity = familiarity ** (1 - _INTEREST_WEIGHT) * interest**_INTEREST_WEIGHT
    familiarity[group.seen.indices] = familiarity[_resolve_items(lookup, skipped)] = 0
    indices = select_questions(enjoyment.features, group.interactions, familiarity, count)
    titles = pl.Series(values=[lookup.titles[index] for index in indices.tolist()], dtype=pl.String)
    return pl.DataFrame({"item": lookup.items.get_id_series(indices), "title": titles})
