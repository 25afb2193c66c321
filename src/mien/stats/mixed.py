"""Linear mixed models with the subject as random effect, tested as R's lmerTest tests them."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from mien.core.errors import UsageError
from mien.stats.columns import column_list
from mien.stats.formula import Formula, Grouping, Variable, parse_formula, term_name
from mien.stats.layout import Layout, combined_codes, numbers, predictor, varies_within
from mien.stats.reml import Array, Codes, Solution, UntestableError, fit_reml

# A number that a design sets, such as a dose, takes few values; a measured one takes many.
MAX_SET_VALUES = 12
MAX_COLUMNS = 500


@dataclass(frozen=True, repr=False)
class MixedFit:
    """A fitted model. `formula` names the random terms that were used; intervals are 95%."""

    formula: Formula
    layout: Layout
    solution: Solution
    response: Array
    subjects: Codes
    rows: pd.Index  # of the data, less those with a missing value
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
        """The variance of each random term, and of the `Residual`."""
        names = [*(":".join(grouping) for grouping in self.formula.random or ()), "Residual"]
        return dict(zip(names, self.solution.variances.tolist(), strict=True))

    @property
    def singular(self) -> bool:
        """Whether a variance was estimated as zero."""
        return bool((self.solution.variances < 1e-8 * self.solution.variances[-1]).any())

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

        Columns: the factors, estimate, se, df, lower and upper.
        """
        estimates = self.estimate(self.layout.means([self._factor(name) for name in factors]))
        del estimates["t"], estimates["p"]
        cells = pd.DataFrame(itertools.product(*map(self.levels, factors)), columns=factors)
        return cells.assign(**estimates)

    def contrasts(self, factor: str, *, by: str | None = None) -> pd.DataFrame:
        """Each pair of levels as `first` less `second`, within each level of `by`.

        `p_holm` is adjusted over the pairs of one `by` level. `d` is the difference in standard
        deviations of a single row (all variances summed), with a noncentral-t interval.
        """
        outer = [] if by is None else [by]
        levels = np.array(self.levels(factor), dtype=object)
        means = self.layout.means([self._factor(name) for name in (*outer, factor)])
        means = means.reshape(-1, len(levels), means.shape[1])
        first, second = np.triu_indices(len(levels), 1)
        found = self.estimate((means[:, first] - means[:, second]).reshape(-1, means.shape[2]))
        unit = found["se"] / np.sqrt(self.solution.variances.sum())
        table = {name: np.repeat(self.levels(name), len(first)) for name in outer}
        table["first"], table["second"] = np.tile(levels[[first, second]], len(means))
        table |= found
        table["p_holm"] = np.concatenate([holm(p) for p in np.split(found["p"], len(means))])
        table["d"] = found["t"] * unit
        for edge, probability in (("d_lower", 0.975), ("d_upper", 0.025)):
            table[edge] = _noncentrality(found["t"], found["df"], probability) * unit
        return pd.DataFrame(table)

    def __repr__(self) -> str:
        size = f"{self.n} rows of {self.subjects.max() + 1} subjects"
        return f"{self.formula}\n{size}\n{self.anova.to_string(index=False)}"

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
) -> MixedFit:
    """Fit by REML, with Satterthwaite's degrees of freedom. Rows with a missing value are dropped.

    Random terms in the formula, such as `(1|subject)`, are used as written. Without any, the model
    gets the subject's intercept, and `(1|subject:factor)` for each factor in whose levels a subject
    has several rows. `reference` names factors' first levels. Where a factor interacts with a
    covariate it is tested at the covariate's zero, as in lmerTest, or with `centre` at its mean.
    Raises `UntestableError` for a design that cannot be tested.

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
        subject = model.random[0][0]
    reference = reference or {}
    names = [v.column for v in (model.response, *model.variables)]
    names += [subject, *itertools.chain(*model.random or ())]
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
    wanted = model.random or _default_groupings(layout, subject, subjects)
    groupings = _estimable({g: combined_codes([columns[c].to_numpy() for c in g]) for g in wanted})
    y = numbers(model.response, columns[model.response.column])
    solution = fit_reml(x, y, list(groupings.values()))
    used = replace(model, random=tuple(groupings))
    return MixedFit(used, layout, solution, y, subjects, data.index[complete], centre)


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


def _noncentrality(t: Array, df: Array, probability: float) -> Array:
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
                raise UntestableError(f'{variable} "{level}" has only one subject, {why}')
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


def _default_groupings(layout: Layout, subject: str, subjects: Codes) -> list[Grouping]:
    """The subject, and the subject's own response to each term that varies within subjects."""
    within = {
        variable
        for variable, found in layout.predictors.items()
        if found.levels or len(np.unique(found.values)) <= min(MAX_SET_VALUES, len(subjects) / 4)
        if varies_within(found.values, subjects)
    }
    parts = [[v.column for v in term if v in within] for term in layout.terms]
    return [(subject,), *((subject, *part) for part in parts if part)]


def _estimable(groupings: dict[Grouping, Codes]) -> dict[Grouping, Codes]:
    """Less those that the residual, the intercept or an earlier grouping already stands for."""
    kept: dict[Grouping, Codes] = {}
    for grouping, codes in groupings.items():
        repeated = 0 < codes.max() < len(codes) - 1
        if repeated and not any((codes == other).all() for other in kept.values()):
            kept[grouping] = codes
    return kept
