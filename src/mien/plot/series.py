"""Plots of signals. Each draws on `ax`, or on a new figure, and returns the axes."""

import warnings

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator
from numpy.typing import ArrayLike

from mien.core.errors import UsageError
from mien.measure.series import true_runs
from mien.signals.channels import Channels, mean_and_sd
from mien.signals.features import wavelet

MOST_IN_LEGEND = 12


def given_or_new(ax: Axes | None) -> Axes:
    """`ax`, or the axes of a new pyplot figure."""
    import matplotlib.pyplot as plt

    return ax or plt.subplots(layout="constrained")[1]


def plain(text: object) -> str:
    """Users' text, kept from being read as a formula."""
    return str(text).replace("$", r"\$")


def timeseries(signal: xr.DataArray, *, ax: Axes | None = None) -> Axes:
    """A line for each channel, broken wherever the track is; stretches without values are grey."""
    channels = Channels(signal)
    ax, time, people = given_or_new(ax), channels.time, channels.individuals
    prefixes = [f"#{name} " for name in people] if len(people) > 1 else [""]
    names = [plain(prefix + label) for prefix in prefixes for label in channels.labels]
    lines = {}
    for rows, runs in channels.runs():
        stops = [run.stop for run in runs]
        alone = [run.start + n for n, run in enumerate(runs) if run.stop - run.start == 1]
        for row in np.arange(len(names))[rows]:
            x, y = (np.insert(values, stops, np.nan) for values in (time, channels.values[row]))
            (lines[row],) = ax.plot(
                x, y, ".-" if alone else "-", markevery=alone, lw=1, label=names[row]
            )
    gaps = true_runs(np.isnan(channels.values).min(axis=0))
    edges = time[(gaps - [1, 0]).clip(0, len(time) - 1)]
    spans = [(start, stop - start) for start, stop in edges]
    ax.broken_barh(spans, (0, 1), transform=ax.get_xaxis_transform(), color="0.9", lw=0, zorder=0)
    if len(names) <= MOST_IN_LEGEND:
        handles = [lines[row] for row in range(len(names))]
        ax.legend(handles, names, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    ax.set(xlabel="time (s)", ylabel=plain(signal.attrs.get("units", "")))
    ax.margins(x=0)
    return ax


def spectrogram(
    signal: xr.DataArray,
    frequencies: ArrayLike | None = None,
    *,
    cycles: float = 5,
    ax: Axes | None = None,
) -> Axes:
    """One channel's wavelet magnitude by time and frequency; gaps are grey.

    By default the frequencies run from what the longest run can hold to 0.4 of the frame rate.
    """
    channels = Channels(signal)
    if len(channels.values) != 1:
        raise UsageError('a spectrogram shows one channel, as in signal.sel(unit="AU12")')
    ((_, runs),) = channels.runs()
    longest = max((run.stop - run.start for run in runs), default=0)
    if longest < 10:
        raise UsageError("a spectrogram needs an unbroken run of 10 frames or more")
    if frequencies is None:
        frequencies = np.geomspace(max(2 / longest, 0.004), 0.4, 32) * channels.rate
    bank = np.sort(np.atleast_1d(np.asarray(frequencies, dtype=float)))
    if len(bank) < 2:
        raise UsageError("a spectrogram needs two or more frequencies")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "some runs are shorter")  # the plot shows it
        magnitude = wavelet(signal, bank, cycles=cycles, output="magnitude")
    ax, half = given_or_new(ax), 0.5 / channels.rate
    # A blank column after each run keeps its last frame from being stretched over a hole in time.
    stops = [run.stop for run in runs]
    values = np.insert(magnitude.values.reshape(-1, len(bank)), stops, np.nan, axis=0)
    edges = np.insert(channels.time - half, stops, channels.time[np.subtract(stops, 1)] + half)
    middles = np.sqrt(bank[1:] * bank[:-1])
    bands = np.r_[bank[0] ** 2 / middles[0], middles, bank[-1] ** 2 / middles[-1]]
    mesh = ax.pcolormesh(
        np.maximum.accumulate(edges), bands, values[:-1].T, vmin=0, rasterized=True
    )
    ax.set(xlabel="time (s)", ylabel="frequency (Hz)", yscale="log", facecolor="0.9")
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter("")
    ax.figure.colorbar(
        mesh, ax=ax, label=plain(f"magnitude ({signal.attrs.get('units', 'as the signal')})")
    )
    return ax


def bars(signal: xr.DataArray, *, time: float | None = None, ax: Axes | None = None) -> Axes:
    """A bar for each unit, emotion or other channel: at the frame nearest `time`, or its mean."""
    if time is not None:
        signal = signal.isel(time=[nearest_record(signal["time"].values, time)])
    channels = Channels(signal)
    ax, people, labels = given_or_new(ax), channels.individuals, channels.labels
    heights = mean_and_sd(channels.values)[0].reshape(len(people), len(labels))
    for number, (name, row) in enumerate(zip(people, heights, strict=True)):
        places = np.arange(len(labels)) + 0.8 * ((number + 0.5) / len(people) - 0.5)
        ax.barh(places, row, 0.8 / len(people), label=plain(f"#{name}"))
    units = str(signal.attrs.get("units", ""))
    ax.set_yticks(range(len(labels)), [plain(label) for label in labels])
    ax.set(ylim=(len(labels) - 0.5, -0.5), xlabel=plain(units))
    if units.startswith("probability") and not ((heights < 0) | (heights > 1)).any():
        ax.set_xlim(0, 1)
    if len(people) > 1:
        ax.legend(frameon=False)
    return ax


def nearest_record(times: np.ndarray, time: float) -> int:
    """The frame nearest `time`, which must lie within the clip."""
    slack = np.diff(times).max(initial=0)
    if not times[0] - slack <= time <= times[-1] + slack:
        raise UsageError(f"time {time:g} is outside the clip, {times[0]:g} to {times[-1]:g} s")
    return int(np.abs(times - time).argmin())
