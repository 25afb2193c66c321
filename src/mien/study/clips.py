"""What `mien run` does for each input: its tracks and its design rows become clip-table rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mien.batch.cache import load_tracks
from mien.batch.inputs import PREVIEWS, TRACKS, Input
from mien.batch.options import LoadOptions
from mien.batch.reviewed import summarise_corrected, without_withheld
from mien.core.edits import Edit, apply_edits
from mien.core.errors import notice
from mien.core.scheme import Scheme
from mien.core.tracks import frame_rate, scheme_of, stride_for
from mien.io.edits import LEFT_OUT, describe_misfit
from mien.measure.movement import (
    MIN_STEPS,
    REASONS,
    STEP,
    Movement,
    mean_present,
    measure_movement,
)
from mien.measure.series import MIN_CONFIDENCE, FaceSeries, face_series
from mien.report.player import Footage, Mask, Playback, playback_of
from mien.study.clip_events import Behaviours, RecordingEvents
from mien.study.clip_signals import fitted_signals, signal_series
from mien.study.corrections import (
    decide,
    decided_tracks,
    misfits,
)
from mien.study.design import EXCLUDE
from mien.study.footage import Stretch, preview_of, thumbnails
from mien.study.times import parse_stretches
from mien.tracking.subjects import choose_subject

STILLS = "separate pictures have no movement"
ALL_EXCLUDED = "the design excludes every frame"
OTHER_CONFIDENCES = (0.5, 0.7, 0.8)
# Keys of a row that are no columns of clips.csv. A design's own names are in lower case.
THRESHOLD, FOOTAGE, NOTES, ASKED = "Threshold", "Footage", "Notes", "Asked"
EVENTS = "Events"
_BY_DESIGN = "excluded in the design or in review"
_SIGNAL_REASONS = (
    "",
    "no face",
    f"face confidence under {MIN_CONFIDENCE}",
    _BY_DESIGN,
)
_LATE = 2.0  # seconds past a recording's end at which a typed time is probably a slip

Row = dict[Any, Any]  # by column name, and by `SignalKey` for the signals' means


@dataclass(frozen=True)
class Listed(Input):
    """An input with its rows of the design, and its rows of edits.csv."""

    rows: list[Row] = field(kw_only=True)
    edits: Sequence[Edit] = field(default=(), kw_only=True)


@dataclass(frozen=True)
class ClipJob:
    """A job for `Batch.run`: a row for each design row, face that it may mean, and threshold."""

    load: LoadOptions
    out: Path
    size: float  # bytes that a clip's playback may take
    outcomes: tuple[str, ...] = ()  # as the user named them
    previews: bool = True
    coded: bool = False  # whether start and end are those of events, coded in a video player
    behaviours: Behaviours = field(default_factory=Behaviours)

    def __call__(self, entry: Listed) -> list[Row]:
        folder = self.out / TRACKS
        stored_already = entry.is_tracks and folder.resolve() in entry.path.resolve().parents
        tracks = load_tracks(entry, self.load, None if stored_already else folder)
        slowed = float(tracks.attrs.get("slowed", 1)) if self.coded else 1.0
        design = [row | {k: row[k] / slowed for k in ("start", "end")} for row in entry.rows]
        edited = apply_edits(tracks, entry.edits)
        for misfit in misfits(edited, design).items():
            notice(entry.path, describe_misfit(*misfit))
        decided = [decide(edited, asked, design) for asked in design]
        tracks = decided_tracks(edited, decided)
        source, rows = _Recording(tracks, self.outcomes), []
        events = RecordingEvents(
            self.behaviours, entry.name, design, tracks, source.fitted, edited.placed
        )
        stretches = [
            stretch_of(entry, source.time, asked, decision.stretches)
            for asked, decision in zip(design, decided, strict=True)
        ]
        previews = [("", 0.0)] * len(stretches)
        if self.previews and not entry.is_tracks:
            previews = preview_of(entry, tracks, stretches, self.out / PREVIEWS)
        for asked, decision, stretch, preview in zip(
            design, decided, stretches, previews, strict=True
        ):
            chosen, doubt, notes = choose_subject(tracks, stretch.records, decision.individual)
            emptied = LEFT_OUT * bool(decision.stretches and stretch.excluded.all())
            pictures = [b""] * len(chosen)
            if doubt and source.faces and not decision.barred:
                pictures = thumbnails(entry, tracks, [source.faces[i] for i in chosen], stretch)
            for index, face in zip(chosen, pictures, strict=True):
                values, playback = source.clip(index, stretch)
                shown = playback and Footage(
                    playback.within(self.size), face, *source.looks, *preview
                )
                why = decision.barred or emptied or doubt
                facts = {**asked, "excluded": why, NOTES: notes + decision.notes, FOOTAGE: shown}
                for own in values:
                    found, totals = events.clip(index, stretch, asked, own[THRESHOLD])
                    rows.append(facts | own | totals | {EVENTS: found})
        return rows


def stretch_of(
    entry: Input, time: NDArray[np.floating], asked: Row, edits: Sequence[Edit]
) -> Stretch:
    """The records that a design's row asks for. A stretch includes both of its ends."""
    # An open end is NaN, which sorts after every time.
    edges = np.nan_to_num(asked["start"], nan=-np.inf) - 1e-6, asked["end"] + 1e-6
    records = slice(*np.searchsorted(time, edges))
    excluded = np.zeros(len(time[records]), bool)
    left_out = parse_stretches(cell) if isinstance(cell := asked.get(EXCLUDE), str) else None
    for start, end in left_out or ():
        excluded |= (time[records] > start - 1e-6) & (time[records] < end + 1e-6)
    for edit in edits:
        excluded |= edit.during(time[records])
    typed = [edge for pair in left_out or () for edge in pair if np.isfinite(edge)]
    late = {"end is": asked["end"], "exclude reaches": max(typed, default=0)}
    for what, seconds in late.items():
        if seconds > time[-1] + _LATE:
            notice(entry.path, f"{what} {seconds:g} s, but the recording ends at {time[-1]:.1f} s")
    return Stretch(records, excluded)


