"""Landmark series of the Ensemble Landmark Detector (Martvel et al.).

Columns: frame_count, time_sec, id, conf, landmarks. The points are a numpy array printed over 46
lines, or `0` for no face. Frames are skipped and repeated, and a few rows hold a cat's 48 points.
"""

import numpy as np
import xarray as xr

from mien.core.errors import InputError
from mien.core.scheme import load_scheme
from mien.core.tracks import build_tracks, stride_for
from mien.io.formats.frames import check_rate, check_size, frame_grid, whole_frames
from mien.io.formats.records import Source
from mien.io.number_tables import BRACKETS, NumberTable


def read(source: Source) -> xr.Dataset:
    """One dog, with a record for every frame that the detector should have analysed."""
    scheme = load_scheme("dog")
    table = NumberTable(source.path, "frame_count")
    cells = table.load(table.need("frame_count", "time_sec", "conf", "landmarks"), ["landmarks"])
    numbers, times, scores, printed = (values.to_numpy() for _, values in cells.items())
    frames = whole_frames(numbers)
    first, last = frames.argmin(), frames.argmax()
    if source.fps or first == last:
        fps = source.fps or 25  # a single frame's rate has no effect
    else:
        fps = (frames[last] - frames[first]) / (times[last] - times[first])
        try:
            check_rate(fps)
        except InputError as problem:
            fps = source.rate_instead(problem)
    grid = frame_grid(frames, int(np.gcd.reduce([stride_for(fps, 25), *(frames - frames[first])])))
    check_size((len(grid), len(scheme.points), 3))
    position = np.full((len(grid), len(scheme.points), 2), np.nan)
    face_confidence = np.full((len(grid), 1), np.nan)
    records = np.searchsorted(grid, frames)
    for row in np.argsort(-scores, kind="stable")[::-1]:
        values = printed[row].translate(BRACKETS).split()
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
        source=source.path.name,
    )
