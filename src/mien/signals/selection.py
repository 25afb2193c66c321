"""Take one signal from tracks."""

import numpy as np
import xarray as xr

from mien.core.errors import InputError
from mien.core.tracks import scheme_of, signal, source_of, validate_tracks
from mien.measure.geometry import face_measures, head_pose
from mien.measure.movement import measure_movement
from mien.measure.series import MIN_CONFIDENCE, face_series


def select(
    tracks: xr.Dataset, name: str, *, min_confidence: float = MIN_CONFIDENCE
) -> xr.DataArray:
    """A variable of the tracks, NaN in doubtful frames, and carrying the track's segments.

    From landmarks it also derives "head_pose", "measures" and "movement" (E by region over time).
    """
    validate_tracks(tracks)
    derived = {"head_pose": head_pose, "measures": face_measures, "movement": _movement}
    if name in tracks.data_vars:
        trusted = tracks["face_confidence"] >= np.float32(min_confidence)
        values = tracks[name] if trusted.all() else tracks[name].where(trusted)
    elif name in derived:
        values = derived[name](tracks, min_confidence=min_confidence)
    else:
        known = dict.fromkeys([*tracks.data_vars, *(derived if "scheme" in tracks.attrs else ())])
        raise InputError(f'{source_of(tracks)}: has no "{name}", only {", ".join(map(str, known))}')
    # With time last in memory, no later step has to rearrange the values.
    by_channel = np.ascontiguousarray(values.values.T).T
    values = (
        values.copy(deep=False, data=by_channel)
        .rename(name)
        .assign_attrs(source_file=source_of(tracks))
    )
    return values.assign_coords(segment=tracks["segment"].variable)


def _movement(tracks: xr.Dataset, *, min_confidence: float) -> xr.DataArray:
    time, regions = tracks["time"].values, list(scheme_of(tracks).regions)
    values = np.full((len(time), len(regions), tracks.sizes["individual"]), np.nan)
    for i, series in enumerate(face_series(tracks)):
        movement = measure_movement(series, min_confidence=min_confidence)
        edges = np.flatnonzero(np.diff(movement.run, prepend=-1, append=-1))
        for steps in map(slice, edges[:-1], edges[1:]):
            ends = movement.time[steps]
            rows = slice(*np.searchsorted(time, [ends[0] - 1e-6, ends[-1] + 1e-6]))
            for column, region in enumerate(regions):
                speeds = movement.steps[f"E_{region}"][steps]
                values[rows, column, i] = np.interp(time[rows], ends, speeds)
    speed = signal(values, "region", regions, units="percent of IOD per 1/25 s")
    return speed.assign_coords(time=tracks["time"], individual=tracks["individual"])
