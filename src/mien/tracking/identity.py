"""Group tracklets into individuals. In doubt they stay apart: a split is safer than a merge.

1. A tracklet is cut into pieces wherever another face vanished or appeared beside it, since the
   tracker may have slipped from one to the other.
2. A piece that begins where and when another ended continues it.
3. The resulting runs are joined by their looks.

Neither join is made if a rival, a face known to be someone else, fits nearly as well.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, pairwise
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from mien.measure.series import MIN_CONFIDENCE
from mien.media.windows import Points, Window, mismatch
from mien.tracking import tuning
from mien.tracking.appearance import Sighting, is_still, look_distance
from mien.tracking.tracklets import Tracklet

Run = list[int]  # pieces that are one individual's, by their indices


@dataclass(frozen=True, eq=False)
class Piece:
    """A tracklet's records from `start` to before `stop`."""

    tracklet: Tracklet
    start: int
    stop: int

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


@dataclass
class Individual:
    """One face's pieces in order of time."""

    pieces: list[Piece]
    still: bool = False  # it may be a picture
    presumed: int = 0  # individuals with the same number are one, if only one was filmed

    @property
    def sightings(self) -> list[Sighting]:
        """Those of all its pieces."""
        return [one for piece in self.pieces for one in piece.sightings]


def find_individuals(tracklets: Sequence[Tracklet], time: Points) -> list[Individual]:
    """The individuals, in the order in which they are numbered."""
    if not tracklets:
        return []
    scene = _Scene(_cut_at_contacts(tracklets, time), time)
    runs = scene.join_by_look(scene.join_in_place())
    numbers = scene.presume(runs)
    # Asleep, a dog is as still as a picture. It is none if it is alone, or seen to stir later.
    stirs = [len(set(numbers)) == 1 or not is_still(scene.unhindered(run)) for run in runs]
    living = set(compress(numbers, stirs))
    individuals = [
        Individual(_mended([scene.pieces[i] for i in sorted(run)]), number not in living, number)
        for run, number in zip(runs, numbers, strict=True)
    ]
    return _ordered(individuals, len(time), by_coat=tracklets[0].model.appearance is not None)


def _cut_at_contacts(tracklets: Sequence[Tracklet], time: Points) -> list[Piece]:
    """The pieces in order of their starts. One too short to have been looked at is dropped."""
    wholes = list(map(Piece.whole, tracklets))
    starts, stops = np.array([(one.start, one.stop) for one in wholes]).T
    cuts = [{one.start, one.stop} for one in wholes]
    for other in wholes:
        if not _is_face(other.tracklet, time):
            continue
        first, last = other.column("window")[[0, -1]]
        # A face is found some time after it comes out from behind another.
        unnoticed = int(np.searchsorted(time, time[other.start] - tuning.UNNOTICED_SECONDS))
        for window, begin, end in ((first, unnoticed, other.start), (last, other.stop, other.stop)):
            for index in np.flatnonzero((starts < end) & (stops > end)):
                path = Piece(wholes[index].tracklet, max(begin, starts[index]), end + 1)
                near = path.start + np.flatnonzero(_touch(path.column("window"), window))
                if path.tracklet is not other.tracklet:
                    cuts[index] |= {*near[:1].tolist(), *near[-1:].tolist()}
    pieces = [
        Piece(whole.tracklet, start, stop)
        for whole, own in zip(wholes, cuts, strict=True)
        for start, stop in pairwise(sorted(own))
    ]
    return sorted((piece for piece in pieces if piece.sightings), key=attrgetter("start"))


def _touch(windows: Points, window: Points) -> NDArray[np.bool_]:
    apart = np.linalg.norm(windows[..., :2] - window[..., :2], axis=-1)
    return np.asarray(apart < tuning.TOUCHING * (windows[..., 2] + window[..., 2]) / 2)


def _is_face(tracklet: Tracklet, time: Points) -> bool:
    """Clear, however briefly, or else lasting."""
    whole = Piece.whole(tracklet)
    return whole.is_clear or not _is_flicker([whole], time)


def _is_flicker(pieces: Sequence[Piece], time: Points) -> bool:
    """Too brief to be anyone new, unless the clip itself is that brief."""
    seconds = sum(time[piece.stop - 1] - time[piece.start] for piece in pieces)
    clear = any(piece.is_clear for piece in pieces)
    brief = tuning.FLICKER_SECONDS if clear else tuning.DOUBTFUL_FLICKER_SECONDS
    return bool(seconds < min(brief, (time[-1] - time[0]) / 4))


