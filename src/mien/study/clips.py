"""What `mien run` does for each input: its tracks and its design rows become clip-table rows."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mien.batch.cache import LoadOptions, drawn_path, is_stale, load_tracks, tracks_path
from mien.batch.inputs import Input
from mien.batch.runner import worker_threads
from mien.core.errors import notice
from mien.core.scheme import Scheme
from mien.core.tracks import frame_rate, scheme_of, stride_for
from mien.measure.movement import (
    MIN_STEPS,
    STEP,
    Movement,
    mean_present,
    measure_movement,
    summarise_movement,
)
from mien.measure.series import MIN_CONFIDENCE, face_series
from mien.report.player import Footage, Playback, playback_of
from mien.study.clip_signals import signal_series

TRACKS, PREVIEWS = "tracks", "previews"
STILLS = "separate pictures have no movement"
OTHER_CONFIDENCES = (0.5, 0.7, 0.8)
# Keys of a row that are no columns of clips.csv. A design's own names are in lower case.
THRESHOLD, FOOTAGE = "Threshold", "Footage"

Row = dict[Any, Any]  # by column name, and by `SignalKey` for the signals' means


@dataclass(frozen=True)
class Listed(Input):
    """An input with its rows of the design."""

    rows: list[Row]


@dataclass(frozen=True)
class ClipJob:
    """A job for `Batch.run`: a row for each design row, face that it may mean, and threshold."""

    load: LoadOptions
    out: Path
    size: float  # bytes that a clip's playback may take
    outcomes: tuple[str, ...] = ()  # as the user named them
    previews: bool = True

    def __call__(self, entry: Listed) -> list[Row]:
        folder = self.out / TRACKS
        stored_already = entry.is_tracks and folder.resolve() in entry.path.resolve().parents
        tracks = load_tracks(entry, self.load, None if stored_already else folder)
        recording = _Recording(tracks, self.outcomes)
        preview = self._preview(entry) if self.previews and not entry.is_tracks else ""
        return [row for asked in entry.rows for row in self._rows(entry, recording, asked, preview)]

    def _rows(self, entry: Input, source: "_Recording", asked: Row, preview: str) -> list[Row]:
        from mien.study.picking import pick_faces, thumbnails

        frames, ends = source.frames(asked["start"], asked["end"]), source.time[-1]
        if asked["end"] > ends + 2:
            notice(entry.path, f"end is {asked['end']:g} s, but the recording ends at {ends:.1f} s")
        chosen, doubt = pick_faces(source.tracks, frames, asked["individual"])
        pictures, rows = [b""] * len(chosen), []
        if doubt and source.faces and source.confident(frames, MIN_CONFIDENCE).any():
            faces = [source.faces[index][frames] for index in chosen]
            pictures = thumbnails(entry, faces, source.tracks["frame"].values[frames])
        for index, face in zip(chosen, pictures, strict=True):
            values, playback = source.clip(index, frames)
            footage = playback and Footage(playback.within(self.size), face, *source.looks, preview)
            rows += [{**asked, "excluded": doubt, FOOTAGE: footage, **own} for own in values]
        return rows

    def _preview(self, entry: Input) -> str:
        from mien.media.previews import write_preview

        target, rate = drawn_path(self.out / PREVIEWS, entry), self.load.tracking.rate
        if is_stale(target, tracks_path(self.out / TRACKS, entry)):
            write_preview(entry.path, target, rate=rate, threads=worker_threads())
        return target.relative_to(self.out).as_posix()


class _Recording:
    """One input's tracks as arrays, with or without landmarks."""

    def __init__(self, tracks: xr.Dataset, outcomes: tuple[str, ...]) -> None:
        self.tracks, attrs = tracks, tracks.attrs
        self.time, self.confidence = tracks["time"].values, tracks["face_confidence"].values
        scheme = scheme_of(tracks) if "position" in tracks and "scheme" in attrs else None
        software, model = attrs.get("source_software", "unknown"), attrs.get("model_hash", "")
        self.facts = {
            "tracker": f"{software} {model!s:.8}".strip(),
            "scheme": scheme and scheme.name,
        }
        self.stills = len(self.time) == 1 or "picture" in tracks.coords
        names = [name.casefold() for name in outcomes]
        # Deriving head pose and measures costs as much as E itself, so it waits to be needed.
        derive = self.stills or any(name.partition("_")[0] not in ("e", "d") for name in names)
        self.signals = signal_series(tracks, scheme, derive=derive)
        # With neither a scheme nor signals there is nothing to measure, and the error says why.
        self.faces = face_series(tracks) if scheme or not self.signals else []
        self.yaw = next((values for s, values in self.signals.items() if s.name == "yaw"), None)
        named = [s for s in self.signals if {s.name.casefold(), s.label.casefold()} & {*names[:1]}]
        self.traced = (named or ([] if self.faces else list(self.signals)))[:1]
        size = int(attrs.get("width", 0)), int(attrs.get("height", 0))
        self.looks = scheme, self._typical_shape(scheme) if scheme else None, size

    def _typical_shape(self, scheme: Scheme) -> NDArray[np.floating]:
        if scheme.shape is not None:
            return scheme.shape[:, :2]
        frame, individual = divmod(int(np.nan_to_num(self.confidence).argmax()), len(self.faces))
        return self.faces[individual].points[frame].copy()

    def frames(self, start: float, end: float) -> slice:
        """Both ends are included. NaN is open, and sorts after every time."""
        edges = np.nan_to_num(start, nan=-np.inf) - 1e-6, end + 1e-6
        return slice(*np.searchsorted(self.time, edges))

    def confident(self, frames: slice, threshold: float) -> NDArray[np.bool_]:
        return self.confidence[frames] >= np.float32(threshold)

    def clip(self, index: int, frames: slice) -> tuple[list[Row], Playback | None]:
        """The values at each confidence threshold, and what the player shows at the usual one."""
        rows, by_mask, playback = [], dict[bytes, Row](), None
        for threshold in (MIN_CONFIDENCE, *OTHER_CONFIDENCES):
            confident = self.confident(frames, threshold)[:, index]
            if (mask := confident.tobytes()) not in by_mask:
                face = self.faces[index][frames] if self.faces else None
                movement = measure_movement(face, min_confidence=threshold) if face else None
                by_mask[mask] = self._values(index, frames, confident, movement)
                if not rows and len(confident):
                    playback = self._playback(index, frames, confident, movement)
            rows.append({THRESHOLD: threshold, **self.facts, **by_mask[mask]})
        return rows, playback

    def _values(
        self, index: int, frames: slice, confident: NDArray[np.bool_], movement: Movement | None
    ) -> Row:
        time, seen = self.time[frames], frames.start + np.flatnonzero(confident)
        share = len(seen) / max(len(time), 1)
        values: Row = {
            "individual": str(self.tracks["individual"].values[index]),
            **({"start": time[0], "end": time[-1]} if len(time) else {}),
            "rate": frame_rate(time),
            "steps": 0,
            "coverage": share,
            "reason": "no landmarks" if len(time) else "no frames between start and end",
            "frames": len(seen),
            "face_share": share,
            "confidence": float(mean_present(self.confidence[seen, index])),
        }
        if movement and len(time):
            values |= summarise_movement(movement)
            names = {"head_speed": "head_speed", "face_size": "face_size", "abs_yaw": "yaw"}
            values |= {k: float(mean_present(movement.steps[v])) for k, v in names.items()}
            if len(time) == 1 and len(seen):
                values["face_size"] = float(movement.series.scheme.iod(movement.series.points[0]))
        if self.stills and len(time) > 1:
            values |= {"rate": np.nan, "reason": STILLS}
        if self.yaw is not None and not values["steps"]:
            values["abs_yaw"] = float(mean_present(np.abs(self.yaw[seen, index])))
        for key, signal in self.signals.items():
            own = signal[seen, index].astype(float)
            enough = np.isfinite(own).sum() >= (1 if self.stills else MIN_STEPS)
            values[key] = float(mean_present(own)) if enough else np.nan
        return values

    def _playback(
        self, index: int, frames: slice, confident: NDArray[np.bool_], movement: Movement | None
    ) -> Playback:
        """The analysed frames, with the outcome's trace if it is a signal, or else E and D."""
        stride = stride_for(frame_rate(self.time[frames]), 1 / STEP) if movement else 1
        shown, seen = slice(frames.start, frames.stop, stride), confident[::stride]
        traces = {
            s.name: np.where(seen, self.signals[s][shown, index], np.nan) for s in self.traced
        }
        if movement and not traces:
            traces = {name: _at_frames(movement, name) for name in ("E_face", "D_face")}
            seen = movement.usable
        face = movement.series if movement else None
        return playback_of(self.time[shown], traces, self.confidence[shown, index], seen, face)


def _at_frames(movement: Movement, name: str) -> NDArray[np.floating]:
    """A step measure at each frame; steps are 0.04 s apart, and frames need not be."""
    time, usable = movement.series.time, movement.usable
    if not len(movement.time):
        return np.full(len(time), np.nan)
    ends_a_step = usable & np.r_[False, usable[:-1]]
    return np.where(ends_a_step, np.interp(time, movement.time, movement.steps[name]), np.nan)
