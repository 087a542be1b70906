"""Watches the user's model file, and keeps a validated private copy.

Workers memory-map the copy, because overwriting a mapped file would crash them.
"""

import logging
import shutil
import threading
from pathlib import Path

from evenhand.api.recommender import load, load_private_copy
from evenhand.service import metrics
from evenhand.utils.errors import EvenhandError
from evenhand.utils.escaping import escape_control_characters

POLL_INTERVAL_SECONDS = 0.25
_logger = logging.getLogger("evenhand")


def get_file_signature(path: Path) -> tuple[int, ...] | None:
    """Return the metadata that changes when the file does, or None if it is inaccessible."""
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


class ModelWatcher:
    """Keeps the last valid version of `source_path` at `copy_path`. The first must be valid."""

    def __init__(self, source_path: Path, copy_path: Path) -> None:
        self._source_path = source_path
        self._copy_path = copy_path
        self._signature = get_file_signature(source_path)
        self._copy_model()

    def _copy_model(self) -> None:
        staging_path = self._copy_path.with_suffix(".staging")
        try:
            if not self._source_path.is_file():
                load(self._source_path)  # Raises the error that names the cause.
            shutil.copyfile(self._source_path, staging_path)
            load_private_copy(staging_path)
            staging_path.replace(self._copy_path)
        except (EvenhandError, OSError) as error:
            message = str(error).replace(str(staging_path), str(self._source_path))
            raise EvenhandError(message) from error
        finally:
            staging_path.unlink(missing_ok=True)
        metrics.MODEL_FILE_COUNTER.labels("taken").inc()

    def watch_file(self, stop_event: threading.Event) -> None:
        """Copy each new version once it is unchanged for one poll interval."""
        signature = self._signature
        while not stop_event.wait(POLL_INTERVAL_SECONDS):
            signature, previous = get_file_signature(self._source_path), signature
            if signature is None or signature != previous or signature == self._signature:
                continue
            self._signature = signature
            try:
                self._copy_model()
                _logger.info("Loading the new model file.")
            except EvenhandError as error:
                metrics.MODEL_FILE_COUNTER.labels("refused").inc()
                _logger.error("Keeping the old model. %s", escape_control_characters(str(error)))
