"""What `mien run` does for each input: everything that needs its tracks or its pictures."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mien.batch.cache import LoadOptions, load_tracks, tracks_path
from mien.batch.inputs import Input
from mien.core.errors import notice
from mien.core.files import is_image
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
from mien.report.player import Playback, movement_playback, signal_playback
from mien.study.clip_signals import SignalKey, signal_means, signal_series

TRACKS, PREVIEWS = "tracks", "previews"
STILLS = "separate pictures have no movement"
OTHER_CONFIDENCES = (0.5, 0.7, 0.8)
# A face lasts if it is seen for this share of the longest-seen face's time, or for this long.
LASTING_SHARE, LASTING_SECONDS = 0.2, 10.0

Values = dict[str | SignalKey, Any]


@dataclass(frozen=True)
class Stretch:
    """What a design's row asks of a file."""

    individual: str = ""
    start: float | None = None
    end: float | None = None


WHOLE = (Stretch(),)


@dataclass(frozen=True)
class Clip:
    """One individual in one window. `values` holds its measures for each confidence threshold."""

    values: dict[float, Values]
    playback: Playback | None = None
    doubt: str = ""  # why it cannot be said whose face this is
    thumbnail: bytes = b""


@dataclass(frozen=True)
class Recording:
    """An input's clips: for each window, one, or one for each face that it might mean."""

    clips: list[list[Clip]]
    tracker: str
    scheme: str  # its TOML text, or ""
    shape: NDArray[np.floating] | None  # (point, xy) of a typical face, for diagrams
    size: tuple[int, int]  # of the picture; zeros if unknown
    preview: str  # relative to the report, or ""


@dataclass(frozen=True)
class ClipJob:
    """A job for `Batch.run`. Inputs that `windows` lacks are taken whole."""

    load: LoadOptions
    out: Path
    playback_size: float
    windows: Mapping[str, tuple[Stretch, ...]] = field(default_factory=dict)
    outcomes: tuple[str, ...] = ()  # as the user named them
    previews: bool = True

    def __call__(self, entry: Input) -> Recording:
        folder = self.out / TRACKS
        stored_already = entry.is_tracks and folder.resolve() in entry.path.resolve().parents
        tracks = load_tracks(entry, self.load, None if stored_already else folder)
        source = _Source(tracks, self.outcomes)
        clips = [self._clips(entry, source, w) for w in self.windows.get(entry.name, WHOLE)]
        model = str(tracks.attrs.get("model_hash", ""))[:8]
        return Recording(
            clips,
            tracker=f"{tracks.attrs.get('source_software', 'unknown')} {model}".strip(),
            scheme=source.scheme.text if source.scheme else "",
            shape=source.typical_shape(),
            size=(int(tracks.attrs.get("width", 0)), int(tracks.attrs.get("height", 0))),
            preview=self._preview(entry) if self.previews and not entry.is_tracks else "",
        )

    def _clips(self, entry: Input, source: "_Source", window: Stretch) -> list[Clip]:
        rows = source.rows(window)
        if window.end and window.end > source.time[-1] + 2:
            notice(
                entry.path,
                f"end is {window.end:g} s, but the recording ends at {source.time[-1]:.1f} s",
            )
        names = [name.casefold() for name in source.individuals]
        if window.individual.casefold() in names:
            chosen, doubt = [names.index(window.individual.casefold())], ""
        else:
            chosen = source.lasting(rows)
            doubt = _doubt(window.individual, [source.individuals[i] for i in chosen])
        clips = [source.clip(index, rows, self.playback_size) for index in chosen]
        pictures = [b""] * len(chosen)
        if doubt and source.faces and source.confident(rows, MIN_CONFIDENCE).any():
            from mien.study.previews import thumbnails

            faces = [source.faces[index][rows] for index in chosen]
            pictures = thumbnails(entry, faces, rate=self.load.tracking.rate)
        return [replace(c, doubt=doubt, thumbnail=p) for c, p in zip(clips, pictures, strict=True)]

    def _preview(self, entry: Input) -> str:
        from mien.study.previews import write_preview

        name = f"{PREVIEWS}/{entry.name}{'.jpg' if is_image(entry.path) else '.mp4'}"
        target, tracked = self.out / name, tracks_path(self.out / TRACKS, entry)
        if not target.exists() or target.stat().st_mtime_ns < tracked.stat().st_mtime_ns:
            write_preview(entry.path, target, rate=self.load.tracking.rate)
        return name


def _doubt(asked: str, lasting: list[str]) -> str:
    if asked:
        return f'it has no individual "{asked}", only {", ".join(lasting)}'
    return "several faces; pick one in the design's individual column" if len(lasting) > 1 else ""


