"""`evenhand evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import evenhand as eh
from evenhand.cli import options
from evenhand.cli.experiments import print_summary, render_metrics
from evenhand.cli.options import DEFAULT_RATINGS_OPTIONS, Integer, RatingsOptions
from evenhand.cli.output import print_stdout, show_progress
from evenhand.cli.real_groups import (
    DEFAULT_REAL_GROUP_OPTIONS,
    RealGroupOptions,
    parse_count_or_path,
    run_real_groups,
)
from evenhand.cli.user_functions import load_metrics, load_rule
from evenhand.utils.errors import EvenhandError
from evenhand.utils.files import parse_path

if TYPE_CHECKING:
    import polars as pl

_KEY_COLUMNS = ("size", "kind", "model", "rule")
_METRIC_COLUMNS = (
    "zrecall",
    "recall_mean",
    "ndcg_mean",
    "ndcg_min",
    "someone_disliked",
    "all_liked",
    "dislike_share",
    "rmse",
)


def _render_metrics(table: pl.DataFrame, custom_names: list[str]) -> str:
    defined = [column.name for column in table if column.count()]
    names = [name for name in (*_KEY_COLUMNS, *_METRIC_COLUMNS, *custom_names) if name in defined]
    return render_metrics(table.select(names))


def run_evaluate(
    ratings: Path,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    rules: Annotated[list[str] | None, Parameter(alias="--rule", metavar="SPEC,SPEC")] = None,
    models: Annotated[list[str] | None, Parameter(alias="--model", metavar="SPEC,SPEC")] = None,
    metrics: Annotated[
        list[str] | None, Parameter(alias="--metric", metavar="FILE.py:FUNCTION")
    ] = None,
    k: Annotated[list[str] | None, Parameter(name="-k", metavar="K")] = None,
    sizes: Annotated[list[str] | None, Parameter(metavar="M,M")] = None,
    kinds: Annotated[list[str] | None, Parameter(metavar="KIND,KIND")] = None,
    groups: Annotated[str | None, Parameter(metavar="COUNT|FILE")] = None,
    unknown: options.UnknownOption = "error",
    folds: Integer = 3,
    split: Literal["random", "time", "global-time", "co-rated"] = "random",
    split_date: Annotated[str | None, Parameter(metavar="DATE")] = None,
    test_share: float = 0.2,
    gain: Literal["graded", "binary"] = "graded",
    seen: options.SeenOption = None,
    tune: bool = False,
    scale: Literal["minmax", "rank"] | None = None,
    satisfaction: str = "average",
    seed: Integer = 0,
    real_options: RealGroupOptions = DEFAULT_REAL_GROUP_OPTIONS,
    ratings_options: RatingsOptions = DEFAULT_RATINGS_OPTIONS,
) -> None:
    """Compare rules and models on your own ratings, or on the choices of real groups.

    Parameters
    ----------
    ratings
        A file of ratings or plays, a downloaded data set, or a directory in the AGREE layout.
    output
        The directory for the results, the report and the lists. A rerun resumes from there.
    rules
        The rules to compare, among which may be merged-profile, or my_rules.py:function. By
        default, a few that differ.
    models
        The models to run each rule on; by default auto. With no rules either, the defaults are
        compared with the usual rules on als.
    metrics
        Functions of items and relevant, to report and test beside the built-in metrics.
    k
        The list length. By default 20. Real groups take several, by default 5,10.
    sizes
        The sizes of the groups. By default 2,4,8, or 3 for a co-rated split.
    kinds
        Any of random, similar and divergent. By default random.
    groups
        How many groups of each size and kind (by default, up to 1,000), or a file of your own
        with the columns group and member.
    unknown
        What a member of your groups who has no ratings is: an error, or a guest.
    folds
        The number of random splits to average over.
    split
        Hold out each user's ratings at random, or their latest (time), or everyone's from one
        point in time (global-time). co-rated holds out items that a whole group has rated, and
        asks for one of them.
    split_date
        Where the test part of a global-time split starts, as in 2020-01-31, in UTC.
    test_share
        The fraction of each user's ratings to hold out; for global-time, of all ratings.
    gain
        Whether nDCG counts a top rating for more than another like.
    seen
        The policy on seen items. By default unless-all, as in the papers; for real groups, that of
        `recommend`. Only real groups take allow.
    tune
        Choose the models' options on a validation part of each split.
    scale
        Rescale each member's scores before aggregation.
    satisfaction
        The OWA weights of least_satisfaction, as for the rule maxmin.
    seed
        The same seed gives the same results.
    """
    from evenhand.evaluation.design import Design
    from evenhand.evaluation.output_directory import check_output_directory
    from evenhand.evaluation.real_groups.sources import is_agree_directory
    from evenhand.evaluation.runner import run_and_report

    overrides: dict[str, Any] = {
        "rules": rules and [*map(load_rule, options.parse_specs(rules))],
        "metrics": load_metrics(metrics),
        "models": models and options.parse_specs(models),
        "test_share": test_share,
        "seen": seen,
        "scale": scale,
        "seed": seed,
    }
    lengths = options.parse_sizes(k, "-k")
    if is_agree_directory(ratings) or real_options != DEFAULT_REAL_GROUP_OPTIONS:
        flags = {
            "--sizes": sizes is not None,
            "--kinds": kinds is not None,
            "--folds": folds != 3,
            "--split": split != "random",
            "--split-date": split_date is not None,
            "--gain": gain != "graded",
            "--tune": tune,
            "--satisfaction": satisfaction != "average",
        }
        overrides["k"] = lengths
        run_real_groups(ratings, groups, output, real_options, ratings_options, flags, **overrides)
        return
    if lengths is not None and len(lengths) != 1:
        raise EvenhandError(f"-k takes one length without --choices, got {len(lengths)}.")
    overrides["k"] = lengths and lengths[0]
    overrides["kinds"] = kinds and options.parse_ids(kinds, "--kinds")
    own_groups = parse_count_or_path(groups)
    overrides["group_count" if isinstance(own_groups, int) else "own_groups"] = own_groups
    design = Design(
        **{name: value for name, value in overrides.items() if value is not None},
        sizes=options.parse_sizes(sizes),
        unknown=unknown,
        folds=folds,
        split=split,
        split_date=split_date,
        gain=gain,
        tune=tune,
        satisfaction=satisfaction,
    )
    check_output_directory(output, ratings, design.groups_file)
    interactions = eh.read_interactions(ratings, **ratings_options.to_kwargs())
    with show_progress("Evaluating") as progress:
        result, notes = run_and_report(interactions, design, output, parse_path(ratings), progress)
    custom_names = [metric.name for metric in design.custom_metrics]
    print_stdout(_render_metrics(result.table(), custom_names) + "\n")
    print_summary(result.verdict(), interactions.scale, notes, output)
