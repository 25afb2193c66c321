"""Rescale, filter, fill and resample signals."""

import warnings

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mien.core.errors import InputError, UsageError
from mien.measure.series import true_runs
from mien.signals.channels import (
    INSTANT,
    Array,
    Channels,
    check_choice,
    check_positive,
    mean_and_sd,
    medians,
    run_numbers,
    ticks,
)

Reference = str | float | tuple[float, float] | xr.DataArray


def baseline(
    signal: xr.DataArray, reference: Reference = "median", *, scale: str = "difference"
) -> xr.DataArray:
    """The change from a reference level, as a "difference", in "percent" of it, or in "db".

    The reference is the channel's own "median", "mean" or "first" value, its median between
    (start, end) seconds, a number, or given values. A whole signal, such as that of a clip of the
    resting face, stands for its median.
    """
    check_choice("scale", scale, ("difference", "percent", "db"))
    channels = Channels(signal)
    level = _level(channels, reference).astype(channels.values.dtype)
    named = "given" if isinstance(reference, xr.DataArray) else reference
    step = {"operation": "baseline", "reference": named, "scale": scale}
    if scale == "difference":
        return channels.wrap(channels.values - level, step)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = channels.values / level
        change = 10 * np.log10(ratio) if scale == "db" else 100 * (ratio - 1) * np.sign(level)
    return channels.wrap(np.where(np.isfinite(change), change, np.nan), step, units=scale)


def _level(channels: Channels, reference: Reference) -> Array:
    values = channels.values
    if isinstance(reference, xr.DataArray):
        return _given_level(channels, reference)
    if isinstance(reference, tuple | list):
        start, end = reference
        inside = values[:, (channels.time >= start - INSTANT) & (channels.time <= end + INSTANT)]
        if not np.isfinite(inside).any():
            raise InputError(f"the signal has no values between {start:g} and {end:g} s")
        return medians(inside)
    if not isinstance(reference, str):
        return np.full((len(values), 1), float(reference))
    check_choice("reference", reference, ("median", "mean", "first"))
    if reference == "first":
        return np.take_along_axis(values, np.isfinite(values).argmax(1, keepdims=True), 1)
    return medians(values) if reference == "median" else mean_and_sd(values)[0]


def _given_level(channels: Channels, reference: xr.DataArray) -> Array:
    if "time" in reference.dims:
        resting = Channels(reference)
        reference = resting.reshaped(medians(resting.values)[:, 0], {}, {})
    frame = channels.signal.isel(time=0, drop=True)
    try:
        level = reference.sel({dim: frame[dim].values for dim in reference.dims})
    except KeyError as error:
        raise UsageError(f"the reference does not match the signal's labels: {error}") from error
    return level.broadcast_like(frame).transpose(*channels.dims).values.reshape(-1, 1)


def zscore(signal: xr.DataArray) -> xr.DataArray:
    """Each channel in standard deviations from its mean; a constant one is 0."""
    channels = Channels(signal)
    return channels.wrap(_standard(channels.values), {"operation": "zscore"}, units="SD")


def reject_outliers(
    signal: xr.DataArray, threshold: float = 3, *, by: xr.DataArray | None = None
) -> xr.DataArray:
    """Blank values more than `threshold` standard deviations from their channel's mean.

    With `by`, such as the face's box, blank the frames in which that signal has an outlier.
    """
    check_positive(threshold=threshold)
    channels = Channels(signal)
    judge = channels if by is None else matching(channels, by)
    outlying, result = np.abs(_standard(judge.values)) > threshold, channels.values.copy()
    if by is None:
        result[outlying] = np.nan
    else:
        outlying = outlying.reshape(len(judge.individuals), -1, len(judge.time)).max(axis=1)
        individuals, frames = np.nonzero(outlying)
        result.reshape(len(outlying), -1, len(judge.time))[individuals, :, frames] = np.nan
    rejected = int(np.count_nonzero(outlying))
    step = {"operation": "reject_outliers", "threshold": threshold, "rejected": rejected}
    return channels.wrap(result, step)


def matching(channels: Channels, signal: xr.DataArray) -> Channels:
    """A second signal, which must be of the same frames and individuals."""
    other = Channels(signal)
    if not np.array_equal(other.time, channels.time) or other.individuals != channels.individuals:
        raise UsageError("the two signals must have the same times and individuals")
    return other


