"""Run an experiment in its output directory."""

from pathlib import Path

from evenhand.evaluation.checkpoints import create_checkpoint_directory
from evenhand.evaluation.design import Design
from evenhand.evaluation.experiment import prepare_experiment, run_folds
from evenhand.evaluation.group_lists import is_lists_file
from evenhand.evaluation.report.writer import LISTS_FILE_NAME, REPORT_FILE_NAME, RESULTS_FILE_NAME
from evenhand.evaluation.result import ExperimentResult
from evenhand.models.base import ProgressCallback
from evenhand.readers.ratings import Interactions
from evenhand.utils.files import PathLike, check_writable, parse_path
from evenhand.utils.outputs import OutputKind, check_replaceable, define_text_kind

RANKS_FILE_NAME = "ranks.csv"
_OUTPUT_KINDS = {
    LISTS_FILE_NAME: OutputKind("a table of an experiment's lists", is_lists_file),
    RANKS_FILE_NAME: define_text_kind("a table of evenhand's ranks", rb"method,group,item,k,rank,"),
    REPORT_FILE_NAME: define_text_kind(
        "an evenhand report", rb'(?s).*<meta name="generator" content="evenhand '
    ),
    RESULTS_FILE_NAME: define_text_kind(
        "a table of evenhand's results", rb"size,kind,model,rule,|method,hr@"
    ),
}


def check_output_directory(output_directory: PathLike, *inputs: PathLike | None) -> None:
    """Raise if a run would overwrite one of `inputs`, or a file that no previous run wrote."""
    for name, kind in _OUTPUT_KINDS.items():
        check_replaceable(parse_path(output_directory) / name, kind, *inputs)


def run_in_directory(
    output_directory: PathLike,
    data: Interactions,
    design: Design,
    source: Path | None,
    progress: ProgressCallback | None,
) -> ExperimentResult:
    """Run `design` on `data`, read from `source`, with checkpoints in `output_directory`.

    Previous results are deleted after validation, so that an interrupted run leaves none stale.
    """
    directory = parse_path(output_directory)
    check_output_directory(directory, source, design.groups_file)
    experiment = prepare_experiment(data, design)
    checkpoint_directory = create_checkpoint_directory(directory)
    delete_previous_results(directory)
    return run_folds(experiment, checkpoint_directory, progress)


def delete_previous_results(directory: Path) -> None:
    """Check that each output in `directory` is writable, then delete them all."""
    for name in _OUTPUT_KINDS:
        check_writable(directory / name)
    for name in _OUTPUT_KINDS:
        (directory / name).resolve().unlink(missing_ok=True)
