"""Corrections made in review, and tracks with them applied.

An edit never names an individual. It means the face that is at a place in the picture at a time,
so it holds for new tracks and new numbering. Tracks that are given are never changed.
"""

import itertools
import math
import re
import string
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mien.core.errors import notice
from mien.core.events import Bouts, Coding, behaviour_key, covered, union
from mien.core.tracks import FACE_DIMS, Status, scheme_of

WITHHELD = "withheld"  # (time, keypoint, individual): the point was hidden or left out in review
SAME_PLACE = 0.5  # share of a face's width or height, whichever is greater
NEARBY = 0.25  # seconds within which new tracks must have the face that was meant
SAME_FRAME = 0.0009  # seconds; some containers round times to a millisecond
SAME_LENGTH = 1.1  # seconds; tracks at another rate end on another frame
_RECORDING = re.compile(r"(\d+\.?\d*) s, (\d+) frames, (\d+) px")

Array = NDArray[np.floating]


class Action(StrEnum):
    """What an edit does, as edits.csv spells it."""

    PICK = "pick subject"
    JOIN = "join"
    SPLIT = "split"
    CLIP = "leave out clip"
    STRETCH = "leave out stretch"
    REGION = "leave out region"
    MOVE_POINT = "move point"
    HIDE_POINT = "hide point"
    ACCEPT_EVENT = "accept event"
    REJECT_EVENT = "reject event"
    MOVE_EVENT = "move event"
    ADD_EVENT = "add event"


EVENT_ACTIONS = (Action.ACCEPT_EVENT, Action.REJECT_EVENT, Action.MOVE_EVENT, Action.ADD_EVENT)
# Passing over one of these could measure another face, or frames that were ruled out.
DECISIVE = (Action.PICK, Action.JOIN, Action.SPLIT, Action.CLIP, Action.STRETCH, Action.REGION)
# The cells without which an action means nothing.
NEEDS = {
    **dict.fromkeys((Action.PICK, Action.SPLIT), ("time",)),
    Action.JOIN: ("time", "to_time"),
    Action.CLIP: (),
    Action.STRETCH: ("start", "end"),
    Action.REGION: ("what", "time"),
    Action.MOVE_POINT: ("what", "time", "to_x", "to_y"),
    Action.HIDE_POINT: ("what", "time"),
    **dict.fromkeys(EVENT_ACTIONS, ("what", "time", "start", "end")),
    Action.MOVE_EVENT: ("what", "time", "start", "end", "to_start", "to_end"),
}
_TIMES = ("start", "end", "time", "to_time", "to_start", "to_end")
_PLACES = ("x", "y", "to_x", "to_y")
NUMBERS = (*_TIMES, *_PLACES)


@dataclass(frozen=True, eq=False)
class Edit:
    """A row of edits.csv. Times are seconds and places are pixels; NaN is an empty cell."""

    file: str
    action: Action
    what: str = ""  # a region, point or behaviour
    start: float = math.nan
    end: float = math.nan
    reason: str = ""
    subject: str = ""  # only where a file has several
    time: float = math.nan  # with x and y: the face that is meant
    x: float = math.nan
    y: float = math.nan
    to_time: float = math.nan  # with to_x and to_y: the face to join, or a point's new place
    to_x: float = math.nan
    to_y: float = math.nan
    to_start: float = math.nan
    to_end: float = math.nan
    recording: str = ""  # `recording_of` the tracks on which it was made
    blind: str = ""  # "yes" if groups, conditions and file names were hidden
    row: int = 0  # in the file, as a spreadsheet counts

    def during(self, time: Array) -> NDArray[np.bool_]:
        """Which of the times lie from its start to its end; an empty one is open."""
        return ~((time < self.start - SAME_FRAME) | (time > self.end + SAME_FRAME))


