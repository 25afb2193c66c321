"""From a file's rows to tracks with a record for every frame."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mien.core.errors import InputError
from mien.core.tracks import build_tracks, frame_rate, signal


@dataclass(frozen=True)
class Request:
    """`fps` overrides the file's times; `part` picks one of several recordings in a file."""

    path: Path
    fps: float | None = None
    part: str | None = None

    def choose(self, names: Iterable[str], what: str) -> str:
        """The name that `part` gives, or else the only one."""
        options = list(dict.fromkeys(names))
        if not options:
            raise InputError(f"holds no {what}")
        if self.part is None and len(options) == 1:
            return options[0]
        matches = [name for name in options if name == self.part] or [
            name for name in options if base_name(name).casefold() == str(self.part).casefold()
        ]
        if self.part is not None and len(matches) == 1:
            return matches[0]
        listed = ", ".join(f'"{name}"' for name in options[:20])
        raise InputError(
            f"holds the {what} {listed}; name one with `mien convert --part`, or `part=` in Python"
        )


def base_name(path: str) -> str:
    """The last part of a path written on any system."""
    return path.replace("\\", "/").rpartition("/")[2]


SOURCE_SIGNS = "as the source tool wrote them"
EDGES = ["left", "top", "right", "bottom"]
ANGLES = ["yaw", "pitch", "roll"]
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
    "head_position": ("axis", "mm"),
    "measures": ("measure", "percent of IOD; blink: 0 or 1"),
}


@dataclass(frozen=True)
class Columns:
    """(row, label) values of one signal; `positive` gives the directions of angles."""

    labels: Sequence[str]
    values: NDArray[np.floating]
    positive: str = ""


def take_columns(
    table: pd.DataFrame, groups: Mapping[str, Mapping[str, Any]]
) -> dict[str, Columns]:
    """A signal for each group that has columns; a group maps labels to the table's columns."""
    return {
        name: Columns(list(places), table[list(places.values())].to_numpy())
        for name, places in groups.items()
        if places
    }


def box_from_size(values: NDArray[np.floating]) -> Columns:
    """Edges from x, y, width and height."""
    return Columns(EDGES, np.c_[values[:, :2], values[:, :2] + values[:, 2:]])


def gridded_signals(
    signals: Mapping[str, Columns], place: Callable[[NDArray[Any]], NDArray[Any]]
) -> dict[str, xr.DataArray]:
    """Variables for `build_tracks`. Those that share a dimension get all of its labels."""
    kinds = {name: KNOWN.get(name, (f"{name}_label", "unknown")) for name in signals}
    variables = {}
    for name, columns in signals.items():
        dim, units = kinds[name]
        sharing = [other.labels for key, other in signals.items() if kinds[key][0] == dim]
        labels = list(dict.fromkeys(label for some in sharing for label in some))
        signs = {"positive": columns.positive} if columns.positive else {}
        variable = signal(place(columns.values), dim, columns.labels, units=units, **signs)
        variables[name] = variable.reindex({dim: sorted(labels) if dim == "unit" else labels})
    return variables


MAX_FACES = 500  # in one frame


def link_faces(
    frame: NDArray[np.number], points: NDArray[np.floating]
) -> tuple[NDArray[np.intp], list[str], NDArray[np.bool_]]:
    """Each row's individual, their names, and the rows before which a track breaks.

    `points` is (row, xy, point). A face continues the nearest one seen before it, and a jump of
    more than its own size breaks the track. Individuals are ordered by time on screen.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        low, high = np.fmin.reduce(points, axis=2), np.fmax.reduce(points, axis=2)
        centre, size = (low + high) / 2, (high - low).max(axis=1)
    seen = np.isfinite(centre).all(axis=1)
    rows = np.flatnonzero(seen)[np.argsort(frame[seen], kind="stable")]
    slot = np.zeros(len(frame), np.intp)
    slot[rows] = _nearest_slots(frame[rows], centre[rows])
    by_time = np.argsort(-np.bincount(slot[rows], minlength=1), kind="stable")
    slot[rows] = np.argsort(by_time)[slot[rows]]
    rows = rows[np.argsort(slot[rows], kind="stable")]
    jumped = np.zeros(len(frame), bool)
    jumped[rows[1:]] = (np.hypot(*np.diff(centre[rows], axis=0).T) > size[rows[1:]]) & (
        np.diff(slot[rows]) == 0
    )
    return slot, [str(number + 1) for number in range(len(by_time))], jumped


def _nearest_slots(frame: NDArray[np.number], centre: NDArray[np.floating]) -> NDArray[np.intp]:
    _, starts, counts = np.unique(frame, return_index=True, return_counts=True)
    slot = np.zeros(len(frame), np.intp)
    if (most := counts.max(initial=1)) == 1:
        return slot
    if most > MAX_FACES:
        raise InputError(f"one frame has {most:,} faces, over the limit of {MAX_FACES}")
    from scipy.optimize import linear_sum_assignment

    places = centre.astype(float) @ [1, 1j]
    last, used = np.zeros(most, complex), 0
    for start, stop in zip(starts.tolist(), (starts + counts).tolist(), strict=True):
        # A new individual is opened only when there are more faces than known individuals.
        distance = np.zeros((stop - start, max(used, stop - start)))
        distance[:, :used] = np.abs(places[start:stop, None] - last[:used])
        slot[start:stop] = chosen = linear_sum_assignment(distance)[1]
        last[chosen], used = places[start:stop], distance.shape[1]
    return slot


def number_within(frame: NDArray[np.integer]) -> tuple[NDArray[np.intp], list[str]]:
    """For separate pictures: each face's place in its picture, and names for those places."""
    order = np.argsort(frame, kind="stable")
    slot = np.empty(len(frame), np.intp)
    slot[order] = np.arange(len(frame)) - np.searchsorted(frame[order], frame[order])
    return slot, [str(number + 1) for number in range(slot.max(initial=0) + 1)]