def _standard(values: Array) -> Array:
    mean, sd = mean_and_sd(values)
    scores = values - mean
    scores /= np.where(sd > 0, sd, 1)
    return scores


def detrend(signal: xr.DataArray) -> xr.DataArray:
    """Subtract the best straight line from each unbroken run."""
    channels = Channels(signal)
    result = channels.values.copy()
    for rows, runs in channels.runs():
        for run in runs:
            time = (channels.time[run] - channels.time[run].mean()).astype(result.dtype)
            values = result[rows, run]
            values -= values.mean(axis=1, keepdims=True)
            if len(time) > 1:
                values -= np.outer(values @ time / (time @ time), time)
            result[rows, run] = values
    return channels.wrap(result, {"operation": "detrend"})


def bandpass(
    signal: xr.DataArray, low: float | None = None, high: float | None = None, *, order: int = 5
) -> xr.DataArray:
    """Keep frequencies from `low` to `high` Hz; leave one out for a low- or high-pass filter.

    A Butterworth filter runs forward and back over each unbroken run, so nothing is delayed.
    """
    from scipy.signal import butter, sosfilt, sosfilt_zi

    channels = Channels(signal)
    edges = [edge for edge in (low, high) if edge is not None]
    if not edges or not all(np.diff([0, *edges, channels.rate / 2]) > 0):
        raise UsageError(
            f"give low, high or both: 0 < low < high < {channels.rate / 2:g} Hz (half the rate)"
        )
    check_positive(order=order)
    kind = "lowpass" if low is None else "highpass" if high is None else "bandpass"
    sections = butter(order, np.squeeze(edges), kind, fs=channels.rate, output="sos")
    # As scipy's sosfiltfilt, which would solve for this again in every run.
    at_rest = sosfilt_zi(sections)[:, None]
    result = channels.values.copy()
    for rows, runs in channels.runs():
        for run in runs:
            time = channels.time[run]
            even = even_times(time, channels.rate)
            values = interpolated(result[rows, run], time, even)
            pad = min(3 * (order * len(edges) + 1), len(even) - 1)
            start = 2 * values[:, :1] - values[:, pad:0:-1]
            end = 2 * values[:, -1:] - values[:, -2 : -pad - 2 : -1]
            values = np.hstack([start, values, end])
            for _ in range(2):
                values = sosfilt(sections, values, zi=at_rest * values[:, :1])[0][:, ::-1]
            result[rows, run] = interpolated(values[:, pad : pad + len(even)], even, time)
    return channels.wrap(
        result, {"operation": "bandpass", "low": low, "high": high, "order": order}
    )


def even_times(time: Array, rate: float) -> Array:
    """Evenly spaced times over a run; the same array if its frames are evenly spaced already."""
    if len(time) < 2 or np.abs(np.diff(time) * rate - 1).max() < 0.05:
        return time
    return time[0] + np.arange(int(np.ceil((time[-1] - time[0]) * rate - 1e-6)) + 1) / rate


def interpolated(values: Array, time: Array, wanted: Array) -> Array:
    """(channel, time) values at the wanted times."""
    return values if wanted is time else np.array([np.interp(wanted, time, row) for row in values])


def remove_confounds(signal: xr.DataArray, confounds: xr.DataArray) -> xr.DataArray:
    """What is left of each channel after a linear fit on the confounds, such as head pose.

    Each individual has its own fit, and each channel keeps its mean.
    """
    channels = Channels(signal)
    other = matching(channels, confounds)
    causes = other.values.reshape(len(other.individuals), -1, len(other.time))
    result, lost = np.full_like(channels.values, np.nan), 0
    for rows, present, individual in channels.groups():
        usable = present & np.isfinite(causes[individual]).all(axis=0)
        lost = max(lost, int(present.sum() - usable.sum()))
        if not usable.any():
            continue
        if usable.sum() <= causes.shape[1] + 1:
            raise InputError(f"{usable.sum()} frames are too few for {causes.shape[1]} confounds")
        design = np.where(usable, causes[individual], 0).astype(float)
        design = np.where(usable, design - design.sum(1, keepdims=True) / usable.sum(), 0)
        values = channels.values[rows]
        known = values if usable.all() else np.where(usable, values, 0)
        # Scaled, so that a confound in small units is not taken for rounding error.
        design /= np.linalg.norm(design, axis=1, keepdims=True).clip(min=1e-30)
        solver = np.linalg.pinv(design @ design.T, 1e-10, hermitian=True) @ design
        slopes = known @ solver.T.astype(values.dtype)
        result[rows] = values - slopes @ np.where(usable, design, np.nan).astype(values.dtype)
    if lost:
        warnings.warn(f"up to {lost} frames lack a confound, and are now missing", stacklevel=2)
    return channels.wrap(result, {"operation": "remove_confounds", "confounds": other.labels})


