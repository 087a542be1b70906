"""Cold start: converting guests' input to interaction rows that a model can score."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from evenhand.catalog.lookup import ItemLookup, build_rows
from evenhand.data.ids import IdMap, format_id
from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.guests.guest import Guest
from evenhand.guests.matching import Match, match_export
from evenhand.guests.values import build_range_error, find_out_of_range
from evenhand.readers.exports.loading import read_export
from evenhand.utils.arrays import Bools, Ints
from evenhand.utils.errors import EvenhandError, format_count, format_list, format_value
from evenhand.utils.validation import to_id_list


class FoldInResult(NamedTuple):
    """A group's interactions, including its guests'."""

    interactions: InteractionMatrix
    changed_rows: list[int]  # the rows with new ratings
    seen: Bools  # members × items, beyond the interactions
    watchlists: Bools
    disliked: Bools  # members × items, beyond the interactions: likely matches with a low rating
    notes: list[str]


def resolve_guest(source: Any, lookup: ItemLookup, scale: RatingScale) -> Guest | Match:
    """Return a guest's input as a `Guest` or, if it is an export, as its `Match`."""
    if isinstance(source, Guest):
        return source
    if isinstance(source, Mapping):
        return Guest(source)
    if "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].Series):
        source = source.rename("value").rename_axis("item").reset_index()
    return source if isinstance(source, Match) else match_export(read_export(source), lookup, scale)


def _describe_unknown_items(
    name: object, verb: str, references: list[object], indices: Ints
) -> list[str]:
    if not (unknown := [references[row] for row in np.flatnonzero(indices < 0)]):
        return []
    return [
        f"The model does not know {format_count(len(unknown), 'item')} that {format_value(name)} "
        f"{verb}: {format_list(unknown)}."
    ]


def _parse_rating(value: Any) -> float:
    try:
        return np.nan if value is None else float(value)
    except TypeError, ValueError, OverflowError:
        return np.inf


def _parse_ratings(
    name: object, ratings: Mapping[Any, Any], indices: Ints, scale: RatingScale
) -> list[tuple[int, float]]:
    """Return the (item index, value) pairs that have a known item and a usable value."""
    values = np.array([_parse_rating(value) for value in ratings.values()], np.float64)
    for row in np.flatnonzero(find_out_of_range(values, scale))[:1].tolist():
        item, value = list(ratings.items())[row]
        raise build_range_error(format_value(name), item, value, scale)
    is_usable = (indices >= 0) & (values > 0 if scale.kind == "plays" else ~np.isnan(values))
    return list(zip(indices[is_usable].tolist(), values[is_usable].tolist(), strict=True))


def _find_likely_ratings(
    references: list[object], ratings: list[Any], indices: Ints, lookup: ItemLookup
) -> dict[int, Any]:
    """Map each likely match's item index to the rating of its unmatched title."""
    if not (unmatched := np.flatnonzero(indices < 0).tolist()):
        return {}
    likely = lookup.find_likely_items(build_rows([format_id(references[row]) for row in unmatched]))
    return {item: ratings[unmatched[row]] for row in sorted(likely) for item in likely[row]}


def fold_in_guests(
    guests: Mapping[Any, Any],
    group: IdMap,
    interactions: InteractionMatrix,
    lookup: ItemLookup,
    scale: RatingScale,
    include_summaries: bool = True,
) -> FoldInResult:
    """Add the guests to `interactions`, whose rows are the known, first members of `group`."""
    IdMap.from_unique_ids(guests, "guest")
    rows: list[dict[int, float]] = [{} for _ in range(len(group))]
    seen, watchlists, disliked = np.zeros((3, len(group), interactions.item_count), np.bool_)
    changed_rows, notes = [], list[str]()
    for name, guest_input in guests.items():
        row, source = group.find_index(name), resolve_guest(guest_input, lookup, scale)
        if isinstance(source, Match):  # Its first note is the summary, and the rest are warnings.
            notes += source.notes if include_summaries else source.notes[1:]
        guest = source.guest if isinstance(source, Match) else source
        if not isinstance(guest.ratings, Mapping):
            raise EvenhandError(
                f"The ratings of {format_value(name)} must be given as {{item: rating}}, got "
                f"{type(guest.ratings).__name__}."
            )
        IdMap.from_unique_ids(guest.ratings, "item")
        history = interactions.get_row_dict(row) if row < len(interactions) else {}
        fields = {"rated": guest.ratings, "has seen": guest.seen, "wants": guest.wanted}
        references = {verb: to_id_list(items) for verb, items in fields.items()}
        indices = {verb: lookup.find_indices(items) for verb, items in references.items()}
        for verb, items in references.items():
            notes += _describe_unknown_items(name, verb, items, indices[verb])
        rated_items, seen_items, watchlist_items = indices.values()
        if pairs := _parse_ratings(name, guest.ratings, rated_items, scale):
            for item, value in pairs:  # A rating replaces the old one, and plays add up.
                history[item] = value + history.get(item, 0) * (scale.kind == "plays")
            rows[row] = history
            changed_rows.append(row)
        seen[row, seen_items[seen_items >= 0]] = True
        watchlists[row, watchlist_items[watchlist_items >= 0]] = True
        # A likely match only filters the list. It never affects the model's scores.
        if isinstance(source, Match):
            likely = source.likely_ratings
        else:
            ratings = [*[None] * len(seen_items), *guest.ratings.values()]
            queries = references["has seen"] + references["rated"]
            query_indices = np.append(seen_items, rated_items)
            likely = _find_likely_ratings(queries, ratings, query_indices, lookup)
        for item in likely.keys() - history.keys():
            rating = np.float32(_parse_rating(likely[item]))
            seen[row, item] |= scale.kind != "plays" or rating != 0
            disliked[row, item] = scale.find_dislikes(np.array(rating))
    unchanged = interactions.filter_entries(~np.isin(interactions.row_indices, changed_rows))
    updated = InteractionMatrix.from_dicts(rows, interactions.item_count)
    return FoldInResult(
        updated.merge_entries(unchanged), changed_rows, seen, watchlists, disliked, notes
    )
