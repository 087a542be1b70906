"""A model file's recommender, combined with the feedback that the database holds."""

import contextlib
import hashlib
import logging
import re
import threading
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path

import platformdirs

from evenhand.api.recommender import Recommender
from evenhand.feedback import store
from evenhand.feedback.datasets import Dataset, describe_dataset, matches_dataset
from evenhand.feedback.replay import (
    apply_feedback,
    build_catalog_frame,
    build_interaction_frame,
    find_off_scale,
)
from evenhand.rooms import ConflictError, Database, NotFoundError
from evenhand.utils.errors import EvenhandError, format_value

_logger = logging.getLogger("evenhand")


def get_marker_path(database_url: str | None) -> Path:
    """Return the file whose existence records that this host has read the database."""
    url_hash = hashlib.sha256(re.sub("//.*@", "//", database_url or "").encode()).hexdigest()
    return platformdirs.user_data_path("evenhand", appauthor=False) / "databases" / url_hash


class LiveModel:
    """Methods block, and are thread-safe. Several processes may share `database`."""

    def __init__(self, base: Recommender, database: Database, marker: Path | None = None) -> None:
        self._base, self._database = base, database
        self._marker, self._has_read_database = marker, False
        self._lock = threading.Lock()
        self._matches_dataset = partial(matches_dataset, base)
        self._publish_recommender(base)

    def _publish_recommender(self, recommender: Recommender) -> None:
        # Computes the cached fingerprint here, so that no request has to.
        self.fingerprint, self.recommender = recommender.fingerprint, recommender

    @cached_property
    def _dataset(self) -> Dataset:
        return describe_dataset(self._base)

    @property
    def has_feedback(self) -> bool:
        """Whether `recommender` differs from the model file."""
        return self.fingerprint != self._base.fingerprint

    @property
    def may_hold_deleted_users(self) -> bool:
        """Whether this host has read the database before, but this model has not."""
        return not self._has_read_database and self._marker is not None and self._marker.exists()

    def _record_read(self) -> None:
        if not self._has_read_database and self._marker is not None:
            with contextlib.suppress(OSError):  # The data directory may be read-only.
                self._marker.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._marker.parent.mkdir(exist_ok=True)
                self._marker.touch()
        self._has_read_database = True

    def _get_cursor(self, database_id: str) -> int:
        return self.recommender.revision.feedback_cursors.get(database_id, 0)

    def has_unread_feedback(self) -> bool:
        """Return whether the database's head is after the cursor. It costs one small query."""
        database_id, sequence = store.read_head(self._database)
        if not (has_unread := sequence > self._get_cursor(database_id)):
            self._record_read()
        return has_unread

    def _read_feedback(self, recommender: Recommender) -> store.Feedback:
        cursors = recommender.revision.feedback_cursors
        return store.read_feedback(self._database, cursors, self._matches_dataset)

    def apply_unread_feedback(self) -> None:
        """Replace `recommender` with one that includes every committed row."""
        with self._lock:
            feedback = self._read_feedback(start := self.recommender)
            if feedback.head.sequence <= self._get_cursor(feedback.head.database_id):
                self._record_read()
                return
            if feedback.deleted_hashes and start is not self._base:
                # The erased rows may have added items and changed their factors. A replay removes
                # those effects, and gives every worker the model that a restart would.
                feedback = self._read_feedback(start := self._base)
            recommender, notes = apply_feedback(start, feedback)
            self._publish_recommender(recommender)
            self._record_read()
        for note in notes:
            _logger.warning("%s", note)

    def add_feedback(
        self, interactions: Sequence[store.Interaction], items: Sequence[store.CatalogRow]
    ) -> Recommender:
        """Store all rows or none, and return the model on which they were validated, with them."""
        recommender = self.recommender
        scale = recommender.scale
        for index in find_off_scale(interactions, scale).nonzero()[0][:1].tolist():
            raise EvenhandError(
                f"interactions.{index}.rating: {interactions[index].value:g} is not on the "
                f"model's scale, {scale.low:g} to {scale.high:g}. Correct or remove the row."
            )
        # A stored row that `update` rejects would block every later row.
        updated = recommender.update(
            build_interaction_frame(interactions), build_catalog_frame(items), allow_repeat=True
        )
        store.append_feedback(self._database, self._dataset, interactions, items)
        return updated

    def delete_user(self, user_id: str) -> int:
        """Store the deletion of `user_id`, and return the number of erased interactions."""
        self.apply_unread_feedback()
        users = self.recommender.users
        index = users.find_index(user_id)
        if index < 0 and not store.has_interactions(self._database, user_id):
            raise NotFoundError(f"Unknown user: {format_value(user_id)}. Check the id.")
        if all(users.find_index(other) in (index, -1) for other in self._base.users.ids):
            raise ConflictError(
                f"{format_value(user_id)} is the model file's last user. Delete the file instead."
            )
        return store.append_deletion(self._database, self._dataset, user_id, self._matches_dataset)
