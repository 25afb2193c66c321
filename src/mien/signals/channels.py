"""A signal as a plain (channel, time) array, and its unbroken runs."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mien.core.errors import UsageError
from mien.core.tracks import frame_rate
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
        self.dims = [*(["individual"] if "individual" in signal.dims else []), *self.label_dims]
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
    def individuals(self) -> list[str]:
        """Their names; a signal without any has one, "1"."""
        known = "individual" in self.signal.coords or "individual" in self.dims
        return [str(n) for n in np.atleast_1d(self.signal["individual"])] if known else ["1"]

    @property
    def labels(self) -> list[str]:
        """The names of one individual's channels."""
        parts = product(*(self.signal[dim].values for dim in self.label_dims))
        chosen = [
            c.item() for n, c in self.signal.coords.items() if not c.ndim and n != "individual"
        ]
        alone = "_".join(map(str, chosen)) or str(self.signal.name or "value")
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

    def at(self, times: Array) -> Array:
        """(channel, times) values by linear interpolation; NaN outside the unbroken runs."""
        place = np.interp(times, self.time, np.arange(len(self.time)))
        before = np.nan_to_num(place + INSTANT * np.nan_to_num(self.rate)).astype(np.intp)
        before = before.clip(max=len(self.time) - 1)
        on_frame = np.abs(times - self.time[before]) <= INSTANT
        after = np.minimum(before + ~on_frame, len(self.time) - 1)
        inside = on_frame | ((times > self.time[0]) & (times < self.time[-1]))
        sampled = np.empty((len(self.values), len(times)), self.values.dtype)
        for rows, runs in self.runs():
            number = run_numbers(runs, len(self.time))
            joined = inside & (number[before] == number[after])
            weight = np.where(joined, place - before, np.nan).astype(sampled.dtype)
            for row in np.arange(len(sampled))[rows]:
                start, end = (self.values[row].take(i, mode="clip") for i in (before, after))
                sampled[row] = start + weight * (end - start)
        return sampled

    def wrap(
        self, values: Array, step: dict[str, Any], *, units: str | None = None
    ) -> xr.DataArray:
        """A signal like this one, with new (channel, time) values and `step` in its log."""
        order = [[*self.dims, "time"].index(dim) for dim in self.signal.dims]
        result = self.signal.copy(deep=False, data=values.reshape(*self.shape, -1).transpose(order))
        result.attrs = self.attrs(step, units)
        return result

    def reshaped(
        self,
        values: NDArray[Any],
        axes: dict[str, Any],
        step: dict[str, Any],
        units: str | None = None,
    ) -> xr.DataArray:
        """A result whose (channel, ...) values have the new `axes`, given with their labels."""
        same_time = axes.get("time") is self.time
        coords = {
            n: c.variable
            for n, c in self.signal.coords.items()
            if same_time or "time" not in c.dims
        }
        result = xr.DataArray(
            values.reshape(*self.shape, *map(len, axes.values())),
            coords={**axes, **coords},
            dims=[*self.dims, *axes],
            name=self.signal.name,
            attrs=self.attrs(step, units),
        )
        return result.transpose(*axes, *(dim for dim in self.signal.dims if dim != "time"))

    def attrs(self, step: dict[str, Any], units: str | None) -> dict[Any, Any]:
        """The signal's attributes after one more operation."""
        log = json.dumps([*json.loads(self.signal.attrs.get("log", "[]")), step], default=str)
        return {**self.signal.attrs, "log": log, **({"units": units} if units else {})}


def run_numbers(runs: list[slice], length: int) -> NDArray[np.intp]:
    """Each frame's run, or -1."""
    number = np.full(length, -1)
    for index, run in enumerate(runs):
        number[run] = index
    return number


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
    for i, row in enumerate(values):
        if len(row := present_values(row)):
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
    for i, row in enumerate(values):
        if len(row := present_values(row)):
            # One partition point is several times faster than the two that numpy's median uses.
            half = len(row) // 2
            row = np.partition(row, half)
            middle[i] = row[half] if len(row) % 2 else (row[half] + row[:half].max()) / 2
    return middle


def present_values(row: Array) -> Array:
    """The finite values."""
    present = np.isfinite(row)
    return row if present.all() else row[present]
