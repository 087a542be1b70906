"""`Recommender.update` and `remove_users`: a changed model without a refit."""

import contextlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand.api.new_items import absorb_interactions, add_items
from evenhand.api.storage import get_group_arrays
from evenhand.api.stored_groups import add_choices, read_group_rows, resolve_choices, set_rosters
from evenhand.catalog.loading import read_catalog
from evenhand.catalog.stray_rows import drop_stray_rows
from evenhand.data.ids import Id, IdMap
from evenhand.data.interaction_matrix import InteractionMatrix, gather_segments, make_indptr
from evenhand.data.overlay import OverlayMatrix, append_ids
from evenhand.data.revision import compute_checksum, hash_ids
from evenhand.data.tables.table import FileSource
from evenhand.guests.values import find_out_of_range
from evenhand.models.base import add_prefix
from evenhand.models.content.audience import build_audiences
from evenhand.models.content.scorer import ColdStartScorer
from evenhand.models.enjoyment.cold_items import set_cold_items
from evenhand.readers.duplicates import merge_duplicates
from evenhand.readers.new_interactions import NewInteractions, read_new_interactions
from evenhand.utils.arrays import Bools, Ints
from evenhand.utils.errors import EvenhandError, format_count, format_list, format_value
from evenhand.utils.fingerprints import compute_fingerprint
from evenhand.utils.validation import to_id_list

if TYPE_CHECKING:
    from evenhand.api.recommender import Recommender

_MAX_PLAY_BATCH_COUNT = 10_000
_REPEAT_NOTE = (
    "These plays were applied before, so they were skipped. If they are new, give each row its "
    "time, or set --allow-repeat (allow_repeat=True)."
)
_REPEATED_CHOICES_NOTE = (
    "These choices were applied before, so they were skipped. If the groups chose the same items "
    "again, set --allow-repeat (allow_repeat=True)."
)


class _Changes(NamedTuple):
    """The new rows of the users whose history changes."""

    users: Ints
    rows: InteractionMatrix
    is_new: Bools  # for each entry of `rows`, whether its pair was absent before
    entry_count: int
    checksum: int


def update_recommender(
    recommender: Recommender,
    interactions: object,
    items: object,
    *,
    groups: object = None,
    choices: object = None,
    allow_repeat: bool = False,
    feedback_cursor: tuple[str, int] | None = None,
    selectors: Mapping[str, str | int] | None = None,
) -> Recommender:
    """Implement `Recommender.update`. `selectors` maps a role, such as user, to its column."""
    result, notes = _start_revision(recommender), list[str]()
    if items is not None:
        catalog = read_catalog(items)
        if isinstance(items, FileSource):  # Feedback's rows must not depend on their batching.
            catalog, notes = drop_stray_rows(catalog, result.items)
        result = _add_items(result, catalog) if len(catalog) else result
    if interactions is not None:
        rows = read_new_interactions(interactions, result.scale, find_out_of_range, selectors or {})
        notes += rows.notes
        if result.scale.kind == "ratings" or allow_repeat:
            result = _add_interactions(result, rows, notes)
        elif _is_repeated(result, rows):
            notes.append(_REPEAT_NOTE)
        else:
            batches = (*result.revision.play_batches, _compute_batch_checksum(rows))
            revision = replace(result.revision, play_batches=batches[-_MAX_PLAY_BATCH_COUNT:])
            result = _add_interactions(replace(result, revision=revision), rows, notes)
    if groups is not None or choices is not None:
        result = _update_groups(result, groups, choices, allow_repeat, notes)
    if feedback_cursor is not None:
        cursors = {**result.revision.feedback_cursors, **_parse_cursor(feedback_cursor)}
        result = replace(result, revision=replace(result.revision, feedback_cursors=cursors))
    result = _finish_revision(result, notes)
    if result.items is recommender.items and result.catalogue is recommender.catalogue:
        vars(result)["lookup"] = recommender.lookup  # Keeps the title indexes that it has built.
    return result


