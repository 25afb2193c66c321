"""The table of clips: what was measured, which clips count, and why the others do not."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import pandas as pd

from mien.batch.inputs import Input
from mien.batch.results_folder import without_folders
from mien.batch.runner import Outcome
from mien.core.edits import Edit
from mien.measure.movement import SLOWEST_COMPARABLE_RATE
from mien.measure.series import MIN_CONFIDENCE
from mien.report.player import Footage
from mien.stats.layout import level_name, natural_key
from mien.study.clip_events import ClipEvents
from mien.study.clip_signals import SignalKey, split_total
from mien.study.clips import (
    ALL_EXCLUDED,
    ASKED,
    EVENTS,
    FOOTAGE,
    NOTES,
    OTHER_CONFIDENCES,
    STILLS,
    THRESHOLD,
    Listed,
    Row,
)
from mien.study.design import CLIP_KEY, EXCLUDE, FPS, StudyDesign
from mien.study.observations import (
    counting_notes,
    near_copies,
    number_observations,
    pooled,
    some_of,
)
from mien.study.outcomes import BESIDE, PRIMARY, Response, choose_measures, is_movement
from mien.study.plan import COVARIATES, Plan

NOT_IN_DESIGN, FAILED = "not in the design", "failed: "
OTHER_SCALE = "the outcome is absent, or comes from another tool or scale"
_ORDER = "Order"  # a row's place, by what the design asked for
_LEADING = [*CLIP_KEY, "rate", "steps", "coverage", "reason", "noise_floor"]
_QUALITY = ["frames", "face_share", *COVARIATES]
_QUALITY += ["duration", "seconds", "resolution", "codec", "bit_rate", "flicker"]
_MAX_NOTES = 5  # about passed-over faces, at the top of the report


@dataclass(frozen=True)
class Sample:
    """`clips` is clips.csv, and `footage` is what the report shows, for each row that has frames.

    `barred` marks rows that are left out whatever their values. `tables` has the rows' values at
    each confidence threshold.
    """

    clips: pd.DataFrame
    footage: dict[int, Footage]
    tables: dict[float, pd.DataFrame]
    barred: pd.Series
    measures: list[Response]
    design_columns: list[str]  # only those that the analysis uses; the rest may be private
    model_columns: list[str]  # those of the design that the model uses
    levels: dict[str, tuple[str, ...]]
    notes: list[str]
    asked: list[str]  # the individual that the design names for each row, or ""
    events: dict[int, ClipEvents] = field(default_factory=dict, kw_only=True)

    @property
    def included(self) -> pd.DataFrame:
        """The clips that the statistics use."""
        return self.clips[self.clips["excluded"] == ""]

    def observations(
        self, *, min_confidence: float = MIN_CONFIDENCE, shortest: int = 0
    ) -> pd.DataFrame:
        """The models' rows: usable clips, with the views of one event pooled."""
        rows = self.tables[min_confidence]
        length = rows["steps" if self.measures and self.measures[0].is_movement else "frames"]
        rows = rows[~self.barred & _has_values(rows, self.measures) & (length >= shortest)]
        rows = pooled(rows, self.model_columns)
        for name, order in self.levels.items():
            rows = rows.assign(**{name: as_levels(rows[name], order)})
        return rows


def as_levels(values: pd.Series, order: Sequence[str]) -> pd.Categorical:
    """A design's column as a factor with the given order of levels."""
    return pd.Categorical(values.map(level_name, na_action="ignore"), order)


def listed_inputs(
    design: StudyDesign, inputs: Sequence[Input], edits: Mapping[str, list[Edit]]
) -> list[Listed]:
    """The inputs that the design names, each with its rows and edits."""
    rows = defaultdict(list)
    for row in design.rows.to_dict("records"):
        times = np.nan_to_num([row["start"], row["end"]]).tolist()
        order = natural_key(row["file"]), *times, natural_key(row["individual"])
        rows[row["file"]].append({**row, _ORDER: order, ASKED: row["individual"]})
    listed = [entry for entry in inputs if entry.name in rows]
    rates = [np.nan_to_num(rows[entry.name][0].get(FPS, 0)).item() or None for entry in listed]
    return [
        Listed(e.path, e.name, fps, rows=rows[e.name], edits=edits.get(e.name, ()))
        for e, fps in zip(listed, rates, strict=True)
    ]


