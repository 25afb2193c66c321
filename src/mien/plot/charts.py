"""Charts of signals, and of a model's robustness."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import color_sequences
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator
from numpy.typing import ArrayLike

from mien.core.errors import UsageError
from mien.measure.series import true_runs
from mien.signals.channels import Channels, mean_and_sd, ticks
from mien.signals.features import wavelet

_LINE = "signal"  # tells these lines from any others on the axes
_COLOURS = color_sequences["tab10"]
_DASHES = ["-", (0, (5, 2)), (0, (1, 1.5)), (0, (6, 1.5, 1, 1.5)), (0, (2.5, 3)), (0, (10, 2))]
MOST_IN_LEGEND, _LEGEND_ROWS = len(_COLOURS) * len(_DASHES), 20
_SCORES = {
    "detection_AP": "detection AP",
    "NME": "landmark error\n(% of IOD)",
    "confidence": "face confidence",
    "pose_error": "pose change (°)",
    "unit_F1": "unit F1 against\nthe clean picture",
    "emotion_agreement": "same emotion as\nthe clean picture",
    **{f"true_AP_{name}": f"box AP, {name}" for name in ("all", "easy", "medium", "hard")},
    "true_pose_MAE": "pose error against\nthe labels (°)",
    "true_unit_F1": "unit F1 against\nthe labels",
    "true_emotion_F1": "emotion F1 against\nthe labels",
}
_TESTS = {
    "brightness": "brightness (factor)",
    "rotation": "rotation (°)",
    "blur": "blur (% of IOD)",
    "jpeg_quality": "JPEG quality",
    "face_size": "IOD (pixels)",
}


def given_or_new(ax: Axes | None, layout: str | None = "constrained", **figure: Any) -> Axes:
    """`ax`, or the axes of a new pyplot figure."""
    import matplotlib.pyplot as plt

    return ax or plt.subplots(layout=layout, **figure)[1]


def plain(text: object) -> str:
    """Users' text, kept from being read as a formula."""
    return str(text).replace("$", r"\$")


def timeseries(signal: xr.DataArray, *, ax: Axes | None = None) -> Axes:
    """A line for each channel, broken wherever the track is; stretches without values are grey.

    Args:
        signal: Any signal. Up to 60 lines, those of earlier calls included, differ in colour or
            dashes and are named in the legend.
        ax: Where to draw; by default a new figure.

    Returns:
        The axes.

    Examples:
        >>> import mien
        >>> from matplotlib.figure import Figure
        >>> pose = mien.signals.select(mien.simulate.example_tracks(), "head_pose")
        >>> ax = mien.plot.timeseries(pose, ax=Figure().subplots())
        >>> [line.get_label() for line in ax.lines]
        ['yaw', 'pitch', 'roll']
    """
    channels = Channels(signal)
    ax, time, people = given_or_new(ax), channels.time, channels.individuals
    prefixes = [f"#{name} " for name in people] if len(people) > 1 else [""]
    names = [plain(prefix + label) for prefix in prefixes for label in channels.labels]
    runs_of = {row: runs for rows, runs in channels.runs() for row in np.arange(len(names))[rows]}
    for row, name in enumerate(names):
        runs, (dash, colour) = runs_of[row], divmod(len(ax.lines) % MOST_IN_LEGEND, len(_COLOURS))
        stops = [run.stop for run in runs]
        alone = [run.start + n for n, run in enumerate(runs) if run.stop - run.start == 1]
        x, y = (np.insert(values, stops, np.nan) for values in (time, channels.values[row]))
        dots: dict[str, Any] = {"marker": ".", "markevery": alone} if alone else {}
        ax.plot(x, y, c=_COLOURS[colour], ls=_DASHES[dash], lw=1.2, label=name, gid=_LINE, **dots)
    gaps = true_runs(np.isnan(channels.values).min(axis=0))
    edges = time[(gaps - [1, 0]).clip(0, len(time) - 1)]
    spans = [(start, stop - start) for start, stop in edges]
    ax.broken_barh(spans, (0, 1), transform=ax.get_xaxis_transform(), color="0.9", lw=0, zorder=0)
    _legend(ax, [line for line in ax.lines if line.get_gid() == _LINE])
    ax.set(xlabel="time (s)", ylabel=plain(signal.attrs.get("units", "")))
    ax.margins(x=0)
    return ax


