"""Draw tracks on the video or picture that they came from, with OpenCV alone for speed."""

from pathlib import Path

import cv2
import numpy as np
import xarray as xr

from mien.core.files import is_image, write_bytes
from mien.core.scheme import Scheme
from mien.measure.series import MIN_CONFIDENCE, FaceSeries, face_series
from mien.media.frames import Frame, Image
from mien.media.video import read_frames, write_video

# Okabe and Ito's colours, which colour-blind readers can tell apart.
REGION_COLOURS = [(86, 180, 233), (0, 200, 140), (240, 228, 66), (230, 159, 0), (224, 121, 187)]
DOUBTFUL = (170, 170, 170)
SMALLEST_SIDE, LARGEST_SIDE = 640, 1280
_SUBPIXEL_BITS = 4


def write_overlay(source: Path, tracks: xr.Dataset, target: Path, *, rate: float) -> None:
    """Write H.264 of the analysed frames, or a JPEG for a picture; `rate` is as for tracking."""
    faces = face_series(tracks)
    records = {int(index): record for record, index in enumerate(tracks["frame"].values)}
    pictures = (
        (frame.time, draw_frame(frame, faces, records[frame.index]))
        for frame in read_frames(source, indices=records)
        if frame.planes
    )
    if is_image(source):
        write_bytes(target, cv2.imencode(".jpg", next(pictures)[1][..., ::-1])[1].tobytes())
    else:
        write_video(target, pictures, fps=tracks.attrs.get("fps", rate), preset="superfast")


def draw_frame(frame: Frame, faces: list[FaceSeries], record: int) -> Image:
    """The picture with each individual's points, number and confidence; doubtful faces are grey."""
    side = min(max(frame.width, frame.height, SMALLEST_SIDE), LARGEST_SIDE)
    image, scale = frame.whole(side)
    for face in faces:
        points, confidence = (face.points[record] + 0.5) / scale - 0.5, face.confidence[record]
        if np.isfinite(points).all():
            trusted = bool(confidence >= MIN_CONFIDENCE)
            draw_face(image, points, face.scheme, trusted=trusted)
            _label(image, f"#{face.individual} {confidence:.2f}", points.min(0), trusted)
    return image


def draw_face(image: Image, points: np.ndarray, scheme: Scheme, *, trusted: bool = True) -> None:
    """Draw outlines and points in place, coloured by region."""
    colours = [(255, 255, 255) if trusted else DOUBTFUL] * len(points)
    for number, members in enumerate(list(scheme.regions.values())[1:] if trusted else []):
        for point in members:
            colours[point] = REGION_COLOURS[number % len(REGION_COLOURS)]
    fixed = (points * 2**_SUBPIXEL_BITS).round().astype(np.int32)
    radius = int(np.clip(np.ptp(points, axis=0).max() / 90, 1.3, 4) * 2**_SUBPIXEL_BITS)
    for line in scheme.outlines:
        cv2.polylines(image, [fixed[line]], False, colours[line[0]], 1, cv2.LINE_AA, _SUBPIXEL_BITS)
    for centre, colour in zip(fixed.tolist(), colours, strict=True):
        cv2.circle(image, centre, radius, colour, -1, cv2.LINE_AA, _SUBPIXEL_BITS)


def _label(image: Image, text: str, corner: np.ndarray, trusted: bool) -> None:
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.6, 1)
    x = int(np.clip(corner[0], 0, image.shape[1] - width))
    y = int(np.clip(corner[1] - 10, height + 4, image.shape[0]))
    cv2.rectangle(image, (x - 3, y - height - 3), (x + width + 3, y + 4), (30, 30, 30), -1)
    colour = (255, 255, 255) if trusted else DOUBTFUL
    cv2.putText(image, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.6, colour, 1, cv2.LINE_AA)
