import numpy as np
import pytest

import evenhand as eh


def select_reference_cover(p, k, weights, need, surplus):
    weights = weights / weights.sum()
    top_k = np.sort(p, axis=1)[:, -k:]
    difficulty = weights @ top_k.sum(axis=1) / top_k.sum(axis=1)
    selected = []
    for slot in range(k):
        miss_probability = np.prod(1 - p[:, selected], axis=1)
        is_underserved = (difficulty > 1) & (p[:, selected] < top_k[:, :1]).all(axis=1)
        exponent = need + is_underserved * (1 - need) * min(1, slot / min(2 * len(p), 0.75 * k))
        gains = (weights * difficulty**exponent * (miss_probability + surplus)) @ p
        gains[selected] = -1
        selected.append(int(gains.argmax()))
    return selected


@pytest.mark.parametrize(("need", "surplus"), [(0, 0), (0.3, 0.1), (1, 1)])
def test_cover_matches_reference(need, surplus):
    rng = np.random.default_rng(0)
    for _ in range(50):
        p = rng.random((4, 60)) ** 4 * rng.choice([0.01, 0.2, 0.6], (4, 1))
        weights = rng.integers(1, 4, 4).astype(float)
        actual = eh.select(p, 8, f"cover:need={need},surplus={surplus}", weights).items
        assert actual == select_reference_cover(p, 8, weights, need, surplus)


def test_cover_prefers_uncovered_member():
    p = np.array([[0.9, 0.8, 0.0], [0.9, 0.8, 0.0], [0.0, 0.0, 0.5]])
    assert eh.select(p, 2, "average").items == [0, 1]
    assert eh.select(p, 2, "cover").items == [0, 2]


def test_cover_serves_member_with_low_probabilities():
    p = np.kron(np.diag([0.3, 0.3, 0.3, 0.0003]), np.ones(10))
    assert eh.select(p, 10, "cover").to_dict()["members"][3]["first_favourite"] is not None


@pytest.mark.parametrize("surplus", [0, 0.1])
def test_cover_shortlist_matches_full_scan(surplus):
    rng = np.random.default_rng(1)
    for _ in range(30):
        p = rng.random((5, 900)) ** rng.choice([1, 8, 40], (5, 1)) * rng.random((5, 1)) ** 3
        actual = eh.select(p, 6, f"cover:surplus={surplus},need=0.3").items
        assert actual == select_reference_cover(p, 6, np.ones(5), 0.3, surplus)