def _mended(pieces: list[Piece]) -> list[Piece]:
    """Without the cuts that turned out to be needless."""
    mended = pieces[:1]
    for piece in pieces[1:]:
        if piece.tracklet is mended[-1].tracklet and piece.start == mended[-1].stop:
            mended[-1] = Piece(piece.tracklet, mended[-1].start, piece.stop)
        else:
            mended.append(piece)
    return mended


class _Scene:
    """All of a recording's pieces: when they are seen, and how they look."""

    def __init__(self, pieces: list[Piece], time: Points) -> None:
        self.pieces, self.time = pieces, time
        self.starts, self.stops = np.array([(one.start, one.stop) for one in pieces]).T
        self.shots = np.array([one.tracklet.shot for one in pieces])
        self.weights = np.array([sum(s.weight for s in one.sightings) for one in pieces])
        sums = [sum(s.weight * s.look for s in one.sightings) for one in pieces]
        self.looks = (np.array(sums).T / self.weights).T
        real = [_is_face(piece.tracklet, time) for piece in pieces]
        # For each piece, those seen at the same time; and of them, those that are surely faces.
        self.company = [
            set(np.flatnonzero((self.starts < one.stop) & (self.stops > one.start)).tolist()) - {i}
            for i, one in enumerate(pieces)
        ]
        self.rivals = [{other for other in company if real[other]} for company in self.company]

    def distance(self, run: Run, others: Run) -> float:
        """Between the closest of their looks."""
        theirs = self._exemplars(others)
        return float(min(look_distance(look, theirs).min() for look in self._exemplars(run)))

    def _exemplars(self, run: Run) -> Points:
        # Only the clearest pieces speak for a run, or it would drift toward anyone.
        mean = np.average(self.looks[run], axis=0, weights=self.weights[run])
        clearest = np.array(run)[np.argsort(-self.weights[run])[: tuning.EXEMPLARS]]
        return np.concatenate([mean[None], self.looks[clearest]])

    def _resembling(self, run: Run, distance: float) -> set[int]:
        """The pieces that look nearly as much like the run as a match at that distance does."""
        nearest = np.min([look_distance(look, self.looks) for look in self._exemplars(run)], 0)
        bound = tuning.CLEARLY_CLOSER * distance + tuning.RIVAL_MARGIN
        return set(np.flatnonzero(nearest <= bound).tolist())

    def _is_unrivalled(self, run: Run, match: Run, distance: float) -> bool:
        """Whether looks can vouch for the match: no two faces that resemble it are seen at once."""
        alike = self._resembling(run, distance) | self._resembling(match, distance) | {*run, *match}
        return all(alike.isdisjoint(self.rivals[index]) for index in alike)

    def _near(self, index: int, record: int, window: Points) -> set[int]:
        """Its rivals that came near the window within a moment of the record."""
        moment = self.time[record] + np.array([-1, 1]) * tuning.IN_PLACE_SECONDS
        begin, end = np.searchsorted(self.time, moment)
        paths = {
            rival: self.pieces[rival].column("window")[max(0, begin - first) : max(0, end - first)]
            for rival in self.rivals[index]
            for first in [self.starts[rival]]
        }
        return {rival for rival, path in paths.items() if _touch(path, window).any()}

    def _continuations(self, index: int) -> Iterator[tuple[float, float, int, int]]:
        """(gap, distance, it, other) for each piece that begins where its motion led."""
        piece = self.pieces[index]
        path, times = piece.column("window")[-5:], self.time[piece.records][-5:]
        velocity = (path[-1, :2] - path[0, :2]) / max(times[-1] - times[0], 1e-3)
        gaps = self.time[self.starts] - times[-1]
        soon = (gaps > 0) & (gaps <= tuning.IN_PLACE_SECONDS) & (self.shots == self.shots[index])
        for other in np.flatnonzero(soon).tolist():
            began = self.pieces[other].column("window")[0]
            places = path[-1, :2], path[-1, :2] + gaps[other] * velocity
            off = min(mismatch(Window(x, y, path[-1, 2]), Window(*began[:3])) for x, y in places)
            distance = float(look_distance(self.looks[index], self.looks[other]))
            if off >= tuning.IN_PLACE_MISMATCH or distance >= tuning.ALIKE_IN_PLACE:
                continue
            around_end = self._near(index, piece.stop - 1, path[-1])
            around_start = self._near(other, self.starts[other], began)
            contests = (other, around_end), (index, around_start)
            if not any(near and near & self._resembling([i], distance) for i, near in contests):
                yield gaps[other], distance, index, other

    def join_in_place(self) -> list[Run]:
        """Runs of pieces that continue one another."""
        links = sorted(link for i in range(len(self.pieces)) for link in self._continuations(i))
        before: dict[int, int] = {}
        continued = set()
        for _, _, first, second in links:
            if first not in continued and second not in before:
                continued.add(first)
                before[second] = first
        runs: dict[int, Run] = {}  # by their last piece
        for index in range(len(self.pieces)):
            runs[index] = [*runs.pop(before.get(index, -1), []), index]
        return list(runs.values())

    def join_by_look(self, runs: list[Run]) -> list[Run]:
        """The individuals, the clearest first, without flickers that belong to nobody."""
        individuals: list[Run] = []
        for run in sorted(runs, key=lambda run: -self.weights[run].sum()):
            distance, nearest = self._closest(run, individuals)
            same_shot = np.isin(self.shots[run], self.shots[nearest]).any()
            alike = distance < (tuning.ALIKE if same_shot else tuning.ALIKE_ACROSS_CUT)
            if alike and self._is_unrivalled(run, nearest, distance):
                nearest += run
            elif not _is_flicker([self.pieces[index] for index in run], self.time):
                individuals.append(run)
        return individuals

    def _closest(self, run: Run, others: list[Run]) -> tuple[float, Run]:
        """The distance to the likest of the others that is never seen with it, and that one."""
        company = set().union(*(self.company[index] for index in run))
        free = filter(company.isdisjoint, others)
        return min(((self.distance(run, other), other) for other in free), default=(np.inf, []))

    def presume(self, runs: list[Run]) -> list[int]:
        """A number for each run, shared by those never seen together nor plainly different."""
        groups: list[Run] = []
        numbers = []
        for run in runs:
            distance, group = self._closest(run, groups)
            alike = distance < tuning.PLAINLY_DIFFERENT
            if not (alike and self._is_unrivalled(run, group, distance)):
                groups.append(group := [])
            group += run
            numbers.append(1 + groups.index(group))
        return numbers

    def unhindered(self, run: Run) -> list[Sighting]:
        """Its sightings, but for those that another dog may have been in the way of."""
        return [
            sighting
            for index in sorted(run)
            for sighting in self.pieces[index].sightings
            for place in [self.pieces[index].column("window")[sighting.record - self.starts[index]]]
            if not self._near(index, sighting.record, place)
        ]


