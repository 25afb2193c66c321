"""The findings in plain sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from mien.measure.movement import RESOLUTION
from mien.report import format_number as number
from mien.report import p_equals
from mien.stats.formula import term_name
from mien.study.analysis import ALPHA
from mien.study.checks import adjusted_for
from mien.study.filming import Difference, differences
from mien.study.outcomes import BESIDE, PRIMARY, Response
from mien.study.page.results import StudyResults

_MAX_LISTED = 6
_TELLING_DROP = 0.02  # of balanced accuracy, when a feature is shuffled


@dataclass(frozen=True)
class Finding:
    """A bold `claim`, and the lines of evidence under it. One that `leads` is also printed."""

    claim: str
    evidence: Sequence[str] = ()
    kind: Literal["note", "good", "warning", "bad"] = "note"
    leads: bool = True


def findings(results: StudyResults) -> list[Finding]:
    """One finding for each term of each leading outcome, then one for all the other outcomes."""
    analysis = results.analysis
    if analysis.untestable:
        why = f"No p-value is given, because {analysis.untestable}. The clips are described below."
        return [Finding("This design cannot be tested.", [why], "bad")]
    if not analysis.fits:
        advice = (
            "Add a group or condition column to the design, or name columns with --factors."
            if results.sample.design_columns
            else "Fill in design.csv, beside this report, and run again with --design."
        )
        return [Finding("Nothing was compared: this report describes the clips.", [advice])]
    beside = next((measure for measure in results.shown if measure.family == BESIDE), None)
    leading = [measure for measure in results.shown if measure != beside] or results.shown
    found = [
        _term(results, measure, test, beside if beside != measure else None)
        for measure in leading
        for test in results.rows("tests", outcome=measure.name).itertuples()
    ]
    return [
        *_untested(results),
        *found,
        *_prediction(results),
        *_other_outcomes(results),
        *_sides(results),
    ]


def _untested(results: StudyResults) -> list[Finding]:
    """Else the next outcome would pass for the primary one."""
    return [
        Finding(f"{_opening(measure)} could not be tested: {why}.", kind="bad")
        for measure, why in results.analysis.failures.items()
        if measure.family == PRIMARY
    ]


def _opening(measure: Response) -> str:
    """Its label at the start of a sentence, where a column's name keeps its letters."""
    what = measure.label
    return what if what == measure.name else what[0].upper() + what[1:]