def _update_groups(
    recommender: Recommender, groups: object, choices: object, allow_repeat: bool, notes: list[str]
) -> Recommender:
    """Apply the rosters and the choices, and append any warning to `notes`."""
    result, (roster_rows, choice_rows) = recommender, read_group_rows(groups, choices)
    batches = result.revision.play_batches
    if roster_rows is not None:
        result = set_rosters(result, roster_rows, notes)
    if choice_rows is not None:
        result, counts = resolve_choices(result, choice_rows, notes)
        stored = result.source.require_groups()
        checksum, total_checksum = (
            _compute_choice_checksum(stored.groups, matrix) for matrix in (counts, stored.choices)
        )
        if checksum in (*batches, total_checksum) and not allow_repeat:
            notes.append(_REPEATED_CHOICES_NOTE)
        else:
            result = add_choices(result, counts)
            batches = (*batches, checksum)[-_MAX_PLAY_BATCH_COUNT:]
    if result is recommender:
        return recommender
    revision = replace(result.revision, checksum=0, play_batches=batches)
    return replace(result, revision=revision, origin=None)


def _compute_choice_checksum(groups: IdMap, counts: InteractionMatrix) -> int:
    rows = np.flatnonzero(counts.row_lengths)
    hashes = np.repeat(hash_ids(groups.get_ids(rows)), counts.row_lengths[rows])
    return compute_checksum(hashes, counts.indices, counts.values)


def _parse_cursor(cursor: object) -> dict[str, int]:
    match cursor:
        case [str(database_id), int(sequence)]:
            return {database_id: sequence}
    raise EvenhandError(
        f"feedback_cursor must be (database id, sequence number), got {format_value(cursor)}."
    )


def _start_revision(recommender: Recommender) -> Recommender:
    """Drop the notes of the previous update, and record the fitted model on the first."""
    revision = recommender.revision
    return replace(
        recommender,
        notes=recommender.notes[: len(recommender.notes) - len(revision.notes)],
        revision=replace(
            revision, fitted_count=revision.fitted_count or recommender.histories.entry_count
        ),
        origin=recommender.origin or recommender,
    )


def _finish_revision(recommender: Recommender, notes: list[str]) -> Recommender:
    revision = recommender.revision
    if revision.is_refit_due:
        notes = [
            *notes,
            f"A refit is due: {format_count(revision.changed_count, 'interaction')} changed since "
            f"the model was fitted on {revision.fitted_count:,}. Run fit on all the data.",
        ]
    revision = replace(revision, notes=tuple(notes))
    return replace(recommender, notes=(*recommender.notes, *notes), revision=revision)


def _compute_batch_checksum(rows: NewInteractions) -> int:
    columns = [hash_ids(ids)[codes] for ids, codes in (rows.users, rows.items)]
    return compute_checksum(*columns, rows.values, *([] if rows.times is None else [rows.times]))


def _is_repeated(recommender: Recommender, rows: NewInteractions) -> bool:
    """Return whether `rows` are an earlier batch of plays, or all the plays of the model."""
    histories = recommender.histories
    if _compute_batch_checksum(rows) in recommender.revision.play_batches:
        return True
    if len(rows.values) < histories.entry_count:
        return False
    users = recommender.users.find_indices(rows.users.ids)[rows.users.codes]
    items = recommender.items.find_indices(rows.items.ids)[rows.items.codes]
    pairs = users * histories.item_count + items
    pairs, values, _, _ = merge_duplicates(pairs.clip(0), rows.values, None, "plays")
    is_known = min(users.min(), items.min()) >= 0
    is_equal = np.array_equal(pairs, histories.encode_pairs())
    return bool(is_known and is_equal and np.array_equal(values, histories.values))


def _compute_catalog_checksum(recommender: Recommender, ids: pl.Series) -> int:
    """Return the checksum of the non-null catalog cells of `ids`, other than the id itself."""
    if recommender.catalogue is None:
        return 0
    indices = recommender.items.find_indices(ids)
    rows = recommender.catalogue[indices[indices >= 0]]
    cells = rows.unpivot(index="id", variable_name="column", value_name="cell").drop_nulls()
    return compute_checksum(*map(hash_ids, cells))


