"""The predicted enjoyment of each listed item, as JSON values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evenhand.data.groups import Groups
from evenhand.data.ids import Id
from evenhand.results.explainer import Explainer
from evenhand.utils.arrays import Ints

AT_RISK_PROBABILITY = 0.2


def describe_enjoyment(
    explainer: Explainer | None, items: Ints, members: Sequence[Id], group: Groups
) -> list[dict[str, Any]]:
    """Return each item's `predictions`, `p_all_like`, `at_risk` and `widely_liked`.

    `p_all_like` takes the members as independent, and leaves out those of weight 0.
    """
    flags = [False] * len(items) if explainer is None else explainer.is_widely_liked[items].tolist()
    if explainer is None or explainer.enjoyment is None:
        return [
            {"predictions": None, "p_all_like": None, "at_risk": [], "widely_liked": flag}
            for flag in flags
        ]
    rating, p_like, p_dislike = explainer.enjoyment.predict_items(
        explainer.interactions, items, explainer.known_users
    )
    p_all_like = np.multiply.reduce(p_like.take(group.members, 0), 0, np.float64).tolist()
    dislikes = np.full(p_like.shape, None) if p_dislike is None else p_dislike
    cells = zip(*(array.T.ravel().tolist() for array in (rating, p_like, dislikes)), strict=True)
    names, entries = [(member, str(member)) for member in members], []
    for probability, flag in zip(p_all_like, flags, strict=True):
        predictions, at_risk = {}, []
        for member, name in names:
            value, like, dislike = next(cells)
            predictions[name] = {"rating": value, "p_like": like, "p_dislike": dislike}
            if dislike is not None and dislike >= AT_RISK_PROBABILITY:
                at_risk.append(member)
        entries.append(
            {
                "predictions": predictions,
                "p_all_like": probability,
                "at_risk": at_risk,
                "widely_liked": flag,
            }
        )
    return entries
