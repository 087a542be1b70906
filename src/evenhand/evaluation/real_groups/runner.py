"""`evenhand.evaluate_groups`."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from evenhand.api.training import DEFAULT_MODEL_WITH_CHOICES
from evenhand.evaluation.custom_metrics import MetricsLike, parse_metrics
from evenhand.evaluation.output_directory import check_output_directory, delete_previous_results
from evenhand.evaluation.real_groups.dataset import check_count, load_dataset
from evenhand.evaluation.real_groups.experiment import BUILT_IN_METRICS, GroupDesign, run_methods
from evenhand.evaluation.real_groups.methods import build_methods, to_list
from evenhand.evaluation.real_groups.report import write_group_results
from evenhand.evaluation.real_groups.result import GroupEvaluation
from evenhand.evaluation.real_groups.sources import Sources, resolve_sources
from evenhand.models import MODELS, Model
from evenhand.models.base import ProgressCallback
from evenhand.pipeline.options import RuleLike, SeenPolicy, build_options
from evenhand.pipeline.scaling import Scaling
from evenhand.readers.ratings import read_interactions
from evenhand.utils.errors import EvenhandError, format_value
from evenhand.utils.files import PathLike, parse_path
from evenhand.utils.outputs import create_directory
from evenhand.utils.validation import check_seed

type ScorerFunction = Callable[..., Any]


def evaluate_groups(
    interactions: object,
    *,
    groups: object = None,
    choices: object = None,
    test: object = None,
    negatives: object = None,
    k: int | Sequence[int] = (5, 10),
    models: Model | str | Sequence[Model | str] | None = None,
    rules: RuleLike | Sequence[RuleLike] = None,
    influence: str | Sequence[str] | None = None,
    scorers: ScorerFunction | Sequence[ScorerFunction] | Mapping[str, ScorerFunction] | None = None,
    metrics: MetricsLike = None,
    new_groups: bool = False,
    test_share: float = 0.2,
    seen: SeenPolicy | None = None,
    scale: Scaling = None,
    seed: int = 0,
    output: PathLike | None = None,
    progress: ProgressCallback | None = None,
) -> GroupEvaluation:
    """Measure how well each method predicts the held-out choices of real groups.

    The methods `popularity`, `members-only` and `default` always run.

    Args:
        interactions: As for `fit`; or a directory in the AGREE layout, which also supplies each
            of the next four arguments that is unset.
        groups: The rosters, as for `fit`.
        choices: The training choices, as for `fit`.
        test: The test choices. If unset or `"holdout"`, they are held out from `choices`.
        negatives: What each test choice is ranked among: a file, a table or a mapping; or a number
            of items to sample. If unset or `"all"`, every known item.
        k: The list lengths.
        models: The models of members' scores. By default that of `fit` with choices.
        rules: Rules to add as methods, as for `recommend`.
        influence: `"predict"`, `"compensate"` or both, to add as methods.
        scorers: Functions to add as methods. `function(items)` returns a score for each item, and
            may also declare `group`, `members`, `chosen` and `training`.
        metrics: Functions of `items` and `relevant` to add as metrics, as for `evaluate`.
        new_groups: Evaluate each group on a model that has neither its roster nor its choices.
        test_share: The fraction of each group's choices to hold out: at least one, never all.
        seen: As for `recommend`.
        scale: As for `recommend`.
        seed: The seed of the models, the split, sampled negatives and tie-breaking.
        output: A directory for results.csv, ranks.csv and report.html.
        progress: Called with the completed fraction, from 0 to 1.

    Returns:
        The metrics, their intervals and tests, and each list.

    Raises:
        EvenhandError: If an input or option is invalid, or `output` cannot be written.
    """
    check_seed(seed)
    if not isinstance(test_share, numbers.Real) or not 0 < float(test_share) < 1:
        raise EvenhandError(f"test_share must be > 0 and < 1, got {format_value(test_share)}.")
    lengths = sorted({check_count("k", length) for length in to_list(k) or [k]})
    options = build_options(lengths[-1], seen=seen, scale=scale)
    specs = list(dict.fromkeys(map(MODELS.get, to_list(models) or [DEFAULT_MODEL_WITH_CHOICES])))
    methods = build_methods(specs, to_list(rules), to_list(influence), scorers, options)
    custom_metrics = parse_metrics(metrics, BUILT_IN_METRICS)
    design = GroupDesign(methods, specs, lengths, custom_metrics, new_groups, seed)

    sources = resolve_sources(Sources(interactions, groups, choices, test, negatives))
    if output is not None:
        check_output_directory(output, *sources.get_paths())
    dataset = load_dataset(read_interactions(sources.interactions), sources, test_share, seed)
    if output is None:
        return run_methods(dataset, design, progress)
    create_directory(directory := parse_path(output))
    delete_previous_results(directory)
    result = run_methods(dataset, design, progress)
    notes = write_group_results(result, dataset, design, directory)
    return replace(result, notes=(*result.notes, *notes))