def assemble_sample(
    design: StudyDesign,
    request: Plan,
    results: Sequence[Outcome[list[Row]]],
    unlisted: list[str],
) -> Sample:
    """What was measured, and the inputs that were not, in the order of file names and times."""
    why = {"reason": NOT_IN_DESIGN, "excluded": NOT_IN_DESIGN}
    rows: list[Row] = [{"file": name, _ORDER: (natural_key(name),), **why} for name in unlisted]
    rows += [row for result in results for row in result.value or _failed(result)]
    rows.sort(key=lambda row: row[_ORDER])
    by_threshold = {
        threshold: [row for row in rows if row.get(THRESHOLD, threshold) == threshold]
        for threshold in (MIN_CONFIDENCE, *OTHER_CONFIDENCES)
    }
    rows = by_threshold[MIN_CONFIDENCE]
    columns, scales = _signal_columns(rows, [*design.columns, *_LEADING, *_QUALITY])
    tables = {at: _table(own, columns, design.columns) for at, own in by_threshold.items()}
    table = tables[MIN_CONFIDENCE]
    measures = choose_measures(request.outcomes, table, columns)
    used, counts = _used_columns(design, request), _has_values(table, measures)
    modelled = [v.column for v in request.formula.variables if v.column in design.columns]
    barred = _bars(table, counts, request, None if design.from_events else modelled)
    excluded = barred.where(barred != "", _why_lacking(table, measures, columns).where(~counts, ""))
    # A clip that counts only at a lower threshold joins the same observation there.
    anywhere = np.any([_has_values(own, measures) for own in tables.values()], axis=0)
    numbers = number_observations(table[(barred == "") & anywhere], modelled).astype("Int64")
    tables = {at: own.assign(observation=numbers) for at, own in tables.items()}
    clips = table.assign(excluded=excluded, observation=numbers.where(excluded == ""))
    analysed = {measure.variable.column for measure in measures}
    notes = [
        *_unread(clips),
        *_passed_over([row for row, why in zip(rows, excluded, strict=True) if not why]),
        *dict.fromkeys(text for name, text in scales.items() if name in analysed),
        *counting_notes(clips[excluded == ""], modelled, events=design.from_events),
    ]
    return Sample(
        clips=clips,
        footage={number: row[FOOTAGE] for number, row in enumerate(rows) if row.get(FOOTAGE)},
        tables=tables,
        barred=barred != "",
        measures=measures,
        design_columns=used,
        model_columns=modelled,
        levels=request.levels,
        notes=notes,
        asked=[row.get(ASKED, "") for row in rows],
        events={number: row[EVENTS] for number, row in enumerate(rows) if row.get(EVENTS)},
    )


def _used_columns(design: StudyDesign, request: Plan) -> list[str]:
    """The design's columns that bear on the results, which are the only ones to be shown."""
    named = {"subject", "trial", "group", "condition", EXCLUDE, FPS, *request.formula.columns}
    return [name for name in design.columns if name in named]


def shareable(message: str, entry: Input) -> str:
    """A message about an input, without the folders that tell whose computer it is."""
    return without_folders(
        message.replace(f"{entry.path}: ", "").replace(str(entry.path), entry.name)
    )


def _failed(result: Outcome[Any]) -> list[Row]:
    error = shareable(str(result.error), result.entry).splitlines()[0]
    rows = cast(Listed, result.entry).rows
    return [{**row, "reason": error, "excluded": FAILED + error} for row in rows]


def _unread(clips: pd.DataFrame) -> list[str]:
    failed = clips["file"][clips["excluded"].str.startswith(FAILED)]
    return [f"Could not be read, and left out: {some_of(failed)}."] if len(failed) else []


def _passed_over(rows: list[Row]) -> list[str]:
    """What was said of other faces in the clips that count; the player has it for each clip."""
    said = pd.DataFrame(
        [(r["file"], note) for r in rows for note in r[NOTES]], columns=["file", "note"]
    )
    said = said.drop_duplicates()
    notes = [f"In {file}, {note}." for file, note in said[:_MAX_NOTES].itertuples(index=False)]
    rest = said["file"][_MAX_NOTES:]
    return notes + [f"Other faces were also passed over in {some_of(rest)}."] * bool(len(rest))


