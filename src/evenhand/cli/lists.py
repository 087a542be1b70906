"""The part that `pick` and `recommend` share: building, comparing and printing lists."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from evenhand.cli.ledger import record_session
from evenhand.cli.options import ListOptions, parse_specs
from evenhand.cli.output import print_result, print_stderr
from evenhand.cli.user_functions import load_rule
from evenhand.results.views.comparison import build_comparison
from evenhand.utils.errors import EvenhandError
from evenhand.utils.user_text import UserText

if TYPE_CHECKING:
    from evenhand.api.group_scoring import ListBuilder
    from evenhand.ledger import Ledger
    from evenhand.pipeline.options import RuleLike
    from evenhand.pipeline.weights import Weights
    from evenhand.results.recommendation import Recommendation

# One rule for each fairness criterion.
DEFAULT_COMPARISON_RULES = ("average", "least-misery", "gfar", "ep-fuzzda", "maxmin")


def _load_ledger(options: ListOptions) -> Ledger | None:
    if options.ledger is None:
        if options.chose:
            raise EvenhandError("--chose requires --ledger, as in --ledger ledger.json.")
        return None
    from evenhand.ledger import Ledger

    return Ledger.load(options.ledger)


def print_lists(
    create_builder: Callable[[Weights, Ledger | None], ListBuilder],
    options: ListOptions,
    **policies: Any,
) -> None:
    """Build and print the lists, and record what was chosen. `policies` are `seen` and `blanks`."""
    from evenhand.pipeline.options import Filters, build_options, parse_rule

    ledger, filters = _load_ledger(options), options.to_kwargs()
    builder = create_builder(filters.pop("weights"), ledger)
    policies |= {name: filters.pop(name) for name in ("k", "scale", "exclude")}

    def build_list(rule: RuleLike) -> Recommendation:
        return builder(build_options(rule=rule, filters=filters, allowed=Filters, **policies))

    specs = parse_specs(options.compare or ())
    rules = list(dict.fromkeys(parse_rule(load_rule(spec)) for spec in specs))
    results = {}
    if options.rule is not None or len(rules) < 2:
        first = build_list(load_rule(options.rule))
        results[first.rule] = first
        if options.compare is not None and not rules:
            fields = first.to_dict()
            weights = {member["weight"] for member in fields["members"]}
            needs_weights = ledger or first.influence or len(weights) > 1
            model_rules = () if fields["enjoyment"] is None else ("consensus",)
            defaults = map(parse_rule, (*model_rules, *DEFAULT_COMPARISON_RULES))
            rules = [rule for rule in defaults if rule.weighted or not needs_weights]
    for rule in rules:
        if rule not in results:
            results[rule] = build_list(rule)
    recommendations, messages = list(results.values()), []
    if options.ledger is not None and options.chose:
        messages = record_session(
            options.ledger, recommendations[0], [*map(UserText, options.chose)]
        )
    try:
        documents = [result.to_dict() for result in recommendations]
        document = documents[0] if options.compare is None else build_comparison(documents)
        print_result(document, options.format)
    finally:  # The session is recorded even if the list cannot be printed.
        for line in messages:
            print_stderr(line)
