"""The feedback log in the database. A request's rows share one sequence number."""

import hashlib
import time
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from evenhand.data.ids import normalize_id
from evenhand.feedback.datasets import Dataset
from evenhand.rooms import Database, tables

type CatalogRow = Mapping[str, str | None]
type DatasetFilter = Callable[[Dataset], bool]


class Interaction(NamedTuple):
    """One rating, or one count of plays."""

    user_id: str
    item_id: str
    value: float
    list_id: str | None = None


class Cursor(NamedTuple):
    """A position in one database's log. `sequence` is also a Unix time in microseconds."""

    database_id: str
    sequence: int


class Feedback(NamedTuple):
    """The rows after a cursor and up to `head`, in commit order."""

    head: Cursor
    interactions: list[Interaction]
    items: list[CatalogRow]
    deleted_hashes: set[str]
    foreign_count: int
    """The number of rows that were omitted because a model of other data accepted them."""


def hash_user_id(user_id: object) -> str:
    """Return the key by which a deletion refers to a user without storing their id."""
    text = unicodedata.normalize("NFC", normalize_id(str(user_id)).strip())
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _allocate_sequence(connection: sa.Connection, dataset: Dataset) -> dict[str, Any]:
    """Lock the head until the commit, and return the columns that a request's rows share."""
    head, datasets = tables.feedback_head, tables.feedback_datasets
    previous = connection.execute(sa.select(head.c.sequence).with_for_update()).scalar_one()
    # With the time as a lower bound, a database restored from a backup reuses no number.
    sequence = max(previous + 1, time.time_ns() // 1_000)
    connection.execute(head.update().values(sequence=sequence))
    if connection.scalar(sa.select(datasets.c.id).filter_by(id=dataset.id)) is None:
        connection.execute(datasets.insert(), dataset._asdict())
    return {"sequence": sequence, "dataset_id": dataset.id}


def _select_head(connection: sa.Connection) -> Cursor:
    return Cursor(*connection.execute(tables.feedback_head.select()).one())


def _filter_datasets(
    connection: sa.Connection, ids: set[str], is_included: DatasetFilter
) -> set[str]:
    datasets = tables.feedback_datasets
    rows = connection.execute(datasets.select().where(datasets.c.id.in_(ids)))
    return {row.id for row in rows if is_included(Dataset(*row))}


def read_head(database: Database) -> Cursor:
    """Return the cursor of the last commit."""
    with database.begin_transaction(is_write=False) as connection:
        return _select_head(connection)


def has_interactions(database: Database, user_id: str) -> bool:
    """Return whether any stored interaction is by `user_id`."""
    query = tables.feedback_interactions.select().filter_by(user_hash=hash_user_id(user_id))
    with database.begin_transaction(is_write=False) as connection:
        return connection.execute(query.limit(1)).first() is not None


def append_feedback(
    database: Database,
    dataset: Dataset,
    interactions: Sequence[Interaction],
    items: Sequence[CatalogRow],
) -> None:
    """Store validated rows in one transaction."""
    rows_by_table: dict[sa.Table, list[dict[str, Any]]] = {
        tables.feedback_interactions: [
            row._asdict() | {"user_hash": hash_user_id(row.user_id)} for row in interactions
        ],
        tables.feedback_items: [{"cells": cells} for cells in items],
    }
    with database.begin_transaction(is_write=True) as connection:
        shared = _allocate_sequence(connection, dataset)
        for table, rows in rows_by_table.items():
            if rows:
                values = [row | shared | {"position": index} for index, row in enumerate(rows)]
                connection.execute(table.insert(), values)


def append_deletion(
    database: Database, dataset: Dataset, user_id: str, is_included: DatasetFilter
) -> int:
    """Store a tombstone, erase the user's interactions, and return the erased row count."""
    table, user_hash = tables.feedback_interactions, hash_user_id(user_id)
    is_user = table.c.user_hash == user_hash
    with database.begin_transaction(is_write=True) as connection:
        tombstone = _allocate_sequence(connection, dataset) | {"user_hash": user_hash}
        connection.execute(tables.feedback_deletions.insert(), tombstone | {"position": 0})
        ids = set(connection.scalars(sa.select(table.c.dataset_id).where(is_user).distinct()))
        ids = _filter_datasets(connection, ids, is_included)
        result = connection.execute(table.delete().where(is_user, table.c.dataset_id.in_(ids)))
    if (engine := database.migrate_schema()).dialect.name == "sqlite":
        with engine.connect() as connection:  # The write-ahead log still holds the erased rows.
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    return result.rowcount


def read_feedback(
    database: Database, cursors: Mapping[str, int], is_included: DatasetFilter, since: int = 0
) -> Feedback:
    """Read one snapshot of the rows after `cursors`.

    Interactions before the sequence number `since` are omitted, unless their user has a tombstone:
    that removes the user from the model, so all of their later rows are needed.
    """
    with database.begin_transaction(is_write=False) as connection:
        head = _select_head(connection)
        start = cursors.get(head.database_id, 0)
        results = [
            connection.execute(
                table.select().where(table.c.sequence > start).order_by(*table.primary_key)
            ).all()
            for table in (
                tables.feedback_interactions,
                tables.feedback_items,
                tables.feedback_deletions,
            )
        ]
        ids = {row.dataset_id for rows in results for row in rows}
        ids = _filter_datasets(connection, ids, is_included)
    interactions, items, deletions = (
        [row for row in rows if row.dataset_id in ids] for rows in results
    )
    deleted_hashes = {row.user_hash for row in deletions}
    return Feedback(
        head,
        [
            Interaction(row.user_id, row.item_id, row.value, row.list_id)
            for row in interactions
            if row.sequence >= since or row.user_hash in deleted_hashes
        ],
        [row.cells for row in items],
        deleted_hashes,
        sum(map(len, results)) - len(interactions) - len(items) - len(deletions),
    )
