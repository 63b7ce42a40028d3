"""Rubin's rules: one estimate and interval from the analyses of several completed tables."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from rankfill.core import checks
from rankfill.core.errors import RankfillError, some
from rankfill.core.settings import check_fraction, is_finite


def pool(
    estimates: Any, variances: Any = None, df_complete: float | None = None, *, level: float = 0.95
) -> pd.DataFrame:
    """Combine m analyses, with the degrees of freedom of Barnard and Rubin (1999).

    Parameters
    ----------
    estimates
        m x k estimates, m for one quantity, or m fitted statsmodels results, which need no other argument.
    variances
        The squared standard errors, in the same shape.
    df_complete
        The degrees of freedom that one analysis would have with no holes. The default is the fitted
        results' `df_resid`, and otherwise infinity.

    Returns
    -------
    pandas.DataFrame
        A row for each quantity: `estimate`, `se`, `df`, `fmi` (the fraction of missing information),
        the interval from `lower` to `upper`, and the `p_value` against 0.

    >>> pool([1.0, 2.0, 3.0], [0.5, 0.5, 0.5]).round(3)[["estimate", "se", "df"]].to_numpy().tolist()
    [[2.0, 1.354, 3.781]]
    """
    check_fraction("level", level)
    if variances is None:
        fits = list(estimates) if isinstance(estimates, Iterable) else [estimates]
        if not all(hasattr(fit, "params") and hasattr(fit, "bse") for fit in fits):
            raise RankfillError("Give the variances of the estimates too, or a list of fitted statsmodels results.")
        estimates, variances = [fit.params for fit in fits], [fit.bse**2 for fit in fits]
        if df_complete is None:
            df_complete = min((float(getattr(fit, "df_resid", np.inf)) for fit in fits), default=None)
    (estimates, terms), (variances, named) = _matrix("estimates", estimates), _matrix("variances", variances)
    if estimates.shape != variances.shape:
        raise RankfillError(f"The estimates have shape {estimates.shape}, but the variances {variances.shape}.")
    if terms is not None and named is not None and set(terms) == set(named) and terms.is_unique:
        variances = variances[:, named.get_indexer(terms)]
    if (variances < 0).any():
        raise RankfillError("A variance is negative. Give the squared standard errors.")
    if not (df_complete is None or df_complete == np.inf or (is_finite(df_complete) and df_complete > 0)):
        raise RankfillError(f"df_complete must be a number above 0, not {df_complete!r}.")

    m, estimate = len(estimates), estimates.mean(axis=0)
    between = (1 + 1 / m) * estimates.var(axis=0, ddof=1)
    total = variances.mean(axis=0) + between
    share, se = np.divide(between, total, out=np.zeros_like(total), where=total > 0), np.sqrt(total)
    with np.errstate(divide="ignore", invalid="ignore"):
        inverse = share**2 / (m - 1)
        if df_complete is not None and df_complete < np.inf:
            inverse += (df_complete + 3) / ((df_complete + 1) * df_complete * (1 - share))
        df = 1 / inverse
        margin, p_value = se * special.stdtrit(df, (1 + level) / 2), 2 * special.stdtr(df, -np.abs(estimate / se))
    fmi = share + (1 - share) * 2 / (df + 3)
    columns = {"estimate": estimate, "se": se, "df": df, "fmi": fmi, "lower": estimate - margin}
    return pd.DataFrame({**columns, "upper": estimate + margin, "p_value": p_value}, index=terms)


def _matrix(name: str, given: Any) -> tuple[np.ndarray, pd.Index | None]:
    """A row for each analysis, and the names of the quantities if they have any."""
    if isinstance(given, Iterable) and not hasattr(given, "shape"):
        given = list(given)
        if given and all(isinstance(row, pd.Series | dict) for row in given):
            given = pd.DataFrame(given)  # This lines the terms up by name.
    values, terms = checks.floats(name, given), given.columns if isinstance(given, pd.DataFrame) else None
    if values.ndim not in (1, 2) or len(values) < 2:
        raise RankfillError(f"The {name} need a row for each of two or more imputations, not shape {values.shape}.")
    values = values.reshape(len(values), -1)
    if len(bad := np.flatnonzero(~np.isfinite(values).all(axis=0))):
        raise RankfillError(
            f"The {name} of {some(bad.tolist() if terms is None else terms[bad], len(bad))} are missing or infinite "
            "in some analyses. Each must estimate the same quantities."
        )
    return values, terms
