"""Does it hold? Each main effect, tested again under other reasonable choices."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mien.core.errors import InputError
from mien.stats.columns import group_means
from mien.stats.formula import Variable
from mien.stats.mixed import MixedFit
from mien.stats.permutation import permutation_test
from mien.stats.reml import UntestableError
from mien.study.analysis import ALPHA, Analysis, featured, with_exposure
from mien.study.clip_table import Sample
from mien.study.clips import OTHER_CONFIDENCES
from mien.study.filming import Difference, differences
from mien.study.outcomes import Response

MAIN, PERMUTED = "main model", "permutation of subjects"
UNEDITED = "without the corrections made in review"
SHORTEST_CLIPS = (25, 50)
MOST_LEFT_OUT = 20  # with more subjects, only those who move a result most are left out
_COVARIATES = {"head speed": "head_speed", "face size": "face_size", "confidence": "confidence"}
_NOT_SIZES = ("confidence", "abs_yaw")
_COLUMNS = ["outcome", "term", "check", "effect", "estimate", "lower", "upper", "p", "n"]
_COLUMNS += ["agrees", "note"]

Row = dict[str, Any]


@dataclass(frozen=True)
class _Effect:
    """A main effect, summed up by its slope or by its two levels that lie furthest apart."""

    variable: Variable
    high: str = ""
    low: str = ""

    @classmethod
    def of(cls, fit: MixedFit, variable: Variable) -> "_Effect":
        if not fit.layout.predictors[variable].levels:
            return cls(variable)
        means = fit.marginal_means(str(variable)).set_index(str(variable))["estimate"]
        low, high = means.sort_values().index[[0, -1]]
        return cls(variable, high, low)

    def contrast(self, fit: MixedFit) -> np.ndarray:
        """Its one row of weights on some fit's coefficients."""
        if not self.high:
            return fit.layout.hypothesis((self.variable,), at_mean=True)
        levels, means = fit.levels(str(self.variable)), fit.layout.means([self.variable])
        return means[[levels.index(self.high)]] - means[[levels.index(self.low)]]

    def within(self, fit: MixedFit) -> Row:
        """Its size on the fit's own scale, and its term's p-value."""
        contrast = self.contrast(fit)
        row = {name: float(size[0]) for name, size in fit.estimate(contrast).items()}
        p = fit.anova["p"][fit.formula.terms.index((self.variable,))]
        return {**row, "p": p, "n": fit.n}

    def shown(self, fit: MixedFit) -> Row:
        """The same for the table, where a difference of logarithms is a ratio."""
        row, logged = self.within(fit), fit.formula.response and fit.formula.response.transform
        if fit.family == "mean" and not (self.high and logged == "log"):
            return row | {"effect": f"{self.high} \u2212 {self.low}" if self.high else "slope"}
        name = f"{self.high} / {self.low}" if self.high else "ratio for each unit"
        with np.errstate(over="ignore"):  # with almost no df, an interval has no end
            ratios = {key: np.exp(row[key]) for key in ("estimate", "lower", "upper")}
        return row | ratios | {"effect": name + " (odds)" * (fit.family == "share")}


def run_checks(sample: Sample, analysis: Analysis, unedited: Sample | None = None) -> pd.DataFrame:
    """A row for each featured outcome, main effect and check.

    `agrees` is "yes" where a check reaches the main model's conclusion at the 5% level (and, for
    a difference, in the same direction), "no" where it does not, and "" where it cannot be run.
    `unedited` is the sample as it would be without edits.csv, if that has any rows.
    """
    rows = []
    for measure in featured(analysis):
        fit = analysis.fits[measure]
        refits = dict(_refits(sample, analysis, measure))
        if unedited:
            rows_before = unedited.observations()
            had_it = measure.variable.column in rows_before and len(rows_before)
            refits[UNEDITED] = _attempt(fit, rows_before) if had_it else "no clip is usable"
        effects = [_Effect.of(fit, term[0]) for term in fit.formula.terms if len(term) == 1]
        left_out = _without_each_subject(fit, effects)
        for effect in effects:
            variable, main = effect.variable, effect.within(fit)
            found = {MAIN: effect.shown(fit), PERMUTED: _permuted(fit, variable, main)}
            found["each subject left out"] = _worst(effect, left_out, main, fit.subjects.max() + 1)
            found |= {check: _judged(effect, refit, main) for check, refit in refits.items()}
            for unequal in differences(sample, analysis, (variable,)):
                if (check := adjusted_for(unequal)) not in found and unequal.column != "coverage":
                    refit = _adjusted(analysis, fit, [_covariate(analysis.rows, unequal.column)])
                    found[check] = _judged(effect, refit, main)
            labels = {"outcome": measure.name, "term": str(variable)}
            rows += [{**labels, "check": check, **row} for check, row in found.items()]
    table = pd.DataFrame(rows, columns=_COLUMNS)
    return table.assign(**table[["effect", "agrees", "note"]].astype(object).fillna(""))


def adjusted_for(difference: Difference) -> str:
    """The name of the check that has this difference in filming as a covariate."""
    return f"adjusted for {difference.label}"


def _attempt(fit: MixedFit, rows: pd.DataFrame, **changes: Any) -> MixedFit | str:
    """The fit made again from other rows or with other options, or why it cannot be."""
    if fit.exposure and fit.exposure not in rows and fit.formula.response:
        rows = with_exposure(rows, fit.formula.response.column)
    try:
        return fit.refit(rows, **changes)
    except InputError as error:
        return str(error)


