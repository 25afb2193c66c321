"""A clip's movement: D, the paper's measure, and the tables that give it beside E."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mien.core.scheme import Scheme
from mien.core.tracks import frame_rate, scheme_of, signal, source_of, stride_for
from mien.measure.expression import REASONS, Expression, Why, commonest, measure_expression
from mien.measure.head import CHUNK_FRAMES, Array
from mien.measure.series import (
    MIN_CONFIDENCE,
    STEP,
    FaceSeries,
    face_series,
    joined_to_last,
    mean_present,
    pad_gaps,
    unbroken_runs,
)

MIN_STEPS = 10
RESOLUTION = 0.05  # of E: a frozen face can read this much, in ways that depend on the footage
SLOWEST_COMPARABLE_RATE = 19.95  # 20 Hz, or NTSC's 19.98
# Of the steps in which the face was there. A region seen in fewer is seen only at special moments.
LEAST_SHARE_SEEN = 0.2


@dataclass(frozen=True)
class Movement:
    """A clip's steps. Speeds are in percent of IOD per 1/25 s.

    D's steps are exactly 1/25 s long, so they have times of their own. E's end at the frames.
    """

    series: FaceSeries  # the frames analysed
    usable: NDArray[np.bool_]  # for each of those frames: outside D's mask
    rate: float
    possible_steps: int
    time: Array  # when each of D's steps ends
    # For each of D's steps: D_<region>, head_speed, and its frame's face_size and yaw.
    steps: dict[str, Array]
    expression: Expression  # for each frame

    @property
    def reasons(self) -> NDArray[np.int8]:
        """For each (frame, region), the index in `REASONS` of why E is missing."""
        return self.expression.reason

    def at_frames(self, name: str) -> Array:
        """A measure such as "E_face" for the step into each frame of `series`; NaN if masked."""
        time, usable = self.series.time, self.usable
        if name.startswith("E_"):
            return self.expression.speed[:, list(self.series.scheme.regions).index(name[2:])]
        if not len(self.time):
            return np.full(len(time), np.nan)
        ends_a_step = joined_to_last(usable, self.series.segment, time)
        return np.where(ends_a_step, np.interp(time, self.time, self.steps[name]), np.nan)


def measure_movement(series: FaceSeries, *, min_confidence: float = MIN_CONFIDENCE) -> Movement:
    """Mask doubtful frames, and measure every step between the rest."""
    whole, stride = series.whole or series, stride_for(frame_rate(series.time), 1 / STEP)
    # E comes from the whole series, so that a frame's value does not depend on the stretch.
    if min_confidence not in whole.memo:
        whole.memo[min_confidence] = measure_expression(whole, min_confidence)
    series = series[::stride]
    expression = _at_times(whole.memo[min_confidence], series.time)
    usable, rate = ~pad_gaps(~series.trusted(min_confidence)), frame_rate(series.time)
    native = rate < SLOWEST_COMPARABLE_RATE or bool((abs(np.diff(series.time) - STEP) < 1e-5).all())
    possible = len(series.time) - 1 if native else len(_ticks(series.time)) - 1
    time, steps = _papers_steps(series, usable, native)
    frames = np.searchsorted(series.time, time - 1e-6).clip(max=len(series.time) - 1)
    steps |= {"face_size": expression.size[frames], "yaw": np.abs(expression.yaw[frames])}
    return Movement(series, usable, rate, max(possible, 0), time, steps, expression)


def _at_times(expression: Expression, times: Array) -> Expression:
    """A copy that holds the step under way at each of the times."""
    rows = np.searchsorted(expression.time, times - 1e-6).clip(max=len(expression.time) - 1)
    return Expression._make(values[rows] for values in expression)


def _papers_steps(
    series: FaceSeries, usable: NDArray[np.bool_], native: bool
) -> tuple[Array, dict[str, Array]]:
    """When each step ends, and its D by region and head speed."""
    ends: list[Array] = [np.empty(0)]
    blocks = [_steps(series.points[:0], ends[0], series.scheme)]
    for run in unbroken_runs(usable, series.segment, series.time):
        time: Array = series.time[run]
        points = series.points[run]
        if not native:
            time, points = _ticks(time), _resample(time, points)
        ends.append(time[1:])
        parts = (
            np.s_[first : first + CHUNK_FRAMES + 1] for first in range(0, len(time), CHUNK_FRAMES)
        )
        blocks += [_steps(points[part], time[part], series.scheme) for part in parts]
    return np.concatenate(ends), {
        name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]
    }


def _steps(points: Array, time: Array, scheme: Scheme) -> dict[str, Array]:
    moved = np.diff(points.astype(float), axis=0)
    drift = moved[:, scheme.stable].mean(1, keepdims=True)
    to_percent = (100 * STEP / np.diff(time) / scheme.iod(points[1:].astype(float)))[:, None]
    lengths = np.abs(moved - drift).sum(-1) * to_percent
    return {
        **{
            f"D_{name}": mean_present(lengths[:, members], 1)
            for name, members in scheme.regions.items()
        },
        "head_speed": (np.linalg.norm(drift, axis=-1) * to_percent)[:, 0],
    }


def _ticks(time: Array) -> Array:
    return time[0] + STEP * np.arange(int((time[-1] - time[0]) / STEP + 1e-4) + 1)


def _resample(time: Array, points: Array) -> Array:
    """Points at exact steps, by the cubic through the four nearest frames.

    A straight line would shave the peaks off, and faster cameras would read higher than slower
    ones. A local curve, unlike a spline, keeps a missing point from spoiling its whole run.
    """
    ticks, order = _ticks(time), min(4, len(time))
    first = (np.searchsorted(time, ticks, side="right") - 2).clip(0, len(time) - order)
    resampled = np.zeros((len(ticks), *points.shape[1:]), points.dtype)
    for own in range(order):
        weight = np.ones(len(ticks))
        for other in set(range(order)) - {own}:
            weight *= (ticks - time[first + other]) / (time[first + own] - time[first + other])
        resampled += weight[:, None, None].astype(points.dtype) * points[first + own]
    return resampled


def dynamics(
    tracks: xr.Dataset,
    *,
    start: float | None = None,
    end: float | None = None,
    min_confidence: float = MIN_CONFIDENCE,
    min_steps: int = MIN_STEPS,
) -> pd.DataFrame:
    """D and E by region for each individual.

    Args:
        tracks: From `mien.detect` or `mien.read`.
        start: The first second to measure; by default the clip's start.
        end: The last; by default the clip's end.
        min_confidence: Faces and points with a lower confidence are doubtful.
        min_steps: With fewer measured steps, a value is missing.

    Returns:
        A row for each individual. `D_<region>`, `E_<region>` and `noise_floor` are in percent of
        IOD per 1/25 s. `steps`, `coverage` and `reason` describe D's mask; `coverage_<region>`
        and `reason_<region>` describe E's.

    Examples:
        >>> from mien.simulate.portraits import example_tracks
        >>> dynamics(example_tracks())[["E_left_ear", "E_right_ear"]].round(1).values.tolist()
        [[0.4, 0.0]]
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
    time = tracks["time"].values
    expressions = (measure_expression(series, min_confidence) for series in face_series(tracks))
    speeds = [_at_times(expression, time).speed for expression in expressions]
    regions = list(scheme_of(tracks).regions)
    speed = signal(np.dstack(speeds), "region", regions, units="percent of IOD per 1/25 s")
    return speed.assign_coords(time=tracks["time"], individual=tracks["individual"])


