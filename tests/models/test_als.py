import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models.samples import (
    build_matrix,
    fit_model,
    generate_clustered_ratings,
    score_known_users,
    score_new_users,
)
from numpy.testing import assert_allclose, assert_array_equal

from evenhand.models import MODELS, Als
from evenhand.models.cholesky import factorize_gram
from evenhand.models.least_squares import compute_gram, solve_row, update_factors
from evenhand.models.simd import allocate_aligned, pad_length
from evenhand.utils.errors import EvenhandError


def solve_rows_reference(table, fixed, alpha, ridge):
    """Solve each row's weighted ridge regression exactly, over every column."""
    rows = []
    for targets in np.nan_to_num(table):
        weighted = fixed.T * (1 + alpha * np.abs(targets))
        system = weighted @ fixed + ridge * np.eye(fixed.shape[1])
        rows.append(np.linalg.solve(system, weighted @ targets))
    return np.array(rows)


def pad_factors(factors):
    padded = allocate_aligned(len(factors), pad_length(factors.shape[1]))
    padded[:, : factors.shape[1]] = factors
    return padded


def generate_problem(seed, factors, columns=45):
    """Return signed ratings, with row lengths from 0 to 9, and the column factors."""
    rng = np.random.default_rng(seed)
    table = rng.uniform(-5, 5, (10, columns))
    table[np.arange(columns) >= np.arange(10)[:, None]] = np.nan
    return rng.permuted(table, axis=1), rng.normal(size=(columns, factors))


given_problems = given(st.integers(0, 99), st.integers(1, 70), st.sampled_from([0.0, 1.0, 7.5]))


@given_problems
def test_update_factors_converges_to_exact_solution(seed, factors, alpha):
    table, fixed = generate_problem(seed, factors, columns=100)
    updated = pad_factors(np.ones((len(table), factors)))
    update_factors(updated, pad_factors(fixed), build_matrix(table), alpha, 0.1, 30)
    assert_allclose(updated, pad_factors(solve_rows_reference(table, fixed, alpha, 0.1)), atol=1e-4)


@pytest.mark.parametrize("factors", [20, 100])
def test_update_factors_solves_rows_of_every_length_in_any_order(factors):
    rng = np.random.default_rng(0)
    table, fixed = rng.uniform(-5, 5, (70, 200)), rng.normal(size=(200, factors))
    table[np.arange(200) >= rng.permutation(70)[:, None]] = np.nan
    updated = pad_factors(np.ones((len(table), factors)))
    update_factors(updated, pad_factors(fixed), build_matrix(table), 1.0, 0.1, 30)
    assert_allclose(updated, pad_factors(solve_rows_reference(table, fixed, 1.0, 0.1)), atol=1e-4)


@pytest.mark.parametrize("steps", [1, 2, 3])
def test_update_factors_matches_preconditioned_conjugate_gradient(steps):
    table, fixed = generate_problem(0, 12)
    updated = pad_factors(np.ones((len(table), 12)))
    update_factors(updated, pad_factors(fixed), build_matrix(table), 1.0, 0.1, steps)
    gram = fixed.T @ fixed + 0.1 * np.eye(12)
    for targets, actual in zip(np.nan_to_num(table)[3:], updated[3:], strict=True):
        # Conjugate gradients find the minimiser in a Krylov subspace.
        system = gram + fixed.T * np.abs(targets) @ fixed
        residual = fixed.T @ ((1 + np.abs(targets)) * targets) - system @ np.ones(12)
        basis = [np.linalg.solve(gram, residual)]
        while len(basis) < steps:
            basis.append(np.linalg.solve(gram, system @ basis[-1]))
        basis = np.array(basis)
        expected = 1 + np.linalg.solve(basis @ system @ basis.T, basis @ residual) @ basis
        assert_allclose(actual[:12], expected, atol=1e-4)


@given_problems
def test_solve_row_matches_reference(seed, factors, alpha):
    table, fixed = generate_problem(seed, factors)
    _, inverse = factorize_gram(fixed.T @ fixed, 0.1)
    for row, expected in zip(table, solve_rows_reference(table, fixed, alpha, 0.1), strict=True):
        seen = ~np.isnan(row)
        solution = solve_row(fixed[seen] @ inverse.T, row[seen], alpha)
        assert_allclose(solution @ inverse, expected, atol=1e-9)