def _add_items(recommender: Recommender, catalog: pl.DataFrame) -> Recommender:
    result, ids = add_items(recommender, catalog), catalog["id"]
    new_ids = [item for item in ids if item not in recommender.items]
    checksum = compute_checksum(hash_ids(new_ids)) + _compute_catalog_checksum(result, ids)
    checksum -= _compute_catalog_checksum(recommender, ids)
    if not checksum:
        return recommender
    return replace(result, revision=result.revision.add_changes(0, checksum))


def _append_unknown(id_map: IdMap, ids: list[Id]) -> tuple[Ints, list[Id]]:
    """Return the index of each of `ids` once the unknown ones are appended, and those ids."""
    indices = id_map.find_indices(ids)
    unknown = np.flatnonzero(indices < 0)
    indices[unknown] = len(id_map) + np.arange(len(unknown))
    return indices, [ids[index] for index in unknown]


def _add_interactions(
    recommender: Recommender, rows: NewInteractions, notes: list[str]
) -> Recommender:
    """Apply `rows`, and append any warning to `notes`."""
    item_indices, new_items = _append_unknown(recommender.items, rows.items.ids)
    if new_items:
        recommender = _add_items(recommender, pl.DataFrame({"id": list(map(str, new_items))}))
    if new_items and recommender.catalogue is not None:
        notes.append(
            f"Added {format_count(len(new_items), 'item')} with no catalogue row: "
            f"{format_list(new_items)}. Check the ids, or give the rows with --items (items=)."
        )
    user_indices, new_users = _append_unknown(recommender.users, rows.users.ids)
    changes = _compute_changes(recommender, rows, user_indices, item_indices)
    if not changes.entry_count:
        return recommender
    histories = recommender.histories
    if not isinstance(histories, OverlayMatrix):
        histories = OverlayMatrix(histories, recommender.scale.liked)
    histories = histories.with_rows(changes.users, changes.rows)
    recommender = replace(
        recommender,
        scorer=recommender.scorer.update_histories(histories),
        users=append_ids(recommender.users, new_users),
        histories=histories,
        revision=recommender.revision.add_changes(changes.entry_count, changes.checksum),
    )
    return absorb_interactions(recommender, changes.rows, changes.is_new)


