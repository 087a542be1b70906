"""When a list is built from estimated scores. One group and a batch decide alike."""

from evenhand.models.retrieval.base import Estimator
from evenhand.pipeline.options import RecommendOptions
from evenhand.pipeline.sources import ModelSource, ScoreSource
from evenhand.rules import Rule

_MAX_LIST_LENGTH = 50


def select_estimator(
    source: ScoreSource, options: RecommendOptions, rule: Rule
) -> Estimator | None:
    """Return the estimator of `source`, or None if the list may depend on low-ranked items."""
    if (
        isinstance(source, ModelSource)
        and source.probability is not None
        and source.choice_model is None
        and rule.accepts_estimates
        and options.k <= _MAX_LIST_LENGTH
        and options.scale is None
        and options.seen != "allow"
        and not options.has_narrow_filters
    ):
        return source.estimator
    return None
