"""t-tests and regression, with the subject as the unit."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from mien.core.errors import InputError
from mien.stats.mixed import holm
from mien.stats.observations import Names, column_list, group_means, number_columns, subjects_of

MAX_TERMS = 500


def ttest(
    table: pd.DataFrame,
    measures: Names,
    *,
    by: str | None = None,
    subject: str | None = "subject",
    null: float = 0.0,
    equal_variance: bool = False,
) -> pd.DataFrame:
    """A row for each measure, tested on each subject's mean.

    Without `by`, a one-sample test against `null`. `by` names a column with two levels: the test is
    paired if subjects have both, and otherwise two-sample (Welch's, unless `equal_variance`). The
    estimate is the second level minus the first. `p_holm` allows for the number of measures.
    """
    values, subjects = number_columns(table, measures), subjects_of(table, subject)
    count = subjects.max(initial=-1) + 1
    if by is None:
        test, contrast = "one-sample", "mean"
        result = _one_sample(group_means(values.to_numpy(), subjects, count))
    else:
        level, names = pd.factorize(table[column_list(table, by)[0]], sort=True)
        if len(names) != 2 or (level < 0).any():
            raise InputError(
                f'"{by}" needs one of two levels in every row; it has {len(names)} levels'
            )
        means = group_means(values.to_numpy(), level * count + subjects, 2 * count)
        first, second = means[:count], means[count:]
        both = (np.bincount(level * count + subjects, minlength=2 * count).reshape(2, -1) > 0).all(
            0
        )
        if 0 < both.sum() <= count / 2:
            raise InputError(
                f'only {both.sum()} of {count} subjects have both levels of "{by}", so neither a '
                "paired nor a two-sample test fits; use mien.stats.mixed_model"
            )
        test = "paired" if both.any() else "two-sample" if equal_variance else "Welch"
        contrast = f"{names[1]} - {names[0]}"
        result = (
            _one_sample(second - first)
            if both.any()
            else _two_sample(first, second, equal_variance)
        )
    n, estimate, se, df, sd = result
    if not (df > 0).any():
        raise InputError(
            "too few subjects: a t-test needs two or more (in each group) whose values differ"
        )
    tested = _tested(estimate, se, df, null)
    head = {"measure": values.columns, "test": test, "contrast": contrast, "n": n}
    size = (estimate - null) / np.where(sd > 0, sd, np.nan)
    return pd.DataFrame({**head, **tested, "p_holm": holm(tested["p"]), "d": size})


def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Count, mean and variance of each column."""
    n = np.isfinite(values).sum(axis=0)
    mean = np.nansum(values, axis=0) / np.where(n, n, np.nan)
    return n, mean, np.nansum((values - mean) ** 2, axis=0) / np.where(n > 1, n - 1, np.nan)


def _one_sample(values: np.ndarray) -> tuple[np.ndarray, ...]:
    n, mean, variance = _moments(values)
    return n, mean, np.sqrt(variance / n), np.where(n > 1, n - 1, np.nan), np.sqrt(variance)


def _two_sample(first: np.ndarray, second: np.ndarray, equal: bool) -> tuple[np.ndarray, ...]:
    (n1, mean1, var1), (n2, mean2, var2) = _moments(first), _moments(second)
    with np.errstate(divide="ignore", invalid="ignore"):
        pooled = ((n1 - 1) * var1 + (n2 - 1) * var2) / (n1 + n2 - 2)
        part1, part2 = (pooled / n1, pooled / n2) if equal else (var1 / n1, var2 / n2)
        welch = (part1 + part2) ** 2 / (part1**2 / (n1 - 1) + part2**2 / (n2 - 1))
    df = np.where(np.isnan(pooled), np.nan, n1 + n2 - 2) if equal else welch
    return n1 + n2, mean2 - mean1, np.sqrt(part1 + part2), df, np.sqrt(pooled)


def _tested(estimate: np.ndarray, se: np.ndarray, df: Any, null: float = 0.0) -> dict[str, Any]:
    """t, two-sided p and a 95% interval; NaN where nothing varies but rounding error."""
    t = (estimate - null) / np.where(se > 1e-12 * np.abs(estimate), se, np.nan)
    margin = special.stdtrit(df, 0.975) * se
    p = 2 * special.stdtr(df, -np.abs(t))
    return {
        "estimate": estimate,
        "se": se,
        "low": estimate - margin,
        "high": estimate + margin,
        "t": t,
        "df": df,
        "p": p,
    }


def regress(
    table: pd.DataFrame, outcomes: Names, predictors: Names, *, subject: str | None = "subject"
) -> pd.DataFrame:
    """Least squares with an intercept: a row for each outcome and term.

    A predictor that is text is compared with its first level. If no predictor varies within a
    subject, the fit is on subjects' means. Otherwise it is on the rows, and standard errors come
    from leaving out each subject in turn. `p_holm` allows for the number of outcomes.
    """
    values, subjects = number_columns(table, outcomes), subjects_of(table, subject)
    design = _design(table, column_list(table, predictors))
    x, y = design.to_numpy(), values.to_numpy()
    usable = np.isfinite(y) & np.isfinite(x).all(axis=1, keepdims=True)
    alike: dict[bytes, list[int]] = {}
    for column in range(y.shape[1]):
        alike.setdefault(np.packbits(usable[:, column]).tobytes(), []).append(column)
    estimate, se, df, n = np.empty((4, x.shape[1], y.shape[1]))
    for columns in alike.values():
        rows = slice(None) if usable[:, columns[0]].all() else usable[:, columns[0]]
        own = y[rows] if len(alike) == 1 else y[rows][:, columns]
        fit = _fit(x[rows], own, pd.factorize(subjects[rows])[0], values.columns[columns[0]])
        estimate[:, columns], se[:, columns], df[:, columns], n[:, columns] = fit
    tested = _tested(estimate, se, df)
    tested["p_holm"] = np.array([holm(p) for p in tested["p"]])
    head = {
        "outcome": values.columns.repeat(x.shape[1]),
        "term": np.tile(design.columns, y.shape[1]),
    }
    body = {name: column.T.ravel() for name, column in {"n": n.astype(int), **tested}.items()}
    return pd.DataFrame(head | body)


def _design(table: pd.DataFrame, predictors: list[str]) -> pd.DataFrame:
    terms = {"Intercept": np.ones(len(table))}
    for name in predictors:
        if pd.api.types.is_numeric_dtype(table[name]):
            terms[name] = number_columns(table, name)[name].to_numpy()
            continue
        codes, levels = pd.factorize(table[name], sort=True)
        if not 2 <= len(levels) <= MAX_TERMS:
            raise InputError(f'"{name}" has {len(levels)} levels; it needs 2 to {MAX_TERMS}')
        for code, level in enumerate(levels[1:], 1):
            terms[f"{name}[{level}]"] = np.where(codes < 0, np.nan, codes == code)
    return pd.DataFrame(terms)


def _fit(x: np.ndarray, y: np.ndarray, subjects: np.ndarray, outcome: str) -> tuple[Any, ...]:
    """(term, outcome) estimates and standard errors, degrees of freedom, and subjects."""
    count, terms = subjects.max(initial=-1) + 1, x.shape[1]
    example = np.empty(count, int)
    example[subjects] = np.arange(len(subjects))
    if between := all(np.array_equal(term, term[example][subjects]) for term in x.T[1:]):
        x, y = x[example], group_means(y, subjects, count)
    if count < (terms + 1 if between else 3):
        raise InputError(
            f'"{outcome}" has values for {count} subjects: too few for this regression'
        )
    # Centred and scaled, so that the normal equations are as exact as a QR decomposition.
    back = np.diag(1 / np.r_[1, x[:, 1:].std(axis=0).clip(min=1e-300)])
    back[0, 1:] = -x[:, 1:].mean(axis=0) * np.diag(back)[1:]
    if (np.ptp(x[:, 1:], axis=0) == 0).any() or _is_singular((x := (back.T @ x.T).T).T @ x):
        raise InputError("a predictor is constant, or follows from the others; drop it")
    xx, xy = x.T @ x, x.T @ y
    slopes = np.linalg.solve(xx, xy)
    if between:
        variance = ((y - x @ slopes) ** 2).sum(axis=0) / (count - terms)
        se = np.sqrt(np.outer(np.diag(back @ np.linalg.inv(xx) @ back.T), variance))
        return back @ slopes, se, count - terms, count
    squares = np.zeros_like(slopes)
    for rows in np.split(
        np.argsort(subjects, kind="stable"), np.cumsum(np.bincount(subjects))[:-1]
    ):
        own = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] + 1 == len(rows) else rows
        if _is_singular(rest := xx - x[own].T @ x[own]):
            raise InputError("a predictor varies in one subject only, so it cannot be tested")
        squares += (back @ (np.linalg.solve(rest, xy - x[own].T @ y[own]) - slopes)) ** 2
    return back @ slopes, np.sqrt(squares * (count - 1) / count), count - 1, count


def _is_singular(matrix: np.ndarray) -> bool:
    sizes = np.linalg.eigvalsh(matrix)
    return bool(sizes[0] < 1e-10 * sizes[-1])
