"""Does it hold? Each main effect, tested again under other reasonable choices."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mien.core.errors import InputError
from mien.stats.formula import Formula, Variable
from mien.stats.mixed import MixedFit
from mien.stats.permutation import permutation_test
from mien.study.analysis import ALPHA, Analysis, featured, fit_model
from mien.study.clip_table import Sample
from mien.study.clips import OTHER_CONFIDENCES
from mien.study.plan import Response

MAIN, PERMUTED = "main model", "permutation of subjects"
SHORTEST_CLIPS = (25, 50)
_COVARIATES = {
    "head speed": Variable("head_speed", "log"),
    "face size": Variable("face_size", "log"),
    "confidence": Variable("confidence"),
}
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

    def within(self, fit: MixedFit) -> Row:
        """Its size and its term's p-value in some fit."""
        levels, layout = fit.layout.predictors[self.variable].levels, fit.layout
        if not self.high:
            contrast, effect = layout.hypothesis((self.variable,), at_mean=True), "slope"
        else:
            means = layout.means([self.variable])
            contrast = means[[levels.index(self.high)]] - means[[levels.index(self.low)]]
            effect = f"{self.high} \u2212 {self.low}"
        row = {name: float(size[0]) for name, size in fit.estimate(contrast).items()}
        p = fit.anova["p"][fit.formula.terms.index((self.variable,))]
        return {**row, "effect": effect, "p": p, "n": fit.n}


def run_checks(sample: Sample, analysis: Analysis) -> pd.DataFrame:
    """A row for each featured outcome, main effect and check.

    `agrees` is "yes" where a check reaches the main model's conclusion at the 5% level (and, for
    a difference, in the same direction), "no" where it does not, and "" where it cannot be run.
    """
    rows = []
    for measure in featured(analysis):
        fit = analysis.fits[measure]
        refits = list(_refits(sample, analysis, measure))
        left_out = _without_each_subject(analysis, measure)
        for variable in (term[0] for term in fit.formula.terms if len(term) == 1):
            effect = _Effect.of(fit, variable)
            main = effect.within(fit)
            found = {MAIN: main, PERMUTED: _permuted(analysis, measure, variable, main)}
            found["each subject left out"] = _worst(effect, left_out, main)
            found |= {check: _judged(effect, refit, main) for check, refit in refits}
            labels = {"outcome": measure.name, "term": str(variable)}
            rows += [{**labels, "check": check, **row} for check, row in found.items()]
    table = pd.DataFrame(rows, columns=_COLUMNS)
    return table.assign(**table[["effect", "agrees", "note"]].astype(object).fillna(""))


def _attempt(rows: pd.DataFrame, formula: Formula, response: Variable) -> MixedFit | str:
    try:
        return fit_model(rows, formula, response)
    except InputError as error:
        return str(error)


def _refits(
    sample: Sample, analysis: Analysis, measure: Response
) -> Iterator[tuple[str, MixedFit | str]]:
    """Each check's fit, or why it has none."""
    rows, formula, response = analysis.rows, analysis.formula, measure.variable
    if response.transform or rows[response.column].min() > 0:
        check, transform = ("original scale", "") if response.transform else ("log scale", "log")
        yield check, _attempt(rows, formula, Variable(response.column, transform))
    else:
        yield "log scale", "some values are zero or negative"
    variants = {f"confidence at least {c}": {"min_confidence": c} for c in OTHER_CONFIDENCES}
    if (rows["frames"] > 1).any():
        unit = "steps" if sample.measures[0].is_movement else "frames"
        variants |= {f"clips of {n} {unit} or more": {"shortest": n} for n in SHORTEST_CLIPS}
    for check, limits in variants.items():
        other = sample.observations(**limits)  # type: ignore[arg-type]
        same = other[response.column].equals(rows[response.column])
        yield check, "changes no clip" if same else _attempt(other, formula, response)
    used = {variable.column for variable in formula.variables}
    covariates = {
        label: v if rows[v.column].min() > 0 else Variable(v.column)
        for label, v in _COVARIATES.items()
        if v.column not in used and rows[v.column].nunique() > 1
    }
    sets = {label: [variable] for label, variable in covariates.items()}
    sets |= {"all covariates": list(covariates.values())} if len(covariates) > 1 else {}
    random = analysis.fits[measure].formula.random
    for label, variables in sets.items():
        adjusted = Formula(None, (*formula.terms, *((v,) for v in variables)), random)
        yield f"adjusted for {label}", _attempt(rows, adjusted, response)


