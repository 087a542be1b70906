"""Student's t confidence intervals and paired tests over groups."""

import math

import numpy as np

from evenhand.utils.arrays import Floats

SIGNIFICANCE_LEVEL = 0.05


def compute_margins(deviations: Floats, counts: Floats) -> Floats:
    """Return the half-width of each mean's 95% confidence interval, or NaN if its count is < 2."""
    from scipy.special import stdtrit

    return np.asarray(deviations / np.sqrt(counts) * stdtrit(counts - 1, 0.975))


def compute_p_value(differences: Floats, comparison_count: int) -> float:
    """Run a two-sided paired t-test, Bonferroni-corrected for `comparison_count`. Skip NaN."""
    from scipy.special import stdtr

    differences = differences[~np.isnan(differences)]
    count = len(differences)
    if count < 2 or not differences.any():
        return 1.0
    with np.errstate(divide="ignore"):
        t = abs(differences.mean()) * math.sqrt(count) / differences.std(ddof=1)
    return min(1.0, 2 * float(stdtr(count - 1, -t)) * comparison_count)


def format_significance(p_value: float) -> str:
    """Return 'significant' or 'not significant'."""
    return "significant" if p_value < SIGNIFICANCE_LEVEL else "not significant"


def format_p_value(p_value: float) -> str:
    """Format `p_value` with three decimals, or as 'p < 0.001'."""
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