class _Recording:
    """One input's tracks as arrays, with or without landmarks."""

    def __init__(self, tracks: xr.Dataset, outcomes: tuple[str, ...]) -> None:
        self.tracks, attrs = tracks, tracks.attrs
        self.time, self.confidence = tracks["time"].values, tracks["face_confidence"].values
        self.individuals = tracks["individual"].values
        self.light = np.log1p(tracks["brightness"].values) if "brightness" in tracks else None
        scheme = scheme_of(tracks) if "position" in tracks and "scheme" in attrs else None
        size = int(attrs.get("width", 0)), int(attrs.get("height", 0))
        software, model = attrs.get("source_software", "unknown"), attrs.get("model_hash", "")
        self.facts = {
            "tracker": f"{software} {model!s:.8}".strip(),
            "scheme": scheme and scheme.name,
            "resolution": min(size) or np.nan,
            "codec": attrs.get("codec", ""),
            "bit_rate": attrs.get("bit_rate", np.nan),
        }
        self.stills = len(self.time) == 1 or "picture" in tracks.coords
        names = [name.casefold() for name in outcomes]
        # Deriving head pose and measures costs as much as E itself, so it waits to be needed.
        derive = self.stills or any(name.partition("_")[0] not in ("e", "d") for name in names)
        self.fitted = fitted_signals(tracks, scheme, derive=derive)
        self.signals = signal_series(tracks, scheme, self.fitted)
        # With neither a scheme nor signals there is nothing to measure, and the error says why.
        self.faces = face_series(tracks) if scheme or not self.signals else []
        self.yaw = next((values for s, values in self.signals.items() if s.name == "yaw"), None)
        named = [s for s in self.signals if {s.name.casefold(), s.label.casefold()} & {*names[:1]}]
        self.traced = (named or ([] if self.faces else list(self.signals)))[:1]
        regions = scheme.regions if scheme else ()
        self.region = next((r for r in regions if names and names[0][2:] == r.casefold()), "face")
        self.looks = scheme, self._typical_shape(scheme) if scheme else None, size

    def _typical_shape(self, scheme: Scheme) -> NDArray[np.floating]:
        if scheme.shape is not None:
            return scheme.shape[:, :2]
        frame, individual = divmod(int(np.nan_to_num(self.confidence).argmax()), len(self.faces))
        return self.faces[individual].points[frame].copy()

    def clip(self, index: int, stretch: Stretch) -> tuple[list[Row], Playback | None]:
        """The values at each confidence threshold, and what the player shows at the usual one."""
        rows, by_mask, playback = list[Row](), dict[tuple, Row](), None
        face = series_within(self.faces[index], stretch) if self.faces else None
        for threshold in (MIN_CONFIDENCE, *OTHER_CONFIDENCES):
            confident = self.confidence[stretch.records, index] >= np.float32(threshold)
            mask = (
                confident.tobytes(),
                threshold if face and _has_doubtful_points(face, threshold) else None,
            )
            if mask not in by_mask:
                movement = measure_movement(face, min_confidence=threshold) if face else None
                movement = movement and without_withheld(movement, self.tracks, index)
                by_mask[mask] = self._values(index, stretch, confident, movement)
                if not rows and len(confident):
                    playback = self._playback(index, stretch, confident, movement)
            rows.append({THRESHOLD: threshold, **self.facts, **by_mask[mask]})
        return rows, playback

    def _values(
        self, index: int, stretch: Stretch, confident: NDArray[np.bool_], movement: Movement | None
    ) -> Row:
        time, kept = self.time[stretch.records], stretch.kept
        seen, rate = kept[confident[~stretch.excluded]], frame_rate(time)
        share = len(seen) / max(len(kept), 1)
        values: Row = {
            "individual": str(self.individuals[index]),
            **({"start": time[0], "end": time[-1]} if len(time) else {}),
            "rate": rate,
            "steps": 0,
            "coverage": share,
            "reason": "no landmarks" if len(time) else "no frames between start and end",
            "frames": len(seen),
            "face_share": share,
            "confidence": float(mean_present(self.confidence[seen, index])),
        }
        if movement and len(time):
            values |= summarise_corrected(movement)
            names = {"head_speed": "head_speed", "face_size": "face_size", "abs_yaw": "yaw"}
            values |= {k: float(mean_present(movement.steps[v])) for k, v in names.items()}
            if len(time) == 1 and len(seen):
                values["face_size"] = float(movement.series.scheme.iod(movement.series.points[0]))
        if self.stills and len(time) > 1:
            values |= {"rate": (rate := np.nan), "reason": STILLS}
        if len(time) and not len(kept):
            values["reason"] = ALL_EXCLUDED
        if self.yaw is not None and not values["steps"]:
            values["abs_yaw"] = float(mean_present(np.abs(self.yaw[seen, index])))
        if self.light is not None and len(changes := _changes(self.light, kept)):
            values["flicker"] = 100 * float(np.median(changes))
        values["seconds"] = len(seen) / rate
        values["duration"] = np.diff(self.time[kept])[np.diff(kept) == 1].sum()
        if movement and values["duration"] and stretch.excluded.any():
            scale = (time[-1] - time[0]) / values["duration"]
            values |= {
                k: min(1.0, v * scale) for k, v in values.items() if k.startswith("coverage")
            }
        for key, signal in self.signals.items():
            own = signal[seen, index].astype(float)
            count = np.isfinite(own).sum()
            enough = count >= (1 if self.stills else MIN_STEPS)
            values[key] = float(mean_present(own)) if enough else np.nan
        return values

    def _playback(
        self, index: int, stretch: Stretch, confident: NDArray[np.bool_], movement: Movement | None
    ) -> Playback:
        """The analysed frames, with the outcome's trace if it is a signal, or else E and D."""
        records = stretch.records
        stride = stride_for(frame_rate(self.time[records]), 1 / STEP) if movement else 1
        shown = slice(records.start, records.stop, stride)
        confidence = self.confidence[shown, index]
        if movement and not self.traced:
            regions = list(movement.series.scheme.regions)
            order = sorted(range(len(regions)), key=lambda number: regions[number] != self.region)
            codes = np.where(stretch.excluded[::stride, None], len(REASONS), movement.reasons)
            mask = Mask(codes[:, order], [regions[n] for n in order], (*REASONS, _BY_DESIGN))
            names = [f"{kind}_{self.region}" for kind in "ED"]
            traces = {name: movement.at_frames(name) for name in names}
        else:
            causes = [stretch.excluded[::stride], np.isnan(confidence), ~confident[::stride]]
            codes = np.select(causes, [3, 1, 2])
            mask = Mask(codes[:, None], [""], _SIGNAL_REASONS)
            traces = {
                s.name: np.where(codes, np.nan, self.signals[s][shown, index]) for s in self.traced
            }
        face = movement.series if movement else None
        return playback_of(self.time[shown], traces, confidence, mask, face)


def series_within(face: FaceSeries, stretch: Stretch) -> FaceSeries:
    """The stretch's part of the series, in which no step leads into or out of an excluded frame.

    Each such frame is a segment of its own. Masking it would take a margin along.
    """
    if stretch.excluded.any():
        alone = np.zeros(len(face.time), bool)
        alone[stretch.records] = stretch.excluded
        breaks = (np.diff(face.segment) != 0) | alone[1:] | alone[:-1]
        face = replace(face, segment=np.r_[0, breaks.cumsum()])
    return face[stretch.records]


def _has_doubtful_points(face: FaceSeries, threshold: float) -> bool:
    """Whether the threshold may bear on single points of E, besides whole frames."""
    counted = face.confident(threshold) | (face.extras.get("view", 0) > 0)
    return bool((face.extras["confidence"][counted] < np.float32(threshold)).any())


def _changes(light: NDArray[np.floating], records: NDArray[np.intp]) -> NDArray[np.floating]:
    """How far the light changes from each of the records to the next one."""
    changes = np.abs(np.diff(light[records]))[np.diff(records) == 1]
    return changes[np.isfinite(changes)]
