"""A whole study: from inputs and a design to tracks, tables, figures and a report."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mien.batch.cache import LoadOptions
from mien.batch.inputs import find_inputs, mark_output
from mien.batch.results_folder import write_results
from mien.batch.runner import Batch, Outcome
from mien.core.errors import UsageError
from mien.io.tables import csv_bytes
from mien.report.player import BUDGET
from mien.study.analysis import analyse
from mien.study.checks import run_checks
from mien.study.clip_table import assemble_sample, listed_inputs
from mien.study.clips import PREVIEWS, TRACKS, ClipJob, Row
from mien.study.description import describe, design_sheet, find_flags
from mien.study.design import load_design
from mien.study.page import REPORT, StudyResults, render_report
from mien.study.plan import AnalysisOptions, make_plan


@dataclass(frozen=True)
class Study:
    """A finished run. `tables` are those in stats/; `outcomes` tell which inputs failed."""

    clips: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    findings: list[str]
    warnings: list[str]
    outcomes: list[Outcome[list[Row]]]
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
    """Do what `mien run` does. `notice` is shown at the top of the report."""
    out, load = Path(out).absolute(), load or LoadOptions()
    if out.exists() and not out.is_dir():
        raise UsageError(f"{out}: is a file, and the results need a folder")
    found = find_inputs(inputs, skip=[out, *(Path(path) for path in (design, events) if path)])
    plan = load_design(found, design, pattern, events)
    request = make_plan(options or AnalysisOptions(), plan)
    listed = listed_inputs(plan, found)
    load.check(listed)
    previews = previews and not all(entry.is_tracks for entry in listed)
    for folder in (out, out / TRACKS, *[out / PREVIEWS] * previews):
        mark_output(folder)
    # Clips differ in length, so each may bring more than its share, to be thinned later.
    playback_size = min(BUDGET, 8 * BUDGET / len(plan.rows))
    named = tuple(variable.column for variable in request.outcomes)
    outcomes = (batch or Batch()).run(ClipJob(load, out, playback_size, named, previews), listed)

    unlisted = sorted({entry.name for entry in found} - {entry.name for entry in listed})
    sample = assemble_sample(plan, request, outcomes, unlisted)
    analysis = analyse(sample, request)
    checks = {"checks": run_checks(sample, analysis)} if analysis.fits else {}
    tables = analysis.tables | checks | describe(sample, analysis)
    warnings = [*plan.notes, *sample.notes, *analysis.notes, *find_flags(sample, analysis)]
    remarks = {outcome.entry.name: outcome.notes for outcome in outcomes if outcome.notes}
    results = StudyResults(sample, analysis, tables, warnings, remarks)
    page, findings = render_report(results, notice)
    files = {"clips": sample.clips} | {f"stats/{name}": table for name, table in tables.items()}
    files |= {} if plan.columns else {"design": design_sheet(sample)}
    page |= {f"{name}.csv": csv_bytes(table) for name, table in files.items()}
    warnings = warnings + write_results(out, page)
    return Study(sample.clips, tables, findings, warnings, outcomes, out / REPORT)
