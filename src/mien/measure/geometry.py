"""Head pose, and a scheme's named measures. They are geometry, not certified FACS codes."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mien.core.errors import InputError
from mien.core.scheme import Measure, Scheme
from mien.core.tracks import POSE_SIGNS, scheme_of, signal
from mien.measure.head import Array, HeadFit, fit_head
from mien.measure.series import MIN_CONFIDENCE, FaceSeries, face_series, true_runs, unbroken_runs

BLINK = "blink"
SHUT_SHARE, OPEN_SHARE = 0.6, 0.8  # of the individual's usual opening
LONGEST_BLINK = 0.5  # seconds; anything longer is an eye closure


def head_pose(tracks: xr.Dataset, *, min_confidence: float = MIN_CONFIDENCE) -> xr.DataArray:
    """Yaw, pitch and roll in degrees as (time, angle, individual); NaN in doubtful frames."""
    if scheme_of(tracks).shape is None:
        raise InputError(f'scheme "{scheme_of(tracks).name}" has no 3-D shape, so no head pose')
    return head_signals(tracks, min_confidence=min_confidence)["head_pose"]


def face_measures(tracks: xr.Dataset, *, min_confidence: float = MIN_CONFIDENCE) -> xr.DataArray:
    """The scheme's named measures as (time, measure, individual); NaN in doubtful frames.

    Lengths are percent of the frontal IOD. `blink` is 1 during a blink and 0 otherwise.
    """
    if not measure_names(scheme_of(tracks)):
        raise InputError(f'scheme "{scheme_of(tracks).name}" names no measures')
    return head_signals(tracks, min_confidence=min_confidence)["measures"]


def measure_names(scheme: Scheme) -> list[str]:
    """The labels of the `measure` dimension."""
    return [*scheme.measures, *([BLINK] if scheme.lids else [])]


def head_signals(
    tracks: xr.Dataset, *, min_confidence: float = MIN_CONFIDENCE
) -> dict[str, xr.DataArray]:
    """`head_pose` and `measures`, as far as the scheme allows them, from one fit of the head."""
    scheme, frames, individuals = (
        scheme_of(tracks),
        tracks.sizes["time"],
        tracks.sizes["individual"],
    )
    names = measure_names(scheme)
    angles = np.full((frames, 3, individuals), np.nan, np.float32)
    values = np.full((frames, len(names), individuals), np.nan, np.float32)
    for i, series in enumerate(face_series(tracks)):
        trusted = series.trusted(min_confidence)
        if trusted.any():
            head = fit_head(series.points[trusted], scheme)
            angles[trusted, :, i] = head.pose.angles()
            for column, measured in enumerate(_measure_all(series, trusted, head)):
                values[trusted, column, i] = measured
    signals = {}
    if scheme.shape is not None:
        signals["head_pose"] = signal(
            angles, "angle", ["yaw", "pitch", "roll"], units="degrees", positive=POSE_SIGNS
        )
    if names:
        signals["measures"] = signal(
            values, "measure", names, units="percent of IOD; blink: 0 or 1"
        )
    coords = {name: tracks[name] for name in ("time", "individual")}
    return {name: array.assign_coords(coords).rename(name) for name, array in signals.items()}


def _measure_all(series: FaceSeries, trusted: NDArray[np.bool_], head: HeadFit) -> Iterator[Array]:
    scheme = series.scheme
    for measure in scheme.measures.values():
        yield 100 * _length(head.frontal, measure, scheme)
    if scheme.lids:
        opening = np.full(len(trusted), np.nan)
        opening[trusted] = _length(head.frontal, Measure(scheme.lids, "down", ""), scheme)
        yield _blinks(opening, series)[trusted]


def _length(frontal: Array, measure: Measure, scheme: Scheme) -> Array:
    starts, ends = (frontal[:, list(side)] for side in zip(*measure.pairs, strict=True))
    dx, dy = np.moveaxis(ends - starts, -1, 0)
    if measure.along in ("outward", "inward"):
        midline = frontal[:, list(scheme.eye_corners), 0].mean(1, keepdims=True)
        outward = np.abs(ends[..., 0] - midline) - np.abs(starts[..., 0] - midline)
        return (outward if measure.along == "outward" else -outward).mean(1)
    return {"distance": np.hypot(dx, dy), "down": dy, "up": -dy}[measure.along].mean(1)


def _blinks(opening: Array, series: FaceSeries) -> Array:
    """Mark brief dips of the eye opening that are seen to begin and to end."""
    seen = np.isfinite(opening)
    blinking = np.where(seen, 0.0, np.nan)
    if not seen.any():
        return blinking
    usual = np.quantile(opening[seen], 0.7)
    for run in unbroken_runs(seen, series.segment, series.time):
        for start, stop in true_runs(opening[run] < OPEN_SHARE * usual) + run.start:
            whole = run.start < start and stop < run.stop
            brief = whole and series.time[stop] - series.time[start] <= LONGEST_BLINK
            blinking[start:stop] = brief and opening[start:stop].min() < SHUT_SHARE * usual
    return blinking
