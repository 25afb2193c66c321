"""Signals that come from tracks: a chosen variable, the face's HOG, and units above a neutral."""

from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from mien.core.errors import InputError
from mien.core.tracks import logged, source_of
from mien.measure.geometry import signal_of
from mien.measure.movement import movement_signal
from mien.measure.series import LEAST_VISIBILITY, MIN_CONFIDENCE, face_series
from mien.media.video import tracked_frames
from mien.signals.channels import medians
from mien.signals.hog import FEATURES, face_hog

MOST_HOG_VALUES = 1_000_000_000  # 4 GB
_ABOUT_DOUBT = ("view", "visibility")


def select(
    tracks: xr.Dataset, name: str, *, min_confidence: float = MIN_CONFIDENCE
) -> xr.DataArray:
    """Take one signal from tracks.

    Args:
        tracks: From `mien.detect` or `mien.read`.
        name: Any variable of the tracks; or "head_pose", "measures" or "movement" (E by region at
            each frame), which follow the present points and scheme.
        min_confidence: Frames whose face confidence is lower are NaN, except in "view" and
            "visibility".

    Returns:
        A (time, label, individual) signal with its `units`, and with the track's `segment`, which
        tells the filters where it breaks. A hidden point's "position" is NaN.

    Examples:
        >>> import mien
        >>> tracks = mien.simulate.example_tracks()
        >>> dict(mien.signals.select(tracks, "head_pose").sizes)
        {'time': 50, 'angle': 3, 'individual': 1}
    """
    derive = movement_signal if name == "movement" else partial(signal_of, name=name)
    # These say why a face is doubtful, so they matter most where it is.
    values = derive(tracks, min_confidence=0 if name in _ABOUT_DOUBT else min_confidence)
    if name == "position" and "visibility" in tracks:
        values = values.where(~(tracks["visibility"] < LEAST_VISIBILITY))
    # With time last in memory, no later step has to rearrange the values.
    values = values.copy(deep=False, data=np.asfortranarray(values.values)).rename(name)
    values.attrs["source_file"] = source_of(tracks)
    return values.assign_coords(segment=tracks["segment"].variable)


def aligned_hog(tracks: xr.Dataset, source: str | Path) -> xr.DataArray:
    """Histograms of oriented gradients of each face, aligned and masked to the hull of its points.

    Args:
        tracks: From `mien.detect` or `mien.read`, with landmarks.
        source: The video or picture that they came from.

    Returns:
        (time, feature, individual), with 5,408 features; NaN where there is no face.

    Examples:
        >>> import mien, pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     clip = pathlib.Path(folder, "rex.mp4")
        ...     _ = mien.simulate.render_clip(clip, seconds=0.08)
        ...     mien.signals.aligned_hog(mien.detect(clip), clip).shape
        (2, 5408, 1)
    """
    faces = face_series(tracks)
    shape = (tracks.sizes["time"], FEATURES, len(faces))
    if np.prod(shape) > MOST_HOG_VALUES:
        raise InputError(
            f"{source}: HOG of {shape[0]} frames would pass the limit of 4 GB; "
            "take the tracks in parts, as in sel(time=slice(0, 600))"
        )
    values = np.full(shape, np.nan, np.float32)
    for record, frame in tracked_frames(tracks, Path(source)):
        for column, face in enumerate(faces):
            points, scheme = face.points[record], face.scheme
            if np.isfinite(points[scheme.rigid]).all() and scheme.iod(points) > 0:
                values[record, :, column] = face_hog(frame, points, scheme)
    coords = {name: tracks[name] for name in ("time", "individual")}
    dims, attrs = ("time", "feature", "individual"), {"units": "normalised gradient"}
    return xr.DataArray(values, coords, dims, "hog", attrs)


def relative_to_neutral(tracks: xr.Dataset, neutral: xr.Dataset) -> xr.Dataset:
    """Rescale one person's action units so that their resting face is 0, and 1 stays 1.

    Args:
        tracks: Of one individual, with `action_units` from 0 to 1.
        neutral: Tracks of a photo or clip of the same person at rest, from the same models. The
            median of its confident frames is the resting face.

    Returns:
        The tracks with rescaled `action_units`.

    Examples:
        >>> import mien, xarray as xr
        >>> tracks = mien.simulate.example_tracks()
        >>> values = xr.DataArray([0.2], {"unit": ["AU12"]}, attrs={"units": "0-1"})
        >>> values = values.broadcast_like(tracks["status"]).transpose("time", "unit", ...)
        >>> rest = tracks.assign(action_units=values)
        >>> smile = tracks.assign(action_units=values.copy(data=3 * values))
        >>> round(mien.relative_to_neutral(smile, rest)["action_units"].mean().item(), 3)
        0.5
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