def _listed(items: Sequence[str], separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    more = len(items) - _MAX_LISTED
    return separator.join(items[:_MAX_LISTED]) + f"{separator}and {more} more" * (more > 0)


def _term(results: StudyResults, measure: Response, test: Any, beside: Response | None) -> Finding:
    claim, evidence = _statement(results, measure, test)
    doubt, (verdict, holds) = _doubt(results, measure, test), _verdict(results, measure, test)
    lines = [f"{evidence} {verdict}".strip()]
    if beside:
        for other in results.rows("tests", outcome=beside.name, term=test.term).itertuples():
            said, figures = _statement(results, beside, other)
            said += _doubt(results, beside, other)
            lines.append(f"{said}. {figures} {_verdict(results, beside, other)[0]}".strip())
    if test.p_holm >= ALPHA:
        return Finding(f"{claim}.", lines)
    kind: Any = "warning" if doubt or (verdict and not holds) else "good" if holds else "note"
    return Finding(f"{claim}{doubt}.", lines, kind)


def _unequal(results: StudyResults, name: str) -> list[Difference]:
    analysis = results.analysis
    term = next((term for term in analysis.formula.terms if term_name(term) == name), None)
    return differences(results.sample, analysis, term) if term else []


def _labels(found: Sequence[Difference]) -> str:
    *others, last = (one.label for one in found)
    return f"{', '.join(others)} and {last}" if others else last


def _doubt(results: StudyResults, measure: Response, test: Any) -> str:
    """The end of a finding's own sentence, if the filming may be behind it.

    A difference may explain it unless it survives that covariate. One of the camera's is named even
    then, since a covariate never holds all that the camera did; so is coverage, since none brings
    back what was not seen; and so is any, for a term that has no checks.
    """
    unequal = _unequal(results, test.term) if test.p_holm < ALPHA else []
    checks = results.rows("checks", outcome=measure.name, term=test.term)
    verdicts = dict(zip(checks.get("check", ()), checks.get("agrees", ()), strict=True))
    camera = [one for one in unequal if one.camera or one.column == "coverage" or not verdicts]
    explaining = [one for one in unequal if verdicts.get(adjusted_for(one), "yes") != "yes"]
    if named := [one for one in unequal if one in explaining + camera]:
        survives = verdicts and not explaining
        end = "" if survives else ", which may explain it"
        return f", {'though' if survives else 'but'} the clips also differ in {_labels(named)}{end}"
    return ""


def _statement(results: StudyResults, measure: Response, test: Any) -> tuple[str, str]:
    """What was found for a term, without a full stop, and the figures behind it."""
    what = _opening(measure)
    clear, term = test.p_holm < ALPHA, test.term
    adjusted = "" if measure.family in (PRIMARY, BESIDE) else " after Holm's adjustment"
    statistic = f"F({test.df1}, {test.df2:.1f}) = {test.F:.2f}, {p_equals(test.p_holm)}{adjusted}"
    if ":" in term:
        first, *others = term.split(":")
        depends = "depended" if clear else "did not clearly depend"
        rest = " and ".join([first, *others[:-1]])
        claim = f"The effect of {others[-1]} on {measure.label} {depends} on {rest}"
        return claim, f"{statistic}." + " Read the separate effects of each with care." * clear
    pairs = results.rows("contrasts", outcome=measure.name, factor=term, subset="all")
    if pairs.empty:
        slope = results.rows("checks", outcome=measure.name, term=term).iloc[0]
        is_ratio = slope["effect"] != "slope"
        way = "rose" if slope["estimate"] > is_ratio else "fell"
        change = way if clear else "did not clearly change"
        spelled = _ratio_with_interval if is_ratio else _with_interval
        size = spelled(slope["estimate"], slope["lower"], slope["upper"])
        kind = "Odds ratio" if "(odds)" in slope["effect"] else "Ratio" if is_ratio else "Slope"
        figures = f"{kind} for each unit of {term}: {size}; {statistic}."
        return f"{what} {change} with {term}", figures
    means = results.analysis.fits[measure].marginal_means(term).set_index(term)["estimate"]
    means = means.sort_values(ascending=False, kind="stable")
    levels = _listed([f"{level} {number(mean)}" for level, mean in means.items()])
    high, low = means.index[[0, -1]]
    if clear and measure.name.startswith("E_") and means[low] < RESOLUTION:
        statistic += f". A frozen face can read {RESOLUTION}, so a ratio to {low} says little"
    if len(pairs) == 1:
        claim = f"{what} did not clearly differ between {term} {high} and {low}"
        claim = f"{what} was higher in {term} {high} than in {low}" if clear else claim
        return claim, f"Means: {levels}; {_difference(pairs.iloc[0], measure)}; {statistic}."
    claim = f"{what} {'differed' if clear else 'did not clearly differ'} by {term}"
    differing = pairs[pairs["p_holm"] < ALPHA].iterrows()
    apart = _listed([_pair(pair, measure) for _, pair in differing], "; ")
    which = f" Pairs that differ: {apart}." if apart else " No single pair clearly differs."
    return claim, f"Means: {levels}; {statistic}." + which * bool(clear)


def _with_interval(estimate: float, lower: float, upper: float) -> str:
    decimals = len(number(max(abs(lower), abs(upper))).partition(".")[2])
    return f"{estimate:.{decimals}f} (95% CI {lower:.{decimals}f} to {upper:.{decimals}f})"


def _ratio_with_interval(estimate: float, lower: float, upper: float) -> str:
    """Shared decimals would round the lower end of a wide interval to 0."""
    # A ratio for each day of age lies so near 1 that three digits would all be 1.00.
    digits = int(np.clip(2 - np.floor(np.log10(upper - lower)), 3, 9))
    ratio, low, high = (number(value, digits) for value in (estimate, lower, upper))
    return f"{ratio} (95% CI {low} to {high})"


def _difference(pair: pd.Series, measure: Response) -> str:
    """A contrast, turned so that it is positive: a ratio if that is what was tested."""
    sign = 1 if pair["estimate"] >= 0 else -1
    if pd.notna(pair.get("ratio")):
        ends = sorted(pair[["ratio_lower", "ratio_upper"]] ** sign)
        size = "odds " * (measure.kind == "share") + "ratio "
        size += _ratio_with_interval(pair["ratio"] ** sign, *ends)
    else:
        ends = sorted(sign * pair[["lower", "upper"]])
        size = f"difference {_with_interval(sign * pair['estimate'], *ends)}"
    if pd.isna(pair.get("d")):
        return size
    lower, upper = sorted(sign * pair[["d_lower", "d_upper"]])
    return f"{size}, d = {sign * pair['d']:.2f} ({lower:.2f} to {upper:.2f})"


def _pair(pair: pd.Series, measure: Response) -> str:
    high, low = pair[["first", "second"] if pair["estimate"] > 0 else ["second", "first"]]
    return f"{high} above {low}, {_difference(pair, measure)}, Holm {p_equals(pair['p_holm'])}"


def _verdict(results: StudyResults, measure: Response, test: Any) -> tuple[str, bool]:
    """How the checks bear on a main effect, and whether all agree."""
    checks = results.rows("checks", outcome=measure.name, term=test.term)
    if checks.empty or (test.p < ALPHA) != (test.p_holm < ALPHA):
        return "", False
    run, against = (checks["agrees"] != "").sum(), list(checks["check"][checks["agrees"] == "no"])
    if not against:
        # Checks of a null result can point either way, so they "agree" only in finding nothing.
        said = "All {} checks agree." if test.p < ALPHA else "None of {} checks finds an effect."
        return said.format(run) * bool(run), bool(run)
    if test.p < ALPHA:
        return f"It fails {len(against)} of {run} checks: {_listed(against, '; ')}.", False
    return f"An effect appears in {len(against)} of {run} checks: {_listed(against, '; ')}.", False


def _also(results: StudyResults, term: str) -> str:
    """The differences in filming, for a result that has no checks to clear it."""
    unequal = _unequal(results, term)
    return f", but the clips also differ in {_labels(unequal)}" if unequal else ""


def _prediction(results: StudyResults) -> list[Finding]:
    if "prediction" not in results.tables:
        return []
    found, drops = results.tables["prediction"].iloc[0], results.tables["importance"]
    factor, clear = found["factor"], found["p"] < ALPHA
    doubt = _also(results, factor) * bool(clear)
    could = "could" if clear else "could not clearly"
    claim = f"In subjects that a classifier had not seen, {factor} {could} be told from the face"
    evidence = (
        f"Balanced accuracy {found['value']:.0%} (95% CI {found['lower']:.0%} to "
        f"{found['upper']:.0%}); shuffled labels give {found['chance']:.0%}, and one shuffle in 20 "
        f"reaches {found['chance_upper']:.0%}; {p_equals(found['p'])}."
    )
    if clear and (leading := list(drops["feature"][drops["drop"] >= _TELLING_DROP])):
        evidence += f" It leans most on {_listed(leading[:3])}."
    kind: Any = "warning" if doubt else "good" if clear else "note"
    return [Finding(f"{claim}{doubt}.", [evidence], kind)]


def _other_outcomes(results: StudyResults) -> list[Finding]:
    tests = results.tables["tests"]
    others = tests[~tests["outcome"].isin([measure.name for measure in results.shown])]
    if others.empty:
        return []
    lines = []
    for term, rows in others.groupby("term", sort=False):
        clear = _listed(list(rows["outcome"][rows["p_holm"] < ALPHA]))
        lines.append(f"{term}: {clear}{_also(results, term)}." if clear else f"{term}: none.")
    count, any_clear = others["outcome"].nunique(), (others["p_holm"] < ALPHA).any()
    if count == 1:
        shows = "shows an effect" if any_clear else "shows no clear effect"
        claim = f"The one other outcome, {others['outcome'].iloc[0]}, {shows}"
        return [Finding(f"{claim}:", lines, leads=False) if any_clear else Finding(f"{claim}.")]
    if not any_clear:
        claim = f"Of {count} other outcomes, none shows an effect after Holm's adjustment."
        return [Finding(claim, [])]
    claim = f"Of {count} other outcomes, these show an effect"
    # The ears are no part of E_face, so a region's effect may be all that there is to tell.
    moved = others["outcome"].str.startswith("E_") & (others["p_holm"] < ALPHA)
    return [Finding(f"{claim} after Holm's adjustment:", lines, leads=bool(moved.any()))]


def _sides(results: StudyResults) -> list[Finding]:
    overall = results.rows("asymmetry", subset="all")
    if overall.empty:
        return []
    lines = [
        f"{row.left} less {row.right}: {_with_interval(row.difference, row.lower, row.upper)}, "
        f"Holm {p_equals(row.p_holm)}."
        for row in overall[overall["p_holm"] < ALPHA].itertuples()
    ]
    if not lines:
        return [Finding("Left and right did not clearly differ overall.", leads=False)]
    caution = "A camera that stands to one side can cause this."
    return [Finding("Left and right differed.", [*lines, caution], leads=False)]