def _by_frame_and_region(movement: Movement, kind: str) -> Array:
    names = [f"{kind}_{region}" for region in movement.series.scheme.regions]
    return np.transpose([movement.at_frames(name) for name in names])


def summarise_movement(movement: Movement, *, min_steps: int = MIN_STEPS) -> dict[str, Any]:
    """The columns of `dynamics`, less `file`."""
    series, steps, needed = movement.series, len(movement.time), max(min_steps, 1)
    start, end = series.time[[0, -1]] if len(series.time) else (np.nan, np.nan)
    reason, measured = _why_missing(series, steps, needed), movement.reasons == Why.MEASURED
    regions = {name: column for column, name in enumerate(series.scheme.regions)}
    why = {name: _why_unmeasured(movement, column, needed) for name, column in regions.items()}
    speeds = mean_present(movement.expression.speed.astype(float))
    coverage = measured.sum(0) / max((series.time > (series.whole or series).time[0]).sum(), 1)
    return {
        "individual": series.individual,
        "start": start,
        "end": end,
        "rate": movement.rate,
        "steps": steps,
        "coverage": min(1.0, steps / max(movement.possible_steps, 1)),
        "reason": reason,
        "noise_floor": np.nan
        if why["face"]
        else float(movement.expression.floor[measured[:, 0]].mean()),
        **{
            f"D_{name}": np.nan if reason else float(mean_present(movement.steps[f"D_{name}"]))
            for name in regions
        },
        **{f"E_{name}": np.nan if why[name] else float(speeds[i]) for name, i in regions.items()},
        "alignment": "similarity" if series.scheme.shape is None else "3-D",
        **{f"coverage_{name}": float(coverage[i]) for name, i in regions.items()},
        **{f"reason_{name}": why[name] for name in regions},
    }


def _why_missing(series: FaceSeries, steps: int, needed: int) -> str:
    if steps >= needed:
        return ""
    if not len(series.time):
        return "no frames between start and end"
    if np.isnan(series.confidence).all():
        return "no face found"
    if len(series.time) == 1:
        return "a single frame has no movement"
    if series.side_on().sum() > max(needed, np.isfinite(series.confidence).sum() / 2):
        return "in full profile, where the eyes coincide"
    return f"fewer than {needed} usable steps"


def _why_unmeasured(movement: Movement, region: int, needed: int) -> str:
    reasons = movement.reasons[:, region]
    lost = reasons[reasons >= Why.OUTSIDE_THE_PICTURE]  # though the face was there
    steps = int((reasons == Why.MEASURED).sum())
    if steps + len(lost) < needed:
        return _why_missing(movement.series, steps, needed)
    enough = steps >= max(needed, LEAST_SHARE_SEEN * (steps + len(lost)))
    return "" if enough else REASONS[commonest(lost)]
