"""Per-member transformations of scores. Missing scores stay NaN."""

from typing import Literal

import numpy as np

from evenhand.rules.engine.ranks import rank_rows
from evenhand.utils.arrays import Floats

type Scaling = Literal["minmax", "rank"] | None


def rescale_rows(scores: Floats, scale: Scaling) -> Floats:
    """Map each row to [0, 1], from its lowest score to its highest. A constant row becomes 1."""
    if scale is None:
        return scores
    scores = (-rank_rows(scores)[0] if scale == "rank" else scores).astype(np.float64)
    low = np.fmin.reduce(scores, axis=1, keepdims=True)
    span = np.fmax.reduce(scores, axis=1, keepdims=True) - low
    scores -= np.where(span > 0, low, low - 1)
    scores /= np.where(span > 0, span, 1)
    return scores


def compute_row_means(scores: Floats) -> Floats:
    """Return a column of each row's mean score, which is NaN for a row with none."""
    counts = (~np.isnan(scores)).sum(axis=1, keepdims=True)
    return np.asarray(np.nansum(scores, axis=1, keepdims=True) / np.where(counts, counts, np.nan))
