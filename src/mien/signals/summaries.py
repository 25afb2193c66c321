"""Cut signals by events, and summarise sessions, windows and events as tables."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from mien.core.errors import InputError, UsageError
from mien.core.tracks import Timed, logged
from mien.signals.channels import (
    INSTANT,
    Array,
    Channels,
    check_choice,
    check_positive,
    medians,
    ticks,
)

STATISTICS = ("mean", "median", "std", "sem", "min", "max")
BEFORE, AFTER = 1.0, 2.0  # seconds around an onset

Onsets: TypeAlias = pd.DataFrame | ArrayLike
Frames = NDArray[np.intp]


def cut(tracks: Timed, events: pd.DataFrame) -> list[Timed]:
    """The frames from the start to the end of each event.

    Args:
        tracks: Tracks, or a signal.
        events: One file's events, with `start` and `end` in seconds, as from `mien.read_events`.

    Returns:
        A piece for each event, both ends included. A point event gets the frame that was showing,
        and an event outside the clip gets no frames.

    Examples:
        >>> import mien, pandas as pd, xarray as xr
        >>> signal = xr.DataArray([5.0, 6, 7, 8], {"time": [0, 1, 2, 3]})
        >>> events = pd.DataFrame({"start": [0, 2.5], "end": [1, 2.5]})
        >>> [piece.values.tolist() for piece in mien.signals.cut(signal, events)]
        [[5.0, 6.0], [7.0]]
    """
    starts, stops = _event_frames(tracks["time"].values, events)
    return [tracks.isel(time=slice(*rows)) for rows in zip(starts, stops, strict=True)]


def _event_frames(time: Array, events: pd.DataFrame) -> tuple[Frames, Frames]:
    """Where each event's frames start and stop."""
    start, end = (_event_times(events, column) for column in ("start", "end"))
    stops = np.searchsorted(time, end + INSTANT)
    showing = (start == end) & (start <= 2 * time[-1] - time[-2:][0] + INSTANT) & (stops > 0)
    starts = np.where(showing, stops - 1, np.searchsorted(time, start - INSTANT))
    return np.minimum(starts, stops), stops


def _event_times(events: pd.DataFrame, column: str) -> Array:
    """A column of seconds from the events of one file."""
    if column not in events:
        raise UsageError(f'events need a column "{column}", as from mien.read_events')
    if "file" in events and events["file"].nunique() > 1:
        raise UsageError(
            f"the events are from {events['file'].nunique()} files; keep those of this one, "
            f"as in events[events.file == {events['file'].iloc[0]!r}]"
        )
    seconds = events[column].to_numpy(dtype=float)
    if missing := int(np.isnan(seconds).sum()):
        raise InputError(f"{missing} of the events have no {column}; drop them or give them one")
    return seconds


def around_onsets(
    signal: xr.DataArray, onsets: Onsets, *, before: float = BEFORE, after: float = AFTER
) -> xr.DataArray:
    """The signal around each onset, at its own rate.

    Args:
        signal: Any signal, such as (time, unit, individual).
        onsets: One file's events, whose `start` is taken, or times in seconds.
        before: Seconds to take before each onset.
        after: Seconds to take after it.

    Returns:
        (event, time, ...) values, with time 0 at the onset. Gaps, and moments outside the clip,
        are NaN.

    Examples:
        >>> import mien, xarray as xr
        >>> signal = xr.DataArray([0.0, 1, 0, 3], {"time": [0, 1, 2, 3]})
        >>> mien.signals.around_onsets(signal, [1, 3], before=1, after=1).values.tolist()
        [[0.0, 1.0, 0.0], [0.0, 3.0, nan]]
    """
    channels = Channels(signal)
    if not (before >= 0 and after >= 0 and len(channels.time) > 1):
        raise UsageError("before and after must be 0 or more, and the signal longer than a frame")
    starts = _event_times(onsets, "start") if isinstance(onsets, pd.DataFrame) else onsets
    times = np.atleast_1d(np.asarray(starts, float))
    if not len(times):
        raise InputError("there are no onsets")
    lags = np.r_[-ticks(0, before, channels.rate)[:0:-1], ticks(0, after, channels.rate)]
    values = channels.at((times[:, None] + lags).ravel())
    axes = {"event": np.arange(len(times)), "time": lags}
    epochs = logged(channels.reshaped(values, axes), "around_onsets")
    return epochs.assign_coords(onset=("event", times), segment=("time", np.zeros(len(lags), int)))


def onset_average(
    signal: xr.DataArray, onsets: Onsets, *, before: float = BEFORE, after: float = AFTER
) -> xr.DataArray:
    """The mean of `around_onsets` over events.

    Args:
        signal: Any signal, such as (time, unit, individual).
        onsets: One file's events, whose `start` is taken, or times in seconds.
        before: Seconds to take before each onset.
        after: Seconds to take after it.

    Returns:
        A signal with time 0 at the onset, whose coordinate `events` counts those behind each mean.

    Examples:
        >>> import mien, xarray as xr
        >>> signal = xr.DataArray([0.0, 1, 0, 3], {"time": [0, 1, 2, 3]})
        >>> mien.signals.onset_average(signal, [1, 3], before=1, after=1).values.tolist()
        [0.0, 2.0, 0.0]
    """
    epochs = around_onsets(signal, onsets, before=before, after=after)
    mean = epochs.mean("event", keep_attrs=True)
    return mean.assign_coords(events=epochs.count("event").variable)


