"""Per-fold checkpoints, from which an interrupted experiment resumes."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from evenhand.data.groups import Groups
from evenhand.data.model_file import read_model_file, write_model_file
from evenhand.evaluation.design import Design
from evenhand.evaluation.methods import ModelRulePair, is_built_in_model
from evenhand.readers.ratings import Interactions
from evenhand.rules.custom import CustomRule
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.errors import EvenhandError
from evenhand.utils.files import PathLike, check_writable, parse_path
from evenhand.utils.fingerprints import compute_code_version, compute_fingerprint
from evenhand.utils.outputs import create_directory

CHECKPOINT_DIRECTORY_NAME = "splits"


class FoldResult(NamedTuple):
    """The results of one fold."""

    metrics: Floats  # pairs × groups × Design.built_in_metric_names
    lists: Ints  # pairs × groups × ranks, padded with -1
    reliability: Floats  # pairs × RELIABILITY_SHAPE
    squared_errors: Floats  # pairs × (rating count, sum of squared errors)
    notes: list[str]


class FoldCheckpointStore:
    """One experiment's checkpoints, in the versioned and checksummed model file format.

    Custom rules and models are not checkpointed, since changes to their code are undetectable.
    Custom metrics are computed anew from the stored lists.
    """

    def __init__(self, directory: Path | None, data: Interactions, design: Design, groups: Groups):
        self._path_prefix = None
        if directory is not None and all(map(_is_built_in, design.pairs)):
            self._path_prefix = directory / _compute_digest(data, design, groups)

    def load_fold(self, fold: int) -> FoldResult | None:
        """Load a fold's result, or return None if its checkpoint is missing or corrupt."""
        if self._path_prefix is None:
            return None
        try:
            stored = read_model_file(f"{self._path_prefix}-{fold + 1}.split")
        except EvenhandError:
            return None
        return FoldResult(**stored.arrays, notes=stored.metadata["notes"])

    def save_fold(self, fold: int, result: FoldResult) -> None:
        """Write a fold's checkpoint, if checkpointing is enabled."""
        if self._path_prefix is not None:
            arrays = {name: getattr(result, name) for name in result._fields if name != "notes"}
            write_model_file(
                f"{self._path_prefix}-{fold + 1}.split", arrays, {}, {"notes": result.notes}
            )


def create_checkpoint_directory(output_directory: PathLike) -> Path:
    """Create the checkpoint subdirectory, check that it is writable, and return it."""
    directory = parse_path(output_directory) / CHECKPOINT_DIRECTORY_NAME
    create_directory(directory)
    check_writable(directory / "split")
    return directory


def _is_built_in(pair: ModelRulePair) -> bool:
    is_custom = isinstance(pair.rule, CustomRule) or not pair.rule.__module__.startswith(
        "evenhand."
    )
    return is_built_in_model(pair.model) and not is_custom


def _compute_digest(data: Interactions, design: Design, groups: Groups) -> str:
    arrays = [data.matrix.indptr, data.matrix.indices, data.matrix.values]
    arrays += [groups.members, groups.indptr, groups.weights]
    arrays += [] if data.times is None else [data.times]
    specs = [(pair.model.format_full_spec(), pair.rule.format_full_spec()) for pair in design.pairs]
    design = replace(
        design, models=None, rules=None, contenders=specs, own_groups=None, metrics=None
    )
    settings = design, data.scale, len(data.items), compute_code_version()
    return compute_fingerprint(settings, *arrays)