def _signal_columns(
    rows: list[Row], taken: list[str]
) -> tuple[dict[SignalKey, str], dict[str, str]]:
    """A column for each signal, and a note for each column whose signal has more than one scale.

    The commonest tool and scale keeps the plain name, so no column ever mixes two.
    """
    counts = Counter(key for row in rows for key in row if isinstance(key, SignalKey))
    columns: dict[SignalKey, str] = {}
    owners: dict[str, SignalKey] = {}
    notes = {}
    for signal, _ in counts.most_common():
        name = f"{signal.family}_{signal.name}" if signal.name in taken else signal.name
        owner = owners.setdefault(name, signal)
        columns[signal] = name if owner is signal else f"{name} ({signal.source}, {signal.units})"
        if owner is not signal:
            notes[name] = (
                f"The files hold {signal.family.replace('_', ' ')} from different tools or on "
                f"different scales, which are never pooled. Only {owner.source} ({owner.units}) is "
                f"analysed; {signal.source} ({signal.units}) has its own columns in clips.csv."
            )
    return {signal: columns[signal] for signal in counts}, notes


def _table(rows: list[Row], signals: dict[SignalKey, str], design: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(rows).rename(columns=signals)
    movement = [name for name in table if is_movement(name)]
    seen, reasons = ([n for n in table if n.startswith(kind)] for kind in ("coverage_", "reason_"))
    order = [
        *_LEADING,
        *movement,
        "alignment",
        *seen,
        *reasons,
        *design,
        "excluded",
        "tracker",
        "scheme",
    ]
    table = table.reindex(columns=[*order, *_QUALITY, *signals.values()])
    texts = dict.fromkeys(("individual", "reason", "tracker", "scheme", "codec", *reasons), object)
    return table.astype(texts).fillna(dict.fromkeys(texts, "")).copy()  # in few blocks again


def _has_values(rows: pd.DataFrame, measures: Sequence[Response]) -> pd.Series:
    """A clip counts if it has the primary outcome or its companion; without those, any outcome."""
    deciding = [m for m in measures if m.family in (PRIMARY, BESIDE)] or measures
    return rows[[measure.variable.column for measure in deciding]].notna().any(axis=1)


def _why_lacking(
    table: pd.DataFrame, measures: Sequence[Response], columns: dict[SignalKey, str]
) -> pd.Series:
    reason = table["reason"]
    if measures and (own := f"reason_{measures[0].variable.column.removeprefix('E_')}") in table:
        reason = table[own].where((table[own] != "") & ~reason.isin([STILLS, ALL_EXCLUDED]), reason)
    reason = reason.replace("", "the outcome was not measured")
    if not measures or measures[0].is_movement:
        return reason
    plain = reason.isin(["no face found", "no frames between start and end", ALL_EXCLUDED])
    if total := split_total(measures[0].variable.column):
        unknown = f"{total[0]} could not be seen or was not coded"
        return reason.where(plain, unknown + ", or never began" * (total[1] == "latency"))
    has_others = table[list(columns.values())].notna().any(axis=1)
    return reason.where(plain, np.where(has_others, OTHER_SCALE, "too few confident frames"))


def _bars(
    table: pd.DataFrame, has_values: pd.Series, request: Plan, modelled: list[str] | None
) -> pd.Series:
    """Why each clip stays out whatever its values; "" if it need not.

    `modelled` is None for coded events, which may well overlap.
    """
    why = table["excluded"].astype(object).copy()

    def bar(rows: pd.Series, reason: str) -> None:
        why[rows & (why == "")] = reason

    def usable() -> pd.DataFrame:
        return table[has_values & (why == "")]

    again = table.duplicated(CLIP_KEY, keep=False) & (table["frames"] > 0)
    bar(again, "the design lists the same face and frames more than once")
    if modelled is not None:
        copies = table.index.isin(near_copies(usable(), modelled))
        bar(copies, "the design gives most of its frames to another subject or condition too")
    for name in request.formula.columns:
        bar(table[name].isna() & has_values, f"no value for {name}")
    if len(schemes := usable()["scheme"].replace("", None).mode()):
        other = ~table["scheme"].isin(["", schemes[0]])
        bar(other, f'its landmarks are not the "{schemes[0]}" scheme of most clips')
    slow, fast = table["rate"] < SLOWEST_COMPARABLE_RATE, table["rate"] >= SLOWEST_COMPARABLE_RATE
    if slow[usable().index].sum() > fast[usable().index].sum():
        bar(fast, "20 Hz or more, which is not comparable with the slower rate of most clips")
    elif fast[usable().index].any():
        bar(slow, "under 20 Hz, which is not comparable with the faster clips")
    for name in request.levels:
        subjects = usable().groupby(name)["subject"].nunique()
        if (subjects > 1).sum() > 1:
            bar(table[name].isin(subjects.index[subjects == 1]), f"the only subject in its {name}")
    return why
