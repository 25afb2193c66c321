"""Draw tracks on the video or picture that they came from, with OpenCV alone for speed."""

from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import xarray as xr

from mien.core.errors import UsageError
from mien.core.files import is_image, write_bytes
from mien.core.scheme import Scheme
from mien.core.tracks import frame_rate
from mien.measure.series import MIN_CONFIDENCE, TURNED_VIEWS, FaceSeries, face_series
from mien.media.frames import Frame, Image
from mien.media.video import tracked_frames, write_video

# Okabe and Ito's colours, which colour-blind readers can tell apart.
REGION_COLOURS = [(86, 180, 233), (0, 200, 140), (240, 228, 66), (230, 159, 0), (224, 121, 187)]
DOUBTFUL = (170, 170, 170)
SMALLEST_SIDE, LARGEST_SIDE = 640, 1280
_SUBPIXEL_BITS = 4
_VIEWS = {2: "half profile", 3: "profile", 4: "turned away"}


def write_overlay(tracks: xr.Dataset, source: str | Path, path: str | Path) -> None:
    """Draw each individual's points, name and confidence on the video or picture that was tracked.

    Regions have their own colours, a doubtful face is grey, and hidden points are grey rings. A
    head in profile is named so in place of its confidence, which is for faces seen from the front.

    Args:
        tracks: From `mien.detect` or `mien.read`, or a stretch of them.
        source: The video or picture that they came from.
        path: An .mp4 for a video, which gets the analysed frames in real time and no sound; a .jpg
            or .png for a picture. The longer side is 640 to 1280 pixels.

    Examples:
        >>> import mien, pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     clip, drawn = pathlib.Path(folder, "rex.mp4"), pathlib.Path(folder, "drawn.mp4")
        ...     _ = mien.simulate.render_clip(clip, seconds=0.08)
        ...     mien.plot.write_overlay(mien.detect(clip), clip, drawn)
        ...     drawn.exists()
        True
    """
    source, path, faces = Path(source), Path(path), face_series(tracks)
    suffixes = (".jpg", ".jpeg", ".png") if is_image(source) else (".mp4",)
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"{path}: the overlay of {source.name} must end in {suffixes[0]}")
    if path.exists() and source.exists() and path.samefile(source):
        raise UsageError(f"{path}: the overlay would replace the file that it is drawn on")
    # Pictures that start after the sound keep their times in a player if the first is held.
    times = np.where(tracks["frame"].values == 0, 0, tracks["time"].values)
    pictures = (
        (times[record], draw_frame(frame, faces, record))
        for record, frame in tracked_frames(tracks, source)
    )
    if is_image(source):
        write_bytes(path, cv2.imencode(path.suffix, next(pictures)[1][..., ::-1])[1].tobytes())
    else:
        rate = frame_rate(tracks["time"].values) if len(times) > 1 else 1
        write_video(path, pictures, fps=rate, preset="superfast")


def caption(individual: str, confidence: float, view: int) -> tuple[str, bool]:
    """What is written beside a face, and whether its points are drawn as trusted."""
    trusted = bool(confidence >= np.float32(MIN_CONFIDENCE))
    if view in _VIEWS and not trusted:
        return f"#{individual} {_VIEWS[view]}", view in TURNED_VIEWS
    return f"#{individual} {confidence:.2f}", trusted


def draw_frame(frame: Frame, faces: list[FaceSeries], record: int) -> Image:
    """The picture, with the faces of that record as `write_overlay` draws them."""
    image, scale = frame.whole(min(max(frame.width, frame.height, SMALLEST_SIDE), LARGEST_SIDE))
    for face in faces:
        points = (face.points[record] + 0.5) / scale - 0.5
        if np.isfinite(points).all(1).any():
            view = face.extras["view"][record] if "view" in face.extras else 0
            text, trusted = caption(face.individual, face.confidence[record], view)
            hidden = face[record : record + 1].hidden()[0]
            draw_face(image, points, face.scheme, trusted=trusted, hidden=hidden)
            _label(image, text, np.nanmin(points, axis=0), trusted)
    return image


def draw_face(
    image: Image,
    points: np.ndarray,
    scheme: Scheme,
    *,
    trusted: bool = True,
    hidden: np.ndarray | bool = False,
) -> None:
    """Draw outlines and (point, xy) points in place, coloured by region."""
    colours = [(255, 255, 255) if trusted else DOUBTFUL] * len(points)
    for number, members in enumerate(list(scheme.regions.values())[1:] if trusted else []):
        for point in members:
            colours[point] = REGION_COLOURS[number % len(REGION_COLOURS)]
    known = np.isfinite(points).all(1)
    seen, smooth = known & np.logical_not(hidden), (cv2.LINE_AA, _SUBPIXEL_BITS)
    fixed = (np.nan_to_num(points) * 2**_SUBPIXEL_BITS).round().astype(np.int32)
    radius = int(np.clip(np.ptp(points[known], axis=0).max() / 90, 1.3, 4) * 2**_SUBPIXEL_BITS)
    for centre in fixed[known & ~seen].tolist():
        cv2.circle(image, centre, radius + 2**_SUBPIXEL_BITS, DOUBTFUL, 1, *smooth)
    for line in scheme.outlines:
        pieces = [fixed[[a, b]] for a, b in pairwise(line) if seen[a] and seen[b]]
        cv2.polylines(image, pieces, False, colours[line[0]], 1, *smooth)
    for point in np.flatnonzero(seen).tolist():
        cv2.circle(image, fixed[point].tolist(), radius, colours[point], -1, *smooth)


def _label(image: Image, text: str, corner: np.ndarray, trusted: bool) -> None:
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.6, 1)
    x = int(np.clip(corner[0], 0, image.shape[1] - width))
    y = int(np.clip(corner[1] - 10, height + 4, image.shape[0]))
    cv2.rectangle(image, (x - 3, y - height - 3), (x + width + 3, y + 4), (30, 30, 30), -1)
    colour = (255, 255, 255) if trusted else DOUBTFUL
    cv2.putText(image, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.6, colour, 1, cv2.LINE_AA)