def test_gram_is_independent_of_thread_count(monkeypatch):
    factors = np.random.default_rng(0).normal(size=(9001, 130)).astype(np.float32)
    monkeypatch.setenv("EVENHAND_THREADS", "1")
    gram = compute_gram(factors)
    assert_allclose(gram, factors.T.astype(float) @ factors, atol=0.02)
    monkeypatch.setenv("EVENHAND_THREADS", "3")
    assert_array_equal(compute_gram(factors), gram)


def test_factorize_gram_damps_indefinite_matrix():
    gram = np.array([[1e6, 1e6 + 1], [1e6 + 1, 1e6]])
    lower, inverse = factorize_gram(gram, 1e-6)
    assert_allclose(lower @ lower.T, gram, rtol=1e-4)
    assert_allclose(inverse @ lower, np.eye(2), atol=1e-9)


@pytest.mark.parametrize("kind", ["ratings", "plays"])
def test_fit_matches_exact_sweeps(kind):
    table = generate_clustered_ratings(60, 40) - (kind == "ratings") * 2
    targets = np.log2(1 + table) if kind == "plays" else table
    users = np.random.default_rng(0).normal(size=(60, 2))
    for _ in range(150):
        items = solve_rows_reference(targets.T, users, 2, 10)
        users = solve_rows_reference(targets, items, 2, 10)
    matrix = build_matrix(table)
    scorer = fit_model(Als(factors=2, sweeps=150, alpha=2, regularization=10), matrix, kind)
    assert_allclose(score_known_users(scorer, matrix), users @ items.T, atol=1e-3)
    assert_allclose(score_new_users(scorer, matrix), users @ items.T, atol=1e-3)


def test_fit_is_robust_to_outlier_rating():
    table = generate_clustered_ratings(200, 400)
    table[0, 0] = 1e12
    matrix = build_matrix(table)
    scores = score_known_users(fit_model(Als(), matrix), matrix)
    assert scores[1::2, 1::2].mean() > scores[1::2, 2::2].mean() + 3


def test_fit_depends_on_seed():
    matrix = build_matrix(generate_clustered_ratings())
    first, second = (
        score_known_users(fit_model(Als(), matrix, seed=seed), matrix) for seed in (0, 1)
    )
    assert not np.array_equal(first, second)


@pytest.mark.parametrize(
    ("alpha", "ridge", "steps"), list(itertools.product([0, 1000], [1e-6, 1e6], [1, 100]))
)
def test_options_at_bounds_give_finite_scores(alpha, ridge, steps):
    model = Als(factors=70, alpha=alpha, regularization=ridge, steps=steps)
    sizes = 10.0 ** np.random.default_rng(0).integers(-9, 9, (30, 9))
    for table in (
        generate_clustered_ratings(30, 9),
        generate_clustered_ratings(30, 9) * sizes,
        np.full((50, 3), 100),
    ):
        matrix = build_matrix(table)
        scorer = fit_model(model, matrix)
        assert np.isfinite(score_known_users(scorer, matrix)).all()
        assert np.isfinite(score_new_users(scorer, matrix)).all()


@pytest.mark.parametrize(
    "setting", ["factors=0", "factors=1025", "sweeps=0", "regularization=0", "alpha=-1", "steps=0"]
)
def test_options_out_of_range_are_rejected(setting):
    with pytest.raises(EvenhandError, match="must be .* from .* to"):
        MODELS.get(f"als:{setting}")


@pytest.mark.parametrize("setting", [{"NUMBA_DISABLE_JIT": "1"}, {"NUMBA_CPU_NAME": "generic"}])
def test_kernels_match_without_jit_and_on_generic_cpu(setting, tmp_path):
    script = (
        "import sys, numpy; from models.samples import *; from evenhand.models import Als;"
        "rows = build_matrix(generate_clustered_ratings(21, 37));"
        "als = fit_model(Als(factors=3, sweeps=2), rows);"
        "numpy.save(sys.argv[1], [score_known_users(als, rows), score_new_users(als, rows)])"
    )
    subprocess.run(
        [sys.executable, "-c", script, tmp_path / "scores.npy"],
        env=os.environ | setting | {"NUMBA_CACHE_DIR": str(tmp_path)},
        cwd=Path(__file__).parents[1],
        check=True,
    )
    rows = build_matrix(generate_clustered_ratings(21, 37))
    als = fit_model(Als(factors=3, sweeps=2), rows)
    expected = [score_known_users(als, rows), score_new_users(als, rows)]
    assert_allclose(np.load(tmp_path / "scores.npy"), expected, atol=1e-3)
