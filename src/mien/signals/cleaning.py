"""Rescale, filter, fill and resample signals."""

import warnings

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mien.core.errors import InputError, UsageError
from mien.core.tracks import logged
from mien.measure.series import true_runs
from mien.signals.channels import (
    INSTANT,
    Array,
    Channels,
    check_choice,
    check_positive,
    mean_and_sd,
    medians,
    ticks,
)

Reference = str | float | tuple[float, float] | xr.DataArray


def baseline(
    signal: xr.DataArray, reference: Reference = "median", *, scale: str = "difference"
) -> xr.DataArray:
    """Each channel's change from a reference level.

    Args:
        signal: Any signal, such as (time, unit, individual).
        reference: The channel's own "median", "mean" or "first" value; its median between
            (start, end) seconds; a number; or values by label. A whole signal, such as that of a
            clip of the resting face, stands for its median.
        scale: "difference", "percent" of the reference, or "db", 10 log10(value / reference).

    Returns:
        A signal of the same shape; NaN where the scale is undefined.

    Examples:
        >>> import mien, xarray as xr
        >>> signal = xr.DataArray([2.0, 3, 4], {"time": [0, 1, 2]})
        >>> mien.signals.baseline(signal, "first", scale="percent").values.tolist()
        [0.0, 50.0, 100.0]
    """
    check_choice("scale", scale, ("difference", "percent", "db"))
    channels = Channels(signal)
    level = _level(channels, reference).astype(channels.values.dtype)
    named = "given" if isinstance(reference, xr.DataArray) else reference
    if scale == "difference":
        return channels.wrap(channels.values - level, "baseline", reference=named, scale=scale)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = channels.values / level
        change = 10 * np.log10(ratio) if scale == "db" else 100 * (ratio - 1) * np.sign(level)
    change[np.isinf(change)] = np.nan
    return channels.wrap(change, "baseline", units=scale, reference=named, scale=scale)


def _level(channels: Channels, reference: Reference) -> Array:
    values = channels.values
    if isinstance(reference, xr.DataArray):
        if "time" in reference.dims:
            resting = Channels(reference)
            reference = resting.reshaped(medians(resting.values), {})
        return channels.levels(reference)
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


def zscore(signal: xr.DataArray) -> xr.DataArray:
    """Each channel in standard deviations from its own mean.

    Args:
        signal: Any signal, such as (time, unit, individual).

    Returns:
        A signal of the same shape. A constant channel is 0.

    Examples:
        >>> import mien, xarray as xr
        >>> signal = xr.DataArray([10.0, 20, 30], {"time": [0, 1, 2]})
        >>> mien.signals.zscore(signal).values.tolist()
        [-1.0, 0.0, 1.0]
    """
    channels = Channels(signal)
    return channels.wrap(_standard(channels.values), "zscore", units="SD")


def reject_outliers(
    signal: xr.DataArray, threshold: float = 3, *, by: xr.DataArray | None = None
) -> xr.DataArray:
    """Blank values that lie far from their channel's mean.

    Args:
        signal: Any signal, such as (time, unit, individual).
        threshold: In standard deviations.
        by: Another signal of the same frames and individuals. Whole frames are then blanked, where
            that one has an outlier. Rare actions are outliers, so judge action units by the "box".

    Returns:
        A signal of the same shape, whose log counts what was rejected.

    Examples:
        >>> import mien, xarray as xr
        >>> signal = xr.DataArray([1.0, 2, 1, 50, 2], {"time": [0, 1, 2, 3, 4]})
        >>> mien.signals.reject_outliers(signal, 1.5).values.tolist()
        [1.0, 2.0, 1.0, nan, 2.0]
    """
    check_positive(threshold=threshold)
    channels = Channels(signal)
    judge = channels if by is None else _matching(channels, by)
    outlying = np.abs(_standard(judge.values)) > threshold
    result = channels.values.reshape(len(judge.individuals), -1, len(judge.time)).copy()
    outlying = outlying.reshape(len(result), -1, len(judge.time))
    outlying = outlying if by is None else outlying.max(axis=1, keepdims=True)
    np.copyto(result, np.nan, where=outlying)
    rejected = int(np.count_nonzero(outlying))
    return channels.wrap(result, "reject_outliers", threshold=threshold, rejected=rejected)


