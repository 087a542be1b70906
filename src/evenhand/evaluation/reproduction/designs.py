"""The experiment designs of the two papers."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

from evenhand.evaluation.design import Design
from evenhand.evaluation.methods import ModelRulePair
from evenhand.readers.ratings import Interactions

type Paper = Literal["gfar", "owa"]
_PAPER_MAXMIN = "maxmin:solver=paper"


class _OwaDesign(Design):
    @cached_property
    def pairs(self) -> tuple[ModelRulePair, ...]:
        """The pairs, with the paper's solver named `maxmin`."""
        return tuple(
            pair._replace(rule_name="maxmin") if pair.rule_name == _PAPER_MAXMIN else pair
            for pair in super().pairs
        )


def uses_kgrec_settings(data: Interactions) -> bool:
    """Return whether `data` is implicit feedback, which gets the GFAR paper's KGRec settings."""
    return data.scale.kind == "plays"


def build_paper_design(
    paper: Paper,
    data: Interactions,
    *,
    sizes: Sequence[int] | None = None,
    folds: int = 5,
    group_count: int | None = None,
    seed: int = 0,
) -> Design:
    """Build the design of `paper`. The keyword arguments override its size and seed."""
    if paper == "gfar":
        return Design(
            models=["als:factors=230" if uses_kgrec_settings(data) else "als:factors=30"],
            rules=["average", "fai", "xpo", "greedy-lm", "spgreedy", "gfar"],
            k=20,
            sizes=range(2, 9) if sizes is None else sizes,
            kinds=["random", "similar", "divergent"],
            group_count=1000 if group_count is None else group_count,
            folds=folds,
            seed=seed,
            paper_protocol=True,
            gain="graded",
            enjoyment_metrics=False,
        )
    return _OwaDesign(
        models=["als"],
        rules=[
            *("least-misery", "average", "spgreedy", "efgreedy"),
            *(_PAPER_MAXMIN, "maxmin:solver=exact"),
        ],
        k=10,
        sizes=[10] if sizes is None else sizes,
        group_count=100 if group_count is None else group_count,
        folds=folds,
        seed=seed,
        gain="binary",
        unit_scores=True,
        enjoyment_metrics=False,
    )
