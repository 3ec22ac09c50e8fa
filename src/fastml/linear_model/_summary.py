"""Standard errors and tests of a fit by least squares."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import fdtrc, stdtr, stdtrit

from fastml._kernels.linear.least_squares import penalised
from fastml._kernels.linear.moments import scaled_root
from fastml._kernels.linear.rank import rank


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """What `summary()` reports. It prints as a table.

    Attributes
    ----------
    names : list of str
        "intercept" if one was fitted, and then the columns. The next six arrays follow it.
    coef, std_error, t, p, lower, upper : ndarray
        `p` is two-sided, and the last two bound the confidence interval. All but `coef` are NaN for a coefficient
        that collinear columns leave open.
    r, r2, adjusted_r2 : float
        The multiple correlation and its square. Without an intercept they are about zero, not about the mean.
    f, f_p : float
        The test that all coefficients but the intercept are zero.
    residual_std, df_model, df_residual, confidence : float
    """

    names: list[str]
    coef: np.ndarray
    std_error: np.ndarray
    t: np.ndarray
    p: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    r: float
    r2: float
    adjusted_r2: float
    f: float
    f_p: float
    residual_std: float
    df_model: float
    df_residual: float
    confidence: float

    def __repr__(self) -> str:
        tail, width = (1 - self.confidence) / 2, max(map(len, self.names))
        titles = "coef", "std error", "t", "p", f"{100 * tail:g}%", f"{100 * (1 - tail):g}%"
        rows = zip(self.names, self.coef, self.std_error, self.t, self.p, self.lower, self.upper, strict=True)
        return "\n".join(
            [
                " " * width + "".join(f"{title:>13}" for title in titles),
                *(f"{name:{width}}" + "".join(f"{value:13.5g}" for value in values) for name, *values in rows),
                f"r {self.r:.6g}, R2 {self.r2:.6g} (adjusted {self.adjusted_r2:.6g}), "
                f"residual std {self.residual_std:.6g}",
                f"F {self.f:.6g} on {self.df_model:.6g} and {self.df_residual:.10g} degrees of freedom, "
                f"p {self.f_p:.3g}",
            ]
        )


def design_root(record: dict[str, Any]) -> np.ndarray:
    """A small matrix with the singular values of the centred, weighted rows."""
    if "root" in record:
        return record["root"]
    return scaled_root(record["scatter"], np.sqrt(record["scatter"].diagonal()))


def _unit_variances(record: dict[str, Any], alpha: float) -> tuple[np.ndarray, float]:
    """Of the intercept and each coefficient, for noise of variance 1; and the model's degrees of freedom."""
    root = design_root(record)
    means, weight = record["means"][: root.shape[1]], record["weight"]
    squares = np.einsum("ij,ij->j", root, root) if "root" in record else record["scatter"].diagonal()
    root = root * (squares > 0)
    ranked = rank(penalised(root, alpha), record.get("noise", 0 * squares), record["n_rows"])
    spread, fitted = ranked.inverse_root(), ranked.left[: len(root)]
    spread = spread @ fitted.T if alpha else spread
    variances = np.square(np.vstack([means @ spread, spread])).sum(axis=1)
    variances[0] += 1 / weight
    null = ranked.null / ranked.scales[:, None]
    variances[1:][null.any(axis=1) | (squares + alpha == 0)] = np.nan
    if (np.abs(means @ null) > 1e-4 * (np.abs(means) + ranked.scales / weight**0.5) @ np.abs(null)).any():
        variances[0] = np.nan
    return variances, float(np.square(fitted).sum()) if alpha else len(ranked.sizes)


def summarise(record: dict[str, Any], target: int, names: list[str], confidence: float) -> Summary:
    variances, df_model = _unit_variances(record, float(record["alphas"][target]))
    first, coef = 0 if record["centred"] else 1, record["coefficients"][target]
    if (df_residual := record["weight"] - df_model - record["centred"]) <= 1e-9:
        raise ValueError(
            "No degrees of freedom are left for the residuals. A summary needs more rows than coefficients; "
            "sample weights count as numbers of rows."
        )
    left, total = np.maximum(record["squares"][target], 0), record["totals"][target]
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = np.sqrt(variances * (left / df_residual))[first:]
        t, r2 = coef[first:] / errors, float(1 - left / total)
        f = float(np.maximum(total - left, 0) / df_model / (left / df_residual))
    reach = -stdtrit(df_residual, (1 - confidence) / 2) * errors
    return Summary(
        ["intercept", *names][first:],
        coef[first:].copy(),
        errors,
        t,
        2 * stdtr(df_residual, -np.abs(t)),
        coef[first:] - reach,
        coef[first:] + reach,
        math.sqrt(max(r2, 0)),
        r2,
        1 - (1 - r2) * (df_residual + df_model) / df_residual,
        f,
        float(fdtrc(df_model, df_residual, f)),
        math.sqrt(left / df_residual),
        df_model,
        df_residual,
        confidence,
    )