MAX_FRAMES, MAX_FRAME_NUMBER, MAX_VALUES = 20_000_000, 10**9, 10**9
FASTEST_RATE, SLOWEST_RATE = 500, 0.01  # beyond these, a file's own times are not believed
IMPLIED = "median of the points"  # how face confidence came about, for tools that give none
ASK_FOR_FPS = "give the video's frame rate with --fps (fps= in Python)"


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
    signals: dict[str, Columns] = field(default_factory=dict)
    time: NDArray[np.floating] | None = None
    fps: float | None = None  # as the file states it
    every_frame: bool = False  # the tool never skips frames on purpose
    listed_only: bool = False  # every analysed frame has a row, so none is added
    pictures: Sequence[str] | None = None  # each frame's name, if they are no video
    new_segment: NDArray[np.bool_] | None = None  # the track breaks just before this row
    rank: NDArray[Any] | None = None  # of several rows for one face, the highest counts


def to_tracks(records: Records, request: Request) -> xr.Dataset:
    """Place the rows on a regular grid of frames; a frame with no row is missing."""
    frames = whole_frames(records.frame)
    every = records.every_frame or records.pictures is not None
    stride = 1 if every else int(np.gcd.reduce(frames - frames.min())) or 1
    grid = np.unique(frames) if records.listed_only else frame_grid(frames, stride)
    shape = (len(grid), len(records.individuals))
    width = 3 * len(records.keypoints) + sum(len(c.labels) for c in records.signals.values())
    check_size((*shape, max(width, 1)))
    who = np.zeros(len(frames), int) if records.individual is None else records.individual
    slots = np.searchsorted(grid, frames)
    kept = _best_rows(records, slots * shape[1] + who)
    faceless = np.zeros(shape, bool)
    if records.face_confidence is not None:
        faceless[slots[kept], who[kept]] = np.isnan(records.face_confidence[kept])

    def place(values: NDArray[Any] | None) -> Any:
        """(row, ...) to (time, ..., individual)."""
        if values is None:
            return None
        placed = np.full((shape[0], *values.shape[1:], shape[1]), np.nan, np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            np.moveaxis(placed, -1, 1)[slots[kept], who[kept]] = values[kept]
        placed[np.isinf(placed)] = np.nan
        np.moveaxis(placed, -1, 1)[faceless] = np.nan
        return placed

    face = place(records.face_confidence)
    scores = place(records.confidence)
    tracks = build_tracks(
        time=_times(records, request, frames, grid),
        frame=grid,
        position=place(records.points),
        keypoints=records.keypoints,
        confidence=face[:, None] if scores is None and face is not None else scores,
        face_confidence=face,
        individuals=records.individuals,
        signals=gridded_signals(records.signals, place),
        software=records.software,
        source=request.path.name,
        attrs={"face_confidence": IMPLIED} if face is None and records.points is not None else {},
    )
    if records.new_segment is not None:
        tracks["segment"].values += np.cumsum(place(records.new_segment) == 1, 0, np.int32)
    if records.pictures is not None:
        return _as_pictures(tracks, records.pictures, timed=bool(request.fps))
    return tracks


def whole_frames(frames: NDArray[Any]) -> NDArray[np.int64]:
    """Frame numbers as integers, or an error that shows the first that is none."""
    if not len(frames):
        raise InputError("holds no frames")
    if np.isnan(frames).any():
        raise InputError("some of its rows have no frame number")
    faulty = ~((frames >= 0) & (frames == np.floor(frames)))
    if faulty.any():
        raise InputError(f"{frames[faulty][0]:g} is not a frame number")
    if frames.max() >= MAX_FRAME_NUMBER:
        raise InputError(f"frame {frames.max():g} is over the limit of {MAX_FRAME_NUMBER:,}")
    return frames.astype(np.int64)


def frame_grid(frames: NDArray[np.int64], stride: int) -> NDArray[np.int64]:
    """Every `stride`-th frame from the first to the last."""
    first, last = int(frames.min()), int(frames.max())
    limit = min(MAX_FRAMES, max(1_000_000, 1000 * len(frames)))
    if (last - first) // stride >= limit:
        raise InputError(
            f"its {len(frames):,} rows run from frame {first:,} to {last:,}, "
            f"over the limit of {limit:,} frames"
        )
    return np.arange(first, last + 1, stride)


def check_size(shape: Sequence[int]) -> None:
    """Refuse an array that no computer should be asked to hold."""
    if math.prod(shape) > MAX_VALUES:
        size = " x ".join(f"{length:,}" for length in shape)
        raise InputError(f"holds {size} values, over the limit of {MAX_VALUES:,}")


def check_rate(rate: float) -> None:
    """Refuse a rate, found in a file, that no ordinary camera has."""
    if not SLOWEST_RATE <= rate <= FASTEST_RATE:
        raise InputError(f"its times imply {rate:g} frames a second; {ASK_FOR_FPS}")


def check_one_recording(frames: NDArray[Any]) -> None:
    """Refuse frame numbers that start again, as they do where two files were pasted together."""
    starts = frames[np.r_[True, np.diff(frames) != 0]]
    if len(np.unique(starts)) < len(starts):
        back = np.flatnonzero(np.diff(frames) < 0)[0]
        raise InputError(
            f"its frames go back from {frames[back]:g} to {frames[back + 1]:g} and repeat; "
            "are two recordings joined?"
        )


def frames_from_times(time: NDArray[np.floating]) -> NDArray[np.floating]:
    """Frame numbers for a file that has only times; a hole in them counts as missing frames."""
    if not np.isfinite(time).all():
        raise InputError("some of its times are missing")
    distinct, row = np.unique(time, return_inverse=True)
    steps = np.nan_to_num(np.diff(distinct) * frame_rate(distinct), nan=1)
    return np.r_[0, np.cumsum(np.where(steps > 2.5, steps.round(), 1))][row]


def codes_and_names(labels: Any) -> tuple[NDArray[np.intp], list[str]]:
    """Each label's number, and the labels in order of appearance."""
    codes, names = pd.factorize(np.asarray(labels))
    return codes, [str(name) for name in names]


def _best_rows(records: Records, cell: NDArray[np.integer]) -> NDArray[np.intp] | slice:
    """One row for each frame and individual."""
    if (np.diff(cell) > 0).all() or len(np.unique(cell)) == len(cell):
        return slice(None)
    if records.rank is None:
        check_one_recording(records.frame)
    rank = records.face_confidence if records.rank is None else records.rank
    if rank is None:
        scores = np.ones((len(cell), 1)) if records.confidence is None else records.confidence
        rank = np.nan_to_num(scores).mean(1)
    order = np.argsort(-np.nan_to_num(rank.astype(float), nan=-1), kind="stable")
    return order[np.unique(cell[order], return_index=True)[1]]


def _times(
    records: Records, request: Request, frames: NDArray[np.int64], grid: NDArray[np.int64]
) -> NDArray[np.floating]:
    if request.fps:
        return grid / request.fps
    if records.pictures is not None:
        return grid.astype(float)
    if records.time is not None:
        numbers, first_rows = np.unique(frames, return_index=True)
        stamps = records.time[first_rows]
        if not (np.isfinite(stamps).all() and (np.diff(stamps) > 0).all()):
            raise InputError(f"its times do not rise from frame to frame; {ASK_FOR_FPS}")
        times = np.interp(grid, numbers, stamps)
        if len(grid) > 1:
            check_rate(frame_rate(times))
        return times
    if records.fps:
        check_rate(records.fps)
        return grid / records.fps
    if len(grid) > 1:
        raise InputError(f"holds no frame rate; {ASK_FOR_FPS}")
    return np.zeros(1)


def _as_pictures(tracks: xr.Dataset, names: Sequence[str], *, timed: bool) -> xr.Dataset:
    """Separate pictures: each is its own segment, so that nothing is computed between them."""
    tracks["segment"].values[:] = np.arange(len(names))[:, None]
    if not timed and len(names) > 1:
        del tracks.attrs["fps"]
        tracks.attrs["time_unit"] = "frames"
    return tracks.assign_coords(picture=("time", np.array(names, dtype=str)))
