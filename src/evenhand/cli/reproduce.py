"""`evenhand reproduce`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import evenhand as eh
from evenhand.cli.experiments import print_summary
from evenhand.cli.options import DEFAULT_RATINGS_OPTIONS, Integer, RatingsOptions, parse_sizes
from evenhand.cli.output import show_progress


def run_reproduce(
    paper: Literal["gfar", "owa"],
    ratings: str,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o", metavar="DIR")],
    sizes: Annotated[list[str] | None, Parameter(metavar="M,N")] = None,
    folds: Integer = 5,
    groups: Integer | None = None,
    seed: Integer = 0,
    ratings_options: RatingsOptions = DEFAULT_RATINGS_OPTIONS,
) -> None:
    """Run a paper's experiment, and set its figures beside ours.

    Parameters
    ----------
    paper
        gfar is Kaya, Bridge and Tintarev 2020, and owa is Xiao and Gu 2017.
    ratings
        A file, or a downloaded set's name. gfar used ml-1m and KGRec-music, and owa ml-100k.
    output
        The directory for report.html and results.csv. A rerun resumes from its checkpoints.
    sizes
        The sizes of the groups. By default 2 to 8 for gfar, and 10 for owa.
    folds
        The number of random splits to average.
    groups
        The number of groups of each size and kind. By default 1,000 for gfar, and 100 for owa.
    seed
        The same seed gives the same splits, groups and results.
    """
    from evenhand.evaluation.output_directory import check_output_directory, run_in_directory
    from evenhand.evaluation.report.writer import write_results
    from evenhand.evaluation.reproduction.comparison import build_reproduction_report
    from evenhand.evaluation.reproduction.designs import build_paper_design

    group_sizes = parse_sizes(sizes)
    check_output_directory(output, ratings)
    data = eh.read_interactions(ratings, **ratings_options.to_kwargs())
    design = build_paper_design(
        paper, data, sizes=group_sizes, folds=folds, group_count=groups, seed=seed
    )
    with show_progress("Reproducing") as progress:
        result = run_in_directory(output, data, design, Path(ratings), progress)
    report = build_reproduction_report(paper, result, data)
    notes = write_results(
        result,
        output,
        data=data,
        source=Path(ratings).name,
        title=report.title,
        sections=report.sections,
    )
    print_summary(report.summary, data.scale, [*result.notes, *notes], output)
