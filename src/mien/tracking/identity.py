"""Group tracklets into individuals. In doubt they stay apart: a split is safer than a merge."""

from bisect import bisect, insort
from operator import attrgetter

import numpy as np

from mien.measure.series import MIN_CONFIDENCE
from mien.media.windows import Points, Window, mismatch
from mien.tracking.appearance import colour_distance
from mien.tracking.tracklets import Tracklet

# Colour distances within which two tracklets may be one individual: across a cut, within a shot,
# and when one begins where and when the other ended.
ALIKE_ACROSS_CUT, ALIKE, ALIKE_IN_PLACE = 15.0, 21.0, 28.0
CLEARLY_CLOSER = 1.5  # a look-alike must be this many times farther to be ruled out
IN_PLACE_SECONDS, IN_PLACE_MISMATCH = 1.0, 0.5
FLICKER_SECONDS, DOUBTFUL_FLICKER_SECONDS = 0.3, 1.5  # the second if no frame is confident
_START = attrgetter("start")


class _Individual:
    def __init__(self, records: int) -> None:
        self.tracklets: list[Tracklet] = []
        self.on_screen = np.zeros(records, bool)
        self.by_time: list[Tracklet] = []

    def add(self, tracklet: Tracklet) -> None:
        self.tracklets.append(tracklet)
        self.on_screen[tracklet.records] = True
        insort(self.by_time, tracklet, key=_START)

    def neighbours(self, tracklet: Tracklet) -> list[Tracklet]:
        """Its tracklets just before and just after that one."""
        after = bisect(self.by_time, tracklet.start, key=_START)
        return self.by_time[max(0, after - 1) : after + 1]

    def distance(self, look: Points) -> float:
        # Only the clearest tracklets speak for it, or it would drift toward anyone.
        return min(colour_distance(look, own.appearance()) for own in self.tracklets[:4])


def group_tracklets(tracklets: list[Tracklet], time: Points) -> list[list[Tracklet]]:
    """Each individual's tracklets in order of time; individuals by time on screen."""
    individuals: list[_Individual] = []
    for tracklet in sorted(tracklets, key=lambda one: -one.column("face_confidence").sum()):
        owner = _owner(tracklet, individuals, time)
        if owner is None:
            if _is_flicker(tracklet, time):
                continue
            individuals.append(owner := _Individual(len(time)))
        owner.add(tracklet)
    individuals.sort(key=lambda individual: -individual.on_screen.sum())
    return [one.by_time for one in individuals]


def _owner(tracklet: Tracklet, individuals: list[_Individual], time: Points) -> _Individual | None:
    free = [
        (one.distance(tracklet.appearance()), one)
        for one in individuals
        if not one.on_screen[tracklet.records].any()
    ]
    free.sort(key=lambda pair: pair[0])
    in_place = [
        one
        for distance, one in free
        if distance < ALIKE_IN_PLACE
        and any(_adjoin(tracklet, own, time) for own in one.neighbours(tracklet))
    ]
    if len(in_place) == 1:
        return in_place[0]
    if not free:
        return None
    nearest, best = free[0]
    same_shot = any(own.shot == tracklet.shot for own in best.neighbours(tracklet))
    if nearest > (ALIKE if same_shot else ALIKE_ACROSS_CUT):
        return None
    # Only those seen together with the best match are known to be someone else.
    rivals = [distance for distance, one in free[1:] if (one.on_screen & best.on_screen).any()]
    return best if not rivals or rivals[0] > CLEARLY_CLOSER * nearest else None


def _adjoin(one: Tracklet, other: Tracklet, time: Points) -> bool:
    first, second = (one, other) if one.start < other.start else (other, one)
    if first.shot != second.shot or time[second.start] - time[first.records][-1] > IN_PLACE_SECONDS:
        return False
    ended, began = first.column("window")[-1, :3], second.column("window")[0, :3]
    return mismatch(Window(*ended), Window(*began)) < IN_PLACE_MISMATCH


def _is_flicker(tracklet: Tracklet, time: Points) -> bool:
    """Too brief to be anyone new, unless the clip itself is that brief."""
    first, last = time[tracklet.records][[0, -1]]
    clear = tracklet.column("face_confidence").max() >= MIN_CONFIDENCE
    brief = FLICKER_SECONDS if clear else DOUBTFUL_FLICKER_SECONDS
    return bool(last - first < min(brief, (time[-1] - time[0]) / 4))
