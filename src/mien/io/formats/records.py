"""From a file's rows to tracks with a record for every frame: what all readers share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mien.core.errors import InputError
from mien.core.tracks import build_tracks, frame_rate, signal
from mien.io.formats import frames
from mien.io.formats.identities import link_faces
from mien.io.formats.naming import IMPLIED, without_absolute_paths

SOURCE_SIGNS = "as the source tool wrote them"
_ASK_FOR_PART = "name one with `mien convert --part`, or `part=` in Python"
ANGLES = ["yaw", "pitch", "roll"]
# Each signal's dimension and units.
KNOWN = {
    "action_units": ("unit", "probability"),
    "action_unit_intensity": ("unit", "intensity, 0 to 5"),
    "action_unit_presence": ("unit", "0 or 1"),
    "action_unit_evidence": ("unit", "log10 odds"),
    "action_unit_score": ("unit", "score, 0 to 100"),
    "emotions": ("emotion", "probability"),
    "emotion_evidence": ("emotion", "log10 odds"),
    "emotion_intensity": ("emotion", "FACET intensity"),
    "emotion_score": ("emotion", "score, 0 to 100"),
    "other_score": ("score", "score, 0 to 100; valence from -100"),
    "affect": ("affect_axis", "-1 to 1"),
    "blendshapes": ("blendshape", "weight, 0-1"),
    "box": ("edge", "pixels"),
    "gaze": ("gaze_angle", "degrees"),
    "head_pose": ("angle", "degrees"),
    "head_pose_affectiva": ("angle", "degrees"),
    "head_position": ("axis", "mm"),
    "states": ("state", "probability"),
    "measures": ("measure", "percent of IOD; blink: 0 or 1"),
}

Signal = dict[str, NDArray[Any]]  # for each label, a value in each row


@dataclass
class Source:
    """A file to read, with the options of `mien.read`, and what its reader made of them."""

    path: Path
    fps: float | None = None
    fallback_fps: float | None = None
    part: str | None = None
    used_part: bool = False
    used_fps: float | None = None
    is_own: bool = False  # mien wrote it, with its segments

    def rate_instead(self, problem: InputError) -> float:
        """The rate for a file whose own times cannot be used; without one, raise the problem."""
        if not self.fallback_fps:
            raise problem
        self.used_fps = self.fallback_fps
        return self.fallback_fps

    def choose(self, names: Iterable[str], what: str) -> str:
        """The name that `part` gives, or else the only one."""
        options, self.used_part = list(dict.fromkeys(names)), True
        if not options:
            raise InputError(f"holds no {what}")
        matches = options if self.part is None else [name for name in options if name == self.part]
        wanted = str(self.part).casefold()
        matches = matches or [n for n in options if PureWindowsPath(n).name.casefold() == wanted]
        if len(matches) == 1:
            return matches[0]
        listed = ", ".join(f'"{name}"' for name in options[:20])
        raise InputError(f"holds the {what} {listed}; {_ASK_FOR_PART}")


@dataclass
class Records:
    """A row for each face in each frame. `individual` indexes `individuals`."""

    software: str
    frame: NDArray[Any]
    individual: NDArray[np.integer] | None = None
    individuals: Sequence[str] = ("1",)
    points: NDArray[np.floating] | None = None  # (row, xy, keypoint)
    keypoints: Sequence[str] = ()
    confidence: NDArray[np.floating] | None = None  # (row, keypoint)
    face_confidence: NDArray[np.floating] | None = None  # NaN marks a row without a face
    signals: dict[str, Signal] = field(default_factory=dict)
    signs: dict[str, str] = field(default_factory=dict)  # the directions of signals' angles
    time: NDArray[np.floating] | None = None
    fps: float | None = None  # as the file states it
    stride: int = 0  # the tool analyses every n-th frame at least; 0 if that is unknown
    listed_only: bool = False  # every analysed frame has a row, so none is added
    pictures: Sequence[str] | None = None  # each frame's name, if they are no video
    new_segment: NDArray[np.bool_] | None = None  # the track breaks just before this row
    rank: NDArray[Any] | None = None  # of several rows for one face, the highest counts

    @classmethod
    def from_arrays(
        cls, software: str, frame: Any, points: NDArray[Any], scores: Any, **fields: Any
    ) -> Self:
        """Rows from (frame, individual, xy, keypoint) points, and scores that lack the xy."""
        count, animals, _, width = points.shape
        who = np.tile(np.arange(animals), count)
        rows = cls(software, np.repeat(frame, animals), who, **fields)
        rows.points = points.reshape(count * animals, 2, width)
        rows.confidence = None if scores is None else scores.reshape(count * animals, width)
        rows.time = None if rows.time is None else np.repeat(rows.time, animals)
        return rows

    @classmethod
    def from_table(cls, software: str, frame: Any, table: pd.DataFrame, **fields: Any) -> Self:
        """Rows from the columns that are named as in mien's wide table: `x.nose`, `gaze.yaw`."""
        rows = cls(software, frame, **fields)
        for column, values in table.items():
            name, dot, label = str(column).partition(".")
            if dot:
                rows.signals.setdefault(name, {})[label] = values.to_numpy(float)
        x, y, scores = (rows.signals.pop(name, {}) for name in ("x", "y", "confidence"))
        if x:
            rows.keypoints = list(x)
            rows.points = np.array([[axis[p] for p in x] for axis in (x, y)]).transpose(2, 0, 1)
            rows.confidence = np.array([scores[point] for point in x]).T if scores else None
        return rows

    def follow_faces(self, points: NDArray[Any]) -> None:
        """Give individuals to rows that have none, by where their (row, xy, point) points are."""
        self.individual, self.individuals, self.new_segment = link_faces(self.frame, points)

    def as_pictures(self, names: Any) -> None:
        """Take the rows as faces in separate pictures, with a picture's name for each row."""
        self.frame, self.pictures = frames.codes_and_names(names)
        self.individual, self.individuals = frames.number_within(self.frame)


