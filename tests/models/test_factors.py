import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from evenhand.models.factors import ItemFactors


@given(st.integers(0, 9), st.integers(0, 100), st.integers(1, 70), st.sampled_from("CF"))
def test_scores_match_matrix_product(user_count, item_count, factors, order):
    rng = np.random.default_rng(item_count)
    users = np.asarray(rng.normal(size=(user_count, factors)), order=order)
    items = np.asarray(rng.normal(size=(item_count, factors)), order=order)
    assert_allclose(ItemFactors(items).compute_scores(users), users @ items.T, atol=1e-4)


def test_scores_are_independent_of_batch_and_item_order(monkeypatch):
    monkeypatch.setenv("EVENHAND_THREADS", "3")
    rng = np.random.default_rng(0)
    users, items = rng.normal(size=(301, 50)), rng.normal(size=(5003, 50))
    expected = ItemFactors(items).compute_scores(users)
    assert_allclose(expected, users @ items.T, atol=1e-4)
    assert_array_equal(ItemFactors(items).compute_scores(users[298:]), expected[298:])
    assert_array_equal(ItemFactors(items[::-1]).compute_scores(users[7:8]), expected[7:8, ::-1])


def test_mismatched_shapes_are_rejected():
    with pytest.raises(ValueError, match="do not match"):
        ItemFactors(np.ones((5, 3))).compute_scores(np.ones((2, 4)))
    with pytest.raises(ValueError, match="matrix"):
        ItemFactors(np.ones(5))
