"""The study's models: one for each outcome, then within each level, then left against right."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from mien.core.errors import InputError
from mien.measure.movement import RESOLUTION
from mien.stats.families import EVENT_FAMILIES, in_range
from mien.stats.formula import Formula, RandomTerm, Variable
from mien.stats.layout import combined_codes, varies_within
from mien.stats.mixed import MixedFit, holm, mixed_model
from mien.stats.reml import UntestableError
from mien.study.clip_signals import split_total
from mien.study.clip_table import Sample
from mien.study.outcomes import BESIDE, PRIMARY, Response, weight_columns
from mien.study.plan import Plan, writes_subjects

ALPHA = 0.05
FEWEST_DF = 1.5  # on one degree of freedom, two subjects who happen to agree give an F of thousands
OBSERVED = "observed"  # the models' column of exposure

Labelled = tuple[dict[str, str], pd.DataFrame]


@dataclass(frozen=True)
class Analysis:
    """`untestable` says why there are no fits, if the design is to blame. `tables` go to stats/."""

    rows: pd.DataFrame
    formula: Formula
    factors: list[str]
    notes: list[str] = field(default_factory=list)
    untestable: str = ""
    fits: dict[Response, MixedFit] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    failures: dict[Response, str] = field(default_factory=dict)  # why an outcome has no fit

    def varies_within_subjects(self, column: str) -> bool:
        """Whether any subject has more than one value in the column."""
        subjects = combined_codes([self.rows["subject"].to_numpy()])
        return varies_within(self.rows[column].to_numpy(), subjects)


def exposure_unit(column: str) -> int:
    """What an outcome's weights are divided by to match its units: rates are for each minute."""
    return 60 if (total := split_total(column)) and total[1] == "rate" else 1


