"""Group tracklets into individuals. In doubt they stay apart: a split is safer than a merge."""

from bisect import bisect, insort
from operator import attrgetter

import cv2
import numpy as np

from mien.measure.series import MIN_CONFIDENCE
from mien.media.windows import Points, Window, mismatch
from mien.models.interfaces import Face
from mien.tracking import tuning
from mien.tracking.tracklets import Tracklet

CELLS = 32
_START = attrgetter("start")


def colours_at_points(face: Face) -> Points:
    """The (point, Lab) colours around each landmark."""
    sampled = cv2.resize(face.crop, (2 * CELLS, 2 * CELLS))
    small = cv2.blur(cv2.resize(sampled, (CELLS, CELLS), interpolation=cv2.INTER_AREA), (3, 3))
    # Drawn toward the middle, so that outline points see coat and not background.
    unit = 0.5 + 0.85 * (face.window.to_unit(face.points) - 0.5)
    columns, rows = (unit * CELLS).astype(int).clip(0, CELLS - 1).T
    return cv2.cvtColor(small[None, rows, columns], cv2.COLOR_RGB2Lab)[0].astype(np.float32)


def colour_distance(first: Points, second: Points) -> float:
    """Distance between two appearances, forgiving a change of exposure."""
    gain = min(max(first[:, 0].sum() / max(second[:, 0].sum(), 1), 0.8), 1.25) ** 0.5
    difference = first * (0.5 / gain, 2, 2) - second * (0.5 * gain, 2, 2)
    return float(np.linalg.norm(difference, axis=1).mean())


class _Individual:
    def __init__(self, records: int) -> None:
        self.tracklets: list[Tracklet] = []
        self.on_screen = np.zeros(records, bool)
        self.by_time: list[Tracklet] = []

    def add(self, tracklet: Tracklet) -> None:
        self.tracklets.append(tracklet)
        self.on_screen[tracklet.records] = True
        insort(self.by_time, tracklet, key=_START)

    def around(self, tracklet: Tracklet) -> list[Tracklet]:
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
        if owner is None and not _is_flicker(tracklet, time):
            individuals.append(owner := _Individual(len(time)))
        if owner:
            owner.add(tracklet)
    return [one.by_time for one in sorted(individuals, key=lambda one: -one.on_screen.sum())]


def _owner(tracklet: Tracklet, individuals: list[_Individual], time: Points) -> _Individual | None:
    free = [one for one in individuals if not one.on_screen[tracklet.records].any()]
    far = {one: one.distance(tracklet.appearance()) for one in free}
    beside = [one for one in free if any(_adjoin(tracklet, t, time) for t in one.around(tracklet))]
    if len(in_place := [one for one in beside if far[one] < tuning.ALIKE_IN_PLACE]) == 1:
        return in_place[0]
    if not free:
        return None
    best, *others = sorted(free, key=far.__getitem__)
    same_shot = any(own.shot == tracklet.shot for own in best.around(tracklet))
    alike = far[best] <= (tuning.ALIKE if same_shot else tuning.ALIKE_ACROSS_CUT)
    # Only those seen together with the best match are known to be someone else.
    rivals = (far[one] for one in others if (one.on_screen & best.on_screen).any())
    return best if alike and next(rivals, np.inf) > tuning.CLEARLY_CLOSER * far[best] else None


def _adjoin(one: Tracklet, other: Tracklet, time: Points) -> bool:
    first, second = sorted((one, other), key=_START)
    soon = time[second.start] - time[first.records][-1] <= tuning.IN_PLACE_SECONDS
    ends = Window(*first.column("window")[-1, :3]), Window(*second.column("window")[0, :3])
    return soon and first.shot == second.shot and mismatch(*ends) < tuning.IN_PLACE_MISMATCH


def _is_flicker(tracklet: Tracklet, time: Points) -> bool:
    """Too brief to be anyone new, unless the clip itself is that brief."""
    first, last = time[tracklet.records][[0, -1]]
    clear = tracklet.column("face_confidence").max() >= MIN_CONFIDENCE
    brief = tuning.FLICKER_SECONDS if clear else tuning.DOUBTFUL_FLICKER_SECONDS
    return bool(last - first < min(brief, (time[-1] - time[0]) / 4))
