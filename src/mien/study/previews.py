"""Pictures for the report: a small copy of each video, and thumbnails of faces to pick from."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mien.batch.inputs import Input
from mien.batch.runner import worker_threads
from mien.core.files import is_image, write_bytes
from mien.measure.series import FaceSeries
from mien.media.frames import GREY, Frame, Image
from mien.media.images import read_image
from mien.media.video import Video, write_video
from mien.plot.overlay import draw_face
from mien.report import jpeg_of

PREVIEW_SIDE, THUMBNAIL_SIDE = 480, 144


def write_preview(source: Path, target: Path, *, rate: float) -> None:
    """A JPEG of a picture, or H.264 of a video's analysed frames at their own times."""
    if is_image(source):
        write_bytes(target, jpeg_of(read_image(source), PREVIEW_SIDE))
        return

    def pictures(video: Video) -> Iterator[tuple[float, Image]]:
        for frame in video:
            if frame.planes:
                yield frame.time, frame.whole(min(PREVIEW_SIDE, max(frame.width, frame.height)))[0]

    with Video(source, rate=rate, threads=worker_threads()) as video:
        write_video(target, pictures(video), fps=rate, quality=28, preset="superfast")


def thumbnails(entry: Input, faces: list[FaceSeries], *, rate: float) -> list[bytes]:
    """A JPEG of each face where it is first seen well. A track file shows where in the scene."""
    moments = [_first_clear(face) for face in faces]
    if entry.is_tracks:
        everywhere = np.concatenate(
            [face.points[at] for face, at in zip(faces, moments, strict=True)]
        )
        return [_diagram(face, at, everywhere) for face, at in zip(faces, moments, strict=True)]
    times = [face.time[at] for face, at in zip(faces, moments, strict=True)]
    points = [face.points[at] for face, at in zip(faces, moments, strict=True)]
    if is_image(entry.path):
        picture = Frame.from_rgb(read_image(entry.path))
        return [_crop(picture, face) for face in points]
    crops: dict[int, bytes] = {}
    with Video(entry.path, rate=rate, threads=worker_threads()) as video:
        for frame in video:
            due = [i for i, time in enumerate(times) if i not in crops and frame.time > time - 1e-6]
            crops |= {i: _crop(frame, points[i]) for i in due if frame.planes}
            if len(crops) == len(faces):
                break
    return [crops.get(i, b"") for i in range(len(faces))]


def _first_clear(face: FaceSeries) -> int:
    confidence = np.nan_to_num(face.confidence)
    return int(np.argmax(confidence >= 0.95 * confidence.max()))


def _square_around(points: np.ndarray) -> tuple[np.ndarray, float]:
    """The corner of a square with a margin around the points, and its pixels per thumbnail's."""
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    side = max(1.4 * float((high - low).max()), 1e-6)
    return (low + high - side) / 2, side / THUMBNAIL_SIDE


def _crop(frame: Frame, points: np.ndarray) -> bytes:
    corner, scale = _square_around(points)
    view = frame.view(np.c_[scale * np.eye(2), corner], (THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    return jpeg_of(view, THUMBNAIL_SIDE)


def _diagram(face: FaceSeries, moment: int, everywhere: np.ndarray) -> bytes:
    corner, scale = _square_around(everywhere)
    canvas = np.full((THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3), GREY // 3, np.uint8)
    points = (face.points[moment] - corner) / scale
    draw_face(canvas, np.where(np.isnan(points), np.nanmean(points, 0), points), face.scheme)
    return jpeg_of(canvas, THUMBNAIL_SIDE)
