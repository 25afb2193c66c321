"""Mixed models with the subject as random effect, tested as R's lmerTest tests them."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import special

from mien.core.errors import UsageError
from mien.stats.columns import column_list
from mien.stats.empty_cells import AddedEvent, with_added_events
from mien.stats.families import LINKS, checked_outcome, fit_family
from mien.stats.formula import Formula, RandomTerm, Variable, parse_formula, term_name
from mien.stats.layout import Layout, combined_codes, numbers, predictor
from mien.stats.random_terms import default_terms, random_columns
from mien.stats.reml import Array, Codes, RandomColumns, Solution, UntestableError

MAX_COLUMNS = 500


@dataclass(frozen=True, repr=False)
class MixedFit:
    """A fitted model, from `mixed_model`. Intervals are 95%.

    Attributes:
        formula: The model, with the random terms that were used.
        family: The kind of outcome. Coefficients, variances, residuals and fitted values are on the
            log scale for amounts, counts and rates, and in log odds for shares.
        exposure: The column of observed time, or None.
        simplified: How the default random slopes were simplified, and why; "" if they were not.
        marginal: Whether events were too rare for a fit about each subject's own mean. Means are
            then those of all subjects, and not a typical one's.
        added: For a count, rate or share, the one event that was counted in each level or cell
            that has none, so that its ratios exist. They are then understated.
        rows: The index of the rows that were fitted.
        refit: Fits the same request to another table.
    """

    formula: Formula
    family: str
    exposure: str | None
    simplified: str
    marginal: bool
    added: list[AddedEvent]
    rows: pd.Index
    refit: "partial[MixedFit]"
    columns: dict[str, pd.Series]
    layout: Layout
    random: dict[RandomTerm, tuple[list[str], RandomColumns]]
    solution: Solution
    response: Array  # the working values, unless the family is "mean"
    subject: str
    subjects: Codes
    centre: bool

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        """Columns term, estimate, se, df, t, p, lower and upper."""
        names = self.layout.names()
        return pd.DataFrame({"term": names, **self.estimate(np.eye(len(names)))})

    @cached_property
    def anova(self) -> pd.DataFrame:
        """Type III tests: columns term, F, df1, df2 and p."""
        tests = []
        for term in self.formula.terms:
            contrasts = self.layout.hypothesis(term, at_mean=self.centre)
            if len(self.formula.terms) == 1:
                # Satterthwaite's df depend a little on the rows chosen. These are lmerTest's.
                triangle = np.linalg.qr(self.layout.matrix, mode="r")
                contrasts = (triangle / np.diag(triangle)[:, None])[1:]
            f, df = self.solution.f_test(contrasts)
            rank = len(contrasts)
            tests.append((term_name(term), f, rank, df, special.fdtrc(rank, df, f)))
        return pd.DataFrame(tests, columns=["term", "F", "df1", "df2", "p"])

    @property
    def variances(self) -> dict[str, float]:
        """The variance of each random intercept (`subject`) and slope (`day|subject`), and more.

        A row's own variance is `Residual`, plus `Sampling` (where there is one) over its exposure.
        For a count, `Sampling` is over the expected count instead, and 1 if counts are Poisson.
        """
        found: dict[str, float] = {}
        for term, names, covariance in self._random_parts():
            labels = [f"{name}|".removeprefix("(Intercept)|") for name in names]
            grouping = ":".join(term.grouping)
            found |= {label + grouping: covariance[i, i].item() for i, label in enumerate(labels)}
        constant, sampling = self.solution.residual_parts
        return found | {"Residual": constant} | ({"Sampling": sampling} if sampling else {})

    @property
    def correlations(self) -> dict[str, float]:
        """Between each two columns of one random term, as in `(Intercept), day|subject`."""
        found = {}
        for term, names, covariance in self._random_parts():
            for i, j in itertools.combinations(range(len(names)), 2):
                scale = np.sqrt(covariance[i, i] * covariance[j, j]) or np.nan
                label = f"{names[i]}, {names[j]}|{':'.join(term.grouping)}"
                found[label] = float(covariance[i, j] / scale)
        return found

    @property
    def singular(self) -> bool:
        """Whether a random term has a variance of zero, or a perfect correlation."""
        return any(self.solution.singular)

    @property
    def n(self) -> int:
        """The number of rows fitted."""
        return len(self.rows)

    @property
    def residuals(self) -> pd.Series:
        """Observed less fitted values, the latter with each subject's predicted effect."""
        return pd.Series(self.solution.residuals, self.rows)

    @property
    def fitted(self) -> pd.Series:
        """Fitted values, with each subject's predicted effect."""
        return self.response - self.residuals

    def levels(self, factor: str) -> tuple[str, ...]:
        """A factor's levels, the reference first."""
        return self.layout.predictors[self._factor(factor)].levels

    def marginal_means(self, *factors: str) -> pd.DataFrame:
        """The mean of each cell, over other factors' levels equally and at covariates' means.

        Columns: the factors, estimate, se, df, lower and upper. All are in the outcome's units (a
        count's are for one unit of exposure), and for a typical subject.
        """
        rows = self.layout.means([self._factor(name) for name in factors])
        cells = pd.DataFrame(itertools.product(*map(self.levels, factors)), columns=factors)
        return cells.assign(**self._means(rows))

    def trend(self, number: Variable, *factors: str) -> pd.DataFrame:
        """As `marginal_means`, at values that span a number's range; its column is `at`."""
        values = self.layout.predictors[number].values
        values = np.linspace(values.min(), values.max(), 25)
        rows = self.layout.along(number, values, [self._factor(name) for name in factors])
        cells = itertools.product(*map(self.levels, factors), values)
        return pd.DataFrame(cells, columns=[*factors, "at"]).assign(**self._means(rows))

    def _means(self, rows: Array) -> dict[str, Array]:
        estimates = self.estimate(rows)
        del estimates["t"], estimates["p"]
        if link := LINKS.get(self.family):
            estimates |= {k: link.mean(estimates[k]) for k in ("estimate", "lower", "upper")}
            estimates["se"] = estimates["se"] * link.slope(estimates["estimate"])
        return estimates

    def contrasts(self, factor: str, *, by: str | None = None) -> pd.DataFrame:
        """Each pair of levels as `first` less `second`, within each level of `by`.

        `estimate`, `se`, `lower` and `upper` are in the outcome's units. `p_holm` is adjusted over
        the pairs of one `by` level. `d` is the difference in standard deviations of a single row
        (all variances summed), with a noncentral-t interval.

        Unless the family is "mean", `t`, `df` and `p` test the `ratio` (for shares, of odds), whose
        interval is `ratio_lower` to `ratio_upper`. An amount's `d` is on the log scale; counts and
        shares have none.
        """
        outer = [] if by is None else [by]
        levels = np.array(self.levels(factor), dtype=object)
        means = self.layout.means([self._factor(name) for name in (*outer, factor)])
        means = means.reshape(-1, len(levels), means.shape[1])
        first, second = np.triu_indices(len(levels), 1)
        one, other = (means[:, side].reshape(-1, means.shape[2]) for side in (first, second))
        found = self.estimate(one - other)
        table = {name: np.repeat(self.levels(name), len(first)) for name in outer}
        table["first"], table["second"] = np.tile(levels[[first, second]], len(means))
        table |= found
        table["p_holm"] = np.concatenate([holm(p) for p in np.split(found["p"], len(means))])
        if self.family in ("mean", "amount"):
            table |= _effect_size(found, *self.solution.total_variance)
        if link := LINKS.get(self.family):
            names = {"ratio": "estimate", "ratio_lower": "lower", "ratio_upper": "upper"}
            with np.errstate(over="ignore"):  # with almost no df, an interval has no end
                table |= {new: np.exp(found[old]) for new, old in names.items()}
            high, low = (link.mean(side @ self.solution.beta[:, None]) for side in (one, other))
            delta = self.estimate(link.slope(high) * one - link.slope(low) * other)
            plain = t_table((high - low)[:, 0], delta["se"], delta["df"])
            table |= {name: plain[name] for name in ("estimate", "se", "lower", "upper")}
        return pd.DataFrame(table)

    def __repr__(self) -> str:
        size = f"{self.n} rows of {self.subjects.max() + 1} subjects"
        size += "".join(f"\n{event}: one event was added" for event in self.added)
        return f"{self.formula}\n{size}\n{self.anova.to_string(index=False)}"

    def _random_parts(self) -> Iterable[tuple[RandomTerm, list[str], Array]]:
        names = (names for names, _ in self.random.values())
        return zip(self.random, names, self.solution.random_covariances, strict=True)

    def _factor(self, name: str) -> Variable:
        factors = {str(v): v for v, p in self.layout.predictors.items() if p.levels}
        if name not in factors:
            raise UsageError(f'"{name}" is not a factor of the model; it has {list(factors)}')
        return factors[name]

    def estimate(self, contrasts: Array) -> dict[str, Array]:
        """Estimate, se, df, t, p, lower and upper for each row of weights on the coefficients."""
        se = np.sqrt(((contrasts @ self.solution.covariance) * contrasts).sum(1))
        df = self.solution.degrees_of_freedom(contrasts)
        return t_table(contrasts @ self.solution.beta, se, df)


