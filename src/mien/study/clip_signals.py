"""The signals whose means a clip gets: named measures, head pose, action units and the like."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mien.core.scheme import Scheme
from mien.core.tracks import POSE_SIGNS, frame_rate
from mien.measure.geometry import BLINK, head_signals

PLAINLY_NAMED = ("measures", "head_pose", "action_units", "emotions")
BLINK_RATE = "blink_rate"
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


def signal_series(
    tracks: xr.Dataset, scheme: Scheme | None, *, derive: bool
) -> dict[SignalKey, NDArray[np.floating]]:
    """Every signal as (time, individual); those that landmarks imply, if stored or `derive`."""
    arrays = {
        str(name): array
        for name, array in tracks.data_vars.items()
        if array.ndim == 3 and array.dims[::2] == ("time", "individual")
        if name != "box" and array.dims[1] != "keypoint" and array.shape[1] <= _MAX_LABELS
    }
    if scheme and (derive or "measures" in arrays):
        # Stored measures, and the pose beside them, may be older than the points or the scheme.
        stale = ("measures", "head_pose") if "measures" in arrays else ()
        arrays = {name: a for name, a in arrays.items() if name not in stale} | head_signals(tracks)
    series = {}
    for family, array in arrays.items():
        own = family == "measures" or array.attrs.get("positive") == POSE_SIGNS
        source = scheme.name if scheme and own else str(tracks.attrs.get("source_software"))
        units = str(array.attrs.get("units", "")).split(";")[0]
        for label, values in zip(
            array[array.dims[1]].values, array.values.swapaxes(0, 1), strict=True
        ):
            if (family, label) == ("measures", BLINK):
                signal = SignalKey(BLINK_RATE, family, "blinks a minute", source)
                series[signal] = _onsets_a_minute(values, frame_rate(tracks["time"].values))
            else:
                series[SignalKey(str(label), family, units, source)] = values
    return series


def _onsets_a_minute(blinking: NDArray[np.floating], rate: float) -> NDArray[np.floating]:
    """A series whose mean is the rate of blinks over the time that the eyes were seen."""
    onsets = np.diff(np.nan_to_num(blinking), axis=0, prepend=0) > 0
    return np.where(np.isfinite(blinking), onsets * rate * 60, np.nan)