def _refits(
    sample: Sample, analysis: Analysis, measure: Response
) -> Iterator[tuple[str, MixedFit | str]]:
    """Each check's fit, or why it has none."""
    rows, fit, response = analysis.rows, analysis.fits[measure], measure.variable
    for check, transform in (("original scale", ""), ("log scale", "log")):
        other = Variable(response.column, transform)
        if transform and rows[response.column].min() <= 0:
            yield check, "some values are zero or negative"
        elif other != response or fit.family != "mean":
            formula = replace(fit.refit.keywords["formula"], response=other)
            yield check, _attempt(fit, rows, formula=formula, family="mean")
    variants = {f"confidence at least {c}": {"min_confidence": c} for c in OTHER_CONFIDENCES}
    if (rows["frames"] > 1).any():
        unit = "steps" if sample.measures[0].is_movement else "frames"
        variants |= {f"clips of {n} {unit} or more": {"shortest": n} for n in SHORTEST_CLIPS}
    for check, limits in variants.items():
        fewer = sample.observations(**limits)  # type: ignore[arg-type]
        same = fewer[response.column].equals(rows[response.column])
        yield check, "changes no clip" if same else _attempt(fit, fewer)
    covariates = {
        label: _covariate(rows, column)
        for label, column in _COVARIATES.items()
        if column not in fit.formula.columns and rows[column].nunique() > 1
    }
    sets = {label: [variable] for label, variable in covariates.items()}
    sets |= {"all covariates": list(covariates.values())} if len(covariates) > 1 else {}
    for label, variables in sets.items():
        yield f"adjusted for {label}", _adjusted(analysis, fit, variables)


def _covariate(rows: pd.DataFrame, column: str) -> Variable:
    """Through its logarithm, if it is a positive size."""
    is_size = pd.api.types.is_numeric_dtype(rows[column]) and column not in _NOT_SIZES
    return Variable(column, "log" if is_size and rows[column].min() > 0 else "")


def _adjusted(analysis: Analysis, fit: MixedFit, variables: list[Variable]) -> MixedFit | str:
    terms = (*fit.formula.terms, *((variable,) for variable in variables))
    formula = replace(fit.formula, terms=terms)
    return _attempt(fit, analysis.rows, formula=formula, add_random=False)


def _judged(effect: _Effect, fit: MixedFit | str, main: Row) -> Row:
    if isinstance(fit, str):
        return {"note": fit}
    if effect.high and not {effect.high, effect.low} <= set(fit.levels(str(effect.variable))):
        return {"note": f"a level of {effect.variable} has no clips left"}
    row = effect.within(fit)
    judged = {**effect.shown(fit), "agrees": _agrees(row, main)}
    if judged["agrees"] == "no" and max(row["p"], main["p"]) < ALPHA:
        judged["note"] = "the term stays significant, but not by this difference"
    return judged


def _agrees(row: Row, main: Row) -> str:
    found, expected = row["p"] < ALPHA, main["p"] < ALPHA
    # With several levels a term can stay significant while the difference behind it vanishes.
    bound = "lower" if main["lower"] > 0 else "estimate"
    same_way = row.get(bound, main[bound]) * main[bound] > 0
    return "yes" if found == expected and (same_way or not expected) else "no"


def _permuted(fit: MixedFit, variable: Variable, main: Row) -> Row:
    try:
        result = permutation_test(fit, (variable,))
    except UntestableError as error:
        return {"note": str(error)}
    row: Row = {"p": result.p, "n": fit.n}
    if (units := fit.solution.linked.max() + 1) <= fit.subjects.max() and fit.formula.random:
        row["note"] = f"of the {units} sets of subjects that the random terms link"
    if result.smallest_p >= ALPHA:
        return {**row, "note": f"so few subjects cannot give p under {result.smallest_p:.2f}"}
    return {**row, "agrees": _agrees(row, main)}


def _without_each_subject(fit: MixedFit, effects: list[_Effect]) -> dict[str, MixedFit | str]:
    rows, chosen = pd.DataFrame(fit.columns), np.arange(fit.subjects.max() + 1)
    if len(chosen) > MOST_LEFT_OUT and effects:
        # To first order, leaving a subject out moves the estimates by its share of the score.
        x, solution = fit.layout.matrix, fit.solution
        scores = solution.weighted(x) * (fit.response - x @ solution.beta)[:, None]
        sums = group_means(scores, fit.subjects) * np.bincount(fit.subjects)[:, None]
        contrasts = np.vstack([effect.contrast(fit) for effect in effects])
        order = np.argsort(sums @ solution.covariance @ contrasts.T, axis=0)
        chosen = np.unique(order[[0, 1, 2, -3, -2, -1]])
    names = pd.unique(rows["subject"])
    return {names[number]: _attempt(fit, rows[fit.subjects != number]) for number in chosen}


def _worst(effect: _Effect, fits: dict[str, MixedFit | str], main: Row, subjects: int) -> Row:
    """The fit that is least like the main model's conclusion."""
    rows = {subject: _judged(effect, fit, main) for subject, fit in fits.items()}
    if untestable := [subject for subject, row in rows.items() if "p" not in row]:
        verdict = "no" if main["p"] < ALPHA else ""
        return {"agrees": verdict, "note": f"cannot be tested without {', '.join(untestable[:5])}"}
    sign = 1 if main["p"] < ALPHA else -1
    subject = max(rows, key=lambda name: (rows[name]["agrees"] == "no", sign * rows[name]["p"]))
    agreeing = sum(row["agrees"] == "yes" for row in rows.values())
    tried = len(rows) if len(rows) == subjects else f"the {len(rows)} most influential"
    return {**rows[subject], "note": f"{agreeing} of {tried} agree; shown without {subject}"}