def _judged(effect: _Effect, fit: MixedFit | str, main: Row) -> Row:
    if isinstance(fit, str):
        return {"note": fit}
    if effect.high and not {effect.high, effect.low} <= set(fit.levels(str(effect.variable))):
        return {"note": f"a level of {effect.variable} has no clips left"}
    row = effect.within(fit)
    judged = {**row, "agrees": _agrees(row, main)}
    if judged["agrees"] == "no" and max(row["p"], main["p"]) < ALPHA:
        judged["note"] = "the term stays significant, but not by this difference"
    if effect.high and fit.formula.response and fit.formula.response.transform == "log":
        ratios = {name: np.exp(row[name]) for name in ("estimate", "lower", "upper")}
        judged |= {**ratios, "effect": f"{effect.high} / {effect.low}"}
    return judged


def _agrees(row: Row, main: Row) -> str:
    found, expected = row["p"] < ALPHA, main["p"] < ALPHA
    # With several levels a term can stay significant while the difference behind it vanishes.
    bound = "lower" if main["lower"] > 0 else "estimate"
    same_way = row.get(bound, main[bound]) * main[bound] > 0
    return "yes" if found == expected and (same_way or not expected) else "no"


def _permuted(analysis: Analysis, measure: Response, variable: Variable, main: Row) -> Row:
    fit = analysis.fits[measure]
    rows, formula = analysis.rows.loc[fit.rows], fit.formula.without(variable.column)
    reduced = _attempt(rows, formula, measure.variable)
    if isinstance(reduced, str):
        return {"note": reduced}
    result = permutation_test(fit, reduced, variable)
    row: Row = {"p": result.p, "n": fit.n}
    if result.smallest_p >= ALPHA:
        return {**row, "note": f"so few subjects cannot give p under {result.smallest_p:.2f}"}
    return {**row, "agrees": _agrees(row, main)}


def _without_each_subject(analysis: Analysis, measure: Response) -> dict[str, MixedFit | str]:
    columns = [v.column for v in (measure.variable, *analysis.formula.variables)]
    columns += [name for grouping in analysis.formula.random or () for name in grouping]
    rows = analysis.rows[list(dict.fromkeys(["subject", *columns]))]
    subjects = rows["subject"].to_numpy()
    rest = {subject: rows[subjects != subject] for subject in dict.fromkeys(subjects)}
    return {name: _attempt(part, analysis.formula, measure.variable) for name, part in rest.items()}


def _worst(effect: _Effect, fits: dict[str, MixedFit | str], main: Row) -> Row:
    """The fit that is least like the main model's conclusion."""
    rows = {subject: _judged(effect, fit, main) for subject, fit in fits.items()}
    if untestable := [subject for subject, row in rows.items() if "p" not in row]:
        verdict = "no" if main["p"] < ALPHA else ""
        return {"agrees": verdict, "note": f"cannot be tested without {', '.join(untestable[:5])}"}
    sign = 1 if main["p"] < ALPHA else -1
    subject = max(rows, key=lambda name: (rows[name]["agrees"] == "no", sign * rows[name]["p"]))
    agreeing = sum(row["agrees"] == "yes" for row in rows.values())
    return {**rows[subject], "note": f"{agreeing} of {len(rows)} agree; shown without {subject}"}
