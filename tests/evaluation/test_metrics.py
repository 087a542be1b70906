import numpy as np
import pytest

from evenhand.data.groups import make_weighted_groups
from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.evaluation.metrics import (
    RANKING_METRICS,
    build_ground_truth,
    compute_ranking_metrics,
    compute_seen_fractions,
)

FIVE_STAR_SCALE = RatingScale("ratings", 1, 5, 4)


def compute_reference_metrics(tests, ranked, k, graded, paper):
    rows = []
    for test in tests:
        gains = {i: 2 ** (r - 3) - 1 if graded else 1 for i, r in test.items() if r >= 4}
        hits = [rank for rank, item in enumerate(ranked, 1) if item in gains]
        best = sorted(gains.values(), reverse=True)[:k]
        ideal = sum(gain / np.log2(rank + 1) for rank, gain in enumerate(best, 1))
        if gains or paper:
            dcg = sum(gains[ranked[rank - 1]] / np.log2(rank + 1) for rank in hits)
            rows.append(
                {
                    "recall": len(hits) / len(gains) if gains else None,
                    "ndcg": dcg / ideal if gains else 0,
                    "dfh": 1 / np.log2(hits[0] + 1) if hits else 0,
                    "precision": len(hits) / k,
                }
            )
    if not rows:
        return [np.nan] * len(RANKING_METRICS)
    metrics = {"zrecall": sum(row["recall"] == 0 for row in rows) / len(rows)}
    for name in rows[0]:
        values = [row[name] for row in rows if row[name] is not None] or [0]
        metrics[f"{name}_mean"] = sum(values) / len(rows)
        metrics[f"{name}_min"] = min(values)
        metrics[f"{name}_minmax"] = min(values) / max(values) if max(values) else 0
    return [metrics[name] for name in RANKING_METRICS]


@pytest.mark.parametrize("graded", [True, False])
@pytest.mark.parametrize("paper", [True, False])
@pytest.mark.parametrize("k", [1, 5])
def test_metric_kernels_match_reference(graded, paper, k):
    rng = np.random.default_rng(k)
    users = [
        {int(item): int(rng.integers(2, 6)) for item in rng.permutation(12)[: rng.integers(12)]}
        for _ in range(30)
    ]
    member_lists = [rng.permutation(30)[: rng.integers(1, 5)] for _ in range(200)]
    lists = np.array([rng.permutation(12)[:k] for _ in member_lists])
    lists[::7, 3:] = -1
    matrix = InteractionMatrix.from_dicts(users, 12)
    groups = make_weighted_groups(
        np.concatenate(member_lists), np.array([len(entry) for entry in member_lists])
    )
    actual = compute_ranking_metrics(
        build_ground_truth(matrix, FIVE_STAR_SCALE, k, graded), groups, lists, 12, paper
    )
    seen = compute_seen_fractions(matrix, groups, lists)
    for index, members in enumerate(member_lists):
        rows, ranked = (
            [users[entry] for entry in members],
            [entry for entry in lists[index] if entry >= 0],
        )
        np.testing.assert_allclose(
            actual[index], compute_reference_metrics(rows, ranked, k, graded, paper)
        )
        assert seen[index] == np.mean([any(item in row for row in rows) for item in ranked])


@pytest.mark.parametrize(
    ("scale", "values", "gains"),
    [
        (RatingScale("ratings", 0, 1000, 750), [750, 1000], [1, 3]),
        (RatingScale("ratings", 0, 1, 1), [1, 1], [1, 1]),
        (RatingScale("plays", 1, 9000, 1), [1, 9000], [1, 1]),
    ],
)
def test_gains_stay_in_range_on_any_scale(scale, values, gains):
    test = InteractionMatrix.from_dicts([dict(enumerate(values))], 2)
    assert build_ground_truth(test, scale, 2, True).gains.tolist() == gains