def _matching(channels: Channels, signal: xr.DataArray) -> Channels:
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
    """Subtract the best straight line over time from each unbroken run.

    Args:
        signal: Any signal, such as (time, unit, individual).

    Returns:
        A signal of the same shape and units.

    Examples:
        >>> import mien, xarray as xr
        >>> signal = xr.DataArray([0.0, 4, 2], {"time": [0, 1, 2]})
        >>> mien.signals.detrend(signal).values.tolist()
        [-1.0, 2.0, -1.0]
    """
    channels = Channels(signal)
    result = channels.values.copy()
    for rows, run in channels.each_run():
        time = (channels.time[run] - channels.time[run].mean()).astype(result.dtype)
        result[rows, run] -= result[rows, run].mean(axis=1, keepdims=True)
        result[rows, run] -= np.outer(result[rows, run] @ time / (time @ time or 1), time)
    return channels.wrap(result, "detrend")


def bandpass(
    signal: xr.DataArray, low: float | None = None, high: float | None = None, *, order: int = 5
) -> xr.DataArray:
    """Keep a band of frequencies, with a Butterworth filter.

    It runs forward and back over each unbroken run, so nothing is delayed.

    Args:
        signal: Any signal, such as (time, unit, individual).
        low: The lowest frequency kept, in Hz; None for a low-pass filter.
        high: The highest, under half the frame rate; None for a high-pass filter.
        order: Of the filter in each direction; a higher one cuts more sharply.

    Returns:
        A signal of the same shape and units.

    Examples:
        >>> import mien, numpy as np, xarray as xr
        >>> time = np.arange(500) / 25
        >>> signal = xr.DataArray(5 + np.sin(2 * np.pi * 8 * time), {"time": time})
        >>> round(mien.signals.bandpass(signal, high=2).sel(time=10.04).item(), 3)
        5.0
    """
    from scipy.signal import butter, sosfiltfilt

    channels = Channels(signal)
    edges = [edge for edge in (low, high) if edge is not None]
    if not edges or not all(np.diff([0, *edges, channels.rate / 2]) > 0):
        raise UsageError(
            f"give low, high or both: 0 < low < high < {channels.rate / 2:g} Hz (half the rate)"
        )
    check_positive(order=order)
    kind = "lowpass" if low is None else "highpass" if high is None else "bandpass"
    sections = butter(order, np.squeeze(edges), kind, fs=channels.rate, output="sos")
    result = channels.values.copy()
    for rows, run in channels.each_run():
        values, back = channels.evenly(rows, run)
        pad = min(3 * (order * len(edges) + 1), values.shape[1] - 1)
        result[rows, run] = back(sosfiltfilt(sections, values, padlen=pad))
    return channels.wrap(result, "bandpass", low=low, high=high, order=order)


def remove_confounds(signal: xr.DataArray, confounds: xr.DataArray) -> xr.DataArray:
    """What is left of each channel after a linear fit on other signals.

    Args:
        signal: Any signal, such as (time, unit, individual).
        confounds: A signal of the same frames and individuals, such as "head_pose". Each
            individual has its own fit.

    Returns:
        A signal of the same shape, in which each channel keeps its mean. Frames that lack a
        confound are NaN, with a warning.

    Examples:
        >>> import mien, xarray as xr
        >>> signal = xr.DataArray([3.0, 7, 3, 7], {"time": [0, 1, 2, 3]})
        >>> yaw = signal.copy(data=[-20.0, 20, -20, 20])
        >>> mien.signals.remove_confounds(signal, yaw).round(6).values.tolist()
        [5.0, 5.0, 5.0, 5.0]
    """
    channels = Channels(signal)
    other = _matching(channels, confounds)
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
    return channels.wrap(result, "remove_confounds", confounds=other.labels)


