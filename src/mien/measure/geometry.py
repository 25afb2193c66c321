"""Head pose, and a scheme's named measures. They are geometry, not certified FACS codes."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mien.core.errors import InputError
from mien.core.scheme import Measure, Scheme
from mien.core.tracks import POSE_SIGNS, scheme_of, signal, source_of, validate_tracks
from mien.measure.head import Array, fit_head
from mien.measure.series import (
    MIN_CONFIDENCE,
    TURNED_VIEWS,
    FaceSeries,
    face_series,
    mean_present,
    true_runs,
    unbroken_runs,
)

BLINK = "blink"
SHUT_SHARE, OPEN_SHARE = 0.6, 0.8  # of the individual's usual opening
UNSURE = (0.3, 0.7)  # a state is off below these chances and on above them
POSED_VIEWS = (1, *TURNED_VIEWS)  # all but "no head" and "turned away"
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
        posed = series.posed(min_confidence, POSED_VIEWS)
        if not posed.any():
            continue
        head = fit_head(series.points[posed], scheme, series.point_weights()[posed])
        angles[posed, :, i] = head.pose.angles()
        frontal = head.frontal[(posed.cumsum() - 1).clip(0)] if not posed.all() else head.frontal
        frontal[~(posed & series.confident(min_confidence))] = np.nan
        for column, measured in enumerate(_measure_all(series, frontal)):
            values[:, column, i] = measured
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


def _measure_all(series: FaceSeries, frontal: Array) -> Iterator[Array]:
    scheme, unseen = series.scheme, series.hidden() | series.outside(0)
    for measure in scheme.measures.values():
        length = mean_present(_lengths(frontal, unseen, measure, scheme), axis=1)
        yield 100 * _with_states(length, np.isfinite(frontal[..., 0]).sum(1) > 0, measure, series)
    if scheme.lids:
        lids = Measure(scheme.lids, "down", "")
        yield _blinks(_lengths(frontal, unseen, lids, scheme), series)


def _lengths(frontal: Array, unseen: NDArray[np.bool_], measure: Measure, scheme: Scheme) -> Array:
    """(frame, pair) lengths; NaN where either point of a pair is unseen."""
    first, second = (list(side) for side in zip(*measure.pairs, strict=True))
    starts, ends = frontal[:, first], frontal[:, second]
    dx, dy = np.moveaxis(ends - starts, -1, 0)
    midline = frontal[:, list(scheme.eye_corners), 0].mean(1, keepdims=True)
    outward = np.abs(ends[..., 0] - midline) - np.abs(starts[..., 0] - midline)
    along = {"distance": np.hypot(dx, dy), "down": dy, "up": -dy, "outward": outward}
    lengths = -outward if measure.along == "inward" else along[measure.along]
    return np.where(unseen[:, first] | unseen[:, second], np.nan, lengths)


def _with_states(
    length: Array, there: NDArray[np.bool_], measure: Measure, series: FaceSeries
) -> Array:
    """A network places lids and a tongue even where there is no gap or tongue to see."""
    if measure.zero_if in series.extras:
        return length * (1 - _holds(series.extras[measure.zero_if]))
    if measure.zero_unless in series.extras:
        holds = _holds(series.extras[measure.zero_unless])
        return np.where(there & (holds == 0), 0, np.abs(length) * holds)
    return length


def _holds(chance: Array) -> Array:
    return np.interp(chance, UNSURE, (0, 1))


def _blinks(gaps: Array, series: FaceSeries) -> Array:
    """Mark brief dips of every seen eye's gap, that are seen to begin and to end.

    Near profile the far eye collapses, so one eye is no evidence while the other stays open, and
    the model must also see that the eyes are shut, if it can tell.
    """
    seen = np.isfinite(gaps).sum(1) > 0
    blinking = np.where(seen, 0.0, np.nan)
    usual = [
        np.quantile(gap[np.isfinite(gap)], 0.7) if np.isfinite(gap).any() else 1 for gap in gaps.T
    ]
    opening = np.fmax.reduce(gaps / np.maximum(usual, 1e-6), axis=1)
    shut = opening < SHUT_SHARE
    for state in {
        measure.zero_if
        for measure in series.scheme.measures.values()
        if measure.pairs == series.scheme.lids
    } & series.extras.keys():
        opening *= 1 - _holds(series.extras[state])
        frontal = ~np.isin(series.extras.get("view", 0), TURNED_VIEWS)
        shut = (opening < SHUT_SHARE) & (frontal | (series.extras[state] > UNSURE[0]))
    for run in unbroken_runs(seen, series.segment, series.time):
        for start, stop in true_runs(opening[run] < OPEN_SHARE) + run.start:
            whole = run.start < start and stop < run.stop
            brief = whole and series.time[stop] - series.time[start] <= LONGEST_BLINK
            blinking[start:stop] = brief and shut[start:stop].any()
    return blinking
