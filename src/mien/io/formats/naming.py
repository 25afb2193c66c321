"""Give imported points a scheme."""

import re

import numpy as np
import xarray as xr

from mien.core.errors import InputError
from mien.core.scheme import BUILT_IN, Scheme, load_scheme
from mien.io.formats.records import IMPLIED


def with_known_scheme(tracks: xr.Dataset) -> xr.Dataset:
    """The tracks with the built-in scheme that has exactly their points, if there is one."""
    if "position" in tracks and "scheme" not in tracks.attrs:
        names = sorted(map(_key, tracks["keypoint"].values))
        for scheme in map(load_scheme, BUILT_IN):
            if sorted(map(_key, scheme.points)) == names:
                return with_scheme(tracks, scheme)
    return tracks


def with_scheme(tracks: xr.Dataset, scheme: Scheme) -> xr.Dataset:
    """The scheme's points, in its order; the file's other points are left out."""
    if "position" not in tracks:
        raise InputError(f'holds no landmarks for scheme "{scheme.name}"')
    order = _places([str(name) for name in tracks["keypoint"].values], scheme)
    if order != list(range(tracks.sizes["keypoint"])):
        tracks = tracks.isel(keypoint=order)
    tracks = tracks.assign_coords(keypoint=scheme.points).assign_attrs(scheme=scheme.text)
    if tracks.attrs.get("face_confidence") == IMPLIED:
        face = tracks["face_confidence"]
        rigid = np.median(np.nan_to_num(tracks["confidence"].values[:, scheme.rigid]), axis=1)
        tracks["face_confidence"] = face.copy(data=np.where(np.isnan(face), face, rigid))
    return tracks


def _places(names: list[str], scheme: Scheme) -> list[int]:
    places = {_key(name): place for place, name in enumerate(names)}
    absent = [point for point in scheme.points if _key(point) not in places]
    if not absent:
        return [places[_key(point)] for point in scheme.points]
    # Points that are only numbered, such as kp_1 to kp_46, are taken in the order of their numbers.
    numbered = [match for name in names if (match := re.fullmatch(r"(\D*)(\d{1,6})", name))]
    if len(numbered) == len(names) == len(absent) == len(scheme.points):
        numbers = [int(match[2]) for match in numbered]
        consecutive = sorted(numbers) in ([*range(len(names))], [*range(1, len(names) + 1)])
        if consecutive and len({match[1] for match in numbered}) == 1:
            return np.argsort(numbers).tolist()
    raise InputError(
        f'does not fit scheme "{scheme.name}": it lacks {_some(absent)}; '
        f"its points are {_some(names)}"
    )


def _key(name: str) -> str:
    return name.strip().casefold()


def _some(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
