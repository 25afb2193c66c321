"""The fixed effects' columns, for observations, marginal means and hypotheses alike.

Each is a set of rows that weight every variable: a factor by a weight for each level, and a number
x by the pair (1, x). Factors have R's treatment coding, with the first level as reference.
"""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mien.core.errors import InputError, UsageError
from mien.stats.formula import Term, Variable
from mien.stats.reml import Array, Codes

ALWAYS_FACTORS = ("group", "condition")


@dataclass(frozen=True)
class Predictor:
    """A variable's values: codes into `levels`, or numbers if there are no levels."""

    values: np.ndarray
    levels: tuple[str, ...] = ()

    def observed(self) -> Array:
        """The weights of each observation."""
        if self.levels:
            return np.eye(len(self.levels))[self.values]
        return np.c_[np.ones(len(self.values)), self.values]

    def average(self, *, at_mean: bool) -> Array:
        """One row: all levels equally, or the number at its mean or at zero."""
        if self.levels:
            return np.full((1, len(self.levels)), 1 / len(self.levels))
        return np.array([[1, self.values.mean() if at_mean else 0]])


@dataclass(frozen=True)
class Layout:
    """A model's terms and their predictors."""

    terms: tuple[Term, ...]
    predictors: dict[Variable, Predictor]
    rows: int

    @cached_property
    def matrix(self) -> Array:
        """The model matrix."""
        return self._columns({v: p.observed() for v, p in self.predictors.items()}, self.rows)

    def names(self) -> list[str]:
        """The columns' names, as R gives them."""
        names = ["(Intercept)"]
        for term in self.terms:
            levels = {v: self.predictors[v].levels[self._first(v, term) :] or [""] for v in term}
            parts = [[f"{v}{level}" for level in levels[v]] for v in reversed(term)]
            names += [":".join(reversed(cell)) for cell in itertools.product(*parts)]
        return names

    def means(self, factors: Sequence[Variable]) -> Array:
        """A row for each combination of the factors' levels, the last varying fastest."""
        chosen = {v: np.eye(len(self.predictors[v].levels)) for v in factors}
        return self._crossed(chosen, at_mean=True)

    def along(self, number: Variable, values: Array, factors: Sequence[Variable]) -> Array:
        """The rows of `means`, each at every one of the number's values."""
        chosen = {v: np.eye(len(self.predictors[v].levels)) for v in factors}
        return self._crossed(chosen | {number: Predictor(values).observed()}, at_mean=True)

    def hypothesis(self, term: Term, *, at_mean: bool) -> Array:
        """The type III contrasts of a term: its differences, averaged over the other factors."""
        chosen = {}
        for variable in term:
            rows = np.eye(len(self.predictors[variable].levels))
            rows = rows[1:] - rows[:1] if self._first(variable, term) else rows
            chosen[variable] = rows if len(rows) else np.array([[0.0, 1.0]])
        return self._crossed(chosen, at_mean=at_mean)

    def _first(self, variable: Variable, term: Term) -> int:
        """1 if the reference level has no column, as when the term's margin is in the model."""
        margin = set(term) - {variable}
        return int(not margin or any(margin == set(other) for other in self.terms))

    def _crossed(self, chosen: Mapping[Variable, Array], *, at_mean: bool) -> Array:
        weights = {v: p.average(at_mean=at_mean) for v, p in self.predictors.items()}
        grid = np.array(list(itertools.product(*(range(len(rows)) for rows in chosen.values()))))
        weights |= {v: rows[grid[:, i]] for i, (v, rows) in enumerate(chosen.items())}
        return self._columns(weights, len(grid))

    def _columns(self, weights: Mapping[Variable, Array], rows: int) -> Array:
        parts = []
        for term in ((), *self.terms):
            part = np.ones((rows, 1))
            for variable in (*term, *(v for v in weights if v not in term)):
                own, is_number = weights[variable], not self.predictors[variable].levels
                if variable in term:
                    own = own[:, int(is_number) or self._first(variable, term) :]
                else:
                    own = own[:, :1] if is_number else own.sum(1, keepdims=True)
                part = (own[:, :, None] * part[:, None]).reshape(rows, -1)
            parts.append(part)
        return np.hstack(parts)


def is_factor(variable: Variable, values: pd.Series) -> bool:
    """Text is a factor, and so are `group` and `condition` even when coded as numbers."""
    if variable.transform or variable.scaled:
        return variable.transform == "factor"
    numeric = pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)
    return variable.column in ALWAYS_FACTORS or not numeric


def predictor(variable: Variable, values: pd.Series, reference: object = None) -> Predictor:
    """A column without missing values as a predictor; naming a `reference` makes it a factor."""
    if reference is None and not is_factor(variable, values):
        return Predictor(numbers(variable, values))
    codes, found = pd.factorize(values)
    order = ordered_levels(values, reference)
    return Predictor(np.array([order.index(level_name(level)) for level in found])[codes], order)


def ordered_levels(values: pd.Series, reference: object = None) -> tuple[str, ...]:
    """The levels present: the reference, then in a categorical's order or in natural order."""
    present = values.dropna().unique()
    if isinstance(present, pd.Categorical):
        levels = [level_name(level) for level in present.sort_values()]
    else:
        levels = sorted({level_name(level) for level in present}, key=natural_key)
    if reference is None:
        return tuple(levels)
    if (first := level_name(reference)) not in levels:
        raise UsageError(f'{values.name} has no level "{first}"; it has {", ".join(levels)}')
    return (first, *(level for level in levels if level != first))


def level_name(level: object) -> str:
    """A level as text, with 1.0 as "1"."""
    return f"{level:.15g}" if isinstance(level, float) else str(level)


def natural_key(text: str) -> tuple[list[str], str]:
    """Sorts "day2" before "Day10"."""
    parts = re.split(r"([0-9]+)", text.casefold())
    return [part.zfill(20) if i % 2 else part for i, part in enumerate(parts)], text


def numbers(variable: Variable, values: pd.Series) -> Array:
    """The column as finite numbers, through the variable's transform."""
    if not pd.api.types.is_numeric_dtype(values):
        raise InputError(f'{variable} needs numbers, but "{variable.column}" holds text')
    result = values.to_numpy(dtype=float)
    if variable.transform in ("log", "sqrt"):
        with np.errstate(all="ignore"):
            result = getattr(np, variable.transform)(result)
    if bad := int((~np.isfinite(result)).sum()):
        raise InputError(f"{variable} is infinite or undefined in {bad} of {len(result)} rows")
    if variable.scaled and np.ptp(result) > 0:
        return (result - result.mean()) / result.std(ddof=1)
    return result


def combined_codes(parts: Sequence[np.ndarray]) -> Codes:
    """Number the distinct combinations of the parts' values, from 0."""
    codes = np.zeros(len(parts[0]), np.intp)
    for part in parts:
        own = pd.factorize(part)[0]
        codes = pd.factorize(codes * (own.max() + 1) + own)[0]
    return codes


def varies_within(values: np.ndarray, groups: Codes) -> bool:
    """Whether any group holds more than one value."""
    return bool(combined_codes([groups, values]).max() > groups.max())