def _ordered(individuals: list[Individual], records: int, *, by_coat: bool) -> list[Individual]:
    """Only a plain difference decides, so that re-encoding or trimming changes no number."""

    def windows(one: Individual) -> Points:
        return np.concatenate([piece.column("window") for piece in one.pieces])

    def place(one: Individual) -> float:
        # Slanted, so that faces above one another are no tie.
        return float(np.median(windows(one)[:, :2] @ (1, tuning.SLANT)))

    def middle(one: Individual) -> float:
        return float(np.r_[tuple(piece.records for piece in one.pieces)].mean())

    def shade(one: Individual) -> float:
        return float(np.median([sighting.shade for sighting in one.sightings]))

    keys: list[tuple[Callable[[Individual], float], float]] = [(attrgetter("still"), 0.5)]
    if records == 1:
        keys.append((lambda one: -np.log(windows(one)[0, 2]), np.log(tuning.PLAINLY_LARGER)))
    else:
        keys.append((lambda one: -np.log(len(windows(one))), np.log(tuning.PLAINLY_LONGER)))
        keys.append((lambda one: middle(one) / records, tuning.PLAINLY_EARLIER))
        # A coat, unlike a place, is the same in any part of the video.
        keys += [(shade, tuning.PLAINLY_DARKER)] * by_coat
    tiers = [individuals]
    for key, plain in keys:
        tiers = [tier for tied in tiers for tier in _tiers(tied, key, plain)]
    return [one for tied in tiers for one in sorted(tied, key=place)]


def _tiers(
    tied: list[Individual], key: Callable[[Individual], float], plain: float
) -> list[list[Individual]]:
    """In order of the key, in tiers that each span less than `plain`."""
    tiers: list[list[Individual]] = []
    best = -np.inf
    for one in sorted(tied, key=key):
        if key(one) - best >= plain:
            best = key(one)
            tiers.append([])
        tiers[-1].append(one)
    return tiers
