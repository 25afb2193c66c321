"""Who is who in other tools' files: follow faces that have no identity, and break at jumps."""

from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mien.core.errors import InputError, notice

MAX_FACES = 500  # in one frame
# Of the points' extent, from one frame to the next: about where mien's tracker lets go of a face.
FARTHEST_JUMP = 0.5
SURE_POINT = 0.3  # tools put points that they cannot see anywhere, with a confidence under this


def break_at_jumps(tracks: xr.Dataset, path: Path) -> xr.Dataset:
    """Start a new segment wherever most of an individual's points leap, with a notice."""
    if "position" not in tracks:
        return tracks
    # (xy, keypoint, time, individual), so that reducing over points adds whole rows.
    points = tracks["position"].values.transpose(1, 2, 0, 3).copy()
    points[0, tracks["confidence"].values.swapaxes(0, 1) < SURE_POINT] = np.nan
    points[1, np.isnan(points[0])] = np.nan
    extent = (np.fmax.reduce(points, axis=1) - np.fmin.reduce(points, axis=1)).max(axis=0)
    limit = FARTHEST_JUMP * np.maximum(extent[1:], extent[:-1])
    squares = np.square(np.diff(points, axis=2)).sum(axis=0)
    leapt = 2 * (squares > limit**2).sum(axis=0) > np.isfinite(squares).sum(axis=0)
    segment = tracks["segment"]
    jumps = leapt & (limit > 0) & (np.diff(segment.values, axis=0) == 0)
    if not jumps.any():
        return tracks
    first = tracks["time"].values[1:][jumps.any(axis=1)][0]
    notice(
        path,
        f"its points jump at {first:g} s ({jumps.sum()} in all), and nothing is measured across a "
        "jump; check that each individual is one animal throughout",
    )
    added = np.pad(jumps, ((1, 0), (0, 0))).cumsum(axis=0, dtype=np.int32)
    return tracks.assign(segment=segment.copy(data=segment.values + added))


def link_faces(
    frame: NDArray[np.number], points: NDArray[np.floating], *, longest_first: bool = True
) -> tuple[NDArray[np.intp], list[str], NDArray[np.bool_]]:
    """Each row's individual, their names, and the rows before which a track breaks.

    `points` is (row, xy, point). A face continues the nearest one seen before it, and a jump of
    more than its own size breaks the track. Individuals are ordered by time on screen, or else
    by first appearance.
    """
    low, high = np.fmin.reduce(points, axis=2), np.fmax.reduce(points, axis=2)
    centre, size = (low + high) / 2, (high - low).max(axis=1)
    seen = np.isfinite(centre).all(axis=1)
    rows = np.flatnonzero(seen)[np.argsort(frame[seen], kind="stable")]
    slot = np.zeros(len(frame), np.intp)
    slot[rows] = _nearest_slots(frame[rows], centre[rows])
    by_time = np.argsort(-np.bincount(slot[rows], minlength=1), kind="stable")
    if longest_first:
        slot[rows] = np.argsort(by_time)[slot[rows]]
    rows = rows[np.argsort(slot[rows], kind="stable")]
    jumped = np.zeros(len(frame), bool)
    leaps = np.hypot(*np.diff(centre[rows], axis=0).T) > size[rows[1:]]
    jumped[rows[1:]] = leaps & (np.diff(slot[rows]) == 0)
    return slot, [str(number + 1) for number in range(len(by_time))], jumped


def _nearest_slots(frame: NDArray[np.number], centre: NDArray[np.floating]) -> NDArray[np.intp]:
    _, starts, counts = np.unique(frame, return_index=True, return_counts=True)
    slot = np.zeros(len(frame), np.intp)
    if (most := counts.max(initial=1)) == 1:
        return slot
    if most > MAX_FACES:
        raise InputError(f"one frame has {most:,} faces, over the limit of {MAX_FACES}")
    from scipy.optimize import linear_sum_assignment

    places = centre.astype(float) @ [1, 1j]
    last, used = np.zeros(most, complex), 0
    for start, stop in zip(starts.tolist(), (starts + counts).tolist(), strict=True):
        # A new individual is opened only when there are more faces than known individuals.
        distance = np.zeros((stop - start, max(used, stop - start)))
        distance[:, :used] = np.abs(places[start:stop, None] - last[:used])
        slot[start:stop] = chosen = linear_sum_assignment(distance)[1]
        last[chosen], used = places[start:stop], distance.shape[1]
    return slot
