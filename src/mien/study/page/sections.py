"""The sections of a study's report."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from mien import report
from mien.report import Markup, Section, details, heading, paragraph, table
from mien.report.player import player
from mien.study.analysis import ALPHA
from mien.study.page.figures import Drawing
from mien.study.page.findings import Finding
from mien.study.page.methods import methods
from mien.study.page.results import StudyResults

Drawings = Mapping[str, Drawing]

_MAX_ROWS, _MAX_CHOICES = 1500, 200
_FORMATS = {
    **dict.fromkeys(("df", "df2", "start", "end", "rate"), "{:.1f}".format),
    **dict.fromkeys(("n", "subjects"), "{:.0f}".format),
    **dict.fromkeys(("check", "effect"), lambda text: text.replace(" ", "\u00a0")),
    "agrees": lambda word: report.strong(word) if word == "no" else word,
    "coverage": "{:.0%}".format,
}


def sections(results: StudyResults, found: list[Finding], drawings: Drawings) -> list[Section]:
    """All sections that have something to show."""
    parts = {
        "Findings": _findings(results, found, drawings),
        "Does it hold?": _checks(results, drawings),
        "Sample": _sample(results),
        "Models": _models(results),
        "Left out": _left_out(results),
        "Clips": _clips(results, drawings),
        "Methods": _methods(results, drawings),
    }
    built = [report.section(title, *body) for title, body in parts.items()]
    return [section for section in built if section.body]


def _table(rows: pd.DataFrame, caption: str = "") -> Markup:
    if len(rows) > _MAX_ROWS:
        caption += f" The first {_MAX_ROWS} of {len(rows)} rows; the CSV file has all."
    return table(rows[:_MAX_ROWS], caption=caption, formats=_FORMATS) if len(rows) else Markup()


def _figure(drawings: Drawings, name: str) -> Markup:
    return report.figure(*drawings[name]) if name in drawings else Markup()


def _findings(results: StudyResults, found: list[Finding], drawings: Drawings) -> Iterator[str]:
    for finding in found:
        lines = map(paragraph, finding.evidence)
        yield report.callout(paragraph(report.strong(finding.claim)), *lines, kind=finding.kind)
    if any(measure.is_movement for measure in results.shown):
        yield paragraph(
            "E is how far the landmarks move once the head's own motion is taken out. D, the "
            "published measure, takes out only its shifts, so it also rises when the head turns. "
            "Both are in percent of the distance between the eyes per 1/25 s.",
            muted=True,
        )
    yield _figure(drawings, "subjects")
    yield _figure(drawings, "regions")


def _checks(results: StudyResults, drawings: Drawings) -> Iterator[str]:
    if "checks" not in results.tables:
        return
    yield paragraph(
        "Each main effect is tested again under other reasonable choices. A check agrees if it "
        f"reaches the main model's conclusion at the {ALPHA:.0%} level, in the same direction. "
        "The p-values are the whole term's, unadjusted; the estimate is for the levels furthest "
        "apart. An effect that fades with head speed, face size or "
        "confidence in the model may belong to the filming, or to the head and not the face."
    )
    lead = results.shown[0].name
    for (outcome, term), rows in results.tables["checks"].groupby(["outcome", "term"], sort=False):
        body = _table(rows.drop(columns=["outcome", "term"]))
        title = f"{outcome} by {term}"
        yield heading(title) + body if outcome == lead else details(title, body)
    yield _figure(drawings, "residuals")


def _sample(results: StudyResults) -> Iterator[str]:
    clips, used, analysis = results.sample.clips, results.sample.included, results.analysis
    figures = {"clips used": f"{len(used)} of {len(clips)}"}
    if "subject" in used:
        figures["subjects"] = f"{used['subject'].nunique()} of {clips['subject'].nunique()}"
    if (used["end"] > used["start"]).any():
        minutes = ((used["end"] - used["start"]) * used["coverage"]).sum() / 60
        figures["usable minutes"] = report.format_number(minutes)
        figures["median coverage"] = f"{used['coverage'].median():.0%}"
    if used["noise_floor"].notna().any():
        figures["median noise floor"] = report.format_number(used["noise_floor"].median())
    yield report.tiles(figures)
    for variable in analysis.formula.variables if len(analysis.rows) else ():
        where = "within" if analysis.varies_within_subjects(variable.column) else "between"
        kind = "a factor" if variable.column in analysis.factors else "a numeric covariate"
        yield paragraph(report.strong(str(variable)), f" is {kind} that varies {where} subjects.")
    modelled = {"subject", "trial", *(variable.column for variable in analysis.formula.variables)}
    if unused := [name for name in results.sample.design_columns if name not in modelled]:
        yield paragraph(f"Not among the model's fixed terms: {', '.join(unused)}.", muted=True)
    summary = results.rows("descriptives")
    if len(summary):
        leading = summary["outcome"].isin([measure.variable.column for measure in results.shown])
        yield _table(summary[leading], "The clips' values, without a model.")
        yield details("The other outcomes", _table(summary[~leading])) if not leading.all() else ""
    quality = results.rows("quality").dropna(axis=1, how="all")
    informative = quality.loc[:, quality.ne(1).any()]
    yield _table(informative, "Filming and tracking, as means over subjects.")
    if "subjects" in results.tables:
        yield details("Each subject", _table(results.tables["subjects"]))


def _models(results: StudyResults) -> Iterator[str]:
    if not results.analysis.fits:
        return
    fit = results.analysis.fits[results.shown[0]]
    yield paragraph(f"{fit.formula}")
    if fit.singular:
        zero = ", ".join(name for name, variance in fit.variances.items() if variance == 0)
        yield paragraph(f"The variance of {zero} is estimated as zero.", muted=True) if zero else ""
    tests = results.tables["tests"].drop(columns="model")
    yield _table(tests, "Type III tests. p_holm is adjusted over the outcomes of one family.")
    names = [measure.name for measure in results.shown]
    folded = {
        "means": ("Marginal means", "An empty cell means the average over that factor."),
        "contrasts": (
            "Contrasts and effect sizes",
            "First less second. p_holm is adjusted over the pairs of one factor and subset.",
        ),
        "coefficients": ("Coefficients", ""),
        "variances": ("Variances", ""),
        "subset_tests": ("Separate models for each level", "Each is fitted to its subset alone."),
    }
    for name, (title, caption) in folded.items():
        if name in results.tables:
            rows = results.tables[name].drop(columns=["model", "t"], errors="ignore")
            caption = f"{caption} The other outcomes are in stats/{name}.csv."
            yield details(title, _table(rows[rows["outcome"].isin(names)], caption))
    if "asymmetry" in results.tables:
        caption = "The difference is left less right; the slope is that of left on right."
        yield details("Left against right", _table(results.tables["asymmetry"], caption))


def _left_out(results: StudyResults) -> Iterator[str]:
    excluded, sample = results.rows("excluded"), results.sample
    choices: dict[str, list[Markup]] = {}
    for row in sample.clips.itertuples():
        if (footage := sample.footage.get(row.Index)) and footage.thumbnail:
            picture = report.image(footage.thumbnail, f"individual {row.individual}")
            stretch = f", {row.start:.1f}\u2013{row.end:.1f} s" * (row.end > row.start)
            choices.setdefault(f"{row.file}{stretch}", []).append(picture)
    if choices:
        yield heading("Pick a face")
        yield paragraph(
            "Put the subject's number in the design's individual column, and run again."
        )
    for title, pictures in list(choices.items())[:_MAX_CHOICES]:
        yield paragraph(report.strong(title)) + report.gallery(pictures)
    if len(excluded):
        counts = excluded["excluded"].value_counts()
        yield report.bullets(f"{count} \u00d7 {why}" for why, count in counts[:10].items())
        yield table(excluded.rename(columns={"excluded": "why"}), formats=_FORMATS)
    if results.remarks:
        yield heading("Warnings about files")
        yield report.bullets(
            f"{name}: {'; '.join(notes)}" for name, notes in results.remarks.items()
        )


def _clips(results: StudyResults, drawings: Drawings) -> Iterator[str]:
    rows = results.sample.clips.assign(Several=lambda t: t["file"].duplicated(keep=False))
    rows, footage = rows.to_dict("records"), results.sample.footage
    yield player([(own, _facts(rows[n], results)) for n, own in footage.items()]) if footage else ""
    if "trace" in drawings:
        yield details("One trace as a figure", _figure(drawings, "trace"))


def _facts(row: dict[str, Any], results: StudyResults) -> dict[str, Any]:
    facts = [f"{name} {row[name]}" for name in ("subject", *results.sample.levels) if name in row]
    columns = [measure.variable.column for measure in results.shown]
    columns += ["noise_floor"] if "E_face" in columns else []
    facts += [f"{name} {report.format_number(row[name])}" for name in columns]
    facts += [f"coverage {row['coverage']:.0%}"] if row["end"] > row["start"] else []
    facts += [f"left out: {row['excluded']}"] if row["excluded"] else []
    facts += results.remarks.get(row["file"], [])
    which = f" #{row['individual']}, {row['start']:.1f}\u2013{row['end']:.1f} s" * row["Several"]
    return {
        "title": row["file"] + which,
        "facts": " \u00b7 ".join(facts),
        "used": not row["excluded"],
    }


def _methods(results: StudyResults, drawings: Drawings) -> Iterator[str]:
    text, references = methods(results)
    yield paragraph(text)
    yield report.bullets(references)
    files = [
        "clips.csv",
        *(f"stats/{name}.csv" for name in results.tables),
        *(f"figures/{name}.svg" for name in drawings),
    ]
    yield heading("Files beside this report")
    yield paragraph(Markup(", ").join(report.link(name, name) for name in files))
