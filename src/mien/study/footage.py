"""Pictures of a clip for the report: a preview of what was analysed, and faces to pick from.

Neither ever shows a frame that the design leaves out.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mien.batch.inputs import Input
from mien.batch.results_folder import write_drawn
from mien.batch.runner import worker_threads
from mien.core.tracks import frame_rate
from mien.measure.series import FaceSeries
from mien.media.frames import GREY, Frame
from mien.media.previews import jpeg_of, write_preview
from mien.media.video import read_frames
from mien.plot.overlay import draw_face

THUMBNAIL_SIDE = 144


@dataclass(frozen=True)
class Stretch:
    """The records of the tracks from a row's start to its end, and which of them it excludes."""

    records: slice
    excluded: NDArray[np.bool_]

    @property
    def kept(self) -> NDArray[np.intp]:
        """The records that are analysed."""
        return self.records.start + np.flatnonzero(~self.excluded)


def preview_of(
    entry: Input, tracks: xr.Dataset, stretches: list[Stretch], folder: Path
) -> list[tuple[str, float]]:
    """Write one preview with the stretches end to end, and excluded frames black.

    For each stretch, returns its path from the report, and the seconds by which it runs ahead.
    """
    time, frames = tracks["time"].values, tracks["frame"].values
    spanned, analysed = np.zeros((2, len(time)), bool)
    for stretch in stretches:
        spanned[stretch.records] = analysed[stretch.kept] = True
    if not analysed.any():
        return [("", 0.0)] * len(stretches)
    steps = np.where(spanned[:-1], np.diff(time), 0)
    steps = np.minimum(steps, np.where(spanned[1:], np.inf, 1 / frame_rate(time)))
    clock = np.r_[0, steps.cumsum()]
    times = dict(zip(frames[spanned].tolist(), clock[spanned].tolist(), strict=True))
    blank = set(frames[spanned & ~analysed].tolist())
    draw = partial(write_preview, entry.path, times=times, blank=blank, threads=worker_threads())
    key = repr((tracks.attrs.get("cache_key"), times, sorted(blank)))
    name = write_drawn(folder, entry, draw, key=key).relative_to(folder.parent).as_posix()
    ahead = np.r_[time - clock, 0]
    return [(name, float(ahead[stretch.records.start])) for stretch in stretches]


def thumbnails(
    entry: Input, tracks: xr.Dataset, faces: list[FaceSeries], stretch: Stretch
) -> list[bytes]:
    """A JPEG of each face where the stretch first shows it well; empty if it never does.

    A track file has no picture, so it shows where in the scene each face is.
    """
    shots, kept = {}, stretch.kept
    for number, face in enumerate(faces):
        confidence = np.nan_to_num(face.confidence[kept])
        if confidence.any():
            record = kept[np.argmax(confidence >= 0.95 * confidence.max())]
            shots[number] = int(tracks["frame"].values[record]), face.points[record]
    shots = {number: shot for number, shot in shots.items() if np.isfinite(shot[1]).any()}
    if entry.is_tracks:
        scene = np.array([points for _, points in shots.values()]).reshape(-1, 2)
        made = {n: _diagram(faces[n], points, scene) for n, (_, points) in shots.items()}
    else:
        indices = [index for index, _ in shots.values()]
        made = {
            number: _crop(frame, points)
            for frame in read_frames(entry.path, indices=indices, threads=worker_threads())
            for number, (index, points) in shots.items()
            if index == frame.index and frame.planes
        }
    return [made.get(number, b"") for number in range(len(faces))]


def _square_around(points: np.ndarray) -> tuple[np.ndarray, float]:
    """The corner of a square with a margin around the points, and its pixels per thumbnail's."""
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    side = max(1.4 * float((high - low).max()), 1e-6)
    return (low + high - side) / 2, side / THUMBNAIL_SIDE


def _crop(frame: Frame, points: np.ndarray) -> bytes:
    corner, scale = _square_around(points)
    view = frame.view(np.c_[scale * np.eye(2), corner], (THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    return jpeg_of(view, THUMBNAIL_SIDE)


def _diagram(face: FaceSeries, points: np.ndarray, everywhere: np.ndarray) -> bytes:
    corner, scale = _square_around(everywhere)
    canvas = np.full((THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3), GREY // 3, np.uint8)
    points = (points - corner) / scale
    draw_face(canvas, np.where(np.isnan(points), np.nanmean(points, 0), points), face.scheme)
    return jpeg_of(canvas, THUMBNAIL_SIDE)
