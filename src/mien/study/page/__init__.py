"""A study's report.html."""

from dataclasses import dataclass

from mien import report
from mien.study.page.figures import draw_figures
from mien.study.page.findings import findings
from mien.study.page.results import StudyResults
from mien.study.page.sections import sections

__all__ = ["Report", "StudyResults", "render_report"]


@dataclass(frozen=True)
class Report:
    """The page, its figures as SVG, and its findings as plain text."""

    html: str
    figures: dict[str, bytes]
    findings: list[str]


def render_report(results: StudyResults, notice: str = "") -> Report:
    """Build the page; `notice` stands above everything else."""
    found, drawings = findings(results), draw_figures(results)
    top = [report.callout(report.strong(notice))] if notice else []
    if results.warnings:
        lead = report.paragraph(report.strong("Read this first"))
        top.append(report.callout(lead, report.bullets(results.warnings), kind="warning"))
    html = report.page(
        "Facial behaviour: study report",
        *sections(results, found, drawings),
        top=top,
        style=report.asset("player.css"),
        script=report.asset("player.js"),
    )
    sentences = [
        " ".join([finding.claim, *finding.evidence[:1]]) for finding in found if finding.leads
    ]
    return Report(html, {name: drawing.svg for name, drawing in drawings.items()}, sentences)
