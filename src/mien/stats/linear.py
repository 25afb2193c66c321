"""t-tests and regression, with the subject as the unit."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from mien.core.errors import InputError
from mien.stats.columns import Names, column_list, group_means, number_array, subjects_of
from mien.stats.mixed import MAX_COLUMNS, holm, t_table


def ttest(
    table: pd.DataFrame,
    measures: Names,
    *,
    by: str | None = None,
    subject: str | None = "subject",
    null: float = 0.0,
    equal_variance: bool = False,
) -> pd.DataFrame:
    """Test each measure on the subjects' means.

    Args:
        table: A row for each clip or frame.
        measures: The columns to test.
        by: A column with two levels. The test is paired if subjects have both, and otherwise
            two-sample. Without it, the test is of one sample.
        subject: The column that says whose each row is; None if rows are independent.
        null: The mean, or the difference, under the null hypothesis.
        equal_variance: Student's two-sample test in place of Welch's.

    Returns:
        A row for each measure: `test`, `contrast` (the second level less the first), `n` subjects,
        `estimate`, `se`, its 95% interval `low` to `high`, `t`, `df`, `p`, `p_holm` over the
        measures, and Cohen's `d`.

    Examples:
        >>> clips = pd.DataFrame({"subject": list("aabbcc"), "condition": ["play", "rest"] * 3,
        ...                       "E": [3.0, 1.0, 5.0, 2.5, 4.0, 2.5]})
        >>> ttest(clips, "E", by="condition")[["test", "estimate", "p"]].round(2)
             test  estimate     p
        0  paired      -2.0  0.02
    """
    from scipy import stats

    names, subjects = column_list(table, measures), subjects_of(table, subject)
    test, contrast, samples = _samples(table, number_array(table, names), subjects, by)
    counts = np.isfinite(samples).sum(axis=1)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # NaN says as much
        means, variances = np.nanmean(samples, axis=1), np.nanvar(samples, axis=1, ddof=1)
        sd = np.sqrt(((counts - 1) * variances).sum(0) / (counts - 1).sum(0))
        if len(samples) == 1:
            estimate, found = means[0], stats.ttest_1samp(samples[0], 0, nan_policy="omit")
        else:
            test, estimate = "two-sample" if equal_variance else test, means[1] - means[0]
            found = stats.ttest_ind(*samples, equal_var=equal_variance, nan_policy="omit")
        df = np.where(counts.min(0) > 1, found.df, np.nan)
        se = np.ptp(found.confidence_interval(), axis=0) / 2 / stats.t.ppf(0.975, df)
    if not (df > 0).any():
        raise InputError(
            "too few subjects: a t-test needs two or more (in each group) whose values differ"
        )
    tested = _tested(estimate, se, df, null)
    head = {"measure": names, "test": test, "contrast": contrast, "n": counts.sum(0)}
    size = (estimate - null) / np.where(sd > 0, sd, np.nan)
    return pd.DataFrame({**head, **tested, "p_holm": holm(tested["p"]), "d": size})


def _samples(
    table: pd.DataFrame, values: np.ndarray, subjects: np.ndarray, by: str | None
) -> tuple[str, str, np.ndarray]:
    """The kind of test, its contrast, and its (sample, subject, measure) means."""
    if by is None:
        return "one-sample", "mean", group_means(values, subjects)[None]
    level, names = pd.factorize(table[column_list(table, by)[0]], sort=True)
    if len(names) != 2 or (level < 0).any():
        raise InputError(f'"{by}" needs one of two levels in every row; it has {len(names)} levels')
    count, contrast = subjects.max() + 1, f"{names[1]} - {names[0]}"
    means = group_means(values, level * count + subjects, 2 * count).reshape(2, count, -1)
    both = len(np.unique(level * count + subjects)) - count
    if 0 < both <= count / 2:
        raise InputError(
            f'only {both} of {count} subjects have both levels of "{by}", so neither a '
            "paired nor a two-sample test fits; use mien.stats.mixed_model"
        )
    return ("paired", contrast, np.diff(means, axis=0)) if both else ("Welch", contrast, means)


def _tested(estimate: np.ndarray, se: np.ndarray, df: Any, null: float = 0.0) -> dict[str, Any]:
    found = t_table(estimate, se, df, null)
    found |= {"low": found["lower"], "high": found["upper"]}
    return {name: found[name] for name in ("estimate", "se", "low", "high", "t", "df", "p")}


def regress(
    table: pd.DataFrame, outcomes: Names, predictors: Names, *, subject: str | None = "subject"
) -> pd.DataFrame:
    """Least squares with an intercept, with the subject as the unit.

    If no predictor varies within a subject, the fit is on subjects' means. Otherwise it is on the
    rows, and standard errors come from leaving out each subject in turn.

    Args:
        table: A row for each clip or frame.
        outcomes: The columns to explain, each by itself.
        predictors: Columns of numbers, or of text, whose levels are compared with the first.
        subject: The column that says whose each row is; None if rows are independent.

    Returns:
        A row for each `outcome` and `term`: `n` subjects, `estimate`, `se`, its 95% interval `low`
        to `high`, `t`, `df`, `p`, and `p_holm` over the outcomes.

    Examples:
        >>> dogs = pd.DataFrame({"age": [1, 2, 3, 4], "E": [3.0, 2.6, 2.0, 1.6]})
        >>> regress(dogs, "E", "age", subject=None)["estimate"].round(2).tolist()
        [3.5, -0.48]
    """
    names, subjects = column_list(table, outcomes), subjects_of(table, subject)
    (terms, x), y = _design(table, column_list(table, predictors)), number_array(table, names)
    estimate, se, df, n = np.empty((4, x.shape[1], y.shape[1]))
    for rows, columns in _complete_parts(x, y):
        own = y[rows] if len(columns) == y.shape[1] else y[rows][:, columns]
        whose = subjects if isinstance(rows, slice) else pd.factorize(subjects[rows])[0]
        fit = _fit(np.asfortranarray(x[rows]), own, whose, names[columns[0]])
        estimate[:, columns], se[:, columns], df[:, columns], n[:, columns] = fit
    tested = _tested(estimate, se, df)
    tested["p_holm"] = np.array([holm(p) for p in tested["p"]])
    head = {"outcome": [name for name in names for _ in terms], "term": terms * y.shape[1]}
    body = {name: column.T.ravel() for name, column in {"n": n.astype(int), **tested}.items()}
    return pd.DataFrame(head | body)


def _complete_parts(x: np.ndarray, y: np.ndarray) -> list[tuple[Any, np.ndarray]]:
    """The usable rows of each set of outcomes that lack the same ones."""
    if not np.isnan(x.min(initial=0) + y.min(initial=0)):
        return [(slice(None), np.arange(y.shape[1]))]
    usable = np.isfinite(y) & np.isfinite(x).all(axis=1, keepdims=True)
    patterns = pd.Series([np.packbits(rows).tobytes() for rows in usable.T])
    return [(usable[:, own[0]], own) for own in patterns.groupby(patterns).indices.values()]


def _design(table: pd.DataFrame, predictors: list[str]) -> tuple[list[str], np.ndarray]:
    """The terms' names, and the model matrix with NaN where a predictor is missing."""
    names, columns = ["Intercept"], [np.ones(len(table))]
    for name in predictors:
        if pd.api.types.is_numeric_dtype(table[name]):
            names.append(name)
            columns.append(number_array(table, name)[:, 0])
            continue
        codes, levels = pd.factorize(table[name], sort=True)
        if not 2 <= len(levels) <= MAX_COLUMNS:
            raise InputError(f'"{name}" has {len(levels)} levels; it needs 2 to {MAX_COLUMNS}')
        names += [f"{name}[{level}]" for level in levels[1:]]
        columns += [np.where(codes < 0, np.nan, codes == code) for code in range(1, len(levels))]
    return names, np.array(columns).T