def summarise(
    signal: xr.DataArray | Mapping[str, xr.DataArray],
    statistics: str | Sequence[str] = ("mean", "std", "min", "max"),
    *,
    window: float | None = None,
    events: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """A table of statistics over the frames that have a value.

    Args:
        signal: Any signal; or signals by session, which gives a column `session`.
        statistics: Any of "mean", "median", "std", "sem", "min" and "max". "sem" takes frames as
            independent, which they are not; it is there for comparison with other tools.
        window: Seconds; gives a row for each window.
        events: One file's events, as from `mien.read_events`; gives a row for each.

    Returns:
        Rows for each individual, with `start`, `end`, `frames`, `coverage` (the share of frames
        with a value) and columns such as `mean_AU12`, in the signal's units.

    Examples:
        >>> import mien, xarray as xr
        >>> signal = xr.DataArray([1.0, 3, 5, 7], {"time": [0, 1, 2, 3]}, name="AU12")
        >>> mien.signals.summarise(signal, "mean", window=2)["mean_AU12"].tolist()
        [2.0, 6.0]
    """
    if isinstance(signal, Mapping):
        if events is not None:
            raise UsageError("events belong to one file; summarise each session's signal by itself")
        tables = {name: summarise(one, statistics, window=window) for name, one in signal.items()}
        return pd.concat(tables, names=["session"]).reset_index("session").reset_index(drop=True)
    wanted = [statistics] if isinstance(statistics, str) else list(statistics)
    for name in wanted:
        check_choice("a statistic", name, STATISTICS)
    channels = Channels(signal)
    keys, starts, stops = _stretches(channels.time, window, events)
    people, labels = len(channels.individuals), channels.labels
    with np.errstate(divide="ignore", invalid="ignore"):
        found = _statistics(channels.values, starts, stops, median="median" in wanted)
    # From (channel, stretch) to (individual and stretch, label).
    count, *columns = (np.vstack(np.hsplit(found[name].T, people)) for name in ("count", *wanted))
    head = {name: np.tile(column, people) for name, column in keys.items()}
    head["frames"] = count.max(axis=1).astype(np.intp)
    head["coverage"] = head["frames"] / np.tile(np.maximum(stops - starts, 1), people)
    names = [f"{name}_{label}" for name in wanted for label in labels]
    return channels.table(head, np.hstack(columns, dtype=float), names)


def _stretches(
    time: Array, window: float | None, events: pd.DataFrame | None
) -> tuple[dict[str, Any], Frames, Frames]:
    """The columns that name each stretch, and where its frames start and stop."""
    if events is not None:
        if window is not None:
            raise UsageError("give window or events, not both")
        keys = {str(name): events[name].to_numpy() for name in events if name != "file"}
        return keys, *_event_frames(time, events)
    if window is None:
        return {"start": time[:1], "end": time[-1:]}, np.array([0]), np.array([len(time)])
    check_positive(window=window)
    edges = ticks(time[0], time[-1], 1 / window)
    starts = np.searchsorted(time, edges - INSTANT)
    return {"start": edges, "end": edges + window}, starts, np.r_[starts[1:], len(time)]


def _statistics(values: Array, starts: Frames, stops: Frames, *, median: bool) -> dict[str, Array]:
    """Each statistic as (channel, stretch); several times as fast as pandas' groupby."""
    sizes = stops - starts
    firsts, filled = np.cumsum(sizes) - sizes, sizes > 0
    if not (np.array_equal(starts, firsts) and sizes.sum() == values.shape[1]):
        # Events can overlap and leave frames out; laid end to end, they are like windows.
        values = values[:, np.arange(sizes.sum()) + (starts - firsts).repeat(sizes)]
    present = np.isfinite(values)
    whole = present.all()

    def reduce(operation: np.ufunc, terms: NDArray[Any], dtype: Any = None) -> Array:
        if len(sizes) == 1 and sizes[0]:
            return operation.reduce(terms, axis=1, keepdims=True, dtype=dtype)
        result = np.full((len(terms), len(sizes)), np.nan)
        result[:, filled] = operation.reduceat(terms, firsts[filled], axis=1, dtype=dtype)
        return result

    def total(terms: Array) -> Array:
        return reduce(np.add, terms if whole else np.where(present, terms, 0), float)

    count = np.tile(sizes, (len(values), 1)) if whole else reduce(np.add, present, np.int32)
    mean = total(values) / count
    offsets = values - mean.astype(values.dtype).repeat(sizes if len(sizes) != 1 else 1, axis=1)
    std = np.sqrt(total(np.square(offsets, out=offsets)) / np.where(count > 1, count - 1, np.nan))
    found = {"count": np.nan_to_num(count), "mean": mean, "std": std, "sem": std / np.sqrt(count)}
    if median:
        parts = np.split(values, firsts[1:], axis=1)
        found["median"] = np.hstack([medians(part) for part in parts])[:, : len(sizes)]
    return found | {"min": reduce(np.fmin, values), "max": reduce(np.fmax, values)}
