"""Step-by-step movement of a face: D (the paper's measure) and E (the face alone)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mien.core.scheme import Scheme
from mien.core.tracks import frame_rate, scheme_of, signal, source_of, stride_for
from mien.measure.head import CHUNK_FRAMES, Array, fit_head
from mien.measure.series import MIN_CONFIDENCE, FaceSeries, face_series, pad_gaps, unbroken_runs

STEP = 0.04
MIN_STEPS = 10
REASONS = ("", "no face", "doubtful face")
SLOWEST_COMPARABLE_RATE = 19.95  # 20 Hz, or NTSC's 19.98
# What each step's frame was like: IOD in pixels, face confidence, and absolute yaw in degrees.
_CIRCUMSTANCES = ("face_size", "confidence", "yaw")


@dataclass(frozen=True)
class Movement:
    """A clip's steps. Speeds are in percent of IOD per 1/25 s."""

    series: FaceSeries  # the frames analysed
    usable: NDArray[np.bool_]  # for each of those frames: outside the mask
    rate: float
    possible_steps: int
    time: Array  # when each step ends
    run: NDArray[np.intp]  # steps of one unbroken run share a number
    # For each step: D_<region>, E_<region>, head_speed, face_size, confidence and yaw.
    steps: dict[str, Array]
    noise_floor: float

    def at_frames(self, name: str) -> Array:
        """A measure such as "E_face" for the step into each frame of `series`; NaN if masked."""
        time, usable = self.series.time, self.usable
        if not len(self.time):
            return np.full(len(time), np.nan)
        ends_a_step = usable & np.r_[False, usable[:-1]]
        return np.where(ends_a_step, np.interp(time, self.time, self.steps[name]), np.nan)

    @property
    def reasons(self) -> NDArray[np.int8]:
        """For each (frame, region), the index in `REASONS` of why E is missing."""
        speeds = np.transpose([self.at_frames(f"E_{name}") for name in self.series.scheme.regions])
        return np.isnan(speeds) * np.where(np.isnan(self.series.confidence), 1, 2)[:, None]


