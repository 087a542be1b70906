"""The state of one worker process: its model, thread pools and warm-up status."""

import contextlib
import logging
import multiprocessing
import signal
import threading
import time
from pathlib import Path

from starlette.exceptions import HTTPException

from evenhand.api.recommender import Recommender, load_private_copy
from evenhand.feedback.live_model import LiveModel
from evenhand.rooms import Database, DatabaseUnavailableError
from evenhand.service.error_handlers import log_database_error
from evenhand.service.executors import ExecutorPools
from evenhand.service.feedback_sync import FeedbackSynchronizer
from evenhand.service.model_watcher import POLL_INTERVAL_SECONDS, get_file_signature
from evenhand.service.startup import KernelLoader

_RELOAD_RETRY_SECONDS = 5
_logger = logging.getLogger("evenhand")


def _exit_with_parent() -> None:
    """Terminate a worker whose supervisor was killed, which would keep the port and the model."""
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        signal.raise_signal(signal.SIGTERM)


class WorkerState:
    """A request reads `recommender` once, so a reload never changes its model midway."""

    def __init__(
        self, model_file: Path | None, database: Database, marker: Path, lock_directory: Path | None
    ) -> None:
        self._lock_directory = lock_directory
        self._model_file, self._database, self._marker = model_file, database, marker
        self._signature = model_file and get_file_signature(model_file)
        self.feedback: FeedbackSynchronizer | None = None
        if model_file is not None:
            model = LiveModel(load_private_copy(model_file), database, marker)
            self.feedback = FeedbackSynchronizer(model)
        self.executors = ExecutorPools()
        self.is_warm = False

    @property
    def recommender(self) -> Recommender | None:
        """The model file's recommender, with the feedback that has been read."""
        return None if self.feedback is None else self.feedback.model.recommender

    def require_feedback(self) -> FeedbackSynchronizer:
        """Return `feedback`, or raise a 404 if the service has no model."""
        if self.feedback is None:
            raise HTTPException(404, "This service has no model. Start it as evenhand serve MODEL.")
        return self.feedback

    def require_recommender(self, *, uses_stored_users: bool = False) -> Recommender:
        """Return the recommender. Raise a 404 if there is none, or a 503 for unread deletions."""
        model = self.require_feedback().model
        if uses_stored_users and model.may_hold_deleted_users:
            message = (
                "Stored users are unavailable until their deletions are read from the database."
            )
            raise HTTPException(503, message, {"Retry-After": "5"})
        return model.recommender

    def _warm_up_kernels(self) -> None:
        if self.feedback is not None:
            with contextlib.suppress(Exception):  # The first request repeats this, and logs errors.
                self.feedback.model.apply_unread_feedback()
        loader = KernelLoader(self.recommender, self._model_file, self._lock_directory)
        loader.load_default_kernels()
        self.is_warm = True
        loader.load_remaining_kernels()
        _logger.info("Warm-up is complete.")

    def _reload_model(self, path: Path) -> None:
        feedback = self.require_feedback()
        model = LiveModel(load_private_copy(path), self._database, self._marker)
        try:
            model.apply_unread_feedback()
        except DatabaseUnavailableError:
            if feedback.model.has_feedback or model.may_hold_deleted_users:
                raise
        loader = KernelLoader(model.recommender, path, self._lock_directory)
        loader.load_default_kernels()
        feedback.model = model
        threading.Thread(target=loader.load_remaining_kernels, daemon=True).start()

    def _reload_on_change(self, path: Path) -> None:
        while True:
            time.sleep(POLL_INTERVAL_SECONDS)
            if (signature := get_file_signature(path)) != self._signature:
                try:
                    self._reload_model(path)
                except DatabaseUnavailableError as error:
                    log_database_error(error)
                    time.sleep(_RELOAD_RETRY_SECONDS)
                    continue
                except Exception:
                    _logger.exception("Keeping the old model. The new one failed its warm-up.")
                self._signature = signature

    def start_threads(self) -> None:
        """Start warm-up and model reloading in the background."""
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        threading.Thread(target=self._warm_up_kernels, daemon=True).start()
        if path := self._model_file:
            threading.Thread(target=self._reload_on_change, args=[path], daemon=True).start()
