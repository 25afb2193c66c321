"""Group tracklets into individuals. In doubt they stay apart: a split is safer than a merge.

1. Tracklets are cut into pieces where faces meet (`contacts`).
2. A piece that begins where and when another ended continues it.
3. The resulting runs are joined by their looks.

Neither join is made if a rival, a face known to be someone else, fits nearly as well.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise, permutations
from operator import attrgetter

import numpy as np

from mien.media.windows import Points, Window, mismatch
from mien.tracking import tuning
from mien.tracking.appearance import Sighting, is_still, look_distance, mean_look
from mien.tracking.contacts import (
    Piece,
    cut_at_contacts,
    is_face,
    is_flicker,
    moment,
    nearly,
    together,
    touch,
)
from mien.tracking.swaps import find_swaps
from mien.tracking.tracklets import Tracklet

Run = list[int]  # pieces that are one individual's, by their indices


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
    sorter = _Sorter(cut_at_contacts(tracklets, time), time)
    runs = sorter.join_by_look(sorter.join_in_place())
    numbers = sorter.presume(runs)
    # Asleep, a dog is as still as a picture. It is none if it is alone, or seen to stir later.
    stirs = [len(set(numbers)) == 1 or not sorter.is_still(run) for run in runs]
    unowned = {i for i, piece in enumerate(sorter.pieces) if not piece.stray}.difference(*runs)
    living = set(compress(numbers, stirs))
    individuals = [
        Individual(sorter.mended(run, unowned), number not in living, number)
        for run, number in zip(runs, numbers, strict=True)
    ]
    return _ordered(individuals, len(time), by_coat=tracklets[0].model.appearance is not None)


class _Sorter:
    """Sorts a recording's pieces by when they are seen, and how they look."""

    def __init__(self, pieces: list[Piece], time: Points) -> None:
        self.pieces, self.time = pieces, time
        self.starts = np.array([one.start for one in pieces])
        # A piece answers for its tracklet's frames up to the next piece.
        self.stops = np.array([one.tracklet.records.stop for one in pieces])
        self.previous: dict[int, int] = {}  # in the same tracklet
        latest: dict[Tracklet, int] = {}
        for index, piece in enumerate(pieces):
            if (before := latest.get(piece.tracklet)) is not None:
                self.previous[index], self.stops[before] = before, piece.start
            latest[piece.tracklet] = index
        self.shots = np.array([one.tracklet.shot for one in pieces])
        self.weights = np.array([sum(s.weight for s in one.sightings) for one in pieces])
        self.looks = np.array([mean_look(one.sightings) for one in pieces])
        self.real = {i for i, piece in enumerate(pieces) if is_face(piece.tracklet, time)}
        spans = enumerate(zip(self.starts, self.stops, strict=True))
        self.company = [self._during(*span) - {index} for index, span in spans]
        # Rivals are seen together and both last, so that one double reading forbids no join.
        lasting = {i for i in self.real if not is_flicker([Piece.whole(pieces[i].tracklet)], time)}
        self.rivals = {index: self.company[index] & lasting for index in lasting}
        owned = defaultdict[Tracklet, set[int]](set)
        for index, piece in enumerate(pieces):
            owned[piece.tracklet].add(index)
        self.swapped = defaultdict[int, set[int]](set)  # took its place, or it took theirs
        for swap in find_swaps(list(owned), time):
            for one, other in permutations(swap):
                for index in owned[one.tracklet]:
                    self.swapped[index] |= owned[other.tracklet]

    def _during(self, start: int, stop: int) -> set[int]:
        return set(np.flatnonzero((self.starts < stop) & (self.stops > start)).tolist())

    def _mean(self, run: Run) -> Points:
        return np.average(self.looks[run], axis=0, weights=self.weights[run])

    def _exemplars(self, run: Run) -> Points:
        # Only the clearest pieces speak for a run, or it would drift toward anyone.
        clearest = np.array(run)[np.argsort(-self.weights[run])[: tuning.EXEMPLARS]]
        return np.concatenate([self._mean(run)[None], self.looks[clearest]])

    def _resembling(self, run: Run, distance: float) -> set[int]:
        """The pieces that look nearly as much like the run as a match at that distance does."""
        nearest = np.min([look_distance(look, self.looks) for look in self._exemplars(run)], 0)
        # One dog's looks vary by as much, so a closer match than that proves nothing.
        reach = max(nearly(distance), tuning.ALIKE_IN_CONTACT)
        return set(np.flatnonzero(nearest <= reach).tolist())

    def _is_unrivalled(self, run: Run, match: Run, distance: float) -> bool:
        """Whether looks can vouch for the match: no two faces that resemble it are seen at once."""
        alike = self._resembling(run, distance) | self._resembling(match, distance) | {*run, *match}
        return all(alike.isdisjoint(self.rivals.get(index, ())) for index in alike)

    def _near(self, index: int, record: int, window: Points) -> set[int]:
        """The pieces of faces seen with its tracklet that came near the window about then."""
        own, (begin, end) = self.pieces[index].tracklet, moment(self.time, record)
        near = set()
        for other in self._during(begin, end) & self.real:
            piece = self.pieces[other]
            path = piece.column("window")[max(0, begin - piece.start) : end - piece.start]
            if together(own, piece.tracklet) and touch(path, window).any():
                near.add(other)
        return near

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
            in_place = off < tuning.IN_PLACE_MISMATCH or self.previous.get(other) == index
            mingling = piece.in_contact or self.pieces[other].in_contact
            limit = tuning.ALIKE_IN_CONTACT if mingling else tuning.PLAINLY_DIFFERENT
            if not in_place or distance >= limit or other in self.swapped[index]:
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
        for index, look in enumerate(self.looks):
            # A glimpse that is half one dog and half another must not link the two.
            recent = runs.get(before.get(index, -1), [])[-tuning.EXEMPLARS :]
            fits = recent and look_distance(self._mean(recent), look) < tuning.PLAINLY_DIFFERENT
            runs[index] = [*(runs.pop(before[index]) if fits else []), index]
        return list(runs.values())

    def join_by_look(self, runs: list[Run]) -> list[Run]:
        """The individuals, the clearest first, without flickers that belong to nobody."""
        individuals: list[Run] = []
        kept: set[Tracklet] = set()
        for run in sorted(runs, key=lambda run: -self.weights[run].sum()):
            swapped = set().union(*(self.swapped[index] for index in run))
            distance, nearest = self._closest(run, filter(swapped.isdisjoint, individuals))
            same_shot = np.isin(self.shots[run], self.shots[nearest]).any()
            limit = tuning.ALIKE if same_shot else tuning.ALIKE_ACROSS_CUT
            if all(self.pieces[index].in_contact for index in run):
                limit = tuning.ALIKE_IN_CONTACT
            alike = distance < limit and not self._is_glimpse_in_company(run)
            if alike and self._is_unrivalled(run, nearest, distance):
                nearest += run
            elif not is_flicker(self.mended(run), self.time) or self._is_all_of_a_face(run, kept):
                individuals.append(run)
            else:
                continue
            kept.update(self.pieces[index].tracklet for index in run)
        return individuals

    def _is_glimpse_in_company(self, run: Run) -> bool:
        """Among several dogs, a few frames may be of a littermate that is never found again."""
        brief = self.rivals.keys().isdisjoint(run) and is_flicker(self.mended(run), self.time)
        return brief and any(self.rivals.keys() & self.company[index] for index in run)

    def _is_all_of_a_face(self, run: Run, kept: Container[Tracklet]) -> bool:
        """Whether it is all that contacts left of a second face, which must not vanish unsaid."""
        second = (i for i in run if i in self.rivals and (self.rivals[i] or self.swapped[i]))
        return any(self.pieces[index].tracklet not in kept for index in second)

    def _closest(self, run: Run, others: Iterable[Run]) -> tuple[float, Run]:
        """The distance to the likest of the others that is never seen with it, and that one."""
        company = set().union(*(self.company[index] for index in run))
        free = list(filter(company.isdisjoint, others))
        if not free:
            return np.inf, []
        theirs = [self._exemplars(other) for other in free]
        owners, looks = np.repeat(range(len(free)), list(map(len, theirs))), np.concatenate(theirs)
        distances = np.min([look_distance(look, looks) for look in self._exemplars(run)], 0)
        return float(distances.min()), free[owners[distances.argmin()]]

    def presume(self, runs: list[Run]) -> list[int]:
        """A number for each run, shared by those never seen together nor plainly different."""
        groups: list[Run] = []
        numbers = []
        limit = tuning.PLAINLY_DIFFERENT if self.looks.ndim == 2 else tuning.PRESUMED_BY_COLOUR
        for run in runs:
            distance, group = self._closest(run, groups)
            # Two dogs explain a swap as well as an edit of the video does.
            swapped = any(self.swapped[index].intersection(group) for index in run)
            alike = distance < (tuning.ALIKE_ACROSS_CUT if swapped else limit)
            if not (alike and self._is_unrivalled(run, group, distance)):
                groups.append(group := [])
            group += run
            numbers.append(1 + groups.index(group))
        return numbers

    def mended(self, run: Run, unowned: Container[int] = ()) -> list[Piece]:
        """Its pieces, with all that lies between two of one tracklet, unless it is another's."""
        mended: list[Piece] = []
        for before, index in pairwise([-1, *sorted(run)]):
            piece, earlier = self.pieces[index], self.previous.get(index)
            while earlier is not None and earlier in unowned:
                earlier = self.previous.get(earlier)
            start = mended.pop().start if earlier == before else piece.start
            mended.append(Piece(piece.tracklet, start, piece.stop))
        return mended

    def is_still(self, run: Run) -> bool:
        """Whether it looks like a picture, whenever no other dog is in the way."""
        greys, last = [], -np.inf
        for index in sorted(run):
            piece = self.pieces[index]
            for record, *_, grey in piece.sightings:
                place = piece.column("window")[record - piece.start]
                due = self.time[record] - last >= tuning.SIGHT_ALONE
                if due and grey is not None and not self._near(index, record, place):
                    greys.append(grey)
                    last = self.time[record]
        return is_still(greys)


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
