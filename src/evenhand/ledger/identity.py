"""Identifying a chosen item in another source, whose ids and spellings may differ."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from evenhand.catalog.external_ids import EXTERNAL_ID_FORMATS
from evenhand.catalog.lookup import ItemLookup
from evenhand.data.ids import Id, IdMap
from evenhand.readers.exports.rows import conform_to_schema
from evenhand.utils.arrays import Ints

if TYPE_CHECKING:
    from evenhand.ledger.schema import ChosenItem

_ATTRIBUTES = ("title", "other_title", "year", "creator", *EXTERNAL_ID_FORMATS)


def _is_numeric(item_id: Id) -> bool:
    return str(item_id).isdecimal()


def _are_ids_titles(lookup: ItemLookup) -> bool:
    """Whether ids name the items, as in a table of scores. Then `300` is a title, not a key."""
    if lookup.has_titles or (ids := lookup.items.series).dtype != pl.String:
        return False
    return bool(2 * ids.str.contains(r"^\d+$").sum() <= len(ids))


def describe_items(lookup: ItemLookup, indices: Ints) -> list[ChosenItem]:
    """Describe the items at `indices`, with the attributes that id and title do not state."""
    from evenhand.ledger.schema import MAX_TEXT_LENGTH, ChosenItem

    rows: list[dict[str, object]] = [{} for _ in indices]
    if lookup.catalog is not None:
        rows = lookup.item_rows[indices].select(_ATTRIBUTES).to_dicts()
    choices, ids = [], lookup.items.get_ids(indices)
    are_ids_titles = any(map(_is_numeric, ids)) and _are_ids_titles(lookup)
    for index, item_id, row in zip(indices.tolist(), ids, rows, strict=True):
        title = lookup.titles[index] if lookup.has_titles else None
        name = title or str(item_id)
        if row.get("title") == name:
            row["title"] = None
            row["year"] = None if name.endswith(f"({row['year']})") else row["year"]
        if not row.get("title") and _is_numeric(item_id) and are_ids_titles:
            row["title"] = name
        attributes = {key: str(value)[:MAX_TEXT_LENGTH] for key, value in row.items() if value}
        title = title and title[:MAX_TEXT_LENGTH]
        # Unvalidated: an id that is too long is an error only if it is recorded.
        choices.append(ChosenItem.model_construct(id=item_id, title=title, attributes=attributes))
    return choices


def _get_own_title(choice: ChosenItem) -> str | None:
    """The title that the item's source stated. Without one, its id may be a title or a key."""
    return choice.attributes.get("title") or choice.title


def _build_rows(choices: Sequence[ChosenItem]) -> pl.DataFrame:
    """The choices as the rows of an export, without ids."""
    rows = []
    for choice in choices:
        title = _get_own_title(choice) or (None if _is_numeric(choice.id) else str(choice.id))
        texts = map((choice.attributes | {"title": title}).get, _ATTRIBUTES)
        rows.append([text and text.encode(errors="replace").decode() for text in texts])
    frame = pl.DataFrame(rows, dict.fromkeys(_ATTRIBUTES, pl.String), orient="row")
    return conform_to_schema(frame.cast({"year": pl.Int64}, strict=False))


def _match_forward(rows: pl.DataFrame, lookup: ItemLookup) -> list[list[int]]:
    """For each row, the index of its item, or of all items that match it equally."""
    matches = lookup.match_rows(rows)
    return [
        [index] if index >= 0 else matches.ambiguous.get(row, [])
        for row, index in enumerate(matches.indices.tolist())
    ]


def _match_backward(rows: pl.DataFrame, lookup: ItemLookup) -> list[list[int]]:
    """For each row, the items that it has as an alternative title, as `Seven (a.k.a. Se7en)` has.

    A lookup indexes alternative titles for its own items only, so the rows become the items.
    """
    catalog = rows.select(_ATTRIBUTES).rename({"other_title": "originaltitle"}).cast(pl.String)
    ids = IdMap([f"#{row}" for row in range(len(rows))])
    indices = lookup.item_rows["year"].is_in(rows["year"].drop_nulls().implode()).arg_true()
    matched: list[list[int]] = [[] for _ in range(len(rows))]
    if len(indices):
        items = lookup.item_rows[indices].with_columns(id=pl.lit(None, pl.String))
        matches = ItemLookup(ids, catalog).match_rows(items)
        for index, row in zip(indices, matches.indices, strict=True):
            if row >= 0:
                matched[row].append(index)
    return matched


def _fold_text(titles: pl.Series) -> pl.Series:
    folded = titles.str.normalize("NFKD").str.to_lowercase()
    return folded.str.replace_all("[\\s\u0300-\u036f]", "")


def _match_by_description(choices: Sequence[ChosenItem], lookup: ItemLookup) -> list[list[int]]:
    """For each choice, the items that have its external ids, or its title, year and creator."""
    rows = _build_rows(choices)
    if lookup.catalog is None and not _are_ids_titles(lookup):
        return _match_forward(rows.with_columns(title=pl.lit(None, pl.String)), lookup)
    matched = _match_forward(rows, lookup)
    is_titled = [_get_own_title(choice) is not None for choice in choices]
    if unmatched := [row for row, indices in enumerate(matched) if is_titled[row] and not indices]:
        for row, indices in zip(unmatched, _match_backward(rows[unmatched], lookup), strict=True):
            matched[row] = indices
    if lookup.catalog is None:
        # Free-text options are not titles: `C++` is not `C#`, nor `Fri (7pm)` `Fri (9pm)`.
        items, texts = lookup.item_rows, _fold_text(rows["title"])
        for row, indices in enumerate(matched):
            if indices and not is_titled[row] and rows["year"][row] is None:
                matches = items[indices]
                is_same = (_fold_text(matches["title"]) == texts[row]) | matches[
                    "year"
                ].is_not_null()
                matched[row] = pl.Series(indices).filter(is_same).to_list()
    return matched


def _is_id_conclusive(choice: ChosenItem, item: ChosenItem) -> bool:
    """Whether an `item` with the id of `choice` is that item, without any matching."""
    recorded, current = choice.attributes, item.attributes
    if any(recorded[key] != current[key] for key in recorded.keys() & current.keys()):
        return False
    if choice.title and item.title:
        return choice.title == item.title
    # One side has no title to compare. A numeric title and a numeric key are unrelated.
    titles = {_get_own_title(choice), _get_own_title(item)}
    return not _is_numeric(choice.id) or None in titles or len(titles) == 1


def find_chosen_items(choices: Sequence[ChosenItem], lookup: ItemLookup) -> dict[int, ChosenItem]:
    """Map the index in `lookup` of each matching item to its entry in `choices`, in order.

    If several items match a choice equally, all are included, unless one of them has its id.
    """
    unique_choices = list(dict.fromkeys(choices))
    id_indices = lookup.items.find_indices(choice.id for choice in unique_choices)
    rows = np.flatnonzero(id_indices >= 0)
    matched = {
        row: [int(id_indices[row])]
        for row, item in zip(rows.tolist(), describe_items(lookup, id_indices[rows]), strict=True)
        if _is_id_conclusive(unique_choices[row], item)
    }
    if unmatched := [row for row in range(len(unique_choices)) if row not in matched]:
        matches = _match_by_description([unique_choices[row] for row in unmatched], lookup)
        for row, indices in zip(unmatched, matches, strict=True):
            matched[row] = [int(id_indices[row])] if id_indices[row] in indices else indices
    return {index: choice for row, choice in enumerate(unique_choices) for index in matched[row]}