def with_exposure(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """The rows with `OBSERVED`: for how long that outcome was measured in each."""
    observed = rows[weight_columns(rows, column)].to_numpy(float).prod(1) / exposure_unit(column)
    return rows.assign(**{OBSERVED: np.where(observed > 0, observed, np.nan)})


def fit_model(rows: pd.DataFrame, formula: Formula, measure: Response) -> MixedFit:
    """The model that suits the outcome; factors are tested at numbers' means.

    A formula with the subjects' random terms is fitted as R's lmer would, unless it is of a count
    or a share.
    """
    plain, kind = writes_subjects(formula), measure.kind
    formula = replace(formula, response=measure.variable)
    if plain and kind in ("mean", "amount"):
        return mixed_model(rows, formula, centre=True)
    rows = with_exposure(rows, measure.variable.column)
    fit = partial(mixed_model, rows, formula, centre=True, exposure=OBSERVED, add_random=not plain)
    # Events get no linear model in its place, which would find effects in a third of null studies.
    if kind in EVENT_FAMILIES and in_range(kind, rows[measure.variable.column].dropna().to_numpy()):
        return fit(family=kind)
    if kind == "amount":
        with suppress(InputError):
            return fit(family=kind)
    return fit()


def analyse(sample: Sample, plan: Plan) -> Analysis:
    """Fit all that the design allows."""
    rows, formula, notes = sample.observations(), plan.formula, []
    if rows.empty or not formula.terms:
        return Analysis(rows, formula, [], untestable="no clip is usable" if formula.terms else "")
    for column in dict.fromkeys(variable.column for variable in formula.variables):
        if len(seen := rows[column].dropna().unique()) == 1:
            notes.append(f'All usable clips have {column} "{seen[0]}", so it is not tested.')
            formula = formula.without(column)
    factors = [name for name in plan.levels if name in {v.column for v in formula.variables}]
    if not formula.terms:
        return Analysis(rows, formula, factors, notes, "nothing in the design varies")
    fits, failures = _fit_all(rows, formula, sample.measures)
    additive = replace(formula, terms=tuple(term for term in formula.terms if len(term) == 1))
    if failures and not plan.as_written and additive != formula:
        simpler, remaining = _fit_all(rows, additive, failures)
        for names, why in _by_reason({measure: failures[measure] for measure in simpler}):
            whose = f" of {names}" * (len(simpler) < len(sample.measures))
            notes.append(f"The model{whose} has no interaction, because {why}.")
        formula, failures, fits = formula if fits else additive, remaining, fits | simpler
        fits = {measure: fits[measure] for measure in sample.measures if measure in fits}
    if not fits:
        names, why = next(_by_reason(failures))
        # A reason that begins with "it" is the outcome's, and not the design's.
        own = why.startswith(("it is", "it could", "its"))
        return Analysis(rows, formula, factors, notes, f"for {names}, " * own + why)
    notes += [f"{names} cannot be tested: {why}." for names, why in _by_reason(failures)]
    notes += _model_notes(fits)
    tables = _model_tables(fits, factors) | _subset_tables(rows, formula, factors, list(fits))
    tables["asymmetry"] = _asymmetry(rows, factors, sample.measures)
    tables = {name: table for name, table in tables.items() if len(table)}
    return Analysis(rows, formula, factors, notes, "", fits, tables, failures)


def _by_reason(reasons: dict[Response, str]) -> Iterator[tuple[str, str]]:
    """The names of the outcomes that share each reason, and that reason."""
    for why in dict.fromkeys(reasons.values()):
        yield ", ".join(measure.name for measure in reasons if reasons[measure] == why), why


def _model_notes(fits: dict[Response, MixedFit]) -> Iterator[str]:
    if linear := [m.name for m, fit in fits.items() if fit.exposure and fit.family != m.kind]:
        yield f"{', '.join(linear)} got a linear model, because the usual one cannot be fitted."
    added = {m: "; ".join(map(str, fit.added)) for m, fit in fits.items() if fit.added}
    for names, cells in _by_reason(added):
        yield (
            f"{names}: {cells}. So that a ratio exists, the model counts one event there, which "
            "understates the ratio."
        )


def featured(analysis: Analysis) -> list[Response]:
    """The outcomes to show in full: the primary one and its companion, or the clearest two."""
    leading = [measure for measure in analysis.fits if measure.family in (PRIMARY, BESIDE)]
    if leading or not analysis.fits:
        return leading
    best = analysis.tables["tests"].groupby("outcome")["p_holm"].min()
    ranked = sorted(analysis.fits, key=lambda measure: best[measure.name])
    return [ranked[0], *(measure for measure in ranked[1:2] if best[measure.name] < ALPHA)]


def _fit_all(
    rows: pd.DataFrame, formula: Formula, measures: Iterable[Response]
) -> tuple[dict[Response, MixedFit], dict[Response, str]]:
    fits, failures = {}, {}
    for measure in measures:
        column = measure.variable.column
        # A model of ratios would find 0.02 to be twice 0.01.
        if column.startswith("E_") and rows[column].max() < RESOLUTION:
            failures[measure] = f"no clip reads over {RESOLUTION}, so it may all be noise"
            continue
        try:
            fit = fit_model(rows, formula, measure)
            if fit.anova["df2"].min() < FEWEST_DF:
                raise UntestableError("there are too few subjects or repeats for so many terms")
            fits[measure] = fit
        except UntestableError as error:
            failures[measure] = _unmeasured(rows, formula, column) or str(error)
    return fits, failures


def _unmeasured(rows: pd.DataFrame, formula: Formula, column: str) -> str:
    """Name a level in which the outcome was never measured, if that leaves nothing to compare."""
    for name in (v.column for v in formula.variables if rows[v.column].dtype == "category"):
        counts = rows[column].groupby(rows[name], observed=True).count()
        if (counts > 0).sum() == 1 < len(counts):
            return f"it could be measured only in {name} {counts.idxmax()}"
    return ""


def _stacked(parts: Iterable[Labelled]) -> pd.DataFrame:
    """Tables one under another, each behind its own labels."""
    return pd.DataFrame([labels | row for labels, part in parts for row in part.to_dict("records")])


def _adjusted(table: pd.DataFrame, *keys: str) -> pd.DataFrame:
    if len(table):
        adjusted = table.groupby(list(keys))["p"].transform(lambda family: holm(family.to_numpy()))
        table.insert(table.columns.get_loc("p") + 1, "p_holm", adjusted)
    return table


def scale_of(fit: MixedFit) -> str:
    """That of a fit's coefficients and variances."""
    return {"mean": "linear", "share": "logit"}.get(fit.family, "log")


def _tests(fit: MixedFit) -> pd.DataFrame:
    sizes = {"n": fit.n, "subjects": fit.subjects.max() + 1}
    return fit.anova.assign(**sizes, model=str(fit.formula), scale=scale_of(fit))


def _coefficients(fit: MixedFit) -> pd.DataFrame:
    return fit.coefficients.assign(scale=scale_of(fit))


def _model_tables(fits: dict[Response, MixedFit], factors: list[str]) -> dict[str, pd.DataFrame]:
    tests = _stacked(({"outcome": m.name, "family": m.family}, _tests(f)) for m, f in fits.items())
    variances = [
        {"outcome": m.name, "term": term, kind: value}
        for m, fit in fits.items()
        for kind, values in (("variance", fit.variances), ("correlation", fit.correlations))
        for term, value in values.items()
    ]
    return {
        "tests": _adjusted(tests, "family", "term"),
        "coefficients": _stacked(({"outcome": m.name}, _coefficients(f)) for m, f in fits.items()),
        "variances": pd.DataFrame(variances),
        "means": _stacked(
            ({"outcome": m.name, **dict.fromkeys(factors, "")}, fit.marginal_means(*cells))
            for m, fit in fits.items()
            for cells in _factor_terms(fit, factors)
        ),
        "contrasts": _stacked(part for m, f in fits.items() for part in _contrasts(m, f, factors)),
    }


def _factor_terms(fit: MixedFit, factors: list[str]) -> list[tuple[str, ...]]:
    terms = [(name,) for name in factors] + [tuple(map(str, t)) for t in fit.formula.terms]
    return [term for term in dict.fromkeys(terms) if set(term) <= set(factors)]


def _contrasts(measure: Response, fit: MixedFit, factors: list[str]) -> Iterator[Labelled]:
    for term in _factor_terms(fit, factors):
        for factor in term if len(term) <= 2 else ():
            by = next((other for other in term if other != factor), None)
            table = fit.contrasts(factor, by=by)
            if by:
                table.insert(0, "subset", f"{by}=" + table.pop(by))
            yield {"outcome": measure.name, "factor": factor, "subset": "all"}, table


def _subset_tables(
    rows: pd.DataFrame, formula: Formula, factors: list[str], measures: list[Response]
) -> dict[str, pd.DataFrame]:
    """Each of the first two factors alone, and in a model for each level of the other."""
    fitted = []
    for other in factors[:2] if len(factors) > 1 else ():
        levels = [(f"{other}={level}", part) for level, part in rows.groupby(other, observed=True)]
        within = formula.without(other)
        for subset, part in [("all", rows), *levels]:
            for measure, fit in _fit_all(part, within, measures)[0].items():
                labels = {"outcome": measure.name, "family": measure.family, "subset": subset}
                fitted.append((labels, fit))
    tests = _stacked((labels, _tests(fit)) for labels, fit in fitted)
    tests = _adjusted(tests, "family", "subset", "term")
    coefficients = _stacked((labels, _coefficients(fit)) for labels, fit in fitted)
    return {"subset_tests": tests, "subset_coefficients": coefficients}


def _asymmetry(rows: pd.DataFrame, factors: list[str], measures: list[Response]) -> pd.DataFrame:
    """For each paired region, overall and in each cell: left less right, and left on right."""
    names = [measure.name for measure in measures if measure.name == measure.variable.column]
    pairs = [(n, n.replace("left", "right")) for n in names if "left" in n]
    crossed = factors[:2]
    cells = [("all", rows)]
    for key, part in rows.groupby(crossed, observed=True) if crossed else ():
        cells.append((", ".join(map("{}={}".format, crossed, key)), part))
    found = []
    for left, right in (pair for pair in pairs if pair[1] in names):
        for subset, part in cells:
            sides = part[["subject", *crossed]].assign(left=part[left], right=part[right])
            if tests := _left_and_right(sides, crossed):
                found.append({"left": left, "right": right, "subset": subset, **tests})
    table = pd.DataFrame(found)
    if len(table):
        family = table["left"].str[0] + (table["subset"] == "all").astype(str)
        table = _adjusted(table.assign(family=family), "family").drop(columns="family")
    return table


def _left_and_right(sides: pd.DataFrame, factors: list[str]) -> dict[str, float]:
    random = (RandomTerm(("subject",)), *(RandomTerm(("subject", name)) for name in factors))
    both, found = sides.assign(difference=sides["left"] - sides["right"]), {}
    with suppress(UntestableError):
        fit = mixed_model(both, Formula(Variable("difference"), (), random))
        mean = fit.coefficients.iloc[0]
        found = {"n": fit.n, "difference": mean["estimate"], **mean[["lower", "upper", "df", "p"]]}
        fit = mixed_model(both, Formula(Variable("left"), ((Variable("right"),),), random))
        line = fit.coefficients.iloc[1]
        found |= {"slope": line["estimate"], "slope_se": line["se"], "p_slope": line["p"]}
    return found
