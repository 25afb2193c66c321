"""Head pose, and a scheme's named measures. They are geometry, not certified FACS codes."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mien.core.errors import InputError
from mien.core.scheme import Measure, Scheme
from mien.core.tracks import POSE_SIGNS, scheme_of, signal, source_of, validate_tracks
from mien.measure.head import Array, HeadFit, fit_head
from mien.measure.series import MIN_CONFIDENCE, FaceSeries, face_series, true_runs, unbroken_runs

BLINK = "blink"
SHUT_SHARE, OPEN_SHARE = 0.6, 0.8  # of the individual's usual opening
LONGEST_BLINK = 0.5  # seconds; anything longer is an eye closure


def signal_of(
    tracks: xr.Dataset, name: str, *, min_confidence: float = MIN_CONFIDENCE
) -> xr.DataArray:
    """Any variable of the tracks, NaN in doubtful frames.

    "measures" and "head_pose" follow the present points and scheme, whatever copy is stored.
    """
    validate_tracks(tracks)
    derived = {"head_pose": head_pose, "measures": face_measures}
    has_points = "position" in tracks and "scheme" in tracks.attrs
    if name in tracks.data_vars and not (has_points and name in _implied(scheme_of(tracks))):
        return _where_confident(tracks, name, min_confidence)
    if name in derived:
        return derived[name](tracks, min_confidence=min_confidence)
    known = dict.fromkeys([*tracks.data_vars, *([*derived, "movement"] if has_points else ())])
    raise InputError(f'{source_of(tracks)}: has no "{name}", only {", ".join(map(str, known))}')


def head_pose(
    tracks: xr.Dataset, *, min_confidence: float = MIN_CONFIDENCE, from_points: bool = False
) -> xr.DataArray:
    """The head's yaw, pitch and roll in each frame.

    A pose that the tracker itself saw (a person's mesh, or another tool whose signs are known) is
    given as it was seen. Any other is fitted to the present points and scheme.

    Args:
        tracks: From `mien.detect` or `mien.read`.
        min_confidence: Frames whose face confidence is lower are NaN, unless the model saw a head
            in profile there.
        from_points: Fit the pose to the points even if the tracker saw one.

    Returns:
        Degrees as (time, angle, individual). Positive: the nose turns to the subject's left, the
        nose rises, and the head tilts toward the subject's left shoulder.

    Examples:
        >>> from mien.simulate.portraits import example_tracks
        >>> head_pose(example_tracks()).sel(angle="yaw").round().values[[0, -1], 0].tolist()
        [-10.0, 10.0]
    """
    if _has_seen_pose(tracks) and not from_points:
        return _where_confident(tracks, "head_pose", min_confidence)
    if scheme_of(tracks).shape is None:
        raise InputError(f'scheme "{scheme_of(tracks).name}" has no 3-D shape, so no head pose')
    return _fitted_signals(tracks, min_confidence)["head_pose"]


def face_measures(tracks: xr.Dataset, *, min_confidence: float = MIN_CONFIDENCE) -> xr.DataArray:
    """The scheme's named measures, such as `eye_opening`, from the present points.

    Args:
        tracks: From `mien.detect` or `mien.read`.
        min_confidence: Frames whose face confidence is lower are NaN.

    Returns:
        (time, measure, individual) lengths in percent of the frontal IOD; NaN where the points
        are hidden. `blink` is 1 during a blink and 0 otherwise.

    Examples:
        >>> from mien.simulate.portraits import example_tracks
        >>> round(face_measures(example_tracks()).sel(measure="eye_opening").mean().item())
        15
    """
    if not measure_names(scheme_of(tracks)):
        raise InputError(f'scheme "{scheme_of(tracks).name}" names no measures')
    return _fitted_signals(tracks, min_confidence)["measures"]


def measure_names(scheme: Scheme) -> list[str]:
    """The labels of the `measure` dimension."""
    return [*scheme.measures, *([BLINK] if scheme.lids else [])]


def head_signals(
    tracks: xr.Dataset, *, min_confidence: float = MIN_CONFIDENCE
) -> dict[str, xr.DataArray]:
    """`head_pose` and `measures`, as far as the scheme allows them, from one fit of the head."""
    signals = _fitted_signals(tracks, min_confidence)
    if _has_seen_pose(tracks):
        signals["head_pose"] = _where_confident(tracks, "head_pose", min_confidence)
    return signals


def _implied(scheme: Scheme) -> list[str]:
    return ["head_pose"] * (scheme.shape is not None) + ["measures"] * bool(measure_names(scheme))


def _has_seen_pose(tracks: xr.Dataset) -> bool:
    """Only mien stores measures, and the pose beside them is a copy unless a mesh gave it."""
    is_copy = "measures" in tracks and not {"gaze", "blendshapes"} & tracks.data_vars.keys()
    has_our_signs = (
        "head_pose" in tracks and tracks["head_pose"].attrs.get("positive") == POSE_SIGNS
    )
    return has_our_signs and not is_copy


def _where_confident(tracks: xr.Dataset, name: str, min_confidence: float) -> xr.DataArray:
    confident = tracks["face_confidence"] >= np.float32(min_confidence)
    return tracks[name] if confident.all() else tracks[name].where(confident)


def _fitted_signals(tracks: xr.Dataset, min_confidence: float) -> dict[str, xr.DataArray]:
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
