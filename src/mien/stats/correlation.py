"""Correlation between faces over time.

Neighbouring frames are alike, so the usual test of r would be far too generous. These tests slide
whole series against each other in a circle, which keeps each one's own rhythm and gaps.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr
from scipy import fft
from scipy.ndimage import maximum_filter1d

from mien.core.errors import InputError, UsageError
from mien.signals.channels import Array, Channels, check_choice, mean_and_sd, ticks

MIN_OVERLAP = 10  # frames
FEW_SECONDS = 10


@dataclass(frozen=True)
class Agreement:
    """The result of `isc`.

    Attributes:
        summary: One row: `subjects`, `pairs`, the median `seconds` that a pair has in common, `r`,
            the r that one circular shift in 20 reaches (`chance_upper`), `p`, and `permutations`.
        pairs: The matrix of r.
        seconds: The matrix of the time over which each r was taken.
    """

    summary: pd.DataFrame
    pairs: pd.DataFrame
    seconds: pd.DataFrame


@dataclass(frozen=True)
class Synchrony:
    """`summary` has one row, for the strongest lag: lag, r, frames, p. `lags` has every lag."""

    summary: pd.DataFrame
    lags: pd.DataFrame


def isc(
    signals: Mapping[str, xr.DataArray] | xr.DataArray,
    *,
    method: str = "pearson",
    permutations: int = 1000,
    seed: int = 0,
) -> Agreement:
    """Intersubject correlation: the mean r (by Fisher's z) over all pairs of subjects.

    Args:
        signals: One channel for each subject by name, with times counted from the same stimulus,
            or one signal with several individuals.
        method: "pearson" or "spearman".
        permutations: How many circular shifts give the chance level and the one-sided p.
        seed: For the shifts.

    Returns:
        The summary, and each pair's r and seconds in common. A warning says when those are under
        10, since two slow signals then often correlate strongly by chance.

    Examples:
        >>> time = np.arange(500) / 25
        >>> smile = xr.DataArray(np.sin(time**2 / 9), {"time": time}, "time")
        >>> isc({"a": smile, "b": 2 * smile}).summary[["seconds", "r"]].round(2)
           seconds    r
        0     20.0  1.0
    """
    if isinstance(signals, xr.DataArray):
        signals = {str(name): signals.sel(individual=name) for name in signals["individual"].values}
    if len(signals) < 2 or permutations < 0:
        raise UsageError("isc needs two or more subjects, and 0 or more permutations")
    series, rate = _on_one_clock(list(signals.values()))
    series = _standardised(series, method)
    present, known = np.isfinite(series).astype(float), np.nan_to_num(series)
    sums, squares = known @ present.T, known**2 @ present.T
    frames = present @ present.T
    matrix = _correlation(frames, sums, sums.T, squares, squares.T, known @ known.T)
    pairs = [(a, b) for a, b in combinations(range(len(series)), 2) if np.isfinite(matrix[a, b])]
    if not pairs:
        raise InputError(f"no two subjects have {MIN_OVERLAP} frames together in which both vary")
    observed, p, chance = np.mean([_fisher(matrix[pair]) for pair in pairs]), np.nan, np.nan
    if permutations:
        length, spectra = series.shape[1], _spectra(series)
        shift = np.random.default_rng(seed).integers(length, size=(len(series), permutations))
        null = [_circular(spectra[a], spectra[b], length)[0][shift[b] - shift[a]] for a, b in pairs]
        means = pd.DataFrame(_fisher(np.array(null))).mean().dropna()
        p = (1 + (means >= observed - 1e-9).sum()) / (1 + len(means))
        chance = np.tanh(means.quantile(0.95))
    if (seconds := np.median([frames[pair] for pair in pairs]) / rate) < FEW_SECONDS:
        why = f"a typical pair has only {seconds:.1f} s in common, so a high r may well be chance"
        warnings.warn(why, stacklevel=2)
    summary = {"subjects": len(np.unique(pairs)), "pairs": len(pairs), "seconds": seconds}
    summary |= {
        "r": np.tanh(observed),
        "chance_upper": chance,
        "p": p,
        "permutations": permutations,
    }
    matrices = (pd.DataFrame(m, list(signals), list(signals)) for m in (matrix, frames / rate))
    return Agreement(pd.DataFrame([summary]), *matrices)


def synchrony(
    first: xr.DataArray, second: xr.DataArray, *, max_lag: float = 1.0, method: str = "pearson"
) -> Synchrony:
    """The correlation of two faces' signals at each lag; a positive lag means `second` follows.

    Args:
        first: One channel of one individual, over time in seconds.
        second: The same of another, on the same clock.
        max_lag: The largest lag to try, in seconds.
        method: "pearson" or "spearman".

    Returns:
        Every lag, and the strongest. Its p is how often any other alignment of the two gives as
        strong a peak, of either sign, within `max_lag`. That cannot be under 0.05 unless the clip
        is some 40 times `max_lag` long.

    Examples:
        >>> time = np.arange(500) / 25
        >>> owner = xr.DataArray(np.sin(time**2 / 9), {"time": time}, "time")
        >>> synchrony(owner, owner.shift(time=5)).summary["lag"].round(2).item()
        0.2
    """
    series, rate = _on_one_clock([first, second])
    if not 0 <= max_lag < (half := series.shape[1] / rate / 2):
        raise UsageError(f"max_lag must be from 0 to half the clip, {half:g} s")
    reach = round(max_lag * rate)
    # The empty tail keeps the clip's end from meeting its start at the lags that are reported.
    series = np.pad(_standardised(series, method), [(0, 0), (0, reach)], constant_values=np.nan)
    one, other = _spectra(series)
    r, frames = _circular(one, other, series.shape[1])
    lags = np.arange(-reach, reach + 1)
    if np.isnan(r[lags]).all():
        raise InputError(f"the two faces have no {MIN_OVERLAP} frames together in which both vary")
    # Weighted by overlap, which gaps make differ from one alignment to the next.
    strength = np.nan_to_num(np.abs(r) * np.sqrt(frames))
    peaks = maximum_filter1d(strength, len(lags), mode="wrap")
    table = pd.DataFrame({"lag": lags / rate, "r": r[lags], "frames": frames[lags].astype(int)})
    best = table.iloc[[strength[lags].argmax()]].reset_index(drop=True)
    return Synchrony(best.assign(p=np.mean(peaks[peaks > 0] >= peaks[0] - 1e-9)), table)


def _on_one_clock(signals: list[xr.DataArray]) -> tuple[Array, float]:
    """(signal, time) values at even steps, at the slowest signal's rate, and that rate."""
    every = [Channels(signal) for signal in signals]
    if any(len(one.values) != 1 or len(one.time) < MIN_OVERLAP for one in every):
        raise UsageError(
            f"each signal must be one channel of one individual, {MIN_OVERLAP} frames or longer, "
            'as in signal.sel(unit="AU12", individual="1")'
        )
    rate = min(one.rate for one in every)
    time = ticks(min(one.time[0] for one in every), max(one.time[-1] for one in every), rate)
    rows = [
        one.values
        if len(one.time) == len(time) and np.abs(one.time - time).max() * rate < 0.05
        else one.at(time)
        for one in every
    ]
    return np.vstack(rows, dtype=float), rate


def _standardised(series: Array, method: str) -> Array:
    check_choice("method", method, ("pearson", "spearman"))
    if method == "spearman":
        series = pd.DataFrame(series.T).rank().to_numpy().T
    mean, sd = mean_and_sd(series)
    return (series - mean) / np.where(sd > 1e-12 * np.abs(mean), sd, np.nan)


def _spectra(series: Array) -> Array:
    """(signal, 3, frequency): of where each is present, of its values, and of their squares."""
    known = np.nan_to_num(series)
    return fft.rfft(np.stack([np.isfinite(series), known, known**2], axis=1))


def _circular(one: Array, other: Array, length: int) -> tuple[Array, Array]:
    """r and the frames in common, for each shift of `other` back in time."""
    n, *sums = fft.irfft(one[[0, 1, 0, 2, 0, 1]].conj() * other[[0, 0, 1, 0, 2, 1]], length)
    n = np.abs(n.round())
    return _correlation(n, *sums), n


def _correlation(n: Array, *sums: Array) -> Array:
    """Pearson's r from the sums of x, y, xx, yy and xy over `n` frames."""
    with np.errstate(divide="ignore", invalid="ignore"):
        x, y, xx, yy, xy = (total / n for total in sums)
        spread_x, spread_y = xx - x**2, yy - y**2
        r = (xy - x * y) / np.sqrt(spread_x * spread_y)
    enough = (n >= MIN_OVERLAP) & (np.minimum(spread_x, spread_y) > 1e-9)
    return np.where(enough, r.clip(-1, 1), np.nan)


def _fisher(r: Array) -> Array:
    return np.arctanh(np.clip(r, -1 + 1e-12, 1 - 1e-12))
