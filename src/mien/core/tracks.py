"""The one container: an `xarray.Dataset`, laid out as the `movement` package's.

Positions are pixels of the upright picture, (0, 0) being the centre of its top-left pixel.
There is a record for every analysed frame, with or without a face.
"""

import json
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, TypeVar

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from mien.core.errors import InputError
from mien.core.scheme import Scheme, parse_scheme, scheme_template

FORMAT_VERSION = 1
POSITION_DIMS = ("time", "space", "keypoint", "individual")
FACE_DIMS = ("time", "individual")
POSE_SIGNS = "yaw: nose to the subject's left; pitch: nose up; roll: tilt to the subject's left"

Timed = TypeVar("Timed", xr.Dataset, xr.DataArray)  # tracks, or one signal


class Status(IntEnum):
    """Why a frame has or lacks a face."""

    NO_FACE = 0
    FOUND = 1  # by a detector, or by the tool that wrote an imported file
    FOLLOWED = 2  # from the frame before
    LOST = 3  # followed up to the frame before, and not seen in this one
    UNDECODED = 4  # the video is damaged here


def flags(meanings: Sequence[str]) -> dict[str, Any]:
    """The CF attributes of a variable whose codes 0, 1, ... have these meanings."""
    values = np.arange(len(meanings), dtype=np.int8)
    return {"flag_values": values, "flag_meanings": " ".join(meanings)}


def signal(
    values: ArrayLike, dim: str, labels: Sequence[str], axes: Sequence[str] = (), **attrs: str
) -> xr.DataArray:
    """A (time, `dim`, individual) variable for `build_tracks`; `attrs` give its `units`.

    With `axes`, each label has coordinates, along a dimension `axis` that follows `dim`.
    """
    coords = {dim: list(labels)} | ({"axis": list(axes)} if axes else {})
    dims = ("time", *coords, "individual")
    return xr.DataArray(np.asarray(values, np.float32), coords, dims, attrs=attrs)