def _fit(x: np.ndarray, y: np.ndarray, subjects: np.ndarray, outcome: str) -> tuple[Any, ...]:
    """(term, outcome) estimates and standard errors, degrees of freedom, and subjects."""
    count, terms = subjects.max(initial=-1) + 1, x.shape[1]
    if (subjects[1:] < subjects[:-1]).any():
        order = np.argsort(subjects, kind="stable")
        x, y, subjects = np.asfortranarray(x[order]), y[order], subjects[order]
    starts = np.searchsorted(subjects, np.arange(count))
    lowest, highest = (
        extreme.reduceat(x.T[1:], starts, axis=1) for extreme in (np.minimum, np.maximum)
    )
    if between := np.array_equal(lowest, highest):
        x, y = x[starts], group_means(y, subjects, count)
    if count < (terms + 1 if between else 3):
        raise InputError(f'"{outcome}" has values for {count} subjects: too few for a regression')
    # Centred and scaled, so that the normal equations are as exact as a QR decomposition.
    ranges, means = highest.max(1) - lowest.min(1), np.r_[0, x.T[1:].mean(1)]
    sizes = np.r_[1, np.where(ranges, ranges, np.inf)]
    back, x = np.diag(1 / sizes), x - means
    back[0] -= means / sizes
    x /= sizes
    parts = zip(*(np.split(own, [] if between else starts[1:]) for own in (x, y)), strict=True)
    xxs, xys = map(np.array, zip(*((a.T @ a, a.T @ b) for a, b in parts), strict=True))
    if _is_singular(xx := xxs.sum(0)):
        raise InputError("a predictor is constant, or follows from the others; drop it")
    slopes = np.linalg.solve(xx, xy := xys.sum(0))
    if between:
        variance = ((y - x @ slopes) ** 2).sum(axis=0) / (count - terms)
        se = np.sqrt(np.outer(np.diag(back @ np.linalg.inv(xx) @ back.T), variance))
        return back @ slopes, se, count - terms, count
    if _is_singular(xx - xxs):
        raise InputError("a predictor varies in one subject only, so it cannot be tested")
    squares = ((back @ (np.linalg.solve(xx - xxs, xy - xys) - slopes)) ** 2).sum(0)
    return back @ slopes, np.sqrt(squares * (count - 1) / count), count - 1, count


def _is_singular(matrices: np.ndarray) -> bool:
    """Whether any of these cross-products is."""
    sizes = np.linalg.eigvalsh(matrices)
    return bool((sizes[..., 0] < 1e-10 * sizes[..., -1]).any())
