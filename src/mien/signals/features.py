"""Wavelets, temporal features, and a signal's channels taken together."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from scipy import fft
from scipy.special import ndtr

from mien.core.errors import InputError, UsageError
from mien.signals.channels import Array, Channels, Rows, check_choice, check_positive
from mien.signals.cleaning import even_times, interpolated

BANK = tuple(np.geomspace(0.06, 0.66, 8).round(4))  # Hz; the same as Py-Feat's
AREA_EDGES = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)
_OUTPUTS: dict[str, Callable[[Any], Any]] = {
    "power": lambda wave: np.square(np.abs(wave)),
    "magnitude": np.abs,
    "phase": np.angle,
    "filtered": np.real,
    "complex": np.asarray,
}


def wavelet(
    signal: xr.DataArray, frequencies: ArrayLike = BANK, *, cycles: float = 3, output: str = "power"
) -> xr.DataArray:
    """The signal through a Morlet wavelet at each frequency (Hz), along a dimension `frequency`.

    `output` is "power", "magnitude", "phase" (radians), "filtered" or "complex". A sine of
    amplitude A has magnitude A at its own frequency. A run shorter than one period is NaN.
    """
    check_choice("output", output, _OUTPUTS)
    channels = Channels(signal)
    bank = _checked_bank(channels, frequencies, cycles)
    kind = np.result_type(channels.values, np.complex64 if output == "complex" else np.float32)
    result = np.full((len(channels.values), len(bank), len(channels.time)), np.nan, kind)
    for rows, run, band, wave in _waves(channels, bank, cycles):
        result[rows, band, run] = _OUTPUTS[output](wave)
    step = {"operation": "wavelet", "cycles": cycles, "output": output}
    units = {"power": f"({signal.attrs.get('units', 'units')}) squared", "phase": "radians"}
    axes = {"frequency": bank, "time": channels.time}
    return channels.reshaped(result, axes, step, units.get(output)).transpose("time", ...)


def temporal_features(
    signal: xr.DataArray,
    frequencies: ArrayLike = BANK,
    *,
    cycles: float = 3,
    edges: ArrayLike = AREA_EDGES,
) -> pd.DataFrame:
    """The bag of temporal features: how often each channel swings up and down, by speed and size.

    At each frequency, a swing runs from one zero crossing of the filtered signal to the next. Its
    size is the area under its square, and `edges` divide the sizes into classes. There is a row for
    each individual, with swings a minute in columns such as `up2_0.66Hz_AU12`.
    """
    channels = Channels(signal)
    bank, limits = _checked_bank(channels, frequencies, cycles), np.sort(np.asarray(edges, float))
    classes, numbers = len(limits) + 1, np.arange(len(channels.values))
    counts = np.zeros((len(numbers), len(bank), 2 * classes))
    minutes = np.zeros((len(numbers), len(bank), 1))
    for rows, run, band, wave in _waves(channels, bank, cycles):
        row, down, area = _swings(np.ascontiguousarray(wave.real), channels.time[run])
        cells = (2 * row + down) * classes + np.searchsorted(limits, area, side="right")
        counts[rows, band] += np.bincount(cells, minlength=2 * classes * len(wave)).reshape(
            len(wave), -1
        )
        minutes[rows, band] += np.ptp(channels.time[run]) / 60
    names = [
        f"{way}{size}_{frequency:.3g}Hz_{label}"
        for label in channels.labels
        for frequency in bank
        for way in ("up", "down")
        for size in range(classes)
    ]
    rates = counts / np.where(minutes > 0, minutes, np.nan)
    head = {"file": signal.attrs.get("source_file", ""), "individual": channels.individuals}
    body = pd.DataFrame(rates.reshape(-1, len(names)), columns=names)
    return pd.concat([pd.DataFrame(head), body], axis=1)


def _swings(values: Array, time: Array) -> tuple[NDArray[np.intp], NDArray[np.bool_], Array]:
    """The row, direction and area of each swing that is seen to begin and to end."""
    down = values < 0
    begins = np.ones_like(down)
    np.not_equal(down[:, 1:], down[:, :-1], out=begins[:, 1:])
    starts = np.flatnonzero(begins)
    areas = np.add.reduceat(
        (np.square(values) * np.gradient(time).astype(values.dtype)).ravel(), starts
    )
    row, frame = np.divmod(starts, len(time))
    whole = (frame > 0) & (np.roll(frame, -1) > 0)
    return row[whole], down.ravel()[starts[whole]], areas[whole]


def _checked_bank(channels: Channels, frequencies: ArrayLike, cycles: float) -> Array:
    check_positive(cycles=cycles)
    bank = np.atleast_1d(np.asarray(frequencies, dtype=float))
    if not len(bank) or not ((bank > 0) & (bank < channels.rate / 2)).all():
        raise UsageError(
            f"frequencies must lie between 0 and {channels.rate / 2:g} Hz (half the rate)"
        )
    return bank


def _waves(
    channels: Channels, bank: Array, cycles: float
) -> Iterator[tuple[Rows, slice, int, NDArray[Any]]]:
    """Complex (channel, time) coefficients for each run, and each frequency that fits in it."""
    left_out = 0.0
    for rows, runs in channels.runs():
        for run in runs:
            time = channels.time[run]
            fits = bank * (time[-1] - time[0]) >= 1
            left_out = max(left_out, bank[~fits].max(initial=0))
            if fits.any():
                even = even_times(time, channels.rate)
                values = interpolated(channels.values[rows, run], time, even)
                waves = _morlet(values, channels.rate, bank[fits], cycles)
                for band, wave in zip(np.flatnonzero(fits).tolist(), waves, strict=True):
                    yield rows, run, band, interpolated(wave, even, time)
    if left_out:
        message = f"some runs are shorter than a period of {left_out:.3g} Hz"
        warnings.warn(f"{message}, and have no values at or below that frequency", stacklevel=3)


def _morlet(values: Array, rate: float, bank: Array, cycles: float) -> Iterator[NDArray[Any]]:
    length = values.shape[1]
    widths = cycles / (2 * np.pi * bank) * rate  # the envelopes' SD, in frames
    size = fft.next_fast_len(length + 2 * int(5 * widths.max() + 1))
    # The ends are held level: a drop to zero would read as power at every frequency.
    before = (size - length) // 2
    padded = np.pad(values - values[:, :1], [(0, 0), (before, size - length - before)], "edge")
    spectrum, own = fft.fft(padded), slice(before, before + length)
    hertz, middles = fft.fftfreq(size, 1 / rate), np.arange(length) + 0.5
    for frequency, width in zip(bank, widths, strict=True):
        offset = hertz * cycles / frequency
        # The second term makes the wavelet blind to a constant level.
        response = np.exp(-0.5 * (offset - cycles) ** 2) - np.exp(-0.5 * (offset**2 + cycles**2))
        wave = fft.ifft(spectrum * response.astype(values.dtype), overwrite_x=True)[:, own]
        # Near a run's ends only part of the envelope sees data, which would read as less power.
        inside = ndtr(middles / width)
        wave *= (2 / (inside + inside[::-1] - 1)).astype(values.dtype)
        yield wave


MAX_DISTANCES = 200_000_000
_METHODS = {"pca": "PCA", "ica": "FastICA", "nmf": "NMF", "fa": "FactorAnalysis"}


@dataclass(frozen=True)
class Decomposition:
    """`scores` is a signal by `component`; `loadings` has a row for each component."""

    scores: xr.DataArray
    loadings: pd.DataFrame
    explained: pd.Series | None  # each component's share of the variance; PCA only


def decompose(
    signal: xr.DataArray, components: int = 2, *, method: str = "pca", seed: int = 0
) -> Decomposition:
    """Reduce the channels to a few, by "pca", "ica", "nmf" or "fa" (factor analysis).

    One model is fitted to all individuals' frames. A frame that lacks a channel has no scores.
    """
    from sklearn import decomposition

    check_choice("method", method, _METHODS)
    channels = Channels(signal)
    frames, labels = _frames(channels)
    rows = frames.reshape(-1, len(labels))
    whole = np.isfinite(rows).all(axis=1)
    if not 1 <= components <= min(len(labels), whole.sum() - 1):
        raise InputError(
            f"{components} components cannot come from {len(labels)} channels and "
            f"{whole.sum()} complete frames"
        )
    known = (rows if whole.all() else rows[whole]).astype(float)
    if method == "nmf" and (known < 0).any():
        raise InputError("nmf needs a signal that is never negative")
    model = getattr(decomposition, _METHODS[method])(components, random_state=seed)
    values = np.full((len(rows), components), np.nan)
    values[whole] = model.fit_transform(known)
    names = pd.Index([f"{method}{number + 1}" for number in range(components)], name="component")
    step = {"operation": "decompose", "method": method}
    return Decomposition(
        _by_time(channels, values.reshape(len(frames), -1, components), names, step),
        pd.DataFrame(model.components_, names, labels),
        pd.Series(model.explained_variance_ratio_, names) if method == "pca" else None,
    )


def distances(
    signal: xr.DataArray, to: xr.DataArray | None = None, *, metric: str = "euclidean"
) -> xr.DataArray:
    """How far each frame is from each other frame (`other_time`), over all its channels.

    With `to`, such as `signal.median("time")`, the distance to that one expression. `metric` is any
    of `scipy.spatial.distance.cdist`'s.
    """
    from scipy.spatial.distance import cdist

    channels = Channels(signal)
    frames, labels = _frames(channels)
    if to is None:
        if len(frames) * len(channels.time) ** 2 > MAX_DISTANCES:
            raise UsageError(
                f"{len(channels.time):,} frames give over {MAX_DISTANCES:,} distances; "
                "resample the signal first, or give `to`"
            )
        others = frames
    else:
        if "time" in to.dims:
            raise UsageError("`to` is one expression, with no time dimension")
        first = signal.isel(time=[0])
        target = Channels(
            first.copy(data=to.reindex_like(first).broadcast_like(first).transpose(*first.dims))
        )
        columns = [channels.labels.index(label) for label in labels]
        others = target.values.reshape(len(frames), 1, -1)[..., columns]
    values = np.array(
        [cdist(own, other, metric) for own, other in zip(frames, others, strict=True)]
    )
    # Some metrics give a number in spite of NaN.
    values[np.isnan(frames.sum(axis=2)[:, :, None] + others.sum(axis=2)[:, None])] = np.nan
    index = pd.Index(channels.time[: others.shape[1]], name="other_time")
    result = _by_time(channels, values, index, {"operation": "distances", "metric": metric})
    return result if to is None else result.isel(other_time=0, drop=True)


def _frames(channels: Channels) -> tuple[Array, list[str]]:
    """(individual, time, channel), and the labels, less channels that never have a value."""
    frames = channels.view.reshape(len(channels.individuals), -1, len(channels.time)).swapaxes(1, 2)
    used = np.isfinite(frames).any(axis=(0, 1))
    if not used.any():
        raise InputError("the signal has no values")
    return frames if used.all() else frames[..., used], np.array(channels.labels)[used].tolist()


def _by_time(
    channels: Channels, values: Array, index: pd.Index, step: dict[str, str]
) -> xr.DataArray:
    """A signal from (individual, time, new dimension) values."""
    kept = {
        name: coordinate.variable
        for name, coordinate in channels.signal.coords.items()
        if set(coordinate.dims) <= {"time", "individual"}
    }
    data, dims = values.transpose(1, 2, 0), ["time", index.name, "individual"]
    if "individual" not in channels.dims:
        data, dims = data[..., 0], dims[:2]
    attrs = channels.attrs(step, "arbitrary")
    return xr.DataArray(
        data, {**kept, index.name: index.to_numpy()}, dims, step["operation"], attrs
    )
