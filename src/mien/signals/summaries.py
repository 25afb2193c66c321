"""Cut signals by events, and summarise sessions, windows and events as tables."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from mien.core.errors import InputError, UsageError
from mien.signals.channels import (
    INSTANT,
    Array,
    Channels,
    check_choice,
    check_positive,
    medians,
    ticks,
)

Timed = TypeVar("Timed", xr.Dataset, xr.DataArray)


def cut(tracks: Timed, events: pd.DataFrame) -> list[Timed]:
    """The frames of tracks, or of a signal, from the start to the end of each event.

    A point event gets the frame that was showing. An event outside the clip gets no frames.
    """
    starts, stops = event_frames(tracks["time"].values, events)
    return [tracks.isel(time=slice(*rows)) for rows in zip(starts, stops, strict=True)]


def event_frames(time: Array, events: pd.DataFrame) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each event's frames start and stop."""
    start, end = (event_times(events, column) for column in ("start", "end"))
    stops = np.searchsorted(time, end + INSTANT)
    showing = (start == end) & (start <= 2 * time[-1] - time[-2:][0] + INSTANT) & (stops > 0)
    return np.minimum(
        np.where(showing, stops - 1, np.searchsorted(time, start - INSTANT)), stops
    ), stops


def event_times(events: pd.DataFrame, column: str) -> Array:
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
    signal: xr.DataArray,
    onsets: pd.DataFrame | ArrayLike,
    *,
    before: float = 1.0,
    after: float = 2.0,
) -> xr.DataArray:
    """The signal around each onset, with dimensions `event` and `time` (0 at the onset).

    `onsets` are events, or seconds. Gaps, and moments outside the clip, are NaN.
    """
    channels = Channels(signal)
    if not (before >= 0 and after >= 0 and len(channels.time) > 1):
        raise UsageError("before and after must be 0 or more, and the signal longer than a frame")
    from_table = isinstance(onsets, pd.DataFrame)
    times = event_times(onsets, "start") if from_table else np.atleast_1d(np.asarray(onsets, float))
    if not len(times):
        raise InputError("there are no onsets")
    lags = np.r_[-ticks(0, before, channels.rate)[:0:-1], ticks(0, after, channels.rate)]
    values = channels.at((times[:, None] + lags).ravel())
    axes = {"event": np.arange(len(times)), "time": lags}
    epochs = channels.reshaped(values, axes, {"operation": "around_onsets"})
    return epochs.assign_coords(onset=("event", times), segment=("time", np.zeros(len(lags), int)))


def onset_average(
    signal: xr.DataArray,
    onsets: pd.DataFrame | ArrayLike,
    *,
    before: float = 1.0,
    after: float = 2.0,
) -> xr.DataArray:
    """The mean of `around_onsets` over events; the coordinate `events` counts those seen."""
    epochs = around_onsets(signal, onsets, before=before, after=after)
    count = epochs.count("event")
    mean = epochs.sum("event") / count.where(count > 0)
    return mean.assign_coords(events=count.variable).assign_attrs(epochs.attrs)


STATISTICS = ("mean", "median", "std", "sem", "min", "max")


