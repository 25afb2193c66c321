"""The findings in plain sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from mien.report import format_number as number
from mien.report import p_equals
from mien.study.analysis import ALPHA
from mien.study.page.results import StudyResults
from mien.study.plan import BESIDE, PRIMARY, Response

_MAX_LISTED = 6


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
    return [*found, *_other_outcomes(results), *_sides(results)]


def _listed(items: Sequence[str], separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    more = len(items) - _MAX_LISTED
    return separator.join(items[:_MAX_LISTED]) + f"{separator}and {more} more" * (more > 0)


def _term(results: StudyResults, measure: Response, test: Any, beside: Response | None) -> Finding:
    claim, evidence = _statement(results, measure, test)
    verdict, holds = _verdict(results, measure, test)
    lines = [f"{evidence} {verdict}".strip()]
    if beside:
        for other in results.rows("tests", outcome=beside.name, term=test.term).itertuples():
            statement = " ".join(_statement(results, beside, other))
            lines.append(f"{statement} {_verdict(results, beside, other)[0]}".strip())
    if test.p_holm >= ALPHA:
        return Finding(claim, lines)
    return Finding(claim, lines, "good" if holds else "warning" if verdict else "note")


def _statement(results: StudyResults, measure: Response, test: Any) -> tuple[str, str]:
    """What was found for a term, and the figures behind it."""
    what = measure.label
    what = what if what == measure.name else what[0].upper() + what[1:]
    clear, term = test.p_holm < ALPHA, test.term
    adjusted = "" if measure.family in (PRIMARY, BESIDE) else " after Holm's adjustment"
    statistic = f"F({test.df1}, {test.df2:.1f}) = {test.F:.2f}, {p_equals(test.p_holm)}{adjusted}"
    if ":" in term:
        first, *others = term.split(":")
        depends = "depended" if clear else "did not clearly depend"
        rest = " and ".join([first, *others[:-1]])
        claim = f"The effect of {others[-1]} on {measure.label} {depends} on {rest}."
        return claim, f"{statistic}." + " Read the separate effects of each with care." * clear
    pairs = results.rows("contrasts", outcome=measure.name, factor=term, subset="all")
    if pairs.empty:
        slope = results.rows("checks", outcome=measure.name, term=term).iloc[0]
        way = "rose" if slope["estimate"] > 0 else "fell"
        change = way if clear else "did not clearly change"
        size = _with_interval(slope["estimate"], slope["lower"], slope["upper"])
        return f"{what} {change} with {term}.", f"Slope {size}; {statistic}."
    means = results.analysis.fits[measure].marginal_means(term).set_index(term)["estimate"]
    means = means.sort_values(ascending=False, kind="stable")
    levels = _listed([f"{level} {number(mean)}" for level, mean in means.items()])
    high, low = means.index[[0, -1]]
    if len(pairs) == 1:
        claim = f"{what} did not clearly differ between {term} {high} and {low}."
        claim = f"{what} was higher in {term} {high} than in {low}." if clear else claim
        return claim, f"Means: {levels}; {_difference(pairs.iloc[0])}; {statistic}."
    claim = f"{what} {'differed' if clear else 'did not clearly differ'} by {term}."
    apart = _listed([_pair(pair) for _, pair in pairs[pairs["p_holm"] < ALPHA].iterrows()], "; ")
    which = f" Pairs that differ: {apart}." if apart else " No single pair clearly differs."
    return claim, f"Means: {levels}; {statistic}." + which * bool(clear)


def _with_interval(estimate: float, lower: float, upper: float) -> str:
    decimals = len(number(max(abs(lower), abs(upper))).partition(".")[2])
    return f"{estimate:.{decimals}f} (95% CI {lower:.{decimals}f} to {upper:.{decimals}f})"


def _difference(pair: pd.Series) -> str:
    """A contrast, turned so that it is positive."""
    sign = 1 if pair["estimate"] >= 0 else -1
    size = _with_interval(sign * pair["estimate"], *sorted(sign * pair[["lower", "upper"]]))
    lower, upper = sorted(sign * pair[["d_lower", "d_upper"]])
    return f"difference {size}, d = {sign * pair['d']:.2f} ({lower:.2f} to {upper:.2f})"


def _pair(pair: pd.Series) -> str:
    high, low = pair[["first", "second"] if pair["estimate"] > 0 else ["second", "first"]]
    size = number(abs(pair["estimate"]))
    return f"{high} above {low} by {size} (Holm {p_equals(pair['p_holm'])})"


def _verdict(results: StudyResults, measure: Response, test: Any) -> tuple[str, bool]:
    """How the checks bear on a main effect, and whether all agree."""
    checks = results.rows("checks", outcome=measure.name, term=test.term)
    if checks.empty or (test.p < ALPHA) != (test.p_holm < ALPHA):
        return "", False
    run, against = (checks["agrees"] != "").sum(), list(checks["check"][checks["agrees"] == "no"])
    if not against:
        return f"All {run} checks agree." * bool(run), bool(run)
    if test.p < ALPHA:
        return f"It fails {len(against)} of {run} checks: {_listed(against, '; ')}.", False
    return f"An effect appears in {len(against)} of {run} checks: {_listed(against, '; ')}.", False


def _other_outcomes(results: StudyResults) -> list[Finding]:
    tests = results.tables["tests"]
    others = tests[~tests["outcome"].isin([measure.name for measure in results.shown])]
    if others.empty:
        return []
    lines = [
        f"{term}: " + (_listed(list(rows["outcome"][rows["p_holm"] < ALPHA])) or "none") + "."
        for term, rows in others.groupby("term", sort=False)
    ]
    claim = f"Of {others['outcome'].nunique()} other outcomes, these show an effect"
    return [Finding(f"{claim} after Holm's adjustment:", lines, leads=False)]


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