@dataclass
class Edited:
    """Tracks with edits applied. `placed` are those that fit, on the tracks' own clock."""

    tracks: xr.Dataset
    placed: list[Edit] = field(default_factory=list)
    unplaced: dict[Edit, str] = field(default_factory=dict)  # with the reason
    renamed: dict[str, str] = field(default_factory=dict)  # individuals that joined another


class _UnplacedError(Exception):
    """The edit does not fit these tracks."""


def recording_of(tracks: xr.Dataset) -> str:
    """What tells whether later tracks are of the same footage, and at which speed and size."""
    seconds, frames = (np.ptp(tracks[name].values) for name in ("time", "frame"))
    return f"{seconds:.3f} s, {frames + 1} frames, {tracks.attrs.get('width', 0)} px"


def places(tracks: xr.Dataset, records: int | slice) -> tuple[Array, Array]:
    """Faces' centres (..., xy, individual) and sizes (..., individual); NaN where unknown."""
    if "position" in tracks:
        points = tracks["position"].values[records]
        low, high = np.fmin.reduce(points, axis=-2), np.fmax.reduce(points, axis=-2)
    elif "box" in tracks:
        low, high = np.split(tracks["box"].values[records], 2, axis=-2)
    else:
        low = high = np.nan * np.stack([tracks["face_confidence"].values[records]] * 2, axis=-2)
    return (low + high) / 2, (high - low).max(-2)


def faces_at(tracks: xr.Dataset, time: float, x: float, y: float) -> list[int]:
    """The individuals at a place, at the nearest time that has any; several only if they coincide.

    Without a place, it is the one face that is there.
    """
    times = tracks["time"].values
    reach = max(NEARBY, float(np.diff(times[:2]).sum()) / 2 + SAME_FRAME)
    near = np.arange(*np.searchsorted(times, [time - reach, time + reach]))
    for record in near[np.argsort(np.abs(times[near] - time))]:
        there = np.isfinite(tracks["face_confidence"].values[record])
        if math.isnan(x) and there.sum() == 1:
            return np.flatnonzero(there).tolist()
        centres, sizes = places(tracks, record)
        apart = np.where(there, np.hypot(centres[0] - x, centres[1] - y), np.inf)
        if (fits := apart <= SAME_PLACE * sizes).any():
            return np.flatnonzero(apart == apart[fits].min()).tolist()
    return []


def apply_edits(tracks: xr.Dataset, edits: Iterable[Edit]) -> Edited:
    """The tracks after one file's splits, joins and edits of points. The rest are only placed."""
    result, edits = Edited(tracks), list(edits)
    if any(edit.action in _ON_POINTS for edit in edits) and "position" in tracks:
        result.tracks = _with_own_points(tracks)
    for given in edits:
        try:
            edit = _on_the_clock(given, tracks)
            if edit.action not in (Action.CLIP, Action.STRETCH):
                face = _face(result.tracks, edit.time, edit.x, edit.y)
                if change := _CHANGES.get(edit.action):
                    change(result, edit, face)
            result.placed.append(edit)
        except _UnplacedError as error:
            result.unplaced[given] = str(error)
    return result


def _on_the_clock(edit: Edit, tracks: xr.Dataset) -> Edit:
    """The edit for footage that has since been retimed or resized. A cut cannot be followed."""
    then, now = (_RECORDING.fullmatch(text) for text in (edit.recording, recording_of(tracks)))
    if not (then and now):
        return edit
    (seconds, frames, width), (length, count, across) = (
        map(float, m.groups()) for m in (then, now)
    )
    pace = length * (frames - 1) / (seconds * (count - 1)) if seconds and count > 1 else 1.0
    retimed = abs(pace - 1) > 0.01 and abs(count - frames) <= max(0.02 * frames, 8)
    if not retimed and abs(length - seconds) > SAME_LENGTH:
        raise _UnplacedError(f"it was made on {seconds:.1f} s of footage, not {length:.1f} s")
    scales = dict.fromkeys(_TIMES, pace if retimed else 1.0)
    scales |= dict.fromkeys(_PLACES, across / width if across and width else 1.0)
    return replace(edit, **{name: getattr(edit, name) * by for name, by in scales.items()})