def _compute_changes(
    recommender: Recommender, rows: NewInteractions, users: Ints, items: Ints
) -> _Changes:
    """Merge `rows` into the histories. `users` and `items` are the indices of its distinct ids."""
    histories, kind = recommender.histories, recommender.scale.kind
    item_count = histories.item_count
    pairs = rows.users.codes.astype(np.int64) * item_count + items[rows.items.codes]
    pairs, values, _, _ = merge_duplicates(pairs, rows.values, rows.times, kind)

    known = np.flatnonzero(users < len(histories))
    old = histories.select_rows(users[known])
    old_pairs = known[old.row_indices] * item_count + old.indices
    slots = np.searchsorted(old_pairs, pairs)
    is_replaced = np.append(old_pairs, -1)[slots] == pairs
    old_values = np.where(is_replaced, np.append(old.values, np.float32(0))[slots], np.float32(0))
    values = values + old_values if kind == "plays" else values
    is_changed = ~is_replaced | (values != old_values)

    item_hashes = np.zeros(item_count, np.uint64)
    item_hashes[items] = hash_ids(rows.items.ids)
    hashes = hash_ids(rows.users.ids)[pairs // item_count], item_hashes[pairs % item_count]
    replaced = (column[is_replaced] for column in (*hashes, old_values))
    checksum = compute_checksum(*hashes, values) - compute_checksum(*replaced)

    merged_values = old.values.copy()
    merged_values[slots[is_replaced]] = values[is_replaced]
    merged_values = np.insert(merged_values, slots[~is_replaced], values[~is_replaced])
    merged_pairs = np.insert(old_pairs, slots[~is_replaced], pairs[~is_replaced])
    codes, indices = np.divmod(merged_pairs, item_count)
    indptr = make_indptr(np.bincount(codes, minlength=len(users)))
    merged = InteractionMatrix(indptr, indices.astype(np.int32), merged_values, item_count)
    changed = np.unique(pairs[is_changed] // item_count)
    is_new = np.insert(np.zeros(len(old_pairs), np.bool_), slots[~is_replaced], True)
    is_new = is_new[gather_segments(indptr, changed)[1]]
    changed_count = int(is_changed.sum())
    return _Changes(users[changed], merged.select_rows(changed), is_new, changed_count, checksum)


def remove_users(recommender: Recommender, ids: Iterable[object]) -> Recommender:
    """Implement `Recommender.remove_users`."""
    removed = recommender.users.require_indices(
        to_id_list(ids), "user", "No user was removed. Check the id."
    )
    if not len(removed):
        return recommender
    kept = np.setdiff1d(np.arange(len(recommender.users)), removed)
    histories = recommender.histories.select_rows(kept)
    if not histories.entry_count:
        raise EvenhandError(
            "Removing these users would leave no interactions. Delete the model file instead."
        )
    result, stored = _start_revision(recommender), recommender.group_choices
    stored = stored and stored.select_users(kept)
    stored = stored if stored and len(stored.groups) else None
    removed_count = recommender.histories.entry_count - histories.entry_count
    changed_count = result.revision.changed_count + removed_count
    result = replace(
        result,
        scorer=recommender.scorer.select_users(kept, histories),
        users=IdMap(recommender.users.get_id_series(kept)),
        histories=histories,
        group_choices=stored,
        choice_weights=result.choice_weights if stored and stored.choice_count else None,
        notes=_redact_notes(result.notes, recommender.users.get_ids(removed)),
        revision=replace(result.revision, changed_count=changed_count, checksum=0),
        origin=None,
    )
    return _finish_revision(
        _rebuild_audiences(result, recommender.histories.select_rows(removed)), []
    )


def _rebuild_audiences(recommender: Recommender, removed: InteractionMatrix) -> Recommender:
    """Recompute what cold items learned from users. With one user, that is their history."""
    scorer, enjoyment, histories = recommender.scorer, recommender.enjoyment, recommender.histories
    if not isinstance(scorer, ColdStartScorer) or (removed.indices < scorer.warm_count).all():
        return recommender
    cold = np.arange(scorer.warm_count, histories.item_count)
    audiences = build_audiences(scorer.audiences.counts[:, : scorer.warm_count])
    scorer = replace(scorer, audiences=audiences.add_items(len(cold)))
    if enjoyment is not None:
        vectors = None if scorer.vectors is None else scorer.vectors.select_rows(cold)
        enjoyment = set_cold_items(enjoyment, histories.item_count, cold, vectors)
    recommender = replace(recommender, scorer=scorer, enjoyment=enjoyment)
    return absorb_interactions(recommender, histories, np.ones(histories.entry_count, np.bool_))


def _redact_notes(notes: tuple[str, ...], ids: Iterable[object]) -> tuple[str, ...]:
    """Drop each note that may name one of `ids`, in any case, escaped or truncated."""
    forms = {form for value in ids for form in (str(value), format_value(value))}
    alternatives = "|".join(map(re.escape, forms))
    pattern = re.compile(rf"(?<![^\W_])(?:{alternatives})(?![^\W_])", re.IGNORECASE)
    return tuple(note for note in notes if not pattern.search(note))


def hash_contents(recommender: Recommender) -> str:
    """Hash the ids, histories, catalog and parameters. An external model's are not included."""
    histories, catalog = recommender.histories, recommender.catalogue
    parameters: dict[str, NDArray[Any]] = {}
    with contextlib.suppress(EvenhandError):  # The scorer is not serializable.
        parameters |= add_prefix("model", recommender.scorer.get_arrays())
    if recommender.enjoyment is not None:
        parameters |= add_prefix("enjoyment", recommender.enjoyment.get_arrays())
    parameters |= get_group_arrays(recommender)
    names, scale = sorted(parameters), recommender.scale
    ids = [id_map.series.to_list() for id_map in (recommender.users, recommender.items)]
    if recommender.group_choices is not None:
        ids.append(recommender.group_choices.groups.series.to_list())
    cells = None if catalog is None else catalog.to_dict(as_series=False)
    arrays = histories.indptr, histories.indices, histories.values
    thresholds = scale.kind, scale.liked, scale.disliked
    return compute_fingerprint(
        (thresholds, ids, cells, names), *arrays, *(parameters[name] for name in names)
    )
