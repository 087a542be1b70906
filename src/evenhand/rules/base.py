"""The base class and registry of aggregation rules, which use arrays and indices only."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from evenhand.data.ids import IdMap
from evenhand.rules.engine.aggregation import AggregationInput, AggregationResult
from evenhand.utils.specs import Registry, Spec


@dataclass(frozen=True, kw_only=True)
class Rule(Spec, ABC):
    """An aggregation strategy that turns members' scores into one ranked list."""

    weighted: ClassVar[bool] = True
    """Whether the rule supports member weights. If not, unequal weights are rejected."""

    needs_probabilities: ClassVar[bool] = False
    """Whether the scores must be calibrated probabilities."""

    uses_enjoyment: ClassVar[bool] = False
    """Whether the rule gets utilities from a model that predicts enjoyment, in place of scores."""

    needs_enjoyment: ClassVar[bool] = False
    """Whether any other model is rejected. Such a rule drops seen items by default."""

    needs_ids: ClassVar[bool] = False
    """Whether the input must have member and item ids, from `AggregationInput.attach_ids`."""

    @property
    def accepts_estimates(self) -> bool:
        """Whether a model may estimate each member's low scores, which is much faster."""
        return False

    @abstractmethod
    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        """Select a list for each group.

        Args:
            inputs: The score matrix, the groups, k and the constraints.

        Returns:
            Each group's item indices and their marginal gains.

        Raises:
            EvenhandError: If the scores or k are invalid for the rule's options.
        """

    def get_facts(self, result: AggregationResult) -> Mapping[str, Any]:
        """Return the rule-specific JSON fields for the first list in `result`."""
        return result.facts

    def bind_members(self, members: IdMap | None) -> Rule:
        """Return the rule with member ids in its options resolved to rows of `members`.

        Args:
            members: The group's member ids, or None for a batch of groups.

        Raises:
            EvenhandError: If an option names an id that is not in `members`.
        """
        return self


RULES: Registry[Rule] = Registry("rule", Rule)
