"""Cut tracklets where the tracker may have slipped from one face to another.

That can happen where a face that nobody followed was close by, and it shows as a look that jumps or
that is more like another's. There only the sightings are kept, each as a piece of its own;
`identity` mends the cuts that prove needless.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, pairwise
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mien.measure.series import MIN_CONFIDENCE
from mien.media.windows import Points
from mien.tracking import tuning
from mien.tracking.appearance import Sighting, look_distance, mean_look
from mien.tracking.tracklets import Tracklet


@dataclass(frozen=True, eq=False)
class Piece:
    """A tracklet's records from `start` to before `stop`."""

    tracklet: Tracklet
    start: int
    stop: int
    in_contact: bool = False  # a single sighting, where the tracker may have slipped
    stray: bool = False  # and it looks more like another face

    @classmethod
    def whole(cls, tracklet: Tracklet) -> "Piece":
        """All of a tracklet."""
        return cls(tracklet, tracklet.start, tracklet.records.stop)

    @property
    def records(self) -> slice:
        """Its rows in the tracks."""
        return slice(self.start, self.stop)

    def column(self, name: str) -> Points:
        """A recorded quantity as (frame, value)."""
        offset = self.tracklet.start
        return self.tracklet.column(name)[self.start - offset : self.stop - offset]

    @property
    def is_clear(self) -> bool:
        """Whether any of its frames is confident."""
        return bool(self.column("face_confidence").max() >= MIN_CONFIDENCE)

    @cached_property
    def sightings(self) -> list[Sighting]:
        """Those of the tracklet's that fall in it."""
        return [one for one in self.tracklet.sightings if self.start <= one.record < self.stop]


def _doubts(tracklets: Sequence[Tracklet], time: Points) -> list[NDArray[np.bool_]]:
    """For each tracklet, the frames in which it was where a face that nobody followed may be.

    While two faces are both followed they cannot be exchanged, since both end if they coincide.
    """
    starts, stops = np.array([(one.start, one.records.stop) for one in tracklets]).T
    real = np.array([is_face(one, time) for one in tracklets])
    takes = np.array([one.take for one in tracklets])
    firsts, lasts = np.stack([one.column("window")[[0, -1]] for one in tracklets], 1)
    doubts = [np.zeros(one.length, bool) for one in tracklets]
    for other in np.flatnonzero(real).tolist():
        start, stop = starts[other], stops[other]
        if (real & (starts < stop) & (stops > start)).sum() < 2:
            continue
        # It went unseen for a moment at each end, or until a face nearby ended or began.
        ended = real & (stops <= start) & touch(lasts, firsts[other], tuning.NEARBY)
        began = real & (starts >= stop) & touch(firsts, lasts[other], tuning.NEARBY)
        early, late = moment(time, start)[0], moment(time, stop - 1)[1]
        beside = (takes == takes[other]) & (starts < late) & (stops > early)
        for index in set(np.flatnonzero(beside).tolist()) - {other}:
            seen_with = (starts < stops[index]) & (stops > starts[index])
            seen_with[index] = False
            since = stops[ended & seen_with].max(initial=early)
            until = starts[began & seen_with].min(initial=late)
            records, path = np.r_[tracklets[index].records], tracklets[index].column("window")
            before = (since <= records) & (records <= start) & (start > 0)
            after = (stop - 1 <= records) & (records <= until) & (stop < len(time))
            # Once a tracklet ends, a search at once finds any face that it had left behind.
            before &= time[start] - time[records[-1]] < tuning.SLIP_SECONDS
            after &= time[records[0]] - time[stop - 1] < tuning.SLIP_SECONDS
            doubts[index][before] |= touch(path[before], firsts[other])
            doubts[index][after] |= touch(path[after], lasts[other])
    return doubts


def _strays(tracklet: Tracklet, company: list[Tracklet]) -> NDArray[np.bool_]:
    """Which of its sightings plainly look more like a face seen with it than like itself."""
    looks = np.array([one.look for one in tracklet.sightings])
    own, *others = (look_distance(mean_look(one.sightings), looks) for one in (tracklet, *company))
    return np.asarray(nearly(np.min(others, axis=0, initial=np.inf)) < own)


