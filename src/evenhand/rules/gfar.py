"""GFAR: greedy maximisation of the probability that each member finds a relevant item."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from evenhand.rules.base import RULES, Rule
from evenhand.rules.engine.aggregation import (
    AggregationInput,
    AggregationResult,
    PackedArguments,
    borrow_arrays,
    unpack_arguments,
)
from evenhand.rules.engine.greedy import select_next_item
from evenhand.rules.engine.relevance import (
    DEPTH_DESCRIPTION,
    Relevance,
    build_relevance,
    create_relevance_state,
)
from evenhand.utils.jit import jit_kernel
from evenhand.utils.ranking import add_scaled, add_term
from evenhand.utils.specs import declare_option


@jit_kernel
def _aggregate_gfar(packed: PackedArguments, start: int, stop: int, relevance: Relevance) -> None:
    args = unpack_arguments(packed)
    relevance = borrow_arrays(relevance)
    residuals = np.empty(args.indptr[stop] - args.indptr[start])
    served_members = np.empty(len(residuals), np.uint32)
    for group in range(start, stop):
        state, probabilities = create_relevance_state(args, group, relevance)
        gains = state.gains
        for member in range(len(probabilities)):
            # Weights of mean 1 make the gains those of the paper's Eq. 5.
            residuals[member] = residual = state.group.weights[member] * len(probabilities)
            row = probabilities[member]
            for column in range(len(gains)):
                gains[column] += residual * row[column]
        for _ in range(len(state.selected_items)):
            column = select_next_item(state)
            if column < 0:
                break
            served_count = 0
            for member in range(len(probabilities)):  # Branchless, as the test is unpredictable.
                served_members[served_count] = member
                served_count += probabilities[member, column] != 0
            for index in range(served_count):
                served = served_members[index]
                covered = residuals[served] * probabilities[served, column]
                residuals[served] = add_term(residuals[served], -covered)
                add_scaled(gains, probabilities[served], -covered)


@RULES.add
@dataclass(frozen=True, kw_only=True)
class Gfar(Rule):
    """Greedy on Σ w(u)·p(u,i)·Π(1 − p(u,j)) over the items j chosen so far (Eq. 5)."""

    name = "gfar"
    summary = "Gives everyone something early: every prefix of the list is balanced."
    citation = "Kaya, Bridge and Tintarev, RecSys 2020"

    depth: int | None = declare_option(None, DEPTH_DESCRIPTION, ge=1)
    relevance: Literal["borda", "score"] = declare_option(
        "borda", "Whether relevance comes from an item's rank or from its share of the scores."
    )

    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        relevance = build_relevance(inputs, self.relevance, self.depth)
        return inputs.run_kernel(_aggregate_gfar, relevance)

    def get_facts(self, result: AggregationResult) -> Mapping[str, Any]:
        # The gains telescope, so f(S) of Eq. 3 and fair(OS) of Eq. 6 are one number.
        total = math.fsum(gain for gain in result.gains[0].tolist() if gain == gain)
        return {"f": total, "fair": total}