def mixed_model(
    data: pd.DataFrame,
    formula: str | Formula,
    *,
    subject: str = "subject",
    reference: Mapping[str, object] | None = None,
    centre: bool = False,
    family: str = "mean",
    exposure: str | None = None,
    add_random: bool = False,
) -> MixedFit:
    """Fit a mixed model by REML, with type III tests and Satterthwaite's degrees of freedom.

    Args:
        data: A row for each clip. Rows that lack one of the model's values are dropped.
        formula: In R's notation. Random terms, such as `(1|litter)` or `(day|subject)`, are used as
            written. Without any, the model gets the subject's intercept, its slope for each number
            that varies within subjects, and `(1|subject:x)` for each x in whose levels a subject
            has several rows. Slopes that make the fit singular are simplified.
        subject: The column that says whose each row is.
        reference: Factors' first levels, as in `{"group": "control"}`.
        centre: Where a factor interacts with a number, test it at the number's mean, and not at
            its zero as lmerTest does.
        family: What the outcome is: a `"mean"` of any sign, an `"amount"` that is positive and
            skewed (such as E), a `"count"` of events, a `"rate"` (a count already divided by its
            exposure), or a `"share"` of time from 0 to 1.
        exposure: The column of the time for which each row was observed, in any unit. It is a
            count's offset, and for every family lets short clips be noisier than long ones.
        add_random: Add the default random terms to those that are written.

    Returns:
        The fit, with `anova`, `coefficients`, `marginal_means()` and `contrasts()`.

    Raises:
        InputError: The design cannot be tested; the message says why.

    Examples:
        >>> clips = pd.DataFrame({"subject": list("aabbcc"), "condition": ["play", "rest"] * 3,
        ...                       "E": [3.0, 1.0, 5.0, 2.5, 4.0, 2.5]})
        >>> mixed_model(clips, "E ~ condition").anova.round(3)
                term     F  df1  df2     p
        0  condition  48.0    1  2.0  0.02
    """
    model = parse_formula(formula) if isinstance(formula, str) else formula
    if model.response is None:
        raise UsageError(f'the formula "{formula}" needs an outcome, as in "E_face ~ group"')
    if model.random and subject not in data:
        subject = model.random[0].grouping[0]
    reference = reference or {}
    names = [model.response.column, *model.columns, subject, *filter(None, [exposure])]
    column_list(data, list(dict.fromkeys([*names, *reference])))
    columns = {name: data[name] for name in names}
    complete = ~np.any([pd.isna(column.array) for column in columns.values()], axis=0)
    if not complete.any():
        raise UntestableError("no row has all of the model's values")
    if not complete.all():
        columns = {name: column[complete] for name, column in columns.items()}
    subjects = combined_codes([columns[subject].to_numpy()])
    found = {v: predictor(v, columns[v.column], reference.get(v.column)) for v in model.variables}
    layout = Layout(model.terms, found, len(subjects))
    x = _checked_matrix(layout, subjects)
    time = numbers(Variable(exposure), columns[exposure]) if exposure else None
    y = checked_outcome(family, numbers(model.response, columns[model.response.column]), time)
    y, added = with_added_events(family, y, time, layout)
    as_written = bool(model.random) and not add_random
    defaults = [[]] if as_written else default_terms(layout, subject, subjects)
    choices = [[*(model.random or ()), *terms] for terms in defaults]
    why = ""
    for choice in choices:
        try:
            random = random_columns(choice, columns, reference)
            parts = [part for _, part in random.values()]
            solution, working, marginal = fit_family(family, x, y, parts, time)
        except UntestableError:
            if choice is choices[-1]:
                raise
            why = why or "could not be estimated"
            continue
        lost = itertools.compress(random, solution.singular)
        if not any(t.intercept and t.slopes and t not in (model.random or ()) for t in lost):
            break
        why = "gave a singular fit"
    used = replace(model, random=tuple(random))
    note = _simplification(choices[0], choice, why) if why else ""
    options = {"centre": centre, "family": family, "exposure": exposure, "add_random": add_random}
    refit = partial(mixed_model, formula=model, subject=subject, reference=reference, **options)  # type: ignore[arg-type]
    described = used, family, exposure, note, marginal, added, data.index[complete], refit, columns
    return MixedFit(*described, layout, random, solution, working, subject, subjects, centre)


