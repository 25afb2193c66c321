"""Which face a design's row means, and thumbnails to pick from where that is not clear."""

import numpy as np
import xarray as xr

from mien.batch.inputs import Input
from mien.batch.runner import worker_threads
from mien.core.tracks import frame_rate
from mien.measure.series import MIN_CONFIDENCE, FaceSeries
from mien.media.frames import GREY, Frame
from mien.media.previews import jpeg_of
from mien.media.video import read_frames
from mien.plot.overlay import draw_face

# A face lasts if it is seen for this share of the longest-seen face's time, or for this long.
LASTING_SHARE, LASTING_SECONDS = 0.2, 10.0
THUMBNAIL_SIDE = 144


def pick_faces(tracks: xr.Dataset, frames: slice, asked: str) -> tuple[list[int], str]:
    """The individuals that a row may mean, and why it cannot be said which; "" if it can."""
    names = [str(name) for name in tracks["individual"].values]
    if named := [i for i, name in enumerate(names) if name.casefold() == asked.casefold()]:
        return named[:1], ""
    seen = (tracks["face_confidence"].values[frames] >= np.float32(MIN_CONFIDENCE)).sum(0)
    rate = frame_rate(tracks["time"].values)
    enough = np.fmin(LASTING_SHARE * seen.max(), LASTING_SECONDS * rate)
    lasting = np.flatnonzero(seen >= enough).tolist() if seen.any() else [0]
    if asked:
        listed = ", ".join(names[index] for index in lasting)
        return lasting, f'it has no individual "{asked}", only {listed}'
    return lasting, "several faces; pick one in the design's individual column" * (len(lasting) > 1)


def thumbnails(entry: Input, faces: list[FaceSeries], indices: np.ndarray) -> list[bytes]:
    """A JPEG of each face where it is first seen well; `indices` are the faces' source frames.

    A track file has no picture, so it shows where in the scene each face is.
    """
    confidences = np.nan_to_num([face.confidence for face in faces])
    moments = (confidences >= 0.95 * confidences.max(1, keepdims=True)).argmax(1)
    points = [face.points[at] for face, at in zip(faces, moments, strict=True)]
    if entry.is_tracks:
        return [_diagram(faces[0], own, np.concatenate(points)) for own in points]
    crops = [b""] * len(faces)
    for frame in read_frames(entry.path, indices=indices[moments], threads=worker_threads()):
        for face in np.flatnonzero(indices[moments] == frame.index) if frame.planes else ():
            crops[face] = _crop(frame, points[face])
    return crops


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
