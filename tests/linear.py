"""Problems for the linear models and PCA, the bounds on their rounding, and NIST's certified answers."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from strategies import EPS, assert_within, untidy_csr

from fastml import reference

each_nist_file = pytest.mark.parametrize("name", ["Norris", "NoInt1", "Longley", "Wampler1", "Wampler3"])


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "big-endian": lambda X: X.astype(">f8"),
    "read-only": read_only,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("c"),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "csr": sp.csr_array,
    "untidy csr": untidy_csr,
    "csc": sp.csc_matrix,
}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
each_bad_table = pytest.mark.parametrize(
    ("X", "word"),
    [
        ([[0, 1], [np.nan, 2], [3, 5]], "NaN"),
        ([[0, 1], [1, 2], [3, -np.inf]], "inf"),
        (np.array([[0, 1], [1, np.nan], [3, 5]], np.float32), "NaN"),
        (sp.csr_array([[0, 1], [1, np.nan], [3, 5]]), "NaN"),
        ([0, 1, 2], "2D"),
        (np.empty((3, 0)), "0 feature"),
        ([["a"], ["b"], ["c"]], "string"),
    ],
)


def on_a_grid(values):
    """Round to multiples of 2**-10, so that adding an integer below 2**42 is exact."""
    return np.round(values * 1024) / 1024


def make_line(n, d, seed=0, noise=0.5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) + rng.normal(size=d)
    return on_a_grid(X), on_a_grid(3 + X @ rng.normal(size=d) + noise * rng.normal(size=n))


def make_spectrum(n, d, singular, seed=0):
    """Centred rows with the given singular values, along random axes."""
    rng = np.random.default_rng(seed)
    left = np.linalg.qr(np.column_stack([np.ones(n), rng.normal(size=(n, len(singular)))]))[0][:, 1:]
    return left * singular @ np.linalg.qr(rng.normal(size=(d, len(singular))))[0].T


def assert_least_squares(coef, intercept, X, y, alpha=0.0, sample_weight=None, fit_intercept=True):
    """Compare with the reference. A relative change e in the data moves a solution by about e times condition²."""
    options = {"alpha": alpha, "sample_weight": sample_weight, "fit_intercept": fit_intercept}
    expected, offset = reference.least_squares(X, y, **options)
    eps, X = np.finfo(coef.dtype).eps, X.astype(np.float64)
    weights = np.ones(len(X)) if sample_weight is None else sample_weight
    A, b = ((Z - fit_intercept * np.average(Z, 0, weights)).T * np.sqrt(weights) for Z in (X, y.astype(np.float64)))
    singular = np.linalg.svd(A, compute_uv=False)
    squares = np.square(singular[singular > 1e-9 * singular[0]]) + alpha
    size = np.linalg.norm(expected) + np.linalg.norm(b) / np.sqrt(squares[0])
    bound = (4 * eps + 8 * sum(X.shape) * EPS) * squares[0] / squares[-1] * size
    assert_within(coef, expected, bound)
    assert_within(intercept, offset, fit_intercept * (bound * np.linalg.norm(X, axis=1).max() + eps * np.abs(y).max()))


def read_nist(folder, name):
    """The Wampler files hold x alone, and certify a polynomial in it."""
    lines = (folder / "nist" / f"{name}.dat").read_text().splitlines()
    header, table = "\n".join(lines[:60]), np.loadtxt(lines[60:])
    coef, std_error = np.array(re.findall(r"^ +B\d+ +(\S+) +(\S+)", header, re.MULTILINE), dtype=float).T
    patterns = {
        "residual_std": r"Standard Deviation +(\d\S+)",
        "r2": r"R-Squared +(\S+)",
        "f": r"\nRegression .* (\S+)",
    }
    return SimpleNamespace(
        X=table[:, 1:] ** np.arange(1, 6) if name.startswith("Wampler") else table[:, 1:],
        y=table[:, 0],
        fit_intercept="B0" in header,
        coef=coef,
        std_error=std_error,
        **{key: float(re.search(pattern, header)[1]) for key, pattern in patterns.items()},
    )


def assert_certified(summary, nist):
    """Nine digits. Where the fit is perfect, the errors are as far below the coefficients, which are all 1."""
    assert_allclose(summary.coef, nist.coef, rtol=1e-9)
    for name in ("std_error", "residual_std", "r2"):
        assert_allclose(getattr(summary, name), getattr(nist, name), rtol=1e-9, atol=0 if nist.residual_std else 1e-9)
    assert summary.f == pytest.approx(nist.f, rel=1e-9) if nist.residual_std else summary.f > 1e18