def _simplification(wanted: Iterable[RandomTerm], used: Iterable[RandomTerm], why: str) -> str:
    first = " + ".join(str(term) for term in wanted if term.slopes)
    kept = any(term.slopes for term in used)
    change = "slopes are not correlated with intercepts" if kept else "subjects share one slope"
    return f"{first} {why}, so {change}"


def t_table(estimate: Array, se: Array, df: Array, null: float = 0.0) -> dict[str, Array]:
    """Add t, two-sided p and a 95% interval; NaN where nothing varies but rounding error."""
    t = (estimate - null) / np.where(se > 1e-12 * np.abs(estimate), se, np.nan)
    p, margin = 2 * special.stdtr(df, -np.abs(t)), special.stdtrit(df, 0.975) * se
    interval = {"lower": estimate - margin, "upper": estimate + margin}
    return {"estimate": estimate, "se": se, "df": df, "t": t, "p": p, **interval}


def holm(p: Array) -> Array:
    """Holm's adjustment of a family of p-values; missing ones are no part of the family.

    >>> holm(np.array([0.01, 0.04, np.nan, 0.03])).tolist()
    [0.03, 0.06, nan, 0.06]
    """
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def _effect_size(found: dict[str, Array], variance: float, df: float) -> dict[str, Array]:
    """d and its interval, where the variance that it is scaled by has `df` degrees of freedom.

    Within subjects those are fewer than the difference's own. The standard error is adjusted so
    that the interval still excludes zero exactly when the difference's does.
    """
    se = (found["upper"] - found["estimate"]) / special.stdtrit(df, 0.975)
    t, unit = found["estimate"] / se, se / np.sqrt(variance)
    lower, upper = (_noncentrality(t, df, probability) * unit for probability in (0.975, 0.025))
    return {"d": t * unit, "d_lower": lower, "d_upper": upper}


