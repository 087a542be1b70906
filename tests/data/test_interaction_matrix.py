import numpy as np
import pytest

from evenhand.data.interaction_matrix import argsort_stable


@pytest.mark.parametrize("key_count", [0, 1, 255, 256, 1000])
@pytest.mark.parametrize("bits", [0, 3, 53, 54, 55, 56, 63])
def test_argsort_stable_matches_numpy_for_any_key_width(key_count, bits):
    keys = np.random.default_rng(bits).choice([0, 2**bits // 2, 2**bits - 1], key_count)
    assert argsort_stable(keys).tolist() == keys.argsort(kind="stable").tolist()