def _legend(ax: Axes, lines: list[Line2D]) -> None:
    title = None
    if len(lines) > MOST_IN_LEGEND:
        lines, title = [], f"{len(lines)} lines;\nselect up to {MOST_IN_LEGEND}\nto tell them apart"
    labels, columns = (
        [str(line.get_label()) for line in lines],
        (len(lines) - 1) // _LEGEND_ROWS + 1,
    )
    look: dict[str, Any] = {"frameon": False, "fontsize": "small", "handlelength": 3}
    look |= {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    ax.legend(lines, labels, title=title, ncols=max(1, columns), **look)


def spectrogram(
    signal: xr.DataArray,
    frequencies: ArrayLike | None = None,
    *,
    cycles: float = 5,
    ax: Axes | None = None,
) -> Axes:
    """One channel's wavelet magnitude by time and frequency; gaps are grey.

    Args:
        signal: A signal of one channel and one individual.
        frequencies: In Hz; by default from what the longest run can hold to 0.4 of the frame rate.
        cycles: The wavelet's length. More cycles resolve frequency better, and time worse.
        ax: Where to draw; by default a new figure.

    Returns:
        The axes.

    Examples:
        >>> import mien
        >>> from matplotlib.figure import Figure
        >>> pose = mien.signals.select(mien.simulate.example_tracks(), "head_pose")
        >>> mien.plot.spectrogram(pose.sel(angle="yaw"), ax=Figure().subplots()).get_ylabel()
        'frequency (Hz)'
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
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # short runs show as gaps
        magnitude = wavelet(signal, bank, cycles=cycles, output="magnitude")
    # On an even grid, a hole in time is blank like any other gap.
    time, half = ticks(channels.time[0], channels.time[-1], channels.rate), 0.5 / channels.rate
    ax, values = given_or_new(ax), Channels(magnitude).at(time)
    middles = np.sqrt(bank[1:] * bank[:-1])
    bands = np.r_[bank[0] ** 2 / middles[0], middles, bank[-1] ** 2 / middles[-1]]
    mesh = ax.pcolormesh(np.r_[time[0] - half, time + half], bands, values, vmin=0, rasterized=True)
    ax.set(xlabel="time (s)", ylabel="frequency (Hz)", yscale="log", facecolor="0.9")
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter("")
    units = signal.attrs.get("units", "as the signal")
    ax.figure.colorbar(mesh, ax=ax, label=plain(f"magnitude ({units})"))
    return ax


def bars(signal: xr.DataArray, *, time: float | None = None, ax: Axes | None = None) -> Axes:
    """A bar for each unit, emotion or other channel, and a colour for each individual.

    Args:
        signal: Any signal.
        time: Show the frame nearest this second; by default the mean over time.
        ax: Where to draw; by default a new figure.

    Returns:
        The axes.

    Examples:
        >>> import mien
        >>> from matplotlib.figure import Figure
        >>> pose = mien.signals.select(mien.simulate.example_tracks(), "head_pose")
        >>> ax = mien.plot.bars(pose, time=0, ax=Figure().subplots())
        >>> round(ax.patches[0].get_width())  # degrees of yaw
        -10
    """
    if time is not None:
        signal = signal.isel(time=[nearest_record(signal["time"].values, time)])
    channels = Channels(signal)
    ax, people, labels = given_or_new(ax), channels.individuals, channels.labels
    heights = mean_and_sd(channels.values)[0].reshape(len(people), len(labels))
    table = pd.DataFrame(heights.T, list(map(plain, labels)), [plain(f"#{n}") for n in people])
    units = str(signal.attrs.get("units", ""))
    table.plot.barh(ax=ax, width=0.8, legend=len(people) > 1, xlabel=plain(units)).invert_yaxis()
    if units.startswith("probability") and not ((heights < 0) | (heights > 1)).any():
        ax.set_xlim(0, 1)
    return ax


def nearest_record(times: np.ndarray, time: float) -> int:
    """The frame nearest `time`, which must lie within the clip."""
    slack = np.diff(times).max(initial=0)
    if not times[0] - slack <= time <= times[-1] + slack:
        raise UsageError(f"time {time:g} is outside the clip, {times[0]:g} to {times[-1]:g} s")
    return int(np.abs(times - time).argmin())


def robustness(table: pd.DataFrame) -> Figure:
    """The figure of `mien robustness`: how a model's scores fall as pictures are spoiled.

    Args:
        table: From `mien.train.stress_test`, or robustness.csv as pandas reads it.

    Returns:
        A figure with a row of panels for each score and a column for each experiment. Dashes mark
        the scores on clean pictures.

    Examples:
        >>> import mien, pandas as pd
        >>> rows = {"test": ["clean", "blur", "blur"], "level": ["", "2", "8"], "NME": [4, 5, 9]}
        >>> mien.plot.robustness(pd.DataFrame(rows)).axes[0].get_xlabel()
        'blur (% of IOD)'
    """
    is_clean = table["test"] == "clean"
    tests = dict(list(table[~is_clean].groupby("test", sort=False)))
    scores = [score for score in _SCORES if score in table]
    figure = Figure(figsize=(12, 1.7 * len(scores) + 0.5), layout="constrained")
    widths = [len(rows) + 1 for rows in tests.values()]
    grid = figure.subplots(
        len(scores), len(tests), sharex="col", sharey="row", squeeze=False, width_ratios=widths
    )
    for score, panels in zip(scores, grid, strict=True):
        for (test, rows), axes in zip(tests.items(), panels, strict=True):
            axes.bar(
                [str(level).removesuffix(".0") for level in rows["level"]],
                rows[score],
                color="#3d7fb8",
            )
            axes.axhline(table.loc[is_clean, score].iloc[0], color="0.2", ls="--", lw=1)
            axes.spines[["top", "right"]].set_visible(False)
            axes.set(xlabel=_TESTS.get(test, test), ylabel=_SCORES[score])
            axes.label_outer()
    return figure
