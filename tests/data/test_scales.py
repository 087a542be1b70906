import numpy as np
import pytest

from evenhand.data.scales import find_outliers


@pytest.mark.parametrize(
    ("maximum", "outliers"), [(5, [6]), (5, [7]), (5, [8, 9]), (5, [5.5]), (10, [11]), (10, [19])]
)
def test_find_outliers_marks_rare_values_above_standard_maximum(maximum, outliers):
    values = np.append(np.random.default_rng(0).integers(1, maximum + 1, 500), outliers)
    assert values[find_outliers(values)].tolist() == outliers


@pytest.mark.parametrize("maximum", [3, 5, 6, 7, 10, 20, 100])
@pytest.mark.parametrize("count", [30, 2000])
def test_find_outliers_accepts_complete_scales(maximum, count):
    rng = np.random.default_rng(0)
    for values in (rng.integers(1, maximum + 1, count), rng.binomial(maximum, 0.6, count)):
        assert not find_outliers(values).any()
