"""The sections of a study's report."""

from collections.abc import Iterator, Mapping

import pandas as pd

from mien import report
from mien.report import Markup, Section, details, heading, paragraph, table
from mien.study.analysis import ALPHA
from mien.study.page import clip_list
from mien.study.page.ethograms import ethograms
from mien.study.page.figures import Drawing
from mien.study.page.findings import Finding
from mien.study.page.methods import describe_model, methods
from mien.study.page.results import StudyResults, tally
from mien.study.page.terms import Glossary
from mien.study.r_script import SCRIPT

Drawings = Mapping[str, Drawing]

_MAX_ROWS = 1500
_FORMATS = {
    **dict.fromkeys(("df", "df2", "start", "end", "rate"), "{:.1f}".format),
    **dict.fromkeys(("n", "subjects"), "{:.0f}".format),
    "agrees": lambda word: report.strong(word) if word == "no" else word,
    "coverage": "{:.0%}".format,
}


def sections(
    results: StudyResults, found: list[Finding], drawings: Drawings, glossary: Glossary
) -> list[Section]:
    """All sections that have something to show."""
    parts = {
        "Findings": _findings(results, found, drawings),
        "Does it hold?": _checks(results, drawings),
        "Sample": _sample(results),
        "Models": _models(results),
        "Left out": clip_list.left_out(results),
        "Clips": _clips(results, drawings),
        "Behaviours": ethograms(results),
        "Methods": _methods(results, drawings),
    }
    built = [report.section(title, *glossary.explained(body)) for title, body in parts.items()]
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
            "E is how far the landmarks move once the head's own motion is taken out, wherever "
            "they can be seen well; E_face leaves out a dog's ears, which the head can fling. D, "
            "the published measure, takes out only the head's shifts, so it also rises in turns. "
            "Both are in percent of the distance between the eyes per 1/25 s.",
            muted=True,
        )
    yield _figure(drawings, "subjects")
    yield _figure(drawings, "trend")
    yield _figure(drawings, "regions")
    if "confusion" in results.tables:
        counts = results.tables["confusion"].pivot(index="truth", columns="predicted")["clips"]
        counts = counts.add_prefix("predicted: ").reset_index()
        caption = "How far balanced accuracy drops when one outcome's values are shuffled."
        yield details(
            "What the classifier got right, and what it leaned on",
            _table(counts, "Clips of held-out subjects.")
            + _table(results.tables["importance"], caption),
        )


def _checks(results: StudyResults, drawings: Drawings) -> Iterator[str]:
    if "checks" not in results.tables:
        return
    yield paragraph(
        "Each main effect is tested again under other reasonable choices. A check agrees if it "
        f"reaches the main model's conclusion at the {ALPHA:.0%} level and, if that is an effect, "
        "in the same direction. "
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
    figures = {"clips used": tally(clips)}
    if "subject" in used:
        figures["subjects"] = f"{used['subject'].nunique()} of {clips['subject'].nunique()}"
    if (used["end"] > used["start"]).any():
        coverage = used[clip_list.coverage_column(results)]
        minutes = (used["duration"] * coverage).sum() / 60
        figures["usable minutes"] = f"{minutes:.1f}"
        figures["median coverage"] = f"{coverage.median():.0%}"
    if used["noise_floor"].notna().any():
        figures["median noise floor"] = report.format_number(used["noise_floor"].median())
    yield report.tiles(figures)
    for variable in analysis.formula.variables if len(analysis.rows) else ():
        where = "within" if analysis.varies_within_subjects(variable.column) else "between"
        kind = "a factor" if variable.column in analysis.factors else "a numeric covariate"
        yield paragraph(report.strong(str(variable)), f" is {kind} that varies {where} subjects.")
    summary = results.rows("descriptives")
    if len(summary):
        leading = summary["outcome"].isin([measure.variable.column for measure in results.shown])
        yield _table(summary[leading], "The clips' values, without a model.")
        yield details("The other outcomes", _table(summary[~leading])) if not leading.all() else ""
    quality = results.rows("quality").dropna(axis=1, how="all")
    informative = quality.loc[:, quality.ne(1).any()]
    yield _table(informative, "Filming and tracking, as means over subjects.")
    if "subjects" in results.tables:
        subjects = results.tables["subjects"]
        first = pd.concat([used, clips])["subject"].drop_duplicates()
        links = dict(zip(first, clip_list.linked(results, first), strict=True))
        names = pd.Series([links[name] for name in subjects["subject"]], dtype=object)
        yield details("Each subject", _table(subjects.assign(subject=names)))


def _models(results: StudyResults) -> Iterator[str]:
    if not results.analysis.fits:
        return
    fit = results.analysis.fits[results.shown[0]]
    yield paragraph(" ".join(describe_model(fit)))
    if fit.singular:
        zero = ", ".join(name for name, variance in fit.variances.items() if variance == 0)
        why = f"the variance of {zero} is" if zero else "the variance of some mix of its slopes is"
        yield paragraph(f"The fit is singular: {why} estimated as zero.", muted=True)
    tests = results.tables["tests"].drop(columns="model")
    yield _table(tests, "Type III tests. p_holm is adjusted over the outcomes of one family.")
    names = [measure.name for measure in results.shown]
    folded = {
        "means": ("Marginal means", "An empty cell means the average over that factor."),
        "contrasts": (
            "Contrasts and effect sizes",
            "First less second, or over it for a ratio. p_holm is adjusted over the pairs of "
            "one factor and subset.",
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


def _clips(results: StudyResults, drawings: Drawings) -> Iterator[str]:
    yield from clip_list.clips(results)
    if "trace" in drawings:
        yield details("One trace as a figure", _figure(drawings, "trace"))


def _methods(results: StudyResults, drawings: Drawings) -> Iterator[str]:
    text, references = methods(results)
    yield paragraph(text)
    yield report.bullets(references)
    files = [
        "clips.csv",
        *[SCRIPT] * bool(results.analysis.fits),
        *(f"stats/{name}.csv" for name in results.tables),
        *(f"figures/{name}.svg" for name in drawings),
    ]
    # Not links: the page is often sent without them.
    yield heading("Files in the results folder")
    yield paragraph(", ".join(files))
