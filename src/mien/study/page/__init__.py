"""A study's report.html."""

from mien import report
from mien.study.page.figures import draw_figures
from mien.study.page.findings import findings
from mien.study.page.results import StudyResults
from mien.study.page.sections import sections
from mien.study.page.terms import Glossary

REPORT, TITLE = "report.html", "Facial behaviour: study report"


def render_report(results: StudyResults, notice: str = "") -> tuple[dict[str, bytes], list[str]]:
    """The page and its figures by file name, and the findings as plain text.

    `notice` stands above everything else.
    """
    found, drawings = findings(results), draw_figures(results)
    top: list[str] = [report.callout(report.strong(notice))] if notice else []
    if results.warnings:
        lead = report.paragraph(report.strong("Read this first"))
        top.append(report.callout(lead, report.bullets(results.warnings), kind="warning"))
    terms = (":".join(map(str, term)) for term in results.analysis.formula.terms if len(term) > 1)
    top = list((glossary := Glossary(terms)).explained(top))
    body = sections(results, found, drawings, glossary)
    script = "".join(map(report.asset, ("player.js", "clips.js", "tables.js")))
    html = report.page(TITLE, *body, top=top, style=report.asset("player.css"), script=script)
    files = {f"figures/{name}.svg": drawing.svg for name, drawing in drawings.items()}
    sentences = [" ".join([one.claim, *one.evidence[:1]]) for one in found if one.leads]
    return files | {REPORT: html.encode(errors="replace")}, sentences
