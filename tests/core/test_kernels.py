"""Each kernel against a few lines of numpy."""

import os
import subprocess
import sys

import numpy as np
import pytest
from helpers import low_rank
from hypothesis import given
from hypothesis import strategies as st

from rankfill import Observed
from rankfill.core.sharded import sharded
from rankfill.core.shards import threads
from rankfill.kernels.vector import pad
from rankfill.solvers.factors import RowProblem, mean_squares
from rankfill.solvers.pattern import Pattern, spectral_norm

cases = given(rows=st.integers(1, 20), cols=st.integers(1, 150), rank=st.integers(1, 20), seed=st.integers(0, 99))


def random_problem(rows, cols, rank, seed):
    rng = np.random.default_rng(seed)
    matrix = np.where(rng.random((rows, cols)) < rng.random((rows, 1)), rng.normal(size=(rows, cols)), np.nan)
    weights = np.where(np.isnan(matrix), 0, rng.uniform(0.5, 2, matrix.shape) if seed % 2 else 1)
    observed = Observed.of(matrix, weights if seed % 2 else None)
    return observed, np.nan_to_num(matrix), weights, rng.normal(size=(rows, rank)), rng.normal(size=(cols, rank))


@cases
def test_products(rows, cols, rank, seed):
    observed, values, weights, left, right = random_problem(rows, cols, rank, seed)
    expected = weights * (values - left @ right.T)
    with threads(1) as runner:
        pattern = Pattern(observed, runner, 0.0)
        cells, loss = pattern.residuals(left, right)
        assert loss == pytest.approx(np.sum(expected * (values - left @ right.T)) / 2)
        np.testing.assert_allclose(pattern.times(cells, right), expected @ right, atol=1e-9)
        np.testing.assert_allclose(pattern.transposed_times(cells, left), expected.T @ left, atol=1e-9)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-8), (np.float32, 2e-3)])
@cases
def test_row_solve_is_a_ridge_regression(dtype, tolerance, rows, cols, rank, seed):
    observed, values, weights, prior, other = random_problem(rows, cols, rank, seed)
    ridge = np.linspace(0.5, 3, rank)
    padded = pad(other, dtype)
    problem = RowProblem(pad(ridge[None], dtype)[0], mean_squares(padded, np.ones(cols)), 200, 1e-12)
    with threads(1) as runner:
        cells = sharded(observed.with_values(observed.values.astype(dtype)), runner)
        solution, errors, _ = problem.solve(cells, pad(0 * prior, dtype), padded, pad(prior, dtype))
    np.testing.assert_allclose(errors, np.sum(weights * values**2, axis=1), rtol=1e-4)
    for x, y, w, mean in zip(solution, values, weights, prior, strict=True):
        expected = np.linalg.solve(other.T * w @ other + np.diag(ridge), other.T @ (w * y) + ridge * mean)
        np.testing.assert_allclose(x[:rank], expected, atol=tolerance)


def test_spectral_norm():
    matrix, _ = low_rank(90, 70, noise=3)
    with threads() as runner:
        norm = spectral_norm(Observed.of(matrix), runner, 0)
    assert norm == pytest.approx(np.linalg.norm(np.nan_to_num(matrix), 2), rel=1e-3)


def test_kernels_compile_once_and_say_so(tmp_path):
    program = "import rankfill; rankfill.impute([[1.0, 2.0], [3.0, None]], rankfill.ALS(1, 1.0))"
    options = {"env": {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}, "capture_output": True, "text": True}
    first, second = (subprocess.run([sys.executable, "-c", program], check=True, **options) for _ in range(2))
    assert "Compiling" in first.stderr
    assert "Compiling" not in second.stderr
