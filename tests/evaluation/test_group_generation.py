import itertools
from collections import Counter

import numpy as np
import polars as pl
import pytest

from evenhand import EvenhandError
from evenhand.data.groups import make_weighted_groups
from evenhand.data.ids import IdMap
from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.evaluation.similarity import build_user_vectors, compute_mean_similarities
from evenhand.evaluation.synthetic import SIMILARITY_RANGES, generate_groups
from evenhand.readers.groups import read_groups


def build_vectors(dense):
    users, items = np.nonzero(dense)
    matrix = InteractionMatrix.from_pairs(users, items, dense[users, items], dense.shape)
    return build_user_vectors(matrix, RatingScale("ratings", 1, 5, 4))


def make_ratings(user_count, seed=0):
    rng = np.random.default_rng(seed)
    return rng.integers(1, 6, (user_count, 15)) * (rng.random((user_count, 15)) < 0.5)


def is_connected(group, is_compatible):
    reached = {group[0]}
    for _ in group:
        reached |= {user for user in group if any(is_compatible[user, other] for other in reached)}
    return len(reached) == len(group)


@pytest.mark.parametrize("kind", SIMILARITY_RANGES)
@pytest.mark.parametrize("size", [2, 3])
def test_generate_groups_finds_each_valid_group_and_reports_shortage(kind, size):
    dense = make_ratings(12)
    lower, upper = SIMILARITY_RANGES[kind]
    is_compatible = (np.corrcoef(dense) >= lower) & (np.corrcoef(dense) < upper)
    expected = [
        group
        for group in itertools.combinations(range(12), size)
        if is_connected(group, is_compatible)
    ]
    groups, notes = generate_groups(build_vectors(dense), kind, size, None, 0)
    assert sorted(map(tuple, np.sort(groups).tolist())) == expected
    assert f"only {len(expected)} distinct" in notes[0]
    with pytest.raises(EvenhandError, match=f"{len(expected)} distinct"):
        generate_groups(build_vectors(dense), kind, size, len(expected) + 1, 0)


def test_generate_groups_samples_compatible_users_uniformly():
    dense = make_ratings(8, seed=1)
    is_compatible, rows = np.corrcoef(dense) < 0.1, build_vectors(dense)
    probabilities = is_compatible / is_compatible.sum(axis=1, keepdims=True) / 8
    draws = (generate_groups(rows, "divergent", 2, 1, seed)[0][0] for seed in range(4000))
    for (user, other), count in Counter(tuple(sorted(pair)) for pair in draws).items():
        assert count / 4000 == pytest.approx(
            probabilities[user, other] + probabilities[other, user], abs=0.014
        )


def test_mean_similarity_matches_corrcoef():
    dense = make_ratings(9)
    dense[8] = 3
    groups = make_weighted_groups(np.array([0, 1, 2, 3, 4, 5, 1, 7, 8, 6]), np.array([4, 3, 2, 1]))
    pairs = [np.corrcoef(dense[members]) for members in ([0, 1, 2, 3], [4, 5, 1])]
    expected = [matrix[np.triu_indices(len(matrix), 1)].mean() for matrix in pairs]
    np.testing.assert_allclose(
        compute_mean_similarities(build_vectors(dense), groups), [*expected, 0, np.nan]
    )


def test_generate_groups_raises_if_none_exist():
    with pytest.raises(EvenhandError, match="Too few users: 4"):
        generate_groups(build_vectors(np.eye(4)), "random", 5, None, 0)
    with pytest.raises(EvenhandError, match="only 0 distinct similar"):
        generate_groups(build_vectors(np.eye(4)), "similar", 2, None, 0)


USERS = IdMap(["ann", "ben", "7", "007", "=x"])


@pytest.mark.parametrize(
    "text",
    [
        "group,member\nb,ben\na,007\nb,7\na,'=x\n",
        "b,ben\na,007\nb,7\na,=x\n",
        "User ID;Household\nben;b\n7;b\n007;a\n=x;a\n",
    ],
)
def test_read_groups_accepts_any_row_order(tmp_path, text):
    (tmp_path / "g.csv").write_text(text)
    labels, groups = read_groups(tmp_path / "g.csv", USERS)
    assert labels.to_list() == ["b", "a"]
    assert (groups.members.tolist(), groups.indptr.tolist()) == ([1, 2, 3, 4], [0, 2, 4])


def test_read_groups_aligns_weights_with_members():
    columns = {"group": [1, 2, 1], "member": ["ann", "7", "ben"], "weight": [3, 2, None]}
    assert read_groups(pl.DataFrame(columns), USERS)[1].weights.tolist() == [0.75, 0.25, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("group,member\na,ann\na,zed\n", "'zed', from .*line 3"),
        ("group,member\na,ann\nb,ben\na,ann\n", "more than once"),
        ("group,member\na,ann\n,ben\n", "line 3.*blank"),
        ("group,member,weight\na,ann,-1\n", "line 2.*negative"),
        ("a,ann,7\nb,ben,7\n", "columns named group and member"),
        ("user,item\nann,1\n", "columns named group and member"),
    ],
)
def test_read_groups_rejects_invalid_file(tmp_path, text, message):
    (tmp_path / "g.csv").write_text(text)
    with pytest.raises(EvenhandError, match=message):
        read_groups(tmp_path / "g.csv", USERS)