def fill_gaps(signal: xr.DataArray, longest: float = 0.2) -> xr.DataArray:
    """Draw a straight line across each gap of at most `longest` seconds.

    This is the one function that joins a lost track to its continuation. The coordinate `filled`
    marks the frames that have invented values.
    """
    check_positive(longest=longest)
    channels = Channels(signal)
    time, result = channels.time, channels.values.copy()
    breaks = np.diff(channels.segments, axis=1, prepend=channels.segments[:, :1]) != 0
    filled = np.zeros_like(breaks)
    for rows, present, individual in channels.groups():
        gaps = true_runs(~present)
        start, stop = gaps[(gaps[:, 0] > 0) & (gaps[:, 1] < len(time))].T
        # Losing a face and finding it again are two breaks; a third is a cut.
        count = np.cumsum(breaks[individual])
        short = time[stop] - time[start - 1] - 1 / channels.rate <= longest + INSTANT
        chosen = short & (count[stop] - count[start - 1] <= 2)
        start, stop = start[chosen], stop[chosen]
        left, right = np.repeat([start - 1, stop], stop - start, axis=1)
        frames = left + 1 + np.arange(len(left)) - np.searchsorted(left, left)
        share = (time[frames] - time[left]) / (time[right] - time[left])
        values = result[rows]
        values[:, frames] = values[:, left] + share * (values[:, right] - values[:, left])
        result[rows], filled[individual, frames] = values, True
    breaks &= ~(filled | np.roll(filled, 1, axis=1))
    done = channels.wrap(result, {"operation": "fill_gaps", "longest": longest})
    return done.assign_coords(
        segment=_by_frame(channels, np.cumsum(breaks, axis=1)), filled=_by_frame(channels, filled)
    )


def resample(signal: xr.DataArray, rate: float) -> xr.DataArray:
    """The signal at `rate` Hz.

    At half its own rate or less, each sample is the mean of its stretch of time, and is missing
    unless one unbroken run covers most of that. Faster samples are interpolated within runs.
    """
    check_positive(rate=rate)
    channels = Channels(signal)
    time = ticks(channels.time[0], channels.time[-1], rate)
    if channels.rate / rate > 1.99:
        values, middle = _bin_means(channels, time)
        time = time + (1 / rate - 1 / channels.rate) / 2
    else:
        values, middle = channels.at(time), np.searchsorted(channels.time, time + INSTANT) - 1
    result = channels.reshaped(values, {"time": time}, {"operation": "resample", "rate": rate})
    return result.assign_coords(segment=_by_frame(channels, channels.segments[:, middle]))


def _bin_means(channels: Channels, edges: Array) -> tuple[Array, NDArray[np.intp]]:
    """Each bin's mean, and its middle frame."""
    # Stored times are often rounded to the millisecond.
    frames = len(channels.time)
    starts = np.searchsorted(channels.time, edges - 0.05 / channels.rate)
    sizes = np.diff(starts, append=frames)
    means = np.full((len(channels.values), len(starts)), np.nan, channels.values.dtype)
    for rows, runs in channels.runs():
        number = run_numbers(runs, frames)
        begins = np.diff(number, prepend=-2) != 0
        begins[starts] = True
        pieces = np.flatnonzero(begins)
        lengths = np.diff(pieces, append=frames)
        bins = np.searchsorted(starts, pieces, side="right") - 1
        most = (number[pieces] >= 0) & (2 * lengths > sizes[bins])
        sums = np.add.reduceat(channels.values[rows], pieces, axis=1)
        block = means[rows]
        block[:, bins[most]] = sums[:, most] / lengths[most].astype(sums.dtype)
        means[rows] = block
    return means, np.minimum(starts + sizes // 2, frames - 1)


def _by_frame(channels: Channels, values: NDArray[np.generic]) -> xr.Variable:
    """(individual, time) values as a coordinate."""
    if "individual" in channels.dims:
        return xr.Variable(("time", "individual"), values.T)
    return xr.Variable("time", values[0])
