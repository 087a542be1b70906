"""`evenhand.evaluate`."""

import dataclasses
import logging
import os
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.evaluation.design import Design
from evenhand.evaluation.experiment import run
from evenhand.evaluation.output_directory import check_output_directory, run_in_directory
from evenhand.evaluation.report.writer import write_results
from evenhand.evaluation.result import ExperimentResult
from evenhand.models.base import ProgressCallback
from evenhand.readers.ratings import Interactions, read_interactions
from evenhand.utils.errors import EvenhandError, format_suggestion, format_value
from evenhand.utils.files import PathLike, parse_path


def evaluate(
    interactions: object,
    *,
    groups: Any = None,
    liked: float | None = None,
    disliked: float | None = None,
    output: PathLike | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> pl.DataFrame:
    """Compare rules and models offline, on held-out ratings. Notes go to the logger `evenhand`.

    Args:
        interactions: As for `fit`.
        groups: The number of groups per size and kind; or your own groups, as a file, a table of
            group and member, or `{name: members}`.
        liked: The lowest rating that counts as a like.
        disliked: The highest rating that counts as a dislike.
        output: A directory for results.csv, report.html, group-lists.parquet and the checkpoints.
        progress: Called with the completed fraction, from 0 to 1.
        **options: The fields of `Design`, such as `rules`, `models`, `metrics`, `k` and `sizes`.

    Returns:
        The mean of each metric, with a row per size, kind, model and rule.

    Raises:
        EvenhandError: If an input or option is invalid, or `output` cannot be written.
    """
    field_names = [field.name for field in dataclasses.fields(Design)]
    for name in options.keys() - field_names:
        raise EvenhandError(
            f"evaluate has no option {format_value(name)}.{format_suggestion(name, field_names)} "
            f"Valid options are: {', '.join(field_names)}."
        )
    if groups is not None:
        is_count = hasattr(type(groups), "__index__") and not hasattr(groups, "__len__")
        options["group_count" if is_count else "own_groups"] = groups
    design = Design(**options)
    source = parse_path(interactions) if isinstance(interactions, str | os.PathLike) else None
    if output is not None:
        check_output_directory(output, source, design.groups_file)
    data = read_interactions(interactions, liked=liked, disliked=disliked)
    if output is None:
        result = run(data, design, None, progress)
        notes = list(result.notes)
    else:
        result, notes = run_and_report(data, design, output, source, progress)
    for note in notes:
        logging.getLogger("evenhand").warning(note)
    return result.table()


def run_and_report(
    data: Interactions,
    design: Design,
    output: PathLike,
    source: Path | None,
    progress: ProgressCallback | None,
) -> tuple[ExperimentResult, list[str]]:
    """Run the experiment, write its files to `output`, and return the result and all notes."""
    result = run_in_directory(output, data, design, source, progress)
    notes = write_results(result, output, data=data, source=source.name if source else "")
    return result, [*result.notes, *notes]
