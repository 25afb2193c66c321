"""Wavelets, temporal features, and a signal's channels taken together."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from scipy import fft
from scipy.special import ndtr

from mien.core.errors import InputError, UsageError
from mien.core.tracks import logged
from mien.signals.channels import Array, Channels, Rows, check_choice, check_positive

BANK = tuple(np.geomspace(0.06, 0.66, 8).round(4))  # Hz; the same as Py-Feat's
AREA_EDGES = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)
MAX_DISTANCES = 200_000_000
_METHODS = {"pca": "PCA", "ica": "FastICA", "nmf": "NMF", "fa": "FactorAnalysis"}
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
    """The signal through a Morlet wavelet at each frequency.

    A sine of amplitude A has magnitude A at its own frequency. Values within a period of a run's
    end are less certain, and a run shorter than one period is NaN, with a warning.

    Args:
        signal: Any signal, such as (time, unit, individual).
        frequencies: In Hz, under half the frame rate; by default 8, from 0.06 to 0.66.
        cycles: The wavelet's length. More cycles resolve frequency better, and time worse.
        output: "power", "magnitude", "phase" (radians), "filtered" or "complex".

    Returns:
        (time, frequency, ...) values, followed by the signal's other dimensions.

    Examples:
        >>> import mien, numpy as np, xarray as xr
        >>> time = np.arange(500) / 25
        >>> signal = xr.DataArray(np.sin(2 * np.pi * 2 * time), {"time": time})
        >>> mien.signals.wavelet(signal, [1, 2, 4]).mean("time").idxmax().item()
        2.0
    """
    check_choice("output", output, _OUTPUTS)
    channels = Channels(signal)
    bank = _checked_bank(channels, frequencies, cycles)
    kind = np.result_type(channels.values, np.complex64 if output == "complex" else np.float32)
    result = np.full((len(channels.values), len(bank), len(channels.time)), np.nan, kind)
    for rows, run, band, wave in _waves(channels, bank, cycles):
        result[rows, band, run] = _OUTPUTS[output](wave)
    waves = channels.reshaped(result, {"frequency": bank, "time": channels.time})
    units = {"power": f"({signal.attrs.get('units', 'units')}) squared", "phase": "radians"}
    waves.attrs |= {"units": units[output]} if output in units else {}
    return logged(waves.transpose("time", ...), "wavelet", cycles=cycles, output=output)


def temporal_features(
    signal: xr.DataArray,
    frequencies: ArrayLike = BANK,
    *,
    cycles: float = 3,
    edges: ArrayLike = AREA_EDGES,
) -> pd.DataFrame:
    """The bag of temporal features: how often each channel swings up and down, by speed and size.

    At each frequency, a swing runs from one zero crossing of the filtered signal to the next.

    Args:
        signal: Any signal, such as (time, unit, individual).
        frequencies: In Hz, under half the frame rate; by default 8, from 0.06 to 0.66.
        cycles: The wavelet's length. More cycles resolve frequency better, and time worse.
        edges: The limits between classes of size. A swing's size is the area under its square, in
            squared units times seconds.

    Returns:
        A row for each individual, with swings a minute in columns such as `up2_0.66Hz_AU12`.

    Examples:
        >>> import mien, numpy as np, xarray as xr
        >>> time = np.arange(500) / 25
        >>> signal = xr.DataArray(np.cos(2 * np.pi * time), {"time": time}, name="jaw")
        >>> round(mien.signals.temporal_features(signal, [1], edges=[])["down0_1Hz_jaw"].item())
        60
    """
    channels = Channels(signal)
    bank, limits = _checked_bank(channels, frequencies, cycles), np.sort(np.asarray(edges, float))
    classes = len(limits) + 1
    counts = np.zeros((len(channels.values), len(bank), 2 * classes))
    minutes = np.zeros_like(counts[..., :1])
    for rows, run, band, wave in _waves(channels, bank, cycles):
        row, down, area = _swings(np.ascontiguousarray(wave.real), channels.time[run])
        cells = (2 * row + down) * classes + np.searchsorted(limits, area, side="right")
        tally = np.bincount(cells, minlength=2 * classes * len(wave))
        counts[rows, band] += tally.reshape(len(wave), -1)
        minutes[rows, band] += np.ptp(channels.time[run]) / 60
    parts = product(channels.labels, bank, ("up", "down"), range(classes))
    names = [f"{way}{size}_{hertz:.3g}Hz_{label}" for label, hertz, way, size in parts]
    rates = counts / np.where(minutes > 0, minutes, np.nan)
    return channels.table({}, rates.reshape(-1, len(names)), names)


def _swings(values: Array, time: Array) -> tuple[NDArray[np.intp], NDArray[np.bool_], Array]:
    """The row, direction and area of each swing that is seen to begin and to end."""
    down = values < 0
    begins = np.ones_like(down)
    np.not_equal(down[:, 1:], down[:, :-1], out=begins[:, 1:])
    starts = np.flatnonzero(begins)
    slices = np.square(values) * np.gradient(time).astype(values.dtype)
    areas = np.add.reduceat(slices.ravel(), starts)
    row, frame = np.divmod(starts, len(time))
    whole = (frame > 0) & (np.roll(frame, -1) > 0)
    return row[whole], down.ravel()[starts[whole]], areas[whole]


def _checked_bank(channels: Channels, frequencies: ArrayLike, cycles: float) -> Array:
    check_positive(cycles=cycles)
    bank = np.atleast_1d(np.asarray(frequencies, dtype=float))
    if not len(bank) or not ((bank > 0) & (bank < channels.rate / 2)).all():
        raise UsageError(f"frequencies must be from 0 to {channels.rate / 2:g} Hz (half the rate)")
    return bank


def _waves(
    channels: Channels, bank: Array, cycles: float
) -> Iterator[tuple[Rows, slice, int, NDArray[Any]]]:
    """Complex (channel, time) coefficients for each run, and each frequency that fits in it."""
    left_out = 0.0
    for rows, run in channels.each_run():
        fits = bank * np.ptp(channels.time[run]) >= 1
        left_out = max(left_out, bank[~fits].max(initial=0))
        if fits.any():
            values, back = channels.evenly(rows, run)
            waves = _morlet(values, channels.rate, bank[fits], cycles)
            for band, wave in zip(np.flatnonzero(fits).tolist(), waves, strict=True):
                yield rows, run, band, back(wave)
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


@dataclass(frozen=True)
class Decomposition:
    """`scores` is a signal by `component`; `loadings` has a row for each component."""

    scores: xr.DataArray
    loadings: pd.DataFrame
    explained: pd.Series | None  # each component's share of the variance; PCA only


def decompose(
    signal: xr.DataArray, components: int = 2, *, method: str = "pca", seed: int = 0
) -> Decomposition:
    """Reduce the channels to a few, with one model for all individuals' frames.

    Args:
        signal: A signal of several channels, such as (time, unit, individual).
        components: How many to keep.
        method: "pca", "ica", "nmf" or "fa" (factor analysis).
        seed: For the methods that start at random.

    Returns:
        `.scores`, a (time, component, individual) signal that is NaN where a frame lacks a channel;
        `.loadings`, a (component, channel) table; and for PCA `.explained`, shares of the variance.

    Examples:
        >>> import mien, xarray as xr
        >>> labels = {"time": [0, 1, 2], "unit": ["AU06", "AU12"]}
        >>> signal = xr.DataArray([[0.0, 0], [1, 2], [2, 4]], labels)
        >>> mien.signals.decompose(signal, 1).explained.round(3).tolist()
        [1.0]
    """
    from sklearn import decomposition

    check_choice("method", method, _METHODS)
    channels = Channels(signal)
    frames, labels = _frames(channels)
    rows = frames.reshape(-1, len(labels))
    whole = np.isfinite(rows).all(axis=1)
    if not 1 <= components <= min(len(labels), whole.sum() - 1):
        found = f"{len(labels)} channels and {whole.sum()} complete frames"
        raise InputError(f"{components} components cannot come from {found}")
    known = (rows if whole.all() else rows[whole]).astype(float)
    if method == "nmf" and (known < 0).any():
        raise InputError("nmf needs a signal that is never negative")
    model = getattr(decomposition, _METHODS[method])(components, random_state=seed)
    values = np.full((len(rows), components), np.nan)
    values[whole] = model.fit_transform(known)
    names = pd.Index([f"{method}{number + 1}" for number in range(components)], name="component")
    scores = _joint(channels, values, {"component": names.to_numpy()}, "decompose", method=method)
    explained = pd.Series(model.explained_variance_ratio_, names) if method == "pca" else None
    return Decomposition(scores, pd.DataFrame(model.components_, names, labels), explained)


def distances(
    signal: xr.DataArray, to: xr.DataArray | None = None, *, metric: str = "euclidean"
) -> xr.DataArray:
    """How far each frame is from each other frame, over all its channels.

    Args:
        signal: A signal of several channels; without `to`, of at most about 14,000 frames.
        to: One expression to measure from instead, such as `signal.median("time")`.
        metric: Any of `scipy.spatial.distance.cdist`'s.

    Returns:
        (time, other_time, individual) distances, or with `to` (time, individual).

    Examples:
        >>> import mien, xarray as xr
        >>> labels = {"time": [0, 1, 2], "unit": ["AU06", "AU12"]}
        >>> signal = xr.DataArray([[0.0, 0], [3, 4], [6, 8]], labels)
        >>> mien.signals.distances(signal, signal.isel(time=0)).values.tolist()
        [0.0, 5.0, 10.0]
    """
    from scipy.spatial.distance import cdist

    channels = Channels(signal)
    frames, labels = _frames(channels)
    others = frames
    if to is not None:
        if "time" in to.dims:
            raise UsageError("`to` is one expression, with no time dimension")
        used = np.isin(channels.labels, labels)
        others = channels.levels(to).reshape(len(frames), 1, -1)[..., used]
    elif len(frames) * len(channels.time) ** 2 > MAX_DISTANCES:
        raise UsageError(
            f"{len(channels.time):,} frames give over {MAX_DISTANCES:,} distances; "
            "resample the signal first, or give `to`"
        )
    values = np.array([cdist(*pair, metric) for pair in zip(frames, others, strict=True)])
    # Some metrics give a number in spite of NaN.
    values[np.isnan(frames.sum(axis=2)[:, :, None] + others.sum(axis=2)[:, None])] = np.nan
    axis = {"other_time": channels.time[: others.shape[1]]}
    result = _joint(channels, values, axis, "distances", metric=metric)
    return result if to is None else result.isel(other_time=0, drop=True)


def _frames(channels: Channels) -> tuple[Array, list[str]]:
    """(individual, time, channel), and the labels, less channels that never have a value."""
    frames = channels.view.reshape(len(channels.individuals), -1, len(channels.time)).swapaxes(1, 2)
    used = np.isfinite(frames).any(axis=(0, 1))
    if not used.any():
        raise InputError("the signal has no values")
    return frames if used.all() else frames[..., used], np.array(channels.labels)[used].tolist()


def _joint(channels: Channels, values: Array, axis: dict, name: str, **step: str) -> xr.DataArray:
    """A signal from (individual, time, new axis) values."""
    result = channels.reshaped(values, {"time": channels.time, **axis}, joint=True)
    return logged(result.rename(name).assign_attrs(units="arbitrary"), name, **step)