class _Source:
    """One input's tracks as arrays, with or without landmarks."""

    def __init__(self, tracks: xr.Dataset, outcomes: tuple[str, ...]) -> None:
        self.time, self.confidence = tracks["time"].values, tracks["face_confidence"].values
        self.individuals = [str(name) for name in tracks["individual"].values]
        has_scheme = "position" in tracks and "scheme" in tracks.attrs
        self.scheme = scheme_of(tracks) if has_scheme else None
        self.stills = len(self.time) == 1 or "picture" in tracks.coords
        names = [name.casefold() for name in outcomes]
        # Deriving head pose and measures costs as much as E itself, so it waits to be needed.
        derive = self.stills or any(name.partition("_")[0] not in ("e", "d") for name in names)
        self.signals = signal_series(tracks, self.scheme, derive=derive)
        # With neither a scheme nor signals there is nothing to measure, and the error says why.
        self.faces = face_series(tracks) if has_scheme or not self.signals else []
        self.yaw = next((values for s, values in self.signals.items() if s.name == "yaw"), None)
        named = [s for s in self.signals if {s.name.casefold(), s.label.casefold()} & {*names[:1]}]
        self.traced = (named or ([] if self.faces else list(self.signals)))[:1]

    def rows(self, window: Stretch) -> slice:
        first = 0 if window.start is None else np.searchsorted(self.time, window.start - 1e-6)
        last = (
            len(self.time) if window.end is None else np.searchsorted(self.time, window.end + 1e-6)
        )
        return slice(int(first), int(last))

    def confident(self, rows: slice, threshold: float) -> NDArray[np.bool_]:
        return self.confidence[rows] >= np.float32(threshold)

    def typical_shape(self) -> NDArray[np.floating] | None:
        if self.scheme is None:
            return None
        if self.scheme.shape is not None:
            return self.scheme.shape[:, :2]
        frame, individual = divmod(int(np.nan_to_num(self.confidence).argmax()), len(self.faces))
        return self.faces[individual].points[frame].copy()

    def lasting(self, rows: slice) -> list[int]:
        seen = self.confident(rows, MIN_CONFIDENCE).sum(0)
        enough = np.fmin(LASTING_SHARE * seen.max(), LASTING_SECONDS * frame_rate(self.time))
        return np.flatnonzero(seen >= enough).tolist() if seen.any() else [0]

    def clip(self, index: int, rows: slice, playback_size: float) -> Clip:
        values: dict[float, Values] = {}
        by_mask: dict[bytes, Values] = {}
        movement = None
        for threshold in (MIN_CONFIDENCE, *OTHER_CONFIDENCES):
            confident = self.confident(rows, threshold)[:, index]
            if (mask := confident.tobytes()) not in by_mask:
                face = self.faces[index][rows] if self.faces else None
                measured = measure_movement(face, min_confidence=threshold) if face else None
                by_mask[mask] = self._values(index, rows, confident, measured)
                movement = movement or measured
            values[threshold] = by_mask[mask]
        if rows.start >= rows.stop:
            return Clip(values)
        return Clip(values, self._playback(index, rows, movement).within(playback_size))

    def _values(
        self, index: int, rows: slice, confident: NDArray[np.bool_], movement: Movement | None
    ) -> Values:
        time, frames = self.time[rows], rows.start + np.flatnonzero(confident)
        share = len(frames) / max(len(time), 1)
        values: Values = {
            "individual": self.individuals[index],
            **({"start": time[0], "end": time[-1]} if len(time) else {}),
            "rate": frame_rate(time),
            "steps": 0,
            "coverage": share,
            "reason": "no landmarks" if len(time) else "no frames between start and end",
            "frames": len(frames),
            "face_share": share,
            "confidence": float(mean_present(self.confidence[frames, index])),
        }
        if movement and len(time):
            values.update(summarise_movement(movement).items())
            names = {"head_speed": "head_speed", "face_size": "face_size", "abs_yaw": "yaw"}
            values.update({k: float(mean_present(movement.steps[v])) for k, v in names.items()})
            if len(time) == 1 and len(frames):
                values["face_size"] = float(movement.series.scheme.iod(movement.series.points[0]))
        if self.stills and len(time) > 1:
            values.update({"rate": np.nan, "reason": STILLS})
        if self.yaw is not None and not values["steps"]:
            values["abs_yaw"] = float(mean_present(np.abs(self.yaw[frames, index])))
        needed = 1 if self.stills else MIN_STEPS
        values.update(signal_means(self.signals, frames, index, needed=needed).items())
        return values

    def _playback(self, index: int, rows: slice, movement: Movement | None) -> Playback:
        usable = self.confident(rows, MIN_CONFIDENCE)[:, index]
        traces = {
            s.name: np.where(usable, self.signals[s][rows, index], np.nan) for s in self.traced
        }
        if movement is None:
            return signal_playback(self.time[rows], traces, self.confidence[rows, index], usable)
        stride = stride_for(frame_rate(self.time[rows]), 1 / STEP)
        if traces:
            movement = replace(movement, usable=usable[::stride])
        return movement_playback(movement, {name: t[::stride] for name, t in traces.items()})
