"""A whole study: from inputs and a design to tracks, tables, figures and a report."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mien.batch.cache import LoadOptions, mark_output
from mien.batch.inputs import Input, find_inputs
from mien.batch.results_folder import SHEET, write_results
from mien.batch.runner import Batch, Outcome
from mien.core.errors import UsageError
from mien.io.tables import csv_bytes
from mien.report.player import BUDGET
from mien.study.analysis import analyse
from mien.study.checks import run_checks
from mien.study.clip_table import assemble_sample
from mien.study.clips import PREVIEWS, TRACKS, WHOLE, ClipJob, Recording, Stretch
from mien.study.description import describe, design_sheet, find_flags
from mien.study.design import (
    StudyDesign,
    design_from_events,
    design_from_pattern,
    no_design,
    read_design,
)
from mien.study.page import StudyResults, render_report
from mien.study.plan import AnalysisOptions, make_plan

REPORT = "report.html"


@dataclass(frozen=True)
class Study:
    """A finished run. `tables` are those in stats/; `outcomes` tell which inputs failed."""

    clips: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    findings: list[str]
    warnings: list[str]
    outcomes: list[Outcome[Recording]]
    report: Path


def run_study(
    inputs: Iterable[str | Path],
    out: str | Path,
    *,
    design: str | Path | None = None,
    pattern: str | None = None,
    events: str | Path | None = None,
    options: AnalysisOptions | None = None,
    load: LoadOptions | None = None,
    batch: Batch | None = None,
    previews: bool = True,
    notice: str = "",
) -> Study:
    """Do what `mien run` does. `notice` is shown at the top of the report.

    Several files are analysed in worker processes, so a script must call this under
    `if __name__ == "__main__":`, or pass `batch=Batch(jobs=1)`.
    """
    out, load = Path(out).absolute(), load or LoadOptions()
    if out.exists() and not out.is_dir():
        raise UsageError(f"{out}: is a file, and the results need a folder")
    found = find_inputs(inputs, skip=[out, *(Path(path) for path in (design, events) if path)])
    plan = _design(found, design, pattern, events)
    request = make_plan(options or AnalysisOptions(), plan)
    windows = _windows(plan)
    listed = [entry for entry in found if entry.name in windows]
    load.check(listed)
    previews = previews and not all(entry.is_tracks for entry in listed)
    for folder in (out, out / TRACKS, *[out / PREVIEWS] * previews):
        mark_output(folder)
    job = ClipJob(
        load,
        out,
        # Clips differ in length, so each may bring more than its share, to be thinned later.
        playback_size=min(BUDGET, 8 * BUDGET / len(plan.rows)),
        windows={name: asked for name, asked in windows.items() if asked != WHOLE},
        outcomes=tuple(variable.column for variable in request.outcomes),
        previews=previews,
    )
    outcomes = (batch or Batch()).run(job, listed)

    unlisted = [entry.name for entry in found if entry.name not in windows]
    sample = assemble_sample(plan, request, outcomes, unlisted)
    analysis = analyse(sample, request)
    checks = {"checks": run_checks(sample, analysis)} if analysis.fits else {}
    tables = analysis.tables | checks | describe(sample, analysis)
    warnings = [*plan.notes, *sample.notes, *analysis.notes, *find_flags(sample, analysis)]
    remarks = {outcome.entry.name: outcome.notes for outcome in outcomes if outcome.notes}
    report = render_report(StudyResults(sample, analysis, tables, warnings, remarks), notice)
    files = {
        "clips.csv": csv_bytes(sample.clips),
        **{f"stats/{name}.csv": csv_bytes(table) for name, table in tables.items()},
        **{f"figures/{name}.svg": svg for name, svg in report.figures.items()},
        **({} if plan.columns else {SHEET: csv_bytes(design_sheet(sample))}),
        REPORT: report.html.encode(errors="replace"),
    }
    warnings = warnings + write_results(out, files)
    return Study(sample.clips, tables, report.findings, warnings, outcomes, out / REPORT)


def _design(
    inputs: Sequence[Input],
    table: str | Path | None,
    pattern: str | None,
    events: str | Path | None,
) -> StudyDesign:
    if table and pattern:
        raise UsageError("give --design or --pattern, not both")
    design = read_design(Path(table), inputs) if table else None
    design = design_from_pattern(pattern, inputs) if pattern else design
    if events:
        return design_from_events(Path(events), inputs, design)
    return design or no_design(inputs)


def _windows(design: StudyDesign) -> dict[str, tuple[Stretch, ...]]:
    windows: dict[str, tuple[Stretch, ...]] = {}
    for row in design.rows.to_dict("records"):
        start, end = (None if pd.isna(row[edge]) else row[edge] for edge in ("start", "end"))
        asked = Stretch(row["individual"], start, end)
        windows[row["file"]] = (*windows.get(row["file"], ()), asked)
    return windows