def measure_movement(series: FaceSeries, *, min_confidence: float = MIN_CONFIDENCE) -> Movement:
    """Mask doubtful frames, and measure every step between the rest."""
    series = series[:: stride_for(frame_rate(series.time), 1 / STEP)]
    scheme, rate = series.scheme, frame_rate(series.time)
    usable = ~pad_gaps(~series.trusted(min_confidence))
    native = rate < SLOWEST_COMPARABLE_RATE or bool((abs(np.diff(series.time) - STEP) < 1e-5).all())
    possible = len(series.time) - 1 if native else len(_ticks(series.time)) - 1
    time, run, frames = _step_frames(series, usable, native)
    later = np.flatnonzero(run[1:] == run[:-1]) + 1
    blocks = [
        _steps(frames[ends - 1], frames[ends], time[ends] - time[ends - 1], scheme)
        for ends in np.array_split(later, len(later) // CHUNK_FRAMES + 1)
    ]
    steps = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    noise = _jitter(frames, run) * (100 * STEP * rate if native else 100)
    return Movement(series, usable, rate, max(possible, 0), time[later], run[later], steps, noise)


def _unpack(rows: Array) -> tuple[Array, Array, Array]:
    """Views of the points, frontal points and circumstances in the rows of `_step_frames`."""
    count = (rows.shape[1] - len(_CIRCUMSTANCES)) // 4
    points, frontal, circumstances = np.split(rows, [2 * count, 4 * count], axis=1)
    return points.reshape(-1, count, 2), frontal.reshape(-1, count, 2), circumstances


def _steps(before: Array, after: Array, seconds: Array, scheme: Scheme) -> dict[str, Array]:
    points, _, circumstances = _unpack(after.astype(float))
    moved, moved_in_head, _ = _unpack(after.astype(float) - before)
    drift = moved[:, scheme.stable].mean(1, keepdims=True)
    to_percent = (100 * STEP / seconds)[:, None]
    per_iod = to_percent / scheme.iod(points)[:, None]
    return {
        **_by_region("D", np.abs(moved - drift).sum(-1) * per_iod, scheme),
        **_by_region("E", np.linalg.norm(moved_in_head, axis=-1) * to_percent, scheme),
        "head_speed": (np.linalg.norm(drift, axis=-1) * per_iod)[:, 0],
        **dict(zip(_CIRCUMSTANCES, circumstances.T.copy(), strict=True)),
    }


def _step_frames(
    series: FaceSeries, usable: NDArray[np.bool_], native: bool
) -> tuple[Array, NDArray[np.intp], Array]:
    """Time, run number and one row (points, frontal points, circumstances) for each step's ends."""
    runs = unbroken_runs(usable, series.segment, series.time)
    width = 4 * len(series.scheme.points) + len(_CIRCUMSTANCES)
    rows: Array = np.empty((usable.sum(), width), np.float32)
    if not runs:
        return np.empty(0), np.empty(0, np.intp), rows
    # Filled in place: an hour of rows is 70 MB, and so would each copy be.
    points, frontal, circumstances = _unpack(rows)
    points[:] = series.points[usable]
    head = fit_head(points, series.scheme)
    frontal[:] = head.frontal
    yaw = np.abs(head.pose.angles()[:, 0]) * (np.nan if series.scheme.shape is None else 1)
    circumstances[:] = np.c_[head.pose.scale, series.confidence[usable], yaw]
    times: list[Array] = [series.time[run] for run in runs]
    if not native:
        parts = np.split(rows, np.cumsum([len(time) for time in times])[:-1])
        rows = np.vstack([_resample(time, part) for time, part in zip(times, parts, strict=True)])
        times = [_ticks(time) for time in times]
    numbers = np.repeat(np.arange(len(runs)), [len(time) for time in times])
    return np.concatenate(times), numbers, rows


def _ticks(time: Array) -> Array:
    return time[0] + STEP * np.arange(int((time[-1] - time[0]) / STEP + 1e-4) + 1)


def _resample(time: Array, rows: Array) -> Array:
    """Rows at exact steps, by the cubic through the four nearest frames.

    A straight line would shave the peaks off, and faster cameras would read higher than slower
    ones. A local curve, unlike a spline, keeps a missing point from spoiling its whole run.
    """
    ticks, order = _ticks(time), min(4, len(time))
    first = (np.searchsorted(time, ticks, side="right") - 2).clip(0, len(time) - order)
    resampled = np.zeros((len(ticks), rows.shape[1]), rows.dtype)
    for own in range(order):
        weight = np.ones(len(ticks))
        for other in set(range(order)) - {own}:
            weight *= (ticks - time[first + other]) / (time[first + own] - time[first + other])
        resampled += weight[:, None].astype(rows.dtype) * rows[first + own]
    return resampled


def _by_region(measure: str, lengths: Array, scheme: Scheme) -> dict[str, Array]:
    return {
        f"{measure}_{region}": mean_present(lengths[:, members], axis=1)
        for region, members in scheme.regions.items()
    }


def mean_present(values: Array, axis: int = 0) -> Array:
    """The mean of the values that are not NaN; quietly NaN where there are none."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=axis) / np.isfinite(values).sum(axis=axis)


def _jitter(frames: Array, run: NDArray[np.intp]) -> float:
    """The mean step that white jitter alone would give, in IOD.

    Third differences hold ten times a step's jitter variance and almost no smooth movement, which
    would mask the lag-1 autocovariance. Their median ignores blinks.
    """
    starts = np.flatnonzero(run[3:] == run[:-3])
    starts = starts[:: len(starts) // CHUNK_FRAMES + 1]  # plenty for a median
    frontal = [_unpack(frames[starts + offset])[1] for offset in range(4)]
    lengths = np.linalg.norm(np.diff(frontal, n=3, axis=0)[0], axis=-1)
    lengths = lengths[:, np.isfinite(lengths).any(axis=0)]
    if not lengths.size:
        return np.nan
    median = np.nanmedian if np.isnan(lengths).any() else np.median
    rayleigh_mean_to_median = np.sqrt(np.pi / (4 * np.log(2)))
    return float(median(lengths, axis=0).mean() * rayleigh_mean_to_median / np.sqrt(10))


def dynamics(
    tracks: xr.Dataset,
    *,
    start: float | None = None,
    end: float | None = None,
    min_confidence: float = MIN_CONFIDENCE,
    min_steps: int = MIN_STEPS,
) -> pd.DataFrame:
    """D and E by region for each individual, in percent of IOD per 1/25 s.

    `start` and `end` are seconds. Where values are missing, `reason` says why.
    """
    movements = (
        measure_movement(series.between(start, end), min_confidence=min_confidence)
        for series in face_series(tracks)
    )
    rows = [summarise_movement(movement, min_steps=min_steps) for movement in movements]
    return pd.DataFrame([{"file": source_of(tracks), **row} for row in rows])


def frame_dynamics(
    tracks: xr.Dataset,
    *,
    start: float | None = None,
    end: float | None = None,
    min_confidence: float = MIN_CONFIDENCE,
) -> pd.DataFrame:
    """D and E for the step into each frame, as a tidy table for R or pandas.

    Args:
        tracks: From `mien.detect` or `mien.read`.
        start: The first second to give; by default the clip's start.
        end: The last; by default the clip's end.
        min_confidence: Faces and points with a lower confidence are doubtful.

    Returns:
        A row for each individual, frame and region, with `file`, `individual`, `time` (seconds),
        `region`, `D`, `E` and `head_speed` (percent of IOD per 1/25 s), `usable` (the frame is
        outside D's mask) and `reason` (why E is missing).

    Examples:
        >>> from mien.simulate.portraits import example_tracks
        >>> frame_dynamics(example_tracks()).groupby("region")["E"].mean().idxmax()
        'left_ear'
    """
    tables = []
    for series in face_series(tracks):
        movement = measure_movement(series.between(start, end), min_confidence=min_confidence)
        reasons = pd.Categorical.from_codes(movement.reasons.ravel(), categories=REASONS)
        regions = list(series.scheme.regions)
        keys = [source_of(tracks)], [series.individual], movement.series.time, regions
        index = pd.MultiIndex.from_product(keys, names=["file", "individual", "time", "region"])
        columns = {
            **{kind: _by_frame_and_region(movement, kind).ravel() for kind in "DE"},
            "head_speed": movement.at_frames("head_speed").repeat(len(regions)),
            "usable": movement.usable.repeat(len(regions)),
            "reason": reasons,
        }
        tables.append(pd.DataFrame(columns, index))
    return pd.concat(tables).reset_index()


def movement_signal(tracks: xr.Dataset, *, min_confidence: float = MIN_CONFIDENCE) -> xr.DataArray:
    """E as (time, region, individual), for the step into each of the tracks' frames."""
    time, speeds = tracks["time"].values, []
    for series in face_series(tracks):
        movement = measure_movement(series, min_confidence=min_confidence)
        steps = np.vstack(
            [_by_frame_and_region(movement, "E"), np.full(len(series.scheme.regions), np.nan)]
        )
        speeds.append(steps[np.searchsorted(movement.series.time, time)])
    regions = list(scheme_of(tracks).regions)
    speed = signal(np.dstack(speeds), "region", regions, units="percent of IOD per 1/25 s")
    return speed.assign_coords(time=tracks["time"], individual=tracks["individual"])


def _by_frame_and_region(movement: Movement, kind: str) -> Array:
    names = [f"{kind}_{region}" for region in movement.series.scheme.regions]
    return np.transpose([movement.at_frames(name) for name in names])


def summarise_movement(movement: Movement, *, min_steps: int = MIN_STEPS) -> dict[str, Any]:
    """The columns of `dynamics`, less `file`."""
    series, steps = movement.series, len(movement.time)
    reason = _why_missing(movement, min_steps)
    start, end = series.time[[0, -1]] if len(series.time) else (np.nan, np.nan)
    return {
        "individual": series.individual,
        "start": start,
        "end": end,
        "rate": movement.rate,
        "steps": steps,
        "coverage": min(1.0, steps / max(movement.possible_steps, 1)),
        "reason": reason,
        "noise_floor": np.nan if reason else movement.noise_floor,
        **{
            name: np.nan if reason else float(mean_present(values))
            for name, values in movement.steps.items()
            if name.startswith(("D_", "E_"))
        },
        "alignment": "similarity" if series.scheme.shape is None else "3-D",
    }


def _why_missing(movement: Movement, min_steps: int) -> str:
    series, needed = movement.series, max(min_steps, 1)
    if len(movement.time) >= needed:
        return ""
    if not len(series.time):
        return "no frames between start and end"
    if np.isnan(series.confidence).all():
        return "no face found"
    if len(series.time) == 1:
        return "a single frame has no movement"
    return f"fewer than {needed} usable steps"