def box_from_size(size: Signal) -> Signal:
    """Edges from x, y, width and height."""
    x, y, width, height = size.values()
    return {"left": x, "top": y, "right": x + width, "bottom": y + height}


def to_tracks(records: Records, source: Source) -> xr.Dataset:
    """Place the rows on a regular grid of frames; a frame with no row is missing."""
    numbers = frames.whole_frames(records.frame)
    known = 1 if records.pictures is not None else records.stride
    stride = int(np.gcd.reduce(numbers - numbers.min(), initial=known)) or 1
    grid = np.unique(numbers) if records.listed_only else frames.frame_grid(numbers, stride)
    shape = (len(grid), len(records.individuals))
    width = 3 * len(records.keypoints) + sum(map(len, records.signals.values()))
    frames.check_size((*shape, max(width, 1)))
    who = np.zeros(len(numbers), int) if records.individual is None else records.individual
    slots = np.searchsorted(grid, numbers)
    kept = _best_rows(records, slots * shape[1] + who)
    faceless = np.zeros(shape, bool)
    if records.face_confidence is not None:
        faceless[slots[kept], who[kept]] = np.isnan(records.face_confidence[kept])

    def place(values: NDArray[Any] | None) -> Any:
        """(row, ...) to (time, ..., individual)."""
        if values is None:
            return None
        placed = np.full((shape[0], *values.shape[1:], shape[1]), np.nan, np.float32)
        np.moveaxis(placed, -1, 1)[slots[kept], who[kept]] = values[kept]
        placed[np.isinf(placed)] = np.nan
        np.moveaxis(placed, -1, 1)[faceless] = np.nan
        return placed

    face = place(records.face_confidence)
    scores = place(records.confidence)
    tracks = build_tracks(
        time=_times(records, source, grid),
        frame=grid,
        position=place(records.points),
        keypoints=records.keypoints,
        confidence=face[:, None] if scores is None and face is not None else scores,
        face_confidence=face,
        individuals=records.individuals,
        signals=_variables(records, place),
        software=records.software,
        source=source.path.name,
        attrs={"face_confidence": IMPLIED} if face is None and records.points is not None else {},
    )
    if records.new_segment is not None:
        tracks["segment"].values += np.cumsum(place(records.new_segment) == 1, 0, np.int32)
    if records.pictures is not None:
        # Each is its own segment, so that nothing is computed between them.
        tracks["segment"].values[:] = np.arange(len(grid))[:, None]
        tracks.coords["picture"] = ("time", np.array(records.pictures, dtype=str))
        if not source.fps and tracks.attrs.pop("fps", None):
            tracks.attrs["time_unit"] = "frames"
        return without_absolute_paths(tracks)
    return tracks


def _variables(records: Records, place: Any) -> dict[str, xr.DataArray]:
    """The signals for `build_tracks`. Those that share a dimension get all of its labels."""
    kinds = {name: KNOWN.get(name, (f"{name}_label", "unknown")) for name in records.signals}
    variables = {}
    for name, own in records.signals.items():
        dim, units = kinds[name]
        labels = [label for key in kinds if kinds[key][0] == dim for label in records.signals[key]]
        signs = {"positive": records.signs[name]} if name in records.signs else {}
        labels = sorted({*labels}) if dim == "unit" else [*dict.fromkeys(labels)]
        variable = signal(place(np.array([*own.values()]).T), dim, [*own], units=units, **signs)
        variables[name] = variable.reindex({dim: labels})
    return variables


def _best_rows(records: Records, cell: NDArray[np.integer]) -> NDArray[np.intp] | slice:
    """One row for each frame and individual."""
    if (np.diff(cell) > 0).all() or len(np.unique(cell)) == len(cell):
        return slice(None)
    if records.rank is None:
        frames.check_one_recording(records.frame)
    rank = records.face_confidence if records.rank is None else records.rank
    if rank is None:
        scores = np.ones((len(cell), 1)) if records.confidence is None else records.confidence
        rank = np.nan_to_num(scores).mean(1)
    order = np.argsort(-np.nan_to_num(rank.astype(float), nan=-1), kind="stable")
    return order[np.unique(cell[order], return_index=True)[1]]


def _times(records: Records, source: Source, grid: NDArray[np.int64]) -> NDArray[np.floating]:
    if source.fps:
        return grid / source.fps
    if records.pictures is not None:
        return grid.astype(float)
    if len(grid) == 1 and records.time is None and not (records.fps or source.fallback_fps):
        return np.zeros(1)
    try:
        return _own_times(records, grid)
    except InputError as problem:
        return grid / source.rate_instead(problem)


def _own_times(records: Records, grid: NDArray[np.int64]) -> NDArray[np.floating]:
    if records.time is not None:
        distinct, first_rows = np.unique(records.frame, return_index=True)
        stamps = records.time[first_rows]
        if not (np.isfinite(stamps).all() and (np.diff(stamps) > 0).all()):
            raise InputError(f"its times do not rise from frame to frame; {frames.ASK_FOR_FPS}")
        times = np.interp(grid, distinct, stamps)
        if len(grid) > 1:
            frames.check_rate(frame_rate(times))
        return times
    if records.fps:
        frames.check_rate(records.fps)
        return grid / records.fps
    raise InputError(f"holds no frame rate; {frames.ASK_FOR_FPS}")
