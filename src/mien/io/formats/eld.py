"""Landmark series of the Ensemble Landmark Detector (Martvel et al.).

Columns: frame_count, time_sec, id, conf, landmarks. The points are a numpy array printed over 46
lines, or `0` for no face. Frames are skipped and repeated, and a few rows hold a cat's 48 points.
"""

import numpy as np
import xarray as xr

from mien.core.scheme import load_scheme
from mien.core.tracks import build_tracks, stride_for
from mien.io.delimited import Delimited
from mien.io.formats.records import Request, check_rate, check_size, frame_grid, whole_frames

_BRACKETS = str.maketrans("[],", "   ")


def read(request: Request) -> xr.Dataset:
    """One dog, with a record for every frame that the detector should have analysed."""
    scheme = load_scheme("dog")
    table = Delimited(request.path, "frame_count")
    places = [table.need(name) for name in ("frame_count", "time_sec", "conf", "landmarks")]
    cells = table.load(places[:3], places[3:])
    numbers, times, scores, printed = (cells[place].to_numpy() for place in places)
    frames = whole_frames(numbers)
    first, last = frames.argmin(), frames.argmax()
    if request.fps or first == last:
        fps = request.fps or 25  # a single frame's rate has no effect
    else:
        with np.errstate(divide="ignore"):
            fps = (frames[last] - frames[first]) / (times[last] - times[first])
        check_rate(fps)
    grid = frame_grid(frames, int(np.gcd.reduce([stride_for(fps, 25), *(frames - frames[first])])))
    check_size((len(grid), len(scheme.points), 3))
    position = np.full((len(grid), len(scheme.points), 2), np.nan)
    face_confidence = np.full((len(grid), 1), np.nan)
    records = np.searchsorted(grid, frames)
    for row in np.argsort(-scores, kind="stable")[::-1]:
        values = printed[row].translate(_BRACKETS).split()
        if len(values) == position[0].size:
            position[records[row]] = np.array(values, dtype=float).reshape(-1, 2)
            face_confidence[records[row]] = scores[row]
    return build_tracks(
        time=times[first] + (grid - frames[first]) / fps,
        frame=grid,
        position=position.transpose(0, 2, 1)[..., None],
        confidence=face_confidence[:, None],
        face_confidence=face_confidence,
        scheme=scheme,
        software="ELD",
        source=request.path.name,
    )
