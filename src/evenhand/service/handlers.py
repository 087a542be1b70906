"""Builds the responses of the routes that have a fixed cost."""

import dataclasses
import math
from typing import Any

import numpy as np

import evenhand
from evenhand.api.recommender import Recommender
from evenhand.catalog.conditions import find_column, parse_labels
from evenhand.data.tables.decoding import use_encoding
from evenhand.data.tables.table import Upload
from evenhand.guests.values import IDENTITY_COLUMNS
from evenhand.pipeline.sources import resolve_rule
from evenhand.readers.exports.loading import read_export
from evenhand.readers.scores.loading import read_scores
from evenhand.rooms.limits import LIMITS
from evenhand.rules import RULES
from evenhand.rules.history import supports_history
from evenhand.service import limits
from evenhand.service.schemas import RULE_NAMES, LedgerRequest

_MAX_GENRE_COUNT = 200


def _describe_model(recommender: Recommender) -> dict[str, Any]:
    lookup = recommender.lookup
    genres = [] if find_column(lookup, "genre") is None else parse_labels(lookup, "genre").names
    return {
        "name": recommender.model.name,
        "fingerprint": recommender.fingerprint,
        "is_refit_due": recommender.revision.is_refit_due,
        "users": len(recommender.users),
        "items": len(recommender.items),
        "groups": len(stored.groups) if (stored := recommender.group_choices) else 0,
        "has_titles": lookup.has_titles,
        "gives_probabilities": recommender.scorer.gives_probabilities,
        "predicts_enjoyment": recommender.enjoyment is not None,
        "default_rule": str(resolve_rule(None, recommender.source)),
        "scale": dataclasses.asdict(recommender.scale),
        "genres": sorted(genres) if len(genres) <= _MAX_GENRE_COUNT else [],
    }


def describe_service(recommender: Recommender | None) -> dict[str, Any]:
    """Return the version, the limits and the model's metadata."""
    return {
        "version": evenhand.__version__,
        "limits": {
            "body_bytes": limits.MAX_BODY_BYTES,
            "unpacked_bytes": limits.MAX_UNPACKED_BYTES,
            "members": limits.MAX_MEMBER_COUNT,
            "items": limits.MAX_ITEM_COUNT,
            "scores": limits.MAX_SCORE_COUNT,
            "k": limits.MAX_LIST_LENGTH,
            "predictions": limits.MAX_PREDICTION_COUNT,
            "feedback_rows": limits.MAX_FEEDBACK_ROW_COUNT,
            "played": limits.MAX_PLAYED_COUNT,
            "choices": limits.MAX_CHOICE_COUNT,
            "work": limits.MAX_COST,
        },
        "room_limits": LIMITS,
        "model": recommender and _describe_model(recommender),
    }


def list_rules() -> list[dict[str, Any]]:
    """Return the metadata and options of every registered rule."""
    keys = ("name", "summary", "weighted", "needs_probabilities", "needs_enjoyment")
    return [
        {key: getattr(rule, key) for key in keys}
        | {"source": rule.citation, "leans": supports_history(rule)}
        | {"options": [dataclasses.asdict(option) for option in rule.list_options()]}
        for rule in map(RULES.get, RULE_NAMES)
    ]


def search_items(recommender: Recommender, query: str, limit: int) -> list[dict[str, Any]]:
    """Return at most `limit` items that match `query`, best match first."""
    lookup = recommender.lookup
    return [lookup.describe_item(index) for index in lookup.search_titles(query, limit).tolist()]


def match_export(recommender: Recommender, file: Upload, encoding: str | None) -> dict[str, Any]:
    """Parse an export, and match its entries to the model's items."""
    with use_encoding(encoding) as encoding_notes:
        export = read_export(file)
    count, subject = export.rows.n_unique(IDENTITY_COLUMNS), f"The item count of {export.name}"
    limits.check_limit(count, limits.MAX_ITEM_COUNT, subject, "Send fewer, or use evenhand match")
    response = recommender.match(export).to_dict()
    return response | {"notes": list(dict.fromkeys([*response["notes"], *encoding_notes]))}


def parse_table(file: Upload, encoding: str | None, options: dict[str, Any]) -> dict[str, Any]:
    """Parse a table of scores. `options` are keyword arguments of `read_scores`."""
    with use_encoding(encoding) as encoding_notes:
        table = read_scores(file, **options)
    limits.check_item_count(len(table.items))
    limits.check_matrix_size(len(table.members), len(table.items))
    members, items = (list(map(str, id_map.ids)) for id_map in (table.members, table.items))
    counts = np.count_nonzero(~np.isnan(table.scores), axis=0)
    limits.check_repeated_id_length(np.dot(counts, [*map(len, items)]), "send a smaller table")
    scores = {
        member: {
            item: score
            for item, score in zip(items, row.tolist(), strict=True)
            if not math.isnan(score)
        }
        for member, row in zip(members, table.scores, strict=True)
    }
    notes = list(dict.fromkeys([*table.notes, *encoding_notes]))
    return {"members": members, "items": items, "scores": scores, "notes": notes}


def compute_standings(body: LedgerRequest) -> dict[str, Any]:
    """Apply `undo`, and return the ledger with each member's balance."""
    ledger = body.ledger if body.undo is None else body.ledger.undo(body.undo)
    return {"ledger": ledger.to_dict(), "standings": [row._asdict() for row in ledger.standings]}
