"""Signals that come from tracks: a chosen variable, the face's HOG, and units above a neutral."""

from pathlib import Path

import numpy as np
import xarray as xr

from mien.core.errors import InputError
from mien.core.tracks import logged, source_of, validate_tracks
from mien.measure.geometry import face_measures, head_pose
from mien.measure.movement import movement_signal
from mien.measure.series import MIN_CONFIDENCE, face_series
from mien.media.video import read_frames
from mien.signals.channels import medians
from mien.signals.hog import FEATURES, face_hog

MOST_HOG_VALUES = 1_000_000_000  # 4 GB


def select(
    tracks: xr.Dataset, name: str, *, min_confidence: float = MIN_CONFIDENCE
) -> xr.DataArray:
    """A variable of the tracks, NaN in doubtful frames, and carrying the track's segments.

    From landmarks it also derives "head_pose", "measures" and "movement" (E by region over time).
    """
    validate_tracks(tracks)
    derived = {"head_pose": head_pose, "measures": face_measures, "movement": movement_signal}
    if name in tracks.data_vars:
        trusted = tracks["face_confidence"] >= np.float32(min_confidence)
        values = tracks[name] if trusted.all() else tracks[name].where(trusted)
    elif name in derived:
        values = derived[name](tracks, min_confidence=min_confidence)
    else:
        known = dict.fromkeys([*tracks.data_vars, *(derived if "scheme" in tracks.attrs else ())])
        raise InputError(f'{source_of(tracks)}: has no "{name}", only {", ".join(map(str, known))}')
    # With time last in memory, no later step has to rearrange the values.
    values = values.copy(deep=False, data=np.asfortranarray(values.values)).rename(name)
    values.attrs["source_file"] = source_of(tracks)
    return values.assign_coords(segment=tracks["segment"].variable)


def aligned_hog(tracks: xr.Dataset, source: str | Path) -> xr.DataArray:
    """HOG as (time, feature, individual), from the video or picture that the tracks came from.

    Each face is aligned, masked to the convex hull of its points and described by 5,408 values.
    They are NaN where there is no face.
    """
    faces = face_series(tracks)
    shape = (tracks.sizes["time"], FEATURES, len(faces))
    if np.prod(shape) > MOST_HOG_VALUES:
        raise InputError(
            f"{source}: HOG of {shape[0]} frames would pass the limit of 4 GB; "
            "take the tracks in parts, as in sel(time=slice(0, 600))"
        )
    values = np.full(shape, np.nan, np.float32)
    records = {int(index): record for record, index in enumerate(tracks["frame"].values)}
    for frame in read_frames(Path(source), indices=records):
        record = records[frame.index]
        if tracks.attrs.get("width", frame.width) != frame.width:
            raise InputError(f"{source}: its size is not that of the picture that was tracked")
        for column, face in enumerate(faces):
            points, scheme = face.points[record], face.scheme
            if frame.planes and np.isfinite(points[scheme.rigid]).all() and scheme.iod(points) > 0:
                values[record, :, column] = face_hog(frame, points, scheme)
    coords = {name: tracks[name] for name in ("time", "individual")}
    dims, attrs = ("time", "feature", "individual"), {"units": "normalised gradient"}
    return xr.DataArray(values, coords, dims, "hog", attrs)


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
    return logged(_above(tracks, rest, "file"), "relative_to_neutral", neutral=source_of(neutral))


def relative_to_rest(tracks: xr.Dataset, seconds: tuple[float, float]) -> xr.Dataset:
    """The same for every individual, from their own median between these times."""
    rest = _resting(tracks.sel(time=slice(*seconds)))
    unseen = np.isnan(rest).all(0) & tracks["face_confidence"].notnull().any("time").values
    rescaled = _above(tracks, rest, "median" if np.isinf(seconds[1]) else "period")
    return rescaled.assign_attrs(individuals_without_neutral=int(unseen.sum()))


def _scale(tracks: xr.Dataset) -> tuple[object, ...]:
    units = tracks["action_units"]
    return tracks.attrs.get("source_software"), units.attrs["units"], units["unit"].values.tolist()


def _resting(tracks: xr.Dataset) -> np.ndarray:
    """(unit, individual) medians over confident frames; NaN without any."""
    confident = tracks["face_confidence"] >= np.float32(MIN_CONFIDENCE)
    units = tracks["action_units"].where(confident).values
    return medians(units.reshape(len(units), np.prod(units.shape[1:])).T).reshape(units.shape[1:])


def _above(tracks: xr.Dataset, rest: np.ndarray, source: str) -> xr.Dataset:
    units = tracks["action_units"]
    # Someone whose resting face already reads near 1 leaves little room; noise must not fill it.
    room = np.maximum(1 - rest, np.float32(0.25))
    relative = units.copy(data=((units.values - rest) / room).clip(0, 1))
    scale = f"{units.attrs['units']}, above own neutral {source}"
    return tracks.assign(action_units=relative.assign_attrs(units=scale))
