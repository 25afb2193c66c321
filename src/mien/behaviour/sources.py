"""Tracks' signals by the names that definitions use, each derived once and only if it is needed."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mien.core.errors import InputError
from mien.core.tracks import frame_rate, scheme_of, validate_tracks
from mien.measure.geometry import head_signals, measure_names
from mien.measure.movement import movement_signal
from mien.measure.series import LEAST_VISIBILITY, MIN_CONFIDENCE, TURNED_VIEWS

VIEWS = (1, 2, 3)  # all but a head that is turned away
LID_GAP = "lid_gap"
USUAL_SECONDS = 30  # around each moment; posture and camera change more slowly than behaviour
_WOBBLE_SECONDS = 0.5  # what is slower is no wobble
_MEDIAN_OF = 150  # frames are enough
_MAX_LABELS = 100  # more is an embedding

Array = NDArray[np.floating]


class Sources:
    """Signals are (time, individual), and named as in "measures.eye_opening" or "view".

    `derived` is the result of `head_signals`, if the caller has it.
    """

    def __init__(self, tracks: xr.Dataset, derived: Mapping[str, xr.DataArray] | None = None):
        validate_tracks(tracks)
        self.are_stills = tracks.sizes["time"] == 1 or "picture" in tracks.coords
        self._min_confidence = MIN_CONFIDENCE
        self.tracks, self.time = tracks, tracks["time"].values
        self.rate = frame_rate(self.time)
        has_points = "position" in tracks and "scheme" in tracks.attrs
        self.scheme = scheme_of(tracks) if has_points else None
        self._derived = dict(derived or {})
        self._implied: dict[str, Sequence[str | None]] = {}
        if scheme := self.scheme:
            self._implied = {"measures": measure_names(scheme), "movement": list(scheme.regions)}
            if scheme.shape is not None:
                self._implied["head_pose"] = ("yaw", "pitch", "roll")
            if scheme.lids:
                self._implied[LID_GAP] = [None]

    @cached_property
    def names(self) -> dict[str, tuple[str, str | None]]:
        """The variable and label of each signal, by its name in lower case."""
        labels: dict[str, Sequence[str | None]] = {}
        for family, array in self.tracks.data_vars.items():
            if array.dims == ("time", "individual"):
                labels[str(family)] = [None]
            elif array.ndim == 3 and array.dims[::2] == ("time", "individual"):
                own = array[array.dims[1]].values.tolist()
                labels[str(family)] = own if len(own) <= _MAX_LABELS else []
        return {
            (family if label is None else f"{family}.{label}").casefold(): (family, label)
            for family, own in (labels | self._implied).items()
            for label in own
        }

    def at_confidence(self, least: float) -> "Sources":
        """The same signals, with another face confidence under which a frame is not in view."""
        other = copy(self)
        other._min_confidence = least
        return other

    def __contains__(self, name: str) -> bool:
        return name.casefold() in self.names

    def __getitem__(self, name: str) -> Array:
        family, label = self.names[name.casefold()]
        if family in self._implied and family not in self._derived:
            if family == "movement":
                self._derived[family] = movement_signal(self.tracks)
            elif family == LID_GAP:
                self._derived[family] = _lid_gap(self.tracks)
            else:
                self._derived |= head_signals(self.tracks)
        array = self._derived[family] if family in self._implied else self.tracks[family]
        if label is None:
            return array.values.astype(float)
        return array.values[:, array[array.dims[1]].values.tolist().index(label)].astype(float)

    def in_view(self, views: Sequence[int] = VIEWS, shows: Sequence[str] = ()) -> NDArray[np.bool_]:
        """Where the face is trusted and in one of `views`, with one of the points in sight.

        Face confidence falls in profile though the model still sees the head, so it is not asked.
        """
        confidence = self.tracks["face_confidence"].values
        seen = confidence >= np.float32(self._min_confidence)
        if "view" in self.tracks:
            view = self.tracks["view"].values
            turned = np.isin(view, TURNED_VIEWS) & np.isfinite(confidence)
            seen = (seen | turned) & np.isin(view, views)
        if shows and self.scheme and "visibility" in self.tracks:
            if unknown := [name for name in shows if name not in self.scheme.points]:
                raise InputError(f'scheme "{self.scheme.name}" has no point "{unknown[0]}" to show')
            points = [self.scheme.points.index(name) for name in shows]
            seen &= (self.tracks["visibility"].values[:, points] >= LEAST_VISIBILITY).any(1)
        return seen


def _lid_gap(tracks: xr.Dataset) -> xr.DataArray:
    """Pixels between the lids, of the eyes in sight. It needs no pose, so it holds in profile."""
    upper, lower = (list(side) for side in zip(*scheme_of(tracks).lids, strict=True))
    points = tracks["position"].values
    gaps = np.linalg.norm(points[:, :, upper] - points[:, :, lower], axis=1)
    weights = tracks["visibility"].values[:, upper] if "visibility" in tracks else 1
    weights = np.where(np.isfinite(gaps), weights, 0)
    with np.errstate(invalid="ignore"):
        return xr.DataArray(np.nansum(gaps * weights, axis=1) / weights.sum(1))


def usual(values: Array, rate: float, seconds: float = USUAL_SECONDS) -> Array:
    """Each column's median over the `seconds` around each frame."""
    stride = max(1, int(min(len(values), seconds * rate) / _MEDIAN_OF))
    frames = round(seconds * rate / stride) | 1
    medians = pd.DataFrame(values[::stride]).rolling(frames, 1, center=True).median()
    return medians.ffill().bfill().to_numpy().repeat(stride, axis=0)[: len(values)]


def brief(values: Array, rate: float, seconds: float) -> Array:
    """How far each column lies above the highest level that it keeps up for `seconds`.

    >>> brief(np.array([[0, 1, 0, 0, 1, 1, 1, 0, 0.0]]).T, rate=1, seconds=3).ravel().tolist()
    [0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
    """
    frames = round(seconds * rate) | 1
    lowest = pd.DataFrame(values).rolling(frames, 1, center=True).min()
    return values - lowest.rolling(frames, 1, center=True).max().to_numpy()


def wobble(values: Array, rate: float, seconds: float) -> Array:
    """Each column's mean distance from its own slower course, over the `seconds` around."""
    quick = pd.DataFrame(np.abs(values - usual(values, rate, _WOBBLE_SECONDS)))
    return quick.rolling(round(seconds * rate) | 1, 1, center=True).mean().to_numpy()