def build_tracks(
    *,
    time: ArrayLike,
    software: str,
    source: str,
    frame: ArrayLike | None = None,
    position: ArrayLike | None = None,
    confidence: ArrayLike | None = None,
    face_confidence: ArrayLike | None = None,
    status: ArrayLike | None = None,
    segment: ArrayLike | None = None,
    scheme: Scheme | None = None,
    keypoints: Sequence[str] | None = None,
    individuals: Sequence[str] | None = None,
    signals: Mapping[str, xr.DataArray] | None = None,
    attrs: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """Assemble tracks from arrays in the container's own axis order.

    `position` is (time, xy, keypoint, individual) and `confidence` (time, keypoint, individual);
    `face_confidence`, `status` and `segment` are (time, individual) and are derived when absent.
    A missing position wins over any confidence. Individuals default to "1", "2", ...
    """
    times = np.asarray(time, dtype=float)
    frames = np.arange(len(times)) if frame is None else np.asarray(frame, dtype=np.int64)
    tracks = xr.Dataset(signals, coords={"time": times, "frame": ("time", frames)})
    # These are added at once, since each change of a dataset costs a millisecond.
    added: dict[str, Any] = {}
    coords: dict[str, list[str]] = {}
    if position is not None:
        points, scores = _masked_points(position, confidence)
        added["position"] = (POSITION_DIMS, points, {"units": "pixels"})
        added["confidence"] = (("time", "keypoint", "individual"), scores)
        names = scheme.points if keypoints is None and scheme else keypoints
        coords = {"space": ["x", "y"], "keypoint": list(names or [])}
    if face_confidence is None:
        face_confidence = _implied_face_confidence(tracks.assign(added), scheme)
    face = np.asarray(face_confidence, dtype=np.float32).clip(0, 1)
    if position is not None:
        face = np.where(np.isfinite(points).any((1, 2)), face, np.float32("nan"))
    present = np.isfinite(face)
    if status is None:
        status = np.where(present, Status.FOUND, Status.NO_FACE)
    if segment is None:
        segment = np.cumsum(np.diff(present, axis=0, prepend=present[:1]), axis=0)
    meanings = [member.name.lower() for member in Status]
    added["face_confidence"] = (FACE_DIMS, face)
    added["status"] = (FACE_DIMS, np.asarray(status, dtype=np.int8), flags(meanings))
    added["segment"] = (FACE_DIMS, np.asarray(segment, dtype=np.int32))
    labels = range(1, face.shape[1] + 1) if individuals is None else individuals
    tracks = tracks.assign(added).assign_coords(
        coords | {"individual": [str(label) for label in labels]}
    )
    tracks.attrs = {
        "format_version": FORMAT_VERSION,
        "ds_type": "poses",
        "time_unit": "seconds",
        "source_software": software,
        "source_file": source,
        "log": "[]",
        **({"fps": frame_rate(times)} if len(times) > 1 else {}),
        **({"scheme": scheme.text} if scheme else {}),
        **(attrs or {}),
    }
    validate_tracks(tracks)
    return tracks


def _masked_points(
    position: ArrayLike, confidence: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray]:
    points = np.asarray(position, dtype=np.float32)
    missing: np.ndarray = ~np.asarray(np.isfinite(points).all(axis=1))
    if not np.isnan(points.swapaxes(0, 1)[:, missing]).all():
        points = np.where(missing[:, None], np.float32("nan"), points)
    given = np.asarray(1.0 if confidence is None else confidence, np.float32)
    scores = np.where(missing, np.float32("nan"), given)
    scores.clip(0, 1, out=scores)
    return points, scores


def _implied_face_confidence(tracks: xr.Dataset, scheme: Scheme | None) -> NDArray[np.floating]:
    if "confidence" not in tracks:
        seen = [np.isfinite(variable.values).any(axis=1) for variable in tracks.data_vars.values()]
        return np.where(np.any(seen, axis=0), 1.0, np.nan)
    scores = tracks["confidence"].values
    return np.median(np.nan_to_num(scores[:, scheme.rigid] if scheme else scores), axis=1)


def validate_tracks(tracks: xr.Dataset) -> None:
    """Raise one error that lists all that keeps `tracks` from being mien's container."""
    if not isinstance(tracks, xr.Dataset):
        raise InputError(
            f"expected tracks from mien.detect or mien.read, got {type(tracks).__name__}"
        )
    expected = dict.fromkeys(("face_confidence", "status", "segment"), FACE_DIMS)
    problems = [f"no {name}" for name in ("time", *expected) if name not in tracks.variables]
    for name, dims in {**expected, "position": POSITION_DIMS}.items():
        if name in tracks and tracks[name].dims != dims:
            problems.append(
                f"{name} has dimensions {tracks[name].dims}, not {dims}; "
                'to keep a dimension, select with a list, as in sel(individual=["1"])'
            )
    if "time" in tracks.dims:
        time = tracks["time"].values
        if not len(time):
            problems.append("no frames")
        elif not (np.isfinite(time).all() and (np.diff(time) > 0).all()):
            problems.append("times must be finite and increase")
    if problems:
        raise InputError(f"{source_of(tracks)}: " + "; ".join(problems))


def frame_rate(time: NDArray[np.floating]) -> float:
    """Typical frames a second, unmoved by gaps and by rounded timestamps; NaN for one frame."""
    if len(time) < 2:
        return np.nan
    intervals, middle = np.diff(time), (len(time) - 2) // 2
    typical = np.partition(intervals, middle)[middle]
    return round(float(1 / intervals[np.abs(intervals / typical - 1) < 0.25].mean()), 6)


def stride_for(fps: float, rate: float) -> int:
    """Take every n-th frame of `fps` to come closest to `rate` without falling below it.

    >>> [stride_for(fps, 25) for fps in (24, 30, 49.9, 60, 120)]
    [1, 1, 2, 2, 4]
    """
    return max(1, int(fps / rate + 0.05)) if np.isfinite(fps) else 1


def source_of(tracks: xr.Dataset) -> str:
    """The name of the file that the tracks came from."""
    return str(tracks.attrs.get("source_file", "tracks"))


def scheme_of(tracks: xr.Dataset) -> Scheme:
    """The scheme that the tracks carry; without one, the error holds a template."""
    if "position" not in tracks:
        raise InputError(f"{source_of(tracks)}: holds no landmarks")
    names = [str(name) for name in tracks["keypoint"].values]
    if "scheme" not in tracks.attrs:
        raise InputError(
            f"{source_of(tracks)}: its points have no scheme. Finish this template, save it as "
            f"my_scheme.toml and add --scheme my_scheme.toml\n\n{scheme_template(names)}"
        )
    scheme = parse_scheme(tracks.attrs["scheme"], origin=source_of(tracks))
    if names != scheme.points:
        raise InputError(f'{source_of(tracks)}: its points are not those of scheme "{scheme.name}"')
    return scheme


def logged(tracks: Timed, operation: str, **settings: Any) -> Timed:
    """The tracks with one more entry in their log of operations."""
    log = [*json.loads(tracks.attrs.get("log", "[]")), {"operation": operation, **settings}]
    return tracks.assign_attrs(log=json.dumps(log, default=str))
