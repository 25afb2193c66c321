"""A whole study: from inputs and a design to tracks, tables, figures and a report."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import pandas as pd

from mien.batch.inputs import PREVIEWS, TRACKS, Given, find_inputs
from mien.batch.options import LoadOptions, prepare
from mien.batch.results_folder import claimed, remove_drawn, write_results
from mien.batch.runner import Batch, Outcome
from mien.core.errors import UsageError
from mien.io.tables import csv_bytes
from mien.report.player import BUDGET
from mien.study.analysis import analyse
from mien.study.checks import run_checks
from mien.study.clip_events import clips_events, load_behaviours
from mien.study.clip_table import Sample, assemble_sample, listed_inputs, shareable
from mien.study.clips import ClipJob, Listed, Row
from mien.study.corrections import load_edits
from mien.study.design import load_design
from mien.study.filming import find_flags
from mien.study.outcomes import check_outcomes
from mien.study.page import REPORT, StudyResults, render_report
from mien.study.page.ethograms import event_flags
from mien.study.plan import AnalysisOptions, make_plan
from mien.study.power import MODEL, stored_model
from mien.study.prediction import prediction_tables
from mien.study.r_script import SCRIPT, r_script
from mien.study.record import RECORD, Call, record_bytes
from mien.study.summaries import describe, design_sheet

_AUDIT_RECORD = "audit.json"


@dataclass(frozen=True)
class Study:
    """A finished run.

    Attributes:
        clips: A row for each clip, as in clips.csv.
        tables: Those in stats/, by name.
        findings: The report's leading sentences.
        warnings: What the report says to read first, and what happened to files in the way.
        errors: Why an input failed, by its name.
        unused: The design's columns that the analysis does not use. Only clips.csv holds them.
        report: The path of report.html.
    """

    clips: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    findings: list[str]
    warnings: list[str]
    errors: dict[str, str]
    unused: list[str]
    report: Path


def run_study(
    inputs: Given,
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
    """Track, measure and test a whole study and write its report, as `mien run` does.

    Args:
        inputs: A video, picture, track file, folder or wildcard, or a list of them.
        out: The folder for the results. A rerun reuses the tracks there, and replays edits.csv.
        design: A table with the columns file and subject, and perhaps group, condition and more.
        pattern: Instead of a table, how to read file names, such as "{condition}_{subject}_*".
        events: A BORIS project or export, each of whose states becomes a clip.
        options: The model and outcomes.
        load: The species, model, frame rate and so on.
        batch: Where the work runs, and who is told of its progress.
        previews: Whether to make small copies of the analysed stretches, for the player.
        notice: A sentence for the top of the report.

    Returns:
        The tables and findings, and the report's path.

    Raises:
        UsageError: Before any work, if the design or an option is wrong or `out` is busy.

    Examples:
        >>> import tempfile
        >>> import mien
        >>> from mien.simulate.portraits import example_tracks
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     mien.write(example_tracks(), f"{folder}/rex.nc")
        ...     study = run_study(folder, f"{folder}/results", pattern="{subject}")
        >>> study.clips[["file", "subject", "excluded"]].values.tolist()
        [['rex.nc', 'rex', '']]
    """
    out, load = Path(out).absolute(), load or LoadOptions()
    if (out / _AUDIT_RECORD).exists():
        raise UsageError(
            f"{out}: holds an audit, whose report would be replaced; give another --out"
        )
    given = [Path(text) for text in ([inputs] if isinstance(inputs, str | Path) else inputs)]
    design, events = (Path(path) if path else None for path in (design, events))
    options, batch = options or AnalysisOptions(), batch or Batch()
    call = Call(given, design, pattern, events, options, load, previews, notice)
    found = find_inputs(
        given, out=out, skip=map(Path, filter(None, (design, events, options.coding)))
    )
    edits, strays = load_edits(out, found)
    plan = load_design(found, design, pattern, events)
    request = make_plan(options, plan)
    names = set(plan.rows["file"])
    unlisted = [entry for entry in found if entry.name not in names]
    listed = prepare(load, listed_inputs(plan, found, edits), unlisted)
    named = tuple(variable.column for variable in request.outcomes)
    behaviours = load_behaviours(options.behaviours, options.coding, named, listed)
    check_outcomes(request.outcomes, listed, load, behaviours)
    previews = previews and not all(entry.is_tracks for entry in listed)
    # Clips differ in length, so each may bring more than its share, to be thinned later.
    playback_size = min(BUDGET, 8 * BUDGET / len(plan.rows))
    with ExitStack() as locks:
        for folder in (out, out / TRACKS, *[out / PREVIEWS] * previews):
            locks.enter_context(claimed(folder))
        job = ClipJob(load, out, playback_size, named, previews, plan.from_events, behaviours)
        outcomes = batch.run(job, listed)
        sample = assemble_sample(plan, request, outcomes, [entry.name for entry in unlisted])
        analysis = analyse(sample, request)
        replayed, unedited = [edit for entry in listed for edit in entry.edits], None
        if replayed and analysis.fits:
            unedited = assemble_sample(plan, request, _without_edits(job, outcomes, batch), [])
        checks = {"checks": run_checks(sample, analysis, unedited)} if analysis.fits else {}
        predicted, unpredictable = prediction_tables(sample, analysis, request.predict)
        tables = analysis.tables | checks | predicted | describe(sample, analysis)
        warnings = [*plan.notes, *sample.notes, *analysis.notes, *find_flags(sample, analysis)]
        warnings += [*unpredictable, *strays, *behaviours.notes, *event_flags(sample)]
        remarks = {
            o.entry.name: [shareable(n, o.entry) for n in o.notes] for o in outcomes if o.notes
        }
        results = StudyResults(sample, analysis, tables, warnings, remarks, replayed)
        files, findings = render_report(results, notice)
        files |= _csv_files(sample, tables)
        files[RECORD] = record_bytes(call, out, sample, edits, remarks)
        if analysis.fits:
            fit = analysis.fits[results.shown[0]]
            files |= {SCRIPT: r_script(sample, fit), MODEL: stored_model(fit)}
        shown = {out / footage.preview for footage in sample.footage.values()}
        warnings = [*warnings, *remove_drawn(out / PREVIEWS, shown), *write_results(out, files)]
    unused = [name for name in plan.columns if name not in sample.design_columns]
    errors = {outcome.entry.name: outcome.error for outcome in outcomes if outcome.error}
    return Study(sample.clips, tables, findings, warnings, errors, unused, out / REPORT)


def _without_edits(
    job: ClipJob, outcomes: list[Outcome[list[Row]]], batch: Batch
) -> list[Outcome[list[Row]]]:
    """The outcomes as they would be with no edits.csv. The tracks are stored by now."""
    edited = [replace(e, edits=()) for o in outcomes if (e := cast(Listed, o.entry)).edits]
    quiet = replace(batch, on_progress=lambda share: None, on_outcome=lambda outcome: None)
    again = {one.entry.name: one for one in quiet.run(replace(job, previews=False), edited)}
    return [again.get(outcome.entry.name, outcome) for outcome in outcomes]


def _csv_files(sample: Sample, tables: dict[str, pd.DataFrame]) -> dict[str, bytes]:
    files = {f"stats/{name}": table for name, table in tables.items()}
    files["clips"] = sample.clips
    if sample.events:
        names, faces = sample.clips["file"], sample.clips["individual"]
        clips = [(names[row], faces[row], own) for row, own in sample.events.items()]
        files["behaviours"] = clips_events(clips)
    files |= {} if sample.design_columns else {"design": design_sheet(sample)}
    return {f"{name}.csv": csv_bytes(table) for name, table in files.items()}
