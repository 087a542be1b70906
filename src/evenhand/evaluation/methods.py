"""The (model, rule) pairs that an experiment compares."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from evenhand.evaluation.merged_profile import MergedProfile
from evenhand.models import MODELS, Model
from evenhand.models.auto import Auto
from evenhand.pipeline.options import RuleLike, parse_rule
from evenhand.rules import RULES, Rule
from evenhand.utils.specs import Registry

type Contender = tuple[Model | str, RuleLike]

DEFAULT_MODEL = "auto"
DEFAULT_CONTENDER: Contender = (DEFAULT_MODEL, "cover")
GFAR_PAPER_CONTENDER: Contender = ("als", "gfar")
DEFAULT_RULES = ("cover", "gfar", "average", "least-misery", "greedy-lm", "ep-fuzzda")
DEFAULT_CONTENDERS: tuple[Contender, ...] = (
    DEFAULT_CONTENDER,
    (DEFAULT_MODEL, "gfar"),
    *(("als", rule) for rule in DEFAULT_RULES[1:]),
)
CO_RATED_RULES = ("consensus", "cover", "average", "least-misery")
CO_RATED_CONTENDERS: tuple[Contender, ...] = (
    *((DEFAULT_MODEL, rule) for rule in CO_RATED_RULES[:2]),
    *(("als", rule) for rule in CO_RATED_RULES[2:]),
)


class ModelRulePair(NamedTuple):
    """A model and a rule, with their names in the results."""

    model: Model
    rule: Rule
    model_name: str
    rule_name: str

    def __str__(self) -> str:
        return f"{self.rule_name} on {self.model_name}"


def resolve_contenders(contenders: Iterable[Contender]) -> tuple[ModelRulePair, ...]:
    """Parse and deduplicate `contenders`, and give each model and rule a unique name."""
    pairs = dict.fromkeys((MODELS.get(model), _parse_rule(rule)) for model, rule in contenders)
    names: dict[Model | Rule, str] = assign_unique_names([model for model, _ in pairs])
    names |= assign_unique_names([rule for _, rule in pairs])
    return tuple(ModelRulePair(model, rule, names[model], names[rule]) for model, rule in pairs)


def is_built_in_model(model: Model) -> bool:
    """Return whether `model` is defined by evenhand, so that its spec string identifies it."""
    return type(model) in MODELS and type(model).__module__.startswith("evenhand.")


def can_predict_probabilities(model: Model) -> bool:
    """Return False if `model` is known before training to be uncalibrated."""
    return isinstance(model, Auto) or not is_built_in_model(model)


def _parse_rule(rule: RuleLike) -> Rule:
    if not isinstance(rule, str):
        return parse_rule("gfar" if rule is None else rule)
    registry: Registry[Rule] = Registry("rule", Rule)
    for rule_type in (*RULES, MergedProfile):
        registry.add(rule_type)
    return registry.get(rule)


def assign_unique_names[S: Model | Rule](specs: Sequence[S]) -> dict[S, str]:
    """Use each name; on a collision the spec string; and if those collide, a numeric suffix."""
    distinct = list(dict.fromkeys(specs))
    name_counts = Counter(spec.name for spec in distinct)
    names = [spec.name if name_counts[spec.name] == 1 else str(spec) for spec in distinct]
    return {
        spec: name if names.count(name) == 1 else f"{name} {names[: index + 1].count(name)}"
        for index, (spec, name) in enumerate(zip(distinct, names, strict=True))
    }
