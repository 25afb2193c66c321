"""Action units relative to each individual's own resting face."""

import numpy as np
import xarray as xr

from mien.core.errors import InputError
from mien.core.tracks import logged, source_of
from mien.measure.series import MIN_CONFIDENCE


def relative_to_neutral(tracks: xr.Dataset, neutral: xr.Dataset) -> xr.Dataset:
    """Rescale one person's action units so that their median in `neutral` is 0 and 1 stays 1.

    `neutral` is a photo or clip of the same person, from the same models.
    """
    for each in (tracks, neutral):
        if "action_units" not in each:
            raise InputError(f"{source_of(each)}: holds no action units")
        if each.sizes["individual"] != 1:
            raise InputError(
                f"{source_of(each)}: holds several individuals, whose numbers mean nothing in "
                'another file; choose one, as in sel(individual=["1"])'
            )
        if not each["action_units"].attrs.get("units", "").endswith("0-1"):
            raise InputError(f"{source_of(each)}: its action units are not plain 0-1 values")
    if _scale(tracks) != _scale(neutral):
        raise InputError(f"{source_of(neutral)}: its action units come from another model")
    rest = _resting(neutral)
    if np.isnan(rest).all():
        raise InputError(f"{source_of(neutral)}: shows no face clearly enough for a baseline")
    rescaled = _above(tracks, rest, source="file")
    return logged(rescaled, "relative_to_neutral", neutral=source_of(neutral))


def relative_to_rest(tracks: xr.Dataset, seconds: tuple[float, float]) -> xr.Dataset:
    """The same for every individual, from their own median between these times."""
    rest = _resting(tracks.sel(time=slice(*seconds)))
    unseen = np.isnan(rest).all(0) & tracks["face_confidence"].notnull().any("time").values
    rescaled = _above(tracks, rest, source="median" if np.isinf(seconds[1]) else "period")
    return rescaled.assign_attrs(individuals_without_neutral=int(unseen.sum()))


def _scale(tracks: xr.Dataset) -> tuple[object, ...]:
    units = tracks["action_units"]
    return tracks.attrs.get("source_software"), units.attrs["units"], units["unit"].values.tolist()


def _resting(tracks: xr.Dataset) -> np.ndarray:
    """(unit, individual) medians over confident frames; NaN without any."""
    values = tracks["action_units"].values
    confident = tracks["face_confidence"].values >= np.float32(MIN_CONFIDENCE)
    rest = np.full(values.shape[1:], np.nan, np.float32)
    for individual in np.flatnonzero(confident.any(0)):
        rest[:, individual] = np.median(values[confident[:, individual], :, individual], axis=0)
    return rest


def _above(tracks: xr.Dataset, rest: np.ndarray, *, source: str) -> xr.Dataset:
    units = tracks["action_units"]
    # Someone whose resting face already reads near 1 leaves little room; noise must not fill it.
    room = np.maximum(1 - rest, np.float32(0.25))
    relative = units.copy(data=((units.values - rest) / room).clip(0, 1))
    scale = f"{units.attrs['units']}, above own neutral {source}"
    return tracks.assign(action_units=relative.assign_attrs(units=scale))
