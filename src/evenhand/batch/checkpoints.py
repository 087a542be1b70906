"""Checkpoints of finished lists, in a hidden directory next to the output."""

import contextlib
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from evenhand.api.recommender import Recommender
from evenhand.api.storage import get_group_arrays
from evenhand.data.model_file import read_model_file, write_model_file
from evenhand.pipeline.batch import BatchRecommender
from evenhand.pipeline.estimates import select_estimator
from evenhand.rules.custom import CustomRule
from evenhand.utils.arrays import Ints
from evenhand.utils.errors import EvenhandError
from evenhand.utils.files import parse_path
from evenhand.utils.fingerprints import compute_code_version, compute_fingerprint
from evenhand.utils.temporary import clean_up_on_exit


def compute_job_id(recommender: Recommender, batch: BatchRecommender) -> str:
    """Return a digest of every input of a list but the group, or a random id for custom code."""
    rule, (indices, constraints, _) = batch.rule, batch.candidates
    modules = (type(part).__module__ for part in (rule, recommender.model, recommender.scorer))
    if isinstance(rule, CustomRule) or not all(name.startswith("evenhand.") for name in modules):
        return secrets.token_hex(16)
    try:
        parameters = dict(sorted(recommender.scorer.get_arrays().items()))
    except EvenhandError:  # The scorer is not serializable.
        return secrets.token_hex(16)
    if recommender.enjoyment is not None:
        parameters |= sorted(recommender.enjoyment.get_arrays().items())
    parameters |= sorted(get_group_arrays(recommender).items())
    stored = recommender.group_choices
    matrix, model_spec = recommender.histories, recommender.model.format_full_spec()
    arrays = [matrix.indptr, matrix.indices, matrix.values, *parameters.values(), *constraints]
    arrays += [] if indices is None else [indices]
    model = model_spec, recommender.scale, matrix.item_count, list(parameters)
    group_names = stored and stored.groups.series.to_list()
    options = rule.format_full_spec(), batch.list_length, batch.options.seen, batch.options.scale
    is_estimated = select_estimator(batch.source, batch.options, rule) is not None
    return compute_fingerprint(
        (model, group_names, (*options, is_estimated), compute_code_version()), *arrays
    )


class CheckpointStore:
    """Chunks of lists in versioned, checksummed files, named by the digest of their groups."""

    def __init__(self, directory: Path, scratch_directory: Path, item_count: int) -> None:
        self.scratch_directory = scratch_directory
        """For temporary files, which a resumed run does not need."""
        self._directory = directory
        self._dtype = np.min_scalar_type(-item_count)

    def load_lists(self, name: str) -> Ints | None:
        """Load the chunk `name`, or return None if it is missing or corrupt."""
        try:
            return read_model_file(self._directory / name).arrays["lists"]
        except EvenhandError:
            return None

    def save_lists(self, name: str, lists: Ints) -> None:
        """Write the chunk `name`."""
        write_model_file(self._directory / name, {"lists": lists.astype(self._dtype)}, {}, {})


@contextlib.contextmanager
def _lock_output(output: Path, lock_file: Path) -> Iterator[None]:
    try:
        lock = FileLock(lock_file).acquire(blocking=False)
    except Timeout:
        raise EvenhandError(
            f"Another run is writing {output}. Wait for it to finish, or use another output."
        ) from None

    def remove_lock_file() -> None:
        with contextlib.suppress(OSError):
            lock_file.unlink()

    with lock, clean_up_on_exit(remove_lock_file):
        yield


@contextlib.contextmanager
def open_checkpoint_store(output: Path, job_id: str, item_count: int) -> Iterator[CheckpointStore]:
    """Lock `output` and yield the checkpoints of `job_id`, which are deleted on success."""
    target = parse_path(output).resolve()
    work_directory = target.with_name(
        f".{target.name[:50]}.{compute_fingerprint(target.name)[:8]}.batch"
    )
    directory, scratch_directory = work_directory / job_id, work_directory / "scratch"
    is_complete = False

    def remove_work_files() -> None:
        is_resumable = not is_complete and any(directory.glob("[!.]*"))
        shutil.rmtree(scratch_directory if is_resumable else work_directory, ignore_errors=True)

    with (
        _lock_output(output, work_directory.with_suffix(".lock")),
        clean_up_on_exit(remove_work_files),
    ):
        directory.mkdir(parents=True, exist_ok=True)
        for stale in set(work_directory.iterdir()) - {directory}:
            shutil.rmtree(stale, ignore_errors=True)
        scratch_directory.mkdir()
        yield CheckpointStore(directory, scratch_directory, item_count)
        is_complete = True
