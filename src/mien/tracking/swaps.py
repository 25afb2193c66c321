"""Where one face took another's place before our eyes, as when a dog steps in front of another.

The network then leaps from one to the other, and the pixels do not go with it. One dog's points
leap too, but in a blur of movement. A swap is a leap between two calm stretches that look unlike.
"""

from collections.abc import Iterator, Sequence
from operator import attrgetter

import numpy as np

from mien.measure.series import MIN_CONFIDENCE
from mien.media.windows import Points
from mien.tracking import tuning
from mien.tracking.appearance import look_distance, mean_look
from mien.tracking.contacts import Piece, touch
from mien.tracking.tracklets import Tracklet

NEAREST = 3  # sightings on each side that are compared


def find_swaps(tracklets: Sequence[Tracklet], time: Points) -> Iterator[tuple[Piece, Piece]]:
    """The stretches before and after each swap, in order of time."""
    stretches = sorted((s for one in tracklets for s in _stretches(one)), key=attrgetter("stop"))
    ends = time[[stretch.stop - 1 for stretch in stretches]]
    for after in sorted(stretches, key=attrgetter("start")):
        begin = time[after.start]
        first, last = np.searchsorted(ends, [begin - tuning.SWAP_SECONDS, begin])
        for before in stretches[first:last]:
            if _is_swap(before, after, time):
                yield before, after


def cut_at_swaps(tracklets: Sequence[Tracklet], time: Points) -> list[Tracklet]:
    """The tracklets in order of their starts, each of one face. Frames within a swap are lost."""
    parts = list(tracklets)
    for before, after in reversed(list(find_swaps(tracklets, time))):
        if before.tracklet is after.tracklet:
            parts.append(after.tracklet.split(before.stop, after.start))
    return sorted(parts, key=attrgetter("start"))


def _stretches(tracklet: Tracklet) -> list[Piece]:
    """Its parts from one leap to the next that hold a sighting."""
    leaps = tracklet.start + np.flatnonzero(tracklet.column("leap") > tuning.LEAP)
    edges = np.r_[tracklet.start, leaps, tracklet.records.stop].tolist()
    holding = np.searchsorted(edges, [one.record for one in tracklet.sightings], side="right")
    return [Piece(tracklet, edges[index - 1], edges[index]) for index in np.unique(holding)]


def _is_swap(before: Piece, after: Piece, time: Points) -> bool:
    was, now = before.column("window")[-1], after.column("window")[0]
    in_place = before.tracklet.take == after.tracklet.take and touch(was, now)
    if not (in_place and _is_calm(before, -1, time) and _is_calm(after, 0, time)):
        return False
    looks = mean_look(before.sightings[-NEAREST:]), mean_look(after.sightings[:NEAREST])
    return bool(look_distance(*looks) > tuning.ALIKE_IN_CONTACT)


def _is_calm(stretch: Piece, end: int, time: Points) -> bool:
    """Whether, for a moment at that end, it is clear and moves as its pixels do."""
    times = time[stretch.records]
    near = abs(times - times[end]) < tuning.CALM_SECONDS
    confidence, leap = (np.median(stretch.column(n)[near]) for n in ("face_confidence", "leap"))
    return bool(not near.all() and confidence >= MIN_CONFIDENCE and leap < tuning.CALM_LEAP)