def _face(tracks: xr.Dataset, time: float, x: float, y: float) -> int:
    if not (found := faces_at(tracks, time, x, y)):
        raise _UnplacedError(f"no face is at its place at {time:.2f} s")
    return found[0]


def _split(result: Edited, edit: Edit, face: int) -> None:
    """From the edit's time on, the face is a new individual: 2 is followed by 2b."""
    tracks = result.tracks
    later = tracks["time"].values >= edit.time - SAME_FRAME
    there = np.isfinite(tracks["face_confidence"].values[:, face])
    if not (there & later).any() or not (there & ~later).any():
        return  # new tracks break here by themselves
    names = tracks["individual"].values.tolist()
    stem = names[face].rstrip(string.ascii_lowercase) or names[face]
    endings = itertools.chain(string.ascii_lowercase[1:], (f"z{n}" for n in itertools.count(2)))
    name = next(stem + e for e in endings if stem + e not in [*names, *result.renamed])
    tracks = tracks.isel(individual=[*range(len(names)), face])
    erase(tracks, face, later)
    erase(tracks, -1, ~later)
    if "presumed" in tracks:  # or the pieces would be taken for one again
        tracks["presumed"].values[-1] = tracks["presumed"].values.max() + 1
    result.tracks = tracks.assign_coords(individual=[*names, name])


def erase(tracks: xr.Dataset, face: int, gone: NDArray[np.bool_]) -> None:
    """Take an individual out of some records, in place."""
    for key, values in _by_face(tracks).items():
        if key == "segment":
            values[:, face] += np.cumsum(np.diff(gone, prepend=gone[0]))
        else:
            values[gone, ..., face] = np.nan if values.dtype.kind == "f" else Status.NO_FACE


def _join(result: Edited, edit: Edit, face: int) -> None:
    """The other face becomes part of this one. No step crosses from one to the other."""
    tracks = result.tracks
    if (other := _face(tracks, edit.to_time, edit.to_x, edit.to_y)) == face:
        return
    names, there = tracks["individual"].values, np.isfinite(tracks["face_confidence"].values)
    if (both := there[:, face] & there[:, other]).any():
        when = tracks["time"].values[both][0]
        raise _UnplacedError(f"both faces are seen at {when:.2f} s, so they are not one")
    kept = [index for index in range(len(names)) if index != other]
    joined, taken = tracks.isel(individual=kept), there[:, other]
    for key, values in _by_face(joined).items():
        theirs = _by_face(tracks)[key][..., other]
        if key == "segment":
            values[:, kept.index(face)] += theirs + np.cumsum(np.diff(taken, prepend=taken[0]))
        else:
            values[taken, ..., kept.index(face)] = theirs[taken]
    gone, stays = str(names[other]), str(names[face])
    result.renamed = {old: stays if new == gone else new for old, new in result.renamed.items()}
    result.tracks, result.renamed[gone] = joined, stays


def _by_face(tracks: xr.Dataset) -> dict[str, np.ndarray]:
    """Views (time, ..., individual) of the variables that have both."""
    return {
        str(name): variable.variable.transpose("time", ..., "individual").values
        for name, variable in tracks.data_vars.items()
        if set(FACE_DIMS) <= set(variable.dims)
    }


def _with_own_points(tracks: xr.Dataset) -> xr.Dataset:
    """With copies of the arrays that edits of points write into."""
    like = tracks["confidence"]
    own = {"visibility": xr.ones_like(like), WITHHELD: xr.zeros_like(like, bool)}
    written = ("position", "confidence", "step_error", *own)
    return tracks.assign(own | {name: tracks[name].copy() for name in written if name in tracks})


