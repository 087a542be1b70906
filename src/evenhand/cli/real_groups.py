"""`evenhand evaluate` on the choices of real groups."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import evenhand as eh
from evenhand.cli.experiments import print_summary, render_metrics
from evenhand.cli.options import RatingsOptions, parse_ids
from evenhand.cli.output import print_stdout, show_progress
from evenhand.cli.user_functions import load_function
from evenhand.utils.errors import EvenhandError


@Parameter(name="*", group="Real groups")
@dataclass(frozen=True, kw_only=True)
class RealGroupOptions:
    """Options for evaluating on the choices of real groups.

    Parameters
    ----------
    choices
        The training choices of the groups in --groups: a file with the columns group and item.
    test
        The test choices. With none, or with holdout, --test-share of --choices is held out.
    negatives
        What each test choice is ranked among: a file, a number of items to sample, or all.
    influence
        Also evaluate with members weighted by influence: predict, compensate or both.
    scorer
        Also evaluate a function that returns a score for each item. Repeat for more.
    new_groups
        Evaluate each group on a model that has neither its roster nor its choices.
    """

    choices: Annotated[Path | None, Parameter(metavar="FILE")] = None
    test: Annotated[str | None, Parameter(metavar="FILE|holdout")] = None
    negatives: Annotated[str | None, Parameter(metavar="FILE|COUNT|all")] = None
    influence: Annotated[list[str] | None, Parameter(metavar="USE,USE")] = None
    scorer: Annotated[list[str] | None, Parameter(metavar="FILE.py:FUNCTION")] = None
    new_groups: bool = False


DEFAULT_REAL_GROUP_OPTIONS = RealGroupOptions()


def parse_count_or_path(text: str | None) -> int | str | None:
    """Convert `text` to an integer if it is one."""
    return int(text) if text and text.removeprefix("-").isdecimal() and len(text) < 20 else text


def run_real_groups(
    ratings: Path,
    groups: str | None,
    output: Path,
    real_options: RealGroupOptions,
    ratings_options: RatingsOptions,
    synthetic_flags: Mapping[str, bool],
    **arguments: Any,
) -> None:
    """Run `evaluate_groups` with `arguments`. Reject any of `synthetic_flags` that is set."""
    from evenhand.evaluation.output_directory import check_output_directory
    from evenhand.evaluation.real_groups.sources import Sources, resolve_sources

    negatives = parse_count_or_path(real_options.negatives)
    sources = resolve_sources(
        Sources(ratings, groups, real_options.choices, real_options.test, negatives)
    )
    if flags := [flag for flag, is_set in synthetic_flags.items() if is_set]:
        raise EvenhandError(f"Evaluation on real groups does not take {', '.join(flags)}.")
    check_output_directory(output, *sources.get_paths())
    scorers = [load_function(reference, "scorer") for reference in real_options.scorer or ()]
    interactions = eh.read_interactions(sources.interactions, **ratings_options.to_kwargs())
    with show_progress("Evaluating") as progress:
        result = eh.evaluate_groups(
            **sources._replace(interactions=interactions)._asdict(),
            influence=parse_ids(real_options.influence, "--influence"),
            scorers=scorers,
            new_groups=real_options.new_groups,
            output=output,
            progress=progress,
            **{name: value for name, value in arguments.items() if value is not None},
        )
    print_stdout(render_metrics(result.table()) + "\n")
    print_summary(result.verdict(), interactions.scale, result.notes, output)