def fill_gaps(signal: xr.DataArray, longest: float = 0.2) -> xr.DataArray:
    """Draw a straight line across each short gap that holds no cut.

    This is the one function that joins a lost track to its continuation.

    Args:
        signal: Any signal, such as (time, unit, individual).
        longest: The longest gap to fill, in seconds.

    Returns:
        A signal of the same shape, whose coordinate `filled` marks frames with invented values.

    Examples:
        >>> import mien, xarray as xr
        >>> signal = xr.DataArray([1, float("nan"), 3], {"time": [0, 0.04, 0.08]})
        >>> mien.signals.fill_gaps(signal).values.tolist()
        [1.0, 2.0, 3.0]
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
    coords = {"segment": channels.by_frame(breaks.cumsum(1)), "filled": channels.by_frame(filled)}
    return channels.wrap(result, "fill_gaps", longest=longest).assign_coords(coords)


def resample(signal: xr.DataArray, rate: float) -> xr.DataArray:
    """The signal at another rate.

    At half its own rate or less, each sample is the mean of its stretch of time, and is missing
    unless one unbroken run covers most of that. Faster samples are interpolated within runs.

    Args:
        signal: Any signal, such as (time, unit, individual).
        rate: Samples a second.

    Returns:
        A signal with new times; a mean stands at the middle of its stretch.

    Examples:
        >>> import mien, xarray as xr
        >>> signal = xr.DataArray([1.0, 3, 5, 7], {"time": [0, 1, 2, 3]})
        >>> mien.signals.resample(signal, 0.5).to_series().to_dict()
        {0.5: 2.0, 2.5: 6.0}
    """
    check_positive(rate=rate)
    channels = Channels(signal)
    time = ticks(channels.time[0], channels.time[-1], rate)
    if channels.rate / rate > 1.99:
        values, middle = _bin_means(channels, time)
        time = time + (1 / rate - 1 / channels.rate) / 2
    else:
        values, middle = channels.at(time), np.searchsorted(channels.time, time + INSTANT) - 1
    result = logged(channels.reshaped(values, {"time": time}), "resample", rate=rate)
    return result.assign_coords(segment=channels.by_frame(channels.segments[:, middle]))


def _bin_means(channels: Channels, edges: Array) -> tuple[Array, NDArray[np.intp]]:
    """Each bin's mean, and its middle frame."""
    # Stored times are often rounded to the millisecond.
    frames = len(channels.time)
    starts = np.searchsorted(channels.time, edges - 0.05 / channels.rate)
    sizes = np.diff(starts, append=frames)
    means = np.empty((len(channels.values), len(starts)), channels.values.dtype)
    for rows, number in channels.run_numbers():
        begins = np.diff(number, prepend=-2) != 0
        begins[starts] = True
        pieces = np.flatnonzero(begins)
        lengths = np.diff(pieces, append=frames)
        bins = np.searchsorted(starts, pieces, side="right") - 1
        (most,) = np.nonzero((number[pieces] >= 0) & (2 * lengths > sizes[bins]))
        piece, count = np.zeros(len(starts), np.intp), np.full(len(starts), np.nan, means.dtype)
        piece[bins[most]], count[bins[most]] = most, lengths[most]
        sums = _sums(channels.values[rows], pieces)
        means[rows] = sums.take(piece, axis=1, mode="clip") / count
    return means, np.minimum(starts + sizes // 2, frames - 1)


def _sums(values: Array, starts: NDArray[np.intp]) -> Array:
    """Of each row, from each start to the next."""
    sizes = np.diff(starts)
    if not len(sizes) or (sizes != sizes[0]).any():
        return np.add.reduceat(values, starts, axis=1)
    # Stretches of one size are the usual case, and a product is four times as fast.
    blocks = values[:, : starts[-1]].reshape(len(values), -1, sizes[0])
    return np.c_[blocks @ np.ones(sizes[0], values.dtype), values[:, starts[-1] :].sum(axis=1)]
