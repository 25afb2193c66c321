"""A signal as a plain (channel, time) array, and its unbroken runs."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mien.core.errors import UsageError
from mien.core.tracks import frame_rate, logged
from mien.measure.series import unbroken_runs

Array = NDArray[np.floating]
Rows = slice | NDArray[np.intp]
INSTANT = 1e-6  # seconds within which two times are the same


class Channels:
    """`values` is (channel, time), with each individual's channels together; do not change it."""

    def __init__(self, signal: xr.DataArray) -> None:
        if not isinstance(signal, xr.DataArray) or "time" not in signal.indexes:
            raise UsageError(
                "expected a signal with a time dimension, such as "
                f'mien.signals.select(tracks, "head_pose"), got {type(signal).__name__}'
            )
        self.signal = signal
        self.time: Array = np.asarray(signal.indexes["time"], dtype=float)
        if not signal.size or not (self.time[1:] > self.time[:-1]).all():
            raise UsageError("a signal needs one or more frames, at times that increase")
        if signal.dtype.kind == "c":
            raise UsageError("the signal is complex; take its magnitude, phase or real part")
        self.label_dims = [dim for dim in signal.dims if dim not in ("time", "individual")]
        self.individual_dims = [dim for dim in signal.dims if dim == "individual"]
        self.dims = [*self.individual_dims, *self.label_dims]
        known = "individual" in signal.coords or self.individual_dims
        self.individuals = [str(n) for n in np.atleast_1d(signal["individual"] if known else 1)]
        ordered = signal.variable.transpose(*self.dims, "time").values
        self.shape = ordered.shape[:-1]
        self.view = ordered.astype(np.result_type(ordered, np.float32), copy=False)

    @cached_property
    def values(self) -> Array:
        """(channel, time)."""
        return np.ascontiguousarray(self.view).reshape(-1, len(self.time))

    @cached_property
    def rate(self) -> float:
        """Frames a second."""
        return frame_rate(self.time)

    @property
    def labels(self) -> list[str]:
        """The names of one individual's channels."""
        parts = product(*(self.signal[dim].values for dim in self.label_dims))
        coords = self.signal.coords.items()
        chosen = (str(c.item()) for name, c in coords if not c.ndim and name != "individual")
        alone = "_".join(chosen) or str(self.signal.name or "value")
        return ["_".join(map(str, part)) or alone for part in parts]

    @cached_property
    def segments(self) -> NDArray[np.integer]:
        """(individual, time)."""
        if "segment" in self.signal.coords:
            segment = self.signal["segment"].variable.transpose(..., "time").values
            return np.broadcast_to(segment, (len(self.individuals), len(self.time)))
        if "individual" in self.signal.coords:
            # A variable taken straight from tracks has lost the record of cuts and lost faces.
            raise UsageError(
                "this signal does not know where its track breaks; take it with "
                f'mien.signals.select(tracks, "{self.signal.name or "head_pose"}")'
            )
        return np.zeros((1, len(self.time)), int)

    def groups(self) -> Iterator[tuple[Rows, NDArray[np.bool_], int]]:
        """Channels of one individual that share their gaps: rows, frames present, individual."""
        present, width = np.isfinite(self.values), len(self.values) // len(self.individuals)
        alike = defaultdict(list)
        for row, packed in enumerate(np.packbits(present, axis=1)):
            alike[row // width, packed.tobytes()].append(row)
        for (individual, _), rows in alike.items():
            together = rows[-1] - rows[0] + 1 == len(rows)
            chosen = slice(rows[0], rows[-1] + 1) if together else np.array(rows)
            yield chosen, present[rows[0]], individual

    def runs(self) -> Iterator[tuple[Rows, list[slice]]]:
        """Each group of channels, with its unbroken runs."""
        for rows, present, individual in self.groups():
            yield rows, unbroken_runs(present, self.segments[individual], self.time)

    def each_run(self) -> Iterator[tuple[Rows, slice]]:
        """The same, one run at a time."""
        return ((rows, run) for rows, runs in self.runs() for run in runs)

    def run_numbers(self) -> Iterator[tuple[Rows, NDArray[np.intp]]]:
        """Each group of channels, with the number of each frame's run, or -1."""
        for rows, runs in self.runs():
            number = np.full(len(self.time), -1)
            for index, run in enumerate(runs):
                number[run] = index
            yield rows, number

    def at(self, times: Array) -> Array:
        """(channel, times) values by linear interpolation; NaN outside the unbroken runs."""
        place = np.interp(times, self.time, np.arange(len(self.time)))
        before = np.nan_to_num(place + INSTANT * np.nan_to_num(self.rate)).astype(np.intp)
        before = before.clip(max=len(self.time) - 1)
        on_frame = np.abs(times - self.time[before]) <= INSTANT
        after = np.minimum(before + ~on_frame, len(self.time) - 1)
        inside = on_frame | ((times > self.time[0]) & (times < self.time[-1]))
        sampled = np.empty((len(self.values), len(times)), self.values.dtype)
        for rows, number in self.run_numbers():
            joined = inside & (number[before] == number[after])
            weight = np.where(joined, place - before, np.nan).astype(sampled.dtype)
            for row in np.arange(len(sampled))[rows]:
                start, end = (self.values[row].take(i, mode="clip") for i in (before, after))
                sampled[row] = start + weight * (end - start)
        return sampled

    def evenly(self, rows: Rows, run: slice) -> tuple[Array, Callable[[Any], Any]]:
        """A run's values at even times, and the way back to its own frames."""
        time, values = self.time[run], self.values[rows, run]
        if len(time) < 2 or np.abs(np.diff(time) * self.rate - 1).max() < 0.05:
            return values, np.asarray
        even = time[0] + np.arange(math.ceil(np.ptp(time) * self.rate - 1e-6) + 1) / self.rate
        spaced = np.array([np.interp(even, time, row) for row in values])
        return spaced, lambda result: np.array([np.interp(time, even, row) for row in result])

    def levels(self, given: xr.DataArray) -> Array:
        """Values given by label, as a (channel, 1) column."""
        frame = self.signal.isel(time=0, drop=True)
        try:
            level = given.sel({dim: frame[dim].values for dim in given.dims})
        except KeyError as error:
            raise UsageError(
                f"the reference does not match the signal's labels: {error}"
            ) from error
        return level.broadcast_like(frame).transpose(*self.dims).values.reshape(-1, 1)

    def wrap(self, values: Array, operation: str, units: str = "", **step: Any) -> xr.DataArray:
        """A signal like this one, with new (channel, time) values and the step in its log."""
        order = [[*self.dims, "time"].index(dim) for dim in self.signal.dims]
        result = self.signal.copy(deep=False, data=values.reshape(*self.shape, -1).transpose(order))
        return logged(result.assign_attrs({"units": units} if units else {}), operation, **step)

    def reshaped(self, values: Array, axes: dict[str, Any], *, joint: bool = False) -> xr.DataArray:
        """A result whose (channel, ...) values have the new `axes`, given with their labels.

        A `joint` result, of all channels together, is (individual, ...).
        """
        dims = self.individual_dims if joint else self.dims
        kept = {*dims, "time"} if axes.get("time") is self.time else set(dims)
        coords = {n: c.variable for n, c in self.signal.coords.items() if kept.issuperset(c.dims)}
        shaped = values.reshape((*self.shape[: len(dims)], *map(len, axes.values())))
        result = xr.DataArray(shaped, axes | coords, [*dims, *axes], self.signal.name)
        result.attrs = dict(self.signal.attrs)
        return result.transpose(*axes, *(dim for dim in self.signal.dims if dim in dims))

    def by_frame(self, values: NDArray[Any]) -> xr.Variable:
        """(individual, time) values as a coordinate."""
        dims = ("time", *self.individual_dims)
        return xr.Variable(dims, values.T if self.individual_dims else values[0])

    def table(self, keys: dict[str, Any], body: Array, names: list[str]) -> pd.DataFrame:
        """(individual and row, column) values, after columns that say whose they are."""
        people = np.repeat(self.individuals, len(body) // len(self.individuals))
        head = {"file": self.signal.attrs.get("source_file", ""), "individual": people, **keys}
        return pd.concat([pd.DataFrame(head), pd.DataFrame(body, columns=names)], axis=1)


def check_positive(**values: float) -> None:
    """Refuse a setting that is not a finite number above zero."""
    for name, value in values.items():
        if not (math.isfinite(value) and value > 0):
            raise UsageError(f"{name} must be above 0, not {value}")


def check_choice(name: str, value: Any, choices: Any) -> None:
    """Refuse a setting that is none of the choices."""
    if value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")


def ticks(start: float, end: float, rate: float) -> Array:
    """Times at `rate` from `start`, up to and including `end`."""
    count = int((end - start + INSTANT) * rate) + 1
    if count > 50_000_000:
        raise UsageError(f"{rate:g} Hz gives {count:,} samples, over the limit of 50 million")
    return start + np.arange(count) / rate


def mean_and_sd(values: Array) -> tuple[Array, Array]:
    """Of each row's present values, as columns; NaN where there are too few."""
    mean, sd = np.full((2, len(values), 1), np.nan, values.dtype)
    for i, row in _present_values(values):
        # Taken from the first value, so that a constant row has no spread from rounding.
        offsets = row - row[0]
        shift = offsets.sum() / len(row)
        offsets -= shift
        mean[i] = row[0] + shift
        sd[i] = math.sqrt(offsets @ offsets / (len(row) - 1)) if len(row) > 1 else np.nan
    return mean, sd


def medians(values: Array) -> Array:
    """Of each row's present values, as a column."""
    middle = np.full((len(values), 1), np.nan, values.dtype)
    for i, row in _present_values(values):
        # One partition point is several times faster than the two that numpy's median uses.
        row = np.partition(row, half := len(row) // 2)
        middle[i] = row[half] if len(row) % 2 else (row[half] + row[:half].max()) / 2
    return middle


def _present_values(values: Array) -> Iterator[tuple[int, Array]]:
    """The number and the finite values of each row that has any."""
    for i, row in enumerate(values):
        if (present := np.isfinite(row)).any():
            yield i, row if present.all() else row[present]