def summarise(
    signal: xr.DataArray | Mapping[str, xr.DataArray],
    statistics: str | Sequence[str] = ("mean", "std", "min", "max"),
    *,
    window: float | None = None,
    events: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """A row for each individual, with columns such as `mean_AU12`, over the frames with a value.

    `window` (seconds) or `events` gives a row for each of those too. Signals given by name, one for
    each session, are stacked with a column `session`. "sem" takes frames as independent, which they
    are not; it is there for comparison with other tools.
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
    people, labels = channels.individuals, channels.labels
    stretches = _Stretches(channels.values, starts, stops)

    def by_row(values: NDArray[Any]) -> NDArray[Any]:
        """(channel, stretch) to (individual and stretch, label)."""
        return values.reshape(len(people), len(labels), -1).swapaxes(1, 2).reshape(-1, len(labels))

    frames = by_row(stretches.count).max(axis=1)
    head = {
        "file": signal.attrs.get("source_file", ""),
        "individual": np.repeat(people, len(starts)),
        **{name: np.tile(column, len(people)) for name, column in keys.items()},
        "frames": frames,
        "coverage": frames / np.tile(np.maximum(stops - starts, 1), len(people)),
    }
    with np.errstate(divide="ignore", invalid="ignore"):
        body = np.hstack([by_row(getattr(stretches, name)) for name in wanted], dtype=float)
    names = [f"{name}_{label}" for name in wanted for label in labels]
    return pd.concat([pd.DataFrame(head), pd.DataFrame(body, columns=names)], axis=1)


def _stretches(
    time: Array, window: float | None, events: pd.DataFrame | None
) -> tuple[dict[str, Any], NDArray[np.intp], NDArray[np.intp]]:
    """The columns that name each stretch, and where its frames start and stop."""
    if events is not None:
        if window is not None:
            raise UsageError("give window or events, not both")
        keys = {str(name): events[name].to_numpy() for name in events if name != "file"}
        return keys, *event_frames(time, events)
    if window is None:
        return {"start": time[:1], "end": time[-1:]}, np.array([0]), np.array([len(time)])
    check_positive(window=window)
    edges = ticks(time[0], time[-1], 1 / window)
    starts = np.searchsorted(time, edges - INSTANT)
    return {"start": edges, "end": edges + window}, starts, np.r_[starts[1:], len(time)]


class _Stretches:
    """Each statistic as (channel, stretch)."""

    def __init__(self, values: Array, starts: NDArray[np.intp], stops: NDArray[np.intp]) -> None:
        self.sizes = stops - starts
        self.starts = np.cumsum(self.sizes) - self.sizes
        if not (np.array_equal(starts, self.starts) and self.sizes.sum() == values.shape[1]):
            # Events can overlap and leave frames out; laid end to end, they are like windows.
            values = values[
                :, np.arange(self.sizes.sum()) + (starts - self.starts).repeat(self.sizes)
            ]
        self.values, self.present = values, np.isfinite(values)
        self.whole = bool(self.present.all())

    def reduce(self, operation: np.ufunc, values: NDArray[Any], dtype: Any = None) -> Array:
        if len(self.sizes) == 1 and self.sizes[0]:
            return operation.reduce(values, axis=1, keepdims=True, dtype=dtype)
        result, filled = np.full((len(values), len(self.sizes)), np.nan), self.sizes > 0
        result[:, filled] = operation.reduceat(values, self.starts[filled], axis=1, dtype=dtype)
        return result

    def total(self, values: Array) -> Array:
        return self.reduce(
            np.add, values if self.whole else np.where(self.present, values, 0), float
        )

    @cached_property
    def count(self) -> NDArray[np.intp]:
        if self.whole:
            return np.tile(self.sizes, (len(self.values), 1))
        return np.nan_to_num(self.reduce(np.add, self.present, np.int32)).astype(np.intp)

    @cached_property
    def mean(self) -> Array:
        return self.total(self.values) / self.count

    @cached_property
    def std(self) -> Array:
        mean = self.mean.astype(self.values.dtype)
        deviation = self.values - (
            mean if len(self.sizes) == 1 else mean.repeat(self.sizes, axis=1)
        )
        squares = self.total(np.square(deviation, out=deviation))
        return np.sqrt(squares / np.where(self.count > 1, self.count - 1, np.nan))

    @property
    def sem(self) -> Array:
        return self.std / np.sqrt(self.count)

    @property
    def min(self) -> Array:
        return self.reduce(np.fmin, self.values)

    @property
    def max(self) -> Array:
        return self.reduce(np.fmax, self.values)

    @property
    def median(self) -> Array:
        parts = np.split(self.values, self.starts[1:], axis=1)
        return np.hstack([medians(part) for part in parts])[:, : len(self.sizes)]
