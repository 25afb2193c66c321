"""One individual's landmarks as plain arrays, which frames count, and the runs that they form."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mien.core.scheme import Scheme
from mien.core.tracks import scheme_of, validate_tracks

MIN_CONFIDENCE = 0.6


def true_runs(flags: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The (start, stop) of each run of true values.

    >>> true_runs(np.array([True, True, False, True])).tolist()
    [[0, 2], [3, 4]]
    """
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def pad_gaps(missing: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Widen each run of missing frames by a quarter of its length, at least one frame a side."""
    # Landmarks beside a gap come from a half-turned head and read as large false movements.
    padded = missing.copy()
    for start, stop in true_runs(missing):
        margin = max(1, (stop - start) // 4)
        padded[max(0, start - margin) : stop + margin] = True
    return padded


def unbroken_runs(
    usable: NDArray[np.bool_], segment: NDArray[np.integer], time: NDArray[np.floating]
) -> list[slice]:
    """Stretches of usable frames with no change of segment and no hole in time."""
    if len(time) < 2:
        return [slice(0, 1)] if usable.any() else []
    intervals = np.diff(time)
    # Phones drop single frames; anything longer hides movement.
    no_hole = intervals <= 2.5 * np.quantile(intervals, 0.5, method="lower")
    joined = usable[1:] & usable[:-1] & (segment[1:] == segment[:-1]) & no_hole
    starts = np.flatnonzero(usable & ~np.r_[False, joined])
    stops = np.flatnonzero(usable & ~np.r_[joined, False]) + 1
    return [slice(start, stop) for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]


@dataclass(frozen=True)
class FaceSeries:
    """Arrays over time; `points` is (time, point, xy)."""

    individual: str
    time: NDArray[np.float64]
    points: NDArray[np.floating]
    confidence: NDArray[np.floating]
    segment: NDArray[np.integer]
    scheme: Scheme

    def __getitem__(self, rows: slice) -> "FaceSeries":
        arrays = (self.time, self.points, self.confidence, self.segment)
        time, points, confidence, segment = (array[rows] for array in arrays)
        return FaceSeries(self.individual, time, points, confidence, segment, self.scheme)  # type: ignore[arg-type]

    def between(self, start: float | None, end: float | None) -> "FaceSeries":
        """The frames from `start` to `end` seconds, both included; None is open-ended."""
        first = 0 if start is None else np.searchsorted(self.time, start - 1e-6)
        last = None if end is None else np.searchsorted(self.time, end + 1e-6)
        return self[first:last]

    def trusted(self, min_confidence: float) -> NDArray[np.bool_]:
        """Frames that are confident enough and have the points that every measure needs."""
        needed = self.points[:, [*self.scheme.stable, *self.scheme.rigid]]
        # Compared as stored, so that a confidence written as 0.7 passes a threshold of 0.7.
        confident = self.confidence >= np.float32(min_confidence)
        return confident & np.isfinite(needed).all((1, 2)) & (self.scheme.iod(self.points) > 0)


def face_series(tracks: xr.Dataset) -> list[FaceSeries]:
    """A series for each individual, in the tracks' order."""
    validate_tracks(tracks)
    scheme = scheme_of(tracks)
    time, points = tracks["time"].values, tracks["position"].values.transpose(3, 0, 2, 1)
    confidence, segment = tracks["face_confidence"].values.T, tracks["segment"].values.T
    return [
        FaceSeries(str(name), time, points[i], confidence[i], segment[i], scheme)
        for i, name in enumerate(tracks["individual"].values)
    ]
