import numpy as np
import pytest
from numpy.testing import assert_allclose

from evenhand.models.tiles import multiply_triangular


@pytest.mark.parametrize("width", [32, 96])
@pytest.mark.parametrize("is_upper", [True, False])
def test_multiply_triangular_matches_numpy(width, is_upper):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((7, width), np.float32)
    triangle = (np.triu if is_upper else np.tril)(rng.standard_normal((width, width), np.float32))
    product = np.full_like(rows, np.nan)
    multiply_triangular(rows, triangle, is_upper, product)
    assert_allclose(product, rows @ triangle, atol=1e-4)