def _point(tracks: xr.Dataset, edit: Edit, face: int) -> tuple[int, int, int]:
    names = tracks["keypoint"].values.tolist() if "position" in tracks else []
    if edit.what not in names:
        raise _UnplacedError(f'the tracks have no point "{edit.what}"')
    apart = np.abs(tracks["time"].values - edit.time)
    record = int(apart.argmin())
    if apart[record] > SAME_FRAME or np.isnan(tracks["face_confidence"].values[record, face]):
        raise _UnplacedError(f"the face is not tracked in the frame at {edit.time:.2f} s")
    return record, names.index(edit.what), face


def _move_point(result: Edited, edit: Edit, face: int) -> None:
    tracks = result.tracks
    at = record, point, _ = _point(tracks, edit, face)
    tracks["position"].values[record, :, point, face] = edit.to_x, edit.to_y
    tracks["confidence"].values[at] = tracks["visibility"].values[at] = 1
    tracks[WITHHELD].values[at] = False
    if "step_error" in tracks:  # the pixels confirmed steps of the old place
        tracks["step_error"].values[record : record + 2, point, face] = np.nan


def _hide_point(result: Edited, edit: Edit, face: int) -> None:
    _withhold(result.tracks, _point(result.tracks, edit, face))


def _check_region(result: Edited, edit: Edit, face: int) -> None:
    has_points = "position" in result.tracks and "scheme" in result.tracks.attrs
    if not (has_points and edit.what in scheme_of(result.tracks).regions):
        raise _UnplacedError(f'the tracks have no region "{edit.what}"')


def without_regions(tracks: xr.Dataset, edits: Sequence[Edit]) -> xr.Dataset:
    """The tracks with the regions of placed edits hidden.

    This comes after every join, since a region is meant for all the pieces of its face.
    """
    if regions := [edit for edit in edits if edit.action == Action.REGION]:
        tracks = _with_own_points(tracks)
    for edit in regions:
        during = np.flatnonzero(edit.during(tracks["time"].values))[:, None]
        for face in faces_at(tracks, edit.time, edit.x, edit.y):
            _withhold(tracks, (during, scheme_of(tracks).regions[edit.what], face))
    return tracks


def _withhold(tracks: xr.Dataset, at: tuple) -> None:
    tracks["visibility"].values[at], tracks[WITHHELD].values[at] = 0, True


_ON_POINTS = {Action.MOVE_POINT: _move_point, Action.HIDE_POINT: _hide_point}
_CHANGES = {Action.SPLIT: _split, Action.JOIN: _join, Action.REGION: _check_region, **_ON_POINTS}


def revised(coding: Coding, tracks: xr.Dataset, individual: int, edits: Sequence[Edit]) -> Coding:
    """An individual's events after the placed edits that are about its face.

    An edit replaces whatever overlaps its span, since new tracks shift events by a frame or two.
    What a person accepted, moved or added has confidence 1, and counts as seen.
    """
    coding, names = dict(coding), {behaviour_key(name): name for name in coding}
    for edit in (edit for edit in edits if edit.action in EVENT_ACTIONS):
        if individual not in faces_at(tracks, edit.time, edit.x, edit.y):
            continue
        if not (name := names.get(behaviour_key(edit.what))):
            notice(Path(edit.file), f'"{edit.what}" is not looked for, so its edits are unused')
            continue
        bouts, old = coding[name], [[edit.start, edit.end]]
        changes = {Action.REJECT_EVENT: [], Action.MOVE_EVENT: [[edit.to_start, edit.to_end]]}
        new = np.reshape(changes.get(edit.action, old), (-1, 2))
        kept = covered(bouts.spans, union(old, new)) < SAME_FRAME
        spans = np.r_[bouts.spans[kept], new]
        confidence, order = np.r_[bouts.confidence[kept], np.ones(len(new))], spans[:, 0].argsort()
        coding[name] = Bouts(spans[order], confidence[order], union(bouts.seen, new))
    return coding