def _noncentrality(t: Array, df: float, probability: float) -> Array:
    """The noncentrality under which `t` is that quantile."""
    # Far out the search fails, and t's own error no longer matters beside that of its denominator.
    chi = np.sqrt(special.chdtri(df, np.where(t > 0, probability, 1 - probability)) / df)
    exact = special.nctdtrinc(df, probability, t.clip(-100, 100))
    return np.where((np.abs(t) < 100) & (np.abs(exact) < 1e4), exact, t * chi)


def _checked_matrix(layout: Layout, subjects: Codes) -> Array:
    if subjects.max() < 1:
        raise UntestableError("there is only one subject")
    for variable, found in layout.predictors.items():
        if np.ptp(found.values) == 0:
            raise UntestableError(f"{variable} has only one value")
        for code, level in enumerate(found.levels):
            if np.ptp(subjects[found.values == code]) == 0:
                why = "so its effect cannot be told from that one subject's"
                raise UntestableError(
                    f'{variable} "{level}" has only one subject with a value, {why}'
                )
    sizes = [[len(layout.predictors[v].levels) or 1 for v in term] for term in layout.terms]
    if sum(np.prod(size, dtype=float) for size in sizes) > MAX_COLUMNS:
        raise UntestableError(f"its terms have over {MAX_COLUMNS} cells")
    x = layout.matrix
    if len(x) <= x.shape[1]:
        raise UntestableError(f"{len(x)} rows are too few for {x.shape[1]} coefficients")
    unexplained = np.abs(np.diag(np.linalg.qr(x, mode="r")))
    if (fixed := unexplained <= 1e-9 * np.linalg.norm(x, axis=0)).any():
        raise UntestableError(_confounding(layout, int(fixed.argmax())))
    return x


def _confounding(layout: Layout, column: int) -> str:
    """Name the term of a column that the earlier ones already fix."""
    terms = layout.terms
    widths = [len(replace(layout, terms=terms[:count]).names()) for count in range(len(terms))]
    *before, term = terms[: np.searchsorted(widths, column, "right")]
    if len(term) > 1:
        return f"some combinations of {' and '.join(map(str, term))} have no data"
    earlier = " and ".join(map(term_name, before)) or "the intercept"
    return f"{term_name(term)} is confounded with {earlier}, so their effects cannot be told apart"
