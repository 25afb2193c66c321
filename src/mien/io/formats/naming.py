"""Names in imported files: which of a scheme's points each is, and paths that stay private."""

import json
import re
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
import xarray as xr

from mien.core.errors import InputError
from mien.core.scheme import BUILT_IN, Scheme, load_scheme, parse_scheme

IMPLIED = "median of the points"  # how face confidence came about, for tools that give none
ROW_LABELS = ("picture", "stimulus")  # coordinates along time that some sources bring
_ABSOLUTE = re.compile(r"([a-z]:)?[\\/]", re.IGNORECASE)


def point_key(name: object) -> str:
    """Names of points match in any letter case."""
    return str(name).strip().casefold()


def keys_in_file(names: Sequence[str], scheme: Scheme) -> list[str]:
    """What a file with these points calls each of the scheme's, whether it has the point or not.

    This is the one rule for tracks and labels. Points match by name. If none does, and the file's
    are as many and only numbered from 0 or 1, they match in the order of their numbers.

    >>> dog = load_scheme("dog")
    >>> keys_in_file(sorted(f"kp{number}" for number in range(1, 47)), dog)[:3]
    ['kp1', 'kp2', 'kp3']
    """
    keys, wanted = [*map(point_key, names)], [*map(point_key, scheme.points)]
    if twice := [key for key in wanted if keys.count(key) > 1]:
        raise InputError(f'two of its points are named "{twice[0]}"')
    numbered = [match for key in keys if (match := re.fullmatch(r"(\D*)(\d{1,6})", key))]
    numbered.sort(key=lambda match: int(match[2]))
    numbers, count = [int(match[2]) for match in numbered], len(wanted)
    is_series = len(keys) == count and numbers in ([*range(count)], [*range(1, count + 1)])
    if is_series and len({match[1] for match in numbered}) == 1 and not set(keys) & set(wanted):
        return [match[0] for match in numbered]
    return wanted


def with_known_scheme(tracks: xr.Dataset) -> xr.Dataset:
    """The tracks with the built-in scheme that has exactly their points, if there is one."""
    if "position" in tracks and "scheme" not in tracks.attrs:
        names = sorted(map(point_key, tracks["keypoint"].values))
        for scheme in map(load_scheme, BUILT_IN):
            if sorted(map(point_key, scheme.points)) == names:
                return with_scheme(tracks, scheme)
    return tracks


def with_scheme(tracks: xr.Dataset, scheme: Scheme) -> xr.Dataset:
    """The scheme's points, in its order; the file's other points are left out."""
    if "position" not in tracks:
        raise InputError(f'holds no landmarks for scheme "{scheme.name}"')
    if scheme is load_scheme("human") and "measures" not in tracks:  # only mien stores measures
        # Other tools' eyes and nose alone fix the head's pitch too loosely.
        scheme = parse_scheme(re.sub(r"(?m)^sliding = .*\n", "", scheme.text))
    names = [str(name) for name in tracks["keypoint"].values]
    places = {point_key(name): place for place, name in enumerate(names)}
    order = [places.get(key) for key in keys_in_file(names, scheme)]
    if absent := [name for name, at in zip(scheme.points, order, strict=True) if at is None]:
        raise InputError(
            f'does not fit scheme "{scheme.name}": it lacks {some(absent)}; '
            f"its points are {some(names)}"
        )
    if order != list(range(len(names))):
        tracks = tracks.isel(keypoint=order)
    tracks = tracks.assign_coords(keypoint=scheme.points).assign_attrs(scheme=scheme.text)
    if tracks.attrs.get("face_confidence") == IMPLIED:
        face = tracks["face_confidence"]
        rigid = np.median(np.nan_to_num(tracks["confidence"].values[:, scheme.rigid]), axis=1)
        tracks["face_confidence"] = face.copy(data=np.where(np.isnan(face), face, rigid))
    return tracks


def some(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def without_absolute_paths(tracks: xr.Dataset) -> xr.Dataset:
    """The tracks with no trace of anyone's disk in their attributes or pictures' names."""
    attrs = {key: _private(value) for key, value in tracks.attrs.items()}
    if isinstance(log := attrs.get("log"), str):
        attrs["log"] = json.dumps(_private(json.loads(log)))
    tracks = tracks.assign_attrs(attrs)
    for name in (name for name in ROW_LABELS if name in tracks):
        labels, rows = np.unique(tracks[name].values.astype(str), return_inverse=True)
        if paths := {text: PureWindowsPath(text).parts for text in labels if _ABSOLUTE.match(text)}:
            # Only as many folders stay as it takes to tell pictures of one name apart.
            depth = 1
            while len({parts[-depth:] for parts in paths.values()}) < len(set(paths.values())):
                depth += 1
            short = ["/".join(paths[t][1:][-depth:]) if t in paths else t for t in labels]
            tracks = tracks.assign_coords({name: ("time", np.array(short)[rows])})
    return tracks


def _private(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _private(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_private(item) for item in value]
    is_path = isinstance(value, str) and _ABSOLUTE.match(value)
    return PureWindowsPath(value).name if is_path else value