def _beside_jumps(tracklet: Tracklet) -> NDArray[np.bool_]:
    """Which of its sightings look plainly different from the one before or after."""
    steps = [look_distance(one.look, after.look) for one, after in pairwise(tracklet.sightings)]
    # Where the points never left the pixels, a change of look is more likely a thing in the way.
    firsts = [one.record - tracklet.start for one in tracklet.sightings]
    leaps = np.maximum.reduceat(np.r_[tracklet.column("leap")[1:, 0], 0], firsts)[:-1]
    limits = np.where(leaps < tuning.LEAP, tuning.UNMISTAKABLE, tuning.PLAINLY_DIFFERENT)
    jumps = np.r_[False, steps > limits, False]
    return np.asarray(jumps[:-1] | jumps[1:])


def nearly(distance: Any) -> Any:
    """The distance that fits nearly as well."""
    return tuning.CLEARLY_CLOSER * distance + tuning.RIVAL_MARGIN


def cut_at_contacts(tracklets: Sequence[Tracklet], time: Points) -> list[Piece]:
    """The pieces in order of their starts. Each holds a sighting."""
    pieces, faces = [], [one for one in tracklets if is_face(one, time)]
    for tracklet, doubt in zip(tracklets, _doubts(tracklets, time), strict=True):
        sighted = np.array([one.record for one in tracklet.sightings])
        stray = _strays(tracklet, [one for one in faces if together(one, tracklet)])
        around = np.r_[-1, sighted - tracklet.start, tracklet.length]
        for index in np.flatnonzero(stray | _beside_jumps(tracklet)):
            doubt[around[index] + 1 : around[index + 2]] = True
            doubt |= abs(time[tracklet.records] - time[sighted[index]]) < tuning.SLIP_SECONDS
        edges = np.flatnonzero(np.diff(doubt, prepend=True, append=True)).reshape(-1, 2)
        pieces += [
            Piece(tracklet, start, stop) for start, stop in (tracklet.start + edges).tolist()
        ]
        singles = compress(zip(sighted.tolist(), stray, strict=True), doubt[around[1:-1]])
        pieces += [Piece(tracklet, record, record + 1, True, strays) for record, strays in singles]
    return sorted((piece for piece in pieces if piece.sightings), key=attrgetter("start"))


def moment(time: Points, record: int) -> list[int]:
    """The start and stop of the records around this one in which a face could go unnoticed."""
    return np.searchsorted(time, time[record] + tuning.UNNOTICED_SECONDS * np.r_[-1, 1]).tolist()


def together(one: Tracklet, other: Tracklet) -> bool:
    """Whether they are two that share a frame."""
    return one is not other and one.start < other.records.stop and other.start < one.records.stop


def touch(windows: Points, window: Points, reach: float = tuning.TOUCHING) -> NDArray[np.bool_]:
    """Which of the (..., xy and side) windows are within `reach` sides of that one."""
    apart = np.linalg.norm(windows[..., :2] - window[..., :2], axis=-1)
    return np.asarray(apart < reach * (windows[..., 2] + window[..., 2]) / 2)


def is_face(tracklet: Tracklet, time: Points) -> bool:
    """Clear, however briefly, or else lasting."""
    whole = Piece.whole(tracklet)
    return whole.is_clear or not is_flicker([whole], time)


def is_flicker(pieces: Sequence[Piece], time: Points) -> bool:
    """Too brief to be anyone new, unless the clip itself is that brief."""
    seconds = sum(time[piece.stop - 1] - time[piece.start] for piece in pieces)
    clear = any(piece.is_clear for piece in pieces)
    brief = tuning.FLICKER_SECONDS if clear else tuning.DOUBTFUL_FLICKER_SECONDS
    return bool(seconds < min(brief, (time[-1] - time[0]) / 4))
