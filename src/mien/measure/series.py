"""One individual's landmarks as plain arrays, which frames count, and the runs that they form."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mien.core.scheme import Scheme
from mien.core.tracks import scheme_of, validate_tracks

MIN_CONFIDENCE = 0.6
STEP = 0.04  # seconds; speeds are per step
# Eyes closer than this share of the skull's reach are in full profile, and their distance is noise.
LEAST_IOD_SHARE = 0.1
TURNED_VIEWS = (2, 3)  # half profile and profile
LEAST_VISIBILITY = 0.5
HIDDEN_WEIGHT = 0.3  # in the head's fit: a network's guess at a hidden point is fair
FAINT_ERROR = 1000.0  # the `step_error` of a patch too faint for its video's compression
_EXTRAS = ("confidence", "visibility", "view", "states", "slip", "step_error")


def mean_present(values: NDArray[np.floating], axis: int = 0) -> NDArray[np.floating]:
    """The mean of the values that are not NaN; quietly NaN where there are none."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=axis) / np.isfinite(values).sum(axis=axis)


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


def joined_to_last(
    usable: NDArray[np.bool_], segment: NDArray[np.integer], time: NDArray[np.floating]
) -> NDArray[np.bool_]:
    """Usable frames that follow a usable one, with no change of segment and no hole in time."""
    if len(time) < 2:
        return np.zeros(len(time), bool)
    intervals = np.diff(time)
    # Phones drop single frames; anything longer hides movement.
    no_hole = intervals <= 2.5 * np.quantile(intervals, 0.5, method="lower")
    return np.r_[False, usable[1:] & usable[:-1] & (segment[1:] == segment[:-1]) & no_hole]


def unbroken_runs(
    usable: NDArray[np.bool_], segment: NDArray[np.integer], time: NDArray[np.floating]
) -> list[slice]:
    """Stretches of frames that are `joined_to_last`."""
    joined = joined_to_last(usable, segment, time)
    starts = np.flatnonzero(usable & ~joined)
    stops = np.flatnonzero(usable & ~np.roll(joined, -1)) + 1
    return [slice(start, stop) for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]


@dataclass(frozen=True, eq=False)
class FaceSeries:
    """Arrays over time; `points` is (time, point, xy). A slice remembers the whole series."""

    individual: str
    time: NDArray[np.float64]
    points: NDArray[np.floating]
    confidence: NDArray[np.floating]  # of the face
    segment: NDArray[np.integer]
    scheme: Scheme
    # Those of `_EXTRAS` that the tracks hold, with xy last; each state goes by its own name.
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    size: tuple[float, float] | None = None  # of the picture, if known
    whole: "FaceSeries | None" = None

    def __getitem__(self, rows: slice) -> "FaceSeries":
        return replace(
            self,
            time=self.time[rows],
            points=self.points[rows],
            confidence=self.confidence[rows],
            segment=self.segment[rows],
            extras={name: values[rows] for name, values in self.extras.items()},
            whole=self.whole or self,
        )

    @cached_property
    def memo(self) -> dict[Any, Any]:
        """Results for the whole series, which its slices share."""
        return {}

    def between(self, start: float | None, end: float | None) -> "FaceSeries":
        """The frames from `start` to `end` seconds, both included; None is open-ended."""
        first = 0 if start is None else np.searchsorted(self.time, start - 1e-6)
        last = None if end is None else np.searchsorted(self.time, end + 1e-6)
        return self[first:last]

    def confident(self, min_confidence: float) -> NDArray[np.bool_]:
        """Frames whose face confidence is at least that."""
        # Compared as stored, so that a confidence written as 0.7 passes a threshold of 0.7.
        return self.confidence >= np.float32(min_confidence)

    def side_on(self) -> NDArray[np.bool_]:
        """Frames in which the eyes all but coincide, so that their distance is only noise."""
        skull = self.points[:, self.scheme.rigid] - self.points[:, self.scheme.eye_corners[:1]]
        reach = np.fmax.reduce(np.linalg.norm(skull, axis=-1), axis=1)
        return self.scheme.iod(self.points) <= LEAST_IOD_SHARE * reach

    def trusted(self, min_confidence: float) -> NDArray[np.bool_]:
        """Frames that are confident enough, and have every point that D needs."""
        needed = [*self.scheme.stable, *self.scheme.rigid, *self.scheme.eye_corners]
        whole = np.isfinite(self.points[..., 0])[:, needed].all(1)
        return self.confident(min_confidence) & whole & ~self.side_on()

    def posed(
        self, min_confidence: float, views: Sequence[int] = TURNED_VIEWS
    ) -> NDArray[np.bool_]:
        """Frames in which the head can be fitted: those that are confident, or in one of `views`.

        Confidence counts errors in visible IODs, so it falls in profile though the points hold.
        """
        rigid = self.points[:, self.scheme.rigid]
        if self.scheme.shape is None:  # only the eyes' distance then tells the head's size
            fits = (self.scheme.iod(self.points) > 0) & ~self.side_on()
        else:
            fits = np.isfinite(rigid[..., 0]).mean(1) > 0.5
        fits &= (np.fmax.reduce(rigid, axis=1) > np.fmin.reduce(rigid, axis=1)).any(1)
        return fits & (self.confident(min_confidence) | np.isin(self.extras.get("view", 0), views))

    def hidden(self) -> NDArray[np.bool_]:
        """(frame, point): the point is missing, or the model saw that something hides it."""
        return np.isnan(self.points[..., 0]) | (self.extras.get("visibility", 1) < LEAST_VISIBILITY)

    def outside(self, margin: NDArray[np.floating] | float) -> NDArray[np.bool_]:
        """(frame, point): within `margin` pixels of the picture's edge, if that is known."""
        if self.size is None:
            return np.zeros(self.points.shape[:2], bool)
        return ((self.points < margin) | (self.points > np.array(self.size) - margin)).any(-1)

    def point_weights(self) -> NDArray[np.floating]:
        """How much each (frame, point) counts in the head's fit."""
        seen = self.extras.get("visibility", np.broadcast_to(np.float32(1), self.points.shape[:2]))
        weights = np.fmin(seen, 1)  # a copy, in which NaN is 1; an hour's is changed in place
        weights *= 1 - HIDDEN_WEIGHT
        weights += HIDDEN_WEIGHT
        weights[:, self.scheme.sliding] = 0
        return weights


def face_series(tracks: xr.Dataset) -> list[FaceSeries]:
    """A series for each individual, in the tracks' order."""
    validate_tracks(tracks)
    scheme, time = scheme_of(tracks), tracks["time"].values
    arrays = {
        name: tracks[name]
        .transpose("individual", "time", ..., "space", missing_dims="ignore")
        .values
        for name in ("position", "face_confidence", "segment", *_EXTRAS)
        if name in tracks
    }
    points, confidence, segment = map(arrays.pop, ("position", "face_confidence", "segment"))
    if (states := arrays.pop("states", None)) is not None:
        arrays |= dict(
            zip(tracks["state"].values.tolist(), np.moveaxis(states, -1, 0), strict=True)
        )
    size = (
        (tracks.attrs["width"], tracks.attrs["height"])
        if {"width", "height"} <= tracks.attrs.keys()
        else None
    )
    return [
        FaceSeries(
            str(name),
            time,
            points[i],
            confidence[i],
            segment[i],
            scheme,
            {key: values[i] for key, values in arrays.items()},
            size,
        )
        for i, name in enumerate(tracks["individual"].values)
    ]
