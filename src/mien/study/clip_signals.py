"""The signals whose means a clip gets: named measures, head pose, action units and the like."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mien.core.scheme import Scheme
from mien.core.tracks import POSE_SIGNS
from mien.measure.geometry import BLINK, head_signals

# A behaviour's totals, as in lick_rate, each with its family and units; and what they are out of.
TOTALS = {
    "count": ("counts", "events"),
    "rate": ("rates", "events a minute"),
    "duration": ("durations", "seconds"),
    "share": ("shares", "share of the time"),
    "latency": ("latencies", "seconds"),
}
SEEN = "seconds_seen"
TESTED_AS = {"count": "rate", "duration": "share"}
OF_EVENTS = (*(family for family, _ in TOTALS.values()), SEEN)
PLAINLY_NAMED = ("measures", "head_pose", "action_units", "emotions", *OF_EVENTS)
BLINK_RATE = "blink_rate"
# A column has its family before it if the design took its name, and a second source after it.
_TOTAL = re.compile(rf"(?:(?:{'|'.join(OF_EVENTS)})_)?(.+?)_({'|'.join(TOTALS)})(?: \(.*\))?")
_MAX_LABELS = 100  # more is an embedding, not a set of outcomes


@dataclass(frozen=True)
class SignalKey:
    """Values may share a column only if all of this is equal."""

    label: str
    family: str
    units: str
    source: str

    @property
    def name(self) -> str:
        """Its column, such as AU12 or action_unit_intensity_AU12."""
        return self.label if self.family in PLAINLY_NAMED else f"{self.family}_{self.label}"


def split_total(column: str) -> tuple[str, str] | None:
    """The behaviour and the kind of total, if the column is named as one.

    >>> split_total("head_turn_rate"), split_total("AU12")
    (('head_turn', 'rate'), None)
    """
    return (found[1], found[2]) if (found := _TOTAL.fullmatch(column)) else None


def fitted_signals(
    tracks: xr.Dataset, scheme: Scheme | None, *, derive: bool
) -> dict[str, xr.DataArray]:
    """The signals that landmarks imply, if the tracks hold a copy of them or `derive`."""
    return head_signals(tracks) if scheme and (derive or "measures" in tracks) else {}


def signal_series(
    tracks: xr.Dataset, scheme: Scheme | None, fitted: Mapping[str, xr.DataArray]
) -> dict[SignalKey, NDArray[np.floating]]:
    """Every signal as (time, individual). Blinks are counted as events."""
    arrays = {
        str(name): array
        for name, array in tracks.data_vars.items()
        if array.ndim == 3 and array.dims[::2] == ("time", "individual")
        if name not in ("box", "unit_confidence")
        if array.dims[1] != "keypoint" and array.shape[1] <= _MAX_LABELS
    }
    if fitted:
        # Stored measures, and the pose beside them, may be older than the points or the scheme.
        stale = ("measures", "head_pose") if "measures" in arrays else ()
        arrays = {name: a for name, a in arrays.items() if name not in stale} | dict(fitted)
    series = {}
    for family, array in arrays.items():
        own = family == "measures" or array.attrs.get("positive") == POSE_SIGNS
        source = scheme.name if scheme and own else str(tracks.attrs.get("source_software"))
        units = str(array.attrs.get("units", "")).split(";")[0]
        for label, values in zip(
            array[array.dims[1]].values, array.values.swapaxes(0, 1), strict=True
        ):
            if (family, label) != ("measures", BLINK):
                series[SignalKey(str(label), family, units, source)] = values
    return series
