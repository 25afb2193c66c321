"""The one tracker: detect now and then, and follow each face from its last landmarks."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby

import cv2
import numpy as np
from threadpoolctl import ThreadpoolController

from mien.measure.series import MIN_CONFIDENCE
from mien.media.frames import Frame
from mien.media.windows import Points, Window, mismatch, overlap
from mien.models.interfaces import Face, Model
from mien.tracking import tuning
from mien.tracking.ahead import ReadAhead
from mien.tracking.appearance import colour_distance, colours_at_points, is_partly_covered
from mien.tracking.swaps import cut_at_swaps
from mien.tracking.tracklets import Tracklet

_THREAD_POOLS = ThreadpoolController()
BACKLOG = 4  # readings that may wait for the second thread


@dataclass
class _Followed:
    tracklet: Tracklet
    face: Face
    colours: Points
    velocity: tuple[float, float] = (0.0, 0.0)
    sighted: float = -np.inf  # when
    sighted_colours: Points | None = None


def track(frames: Iterable[Frame], model: Model) -> "Tracked":
    """Follow every face through the frames. The result does not depend on thread timing."""
    readers = ThreadPoolExecutor(2)
    if model.slack:
        ahead = ReadAhead(model.landmarker, model.slack, readers)
        frames, model = ahead.frames(frames), replace(model, landmarker=ahead)
    tracked, pending = Tracked(model), deque[Future[None]]()
    with _without_helper_threads(), readers, ThreadPoolExecutor(1) as recorder:
        for frame in frames:
            for one in tracked.step(frame):
                seen = frame, one.face, one.colours, one.sighted == frame.time
                pending.append(recorder.submit(one.tracklet.add, *seen))
            while len(pending) > BACKLOG:
                pending.popleft().result()
    for reading in pending:
        reading.result()
    time = np.array(tracked.time)
    tracked.tracklets = cut_at_swaps(tracked.tracklets, time)
    for tracklet in tracked.tracklets:
        tracklet.finish(time)
    return tracked


@contextmanager
def _without_helper_threads() -> Iterator[None]:
    """Crops and matrices are small, and idle threads would spin on the cores that we need."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with _THREAD_POOLS.limit(limits=1, user_api="blas"):
            yield
    finally:
        cv2.setNumThreads(before)


def find_faces(frame: Frame, model: Model, *, thorough: bool = True) -> list[Face]:
    """Every face in a single picture."""
    windows, refine = model.detector(frame, thorough=thorough), model.for_pictures().refine
    return [refine(frame, face) for face in _new_faces(frame, model, windows, [])]


def _new_faces(frame: Frame, model: Model, windows: list[Window], known: list[Face]) -> list[Face]:
    """Faces that the detector proposes and the landmarker confirms, other than `known` ones."""
    faces = list(known)
    likeliest = windows[: tuning.MOST_CANDIDATES]
    for place, rolls in groupby(likeliest, key=lambda window: window._replace(roll=0.0)):
        if any(_explains(face.next_window, place) for face in faces):
            continue
        face = _best_reading(frame, rolls, model)
        if _is_face(face, frame, *tuning.TO_START) and not any(_coincide(face, f) for f in faces):
            faces.append(face)
    return faces[len(known) :]


def _best_reading(frame: Frame, rolls: Iterable[Window], model: Model) -> Face:
    """A face read upside down still passes for a face, but not for a clear one."""
    readings = []
    for window in rolls:
        readings.append(settle(frame, window, model, passes=4, tolerance=tuning.REFRAME / 4))
        if readings[-1].clarity >= MIN_CONFIDENCE:
            break
    return max(readings, key=lambda face: face.clarity)


def settle(frame: Frame, window: Window, model: Model, *, passes: int, tolerance: float) -> Face:
    """Read the window, then the one that the reading asks for, until they agree."""
    face = model.landmarker(frame, window)
    for _ in range(passes - 1):
        if face.presence < 0.05 or mismatch(face.window, face.next_window) < tolerance:
            break
        face = model.landmarker(frame, face.next_window)
    return face


def _explains(known: Window, window: Window) -> bool:
    return overlap(known, window) > 0.7 and window.side < 2 * known.side


def _coincide(first: Face, second: Face) -> bool:
    side = max(first.next_window.side, second.next_window.side)
    apart = np.median(np.linalg.norm(first.points - second.points, axis=1))
    return bool(apart < tuning.SAME_FACE * side)


def _is_face(face: Face, frame: Frame, presence: float, confidence: float) -> bool:
    x, y, side, _ = face.next_window
    in_view = 0 <= x < frame.width and 0 <= y < frame.height and side >= tuning.SMALLEST_WINDOW
    # Face confidence falls to nothing in profile. A model that knows views vouches by presence.
    legible = "view" in face.outputs or face.face_confidence >= confidence
    return in_view and face.presence >= presence and legible


class Tracked:
    """Every analysed frame's time and source index, and the tracklets over those records."""

    def __init__(self, model: Model) -> None:
        self.model, self.size = model, (0, 0)
        self.time: list[float] = []
        self.frame: list[int] = []
        self.brightness: list[float] = []  # mean grey level
        self.undecoded: list[int] = []
        self.tracklets: list[Tracklet] = []
        self.crowded = 0  # searches that proposed more faces than are read
        self._followed: list[_Followed] = []
        self._thumbnail: np.ndarray | None = None
        self._searched_thumbnail = np.zeros(())
        self._usual_change, self._shot, self._take = 5.0, 0, 0
        self._searched = self._searched_thoroughly = self._last_loss = -np.inf
        self._last_parting = -np.inf  # the last loss of one face among several

    def step(self, frame: Frame) -> list[_Followed]:
        """Take the next frame; gives the faces in it, which their tracklets have yet to record."""
        record, self.size = len(self.time), (frame.width, frame.height)
        self.time.append(frame.time)
        self.frame.append(frame.index)
        if not frame.planes:
            self.undecoded.append(record)
            self.brightness.append(np.nan)
            self._followed, self._searched = [], -np.inf
            return []
        thumbnail = frame.thumbnail()
        self.brightness.append(float(thumbnail.mean()))
        if self._is_cut(thumbnail) or frame.after_break:
            self._followed, self._shot, self._take = [], self._shot + 1, self._take + 1
            self._searched = self._searched_thoroughly = -np.inf
        self._follow(frame)
        for face in self._search(frame, thumbnail):
            self.tracklets.append(Tracklet(self.model, record, self._shot, self._take))
            self._followed.append(_Followed(self.tracklets[-1], face, colours_at_points(face)))
        self._choose_sightings(frame.time)
        return self._followed

    def _choose_sightings(self, time: float) -> None:
        """Faces are sighted more often while they could be mistaken for one another."""
        for one in self._followed:
            window = one.face.next_window
            crowd = sum(overlap(window, other.face.next_window) > 0 for other in self._followed)
            mingling = crowd > 1 or time - self._last_parting < tuning.MISSED_FOR
            interval = tuning.SIGHT_MINGLING if mingling else tuning.SIGHT_ALONE
            before = one.colours if one.sighted_colours is None else one.sighted_colours
            swift = math.hypot(*one.velocity) > tuning.SWIFT * window.side
            drifted = swift and colour_distance(before, one.colours) > tuning.DRIFT
            if drifted:
                soon = time + tuning.SEARCH_AFTER_DRIFT - tuning.SEARCH_CALM
                self._searched = min(self._searched, soon)
            if drifted or time - one.sighted >= interval:
                one.sighted, one.sighted_colours = time, one.colours

    def _is_cut(self, thumbnail: np.ndarray) -> bool:
        """A cut is a change of the whole picture far beyond the recent ones."""
        previous, self._thumbnail = self._thumbnail, thumbnail
        if previous is None:
            return False
        change = float(np.abs(thumbnail - previous).mean())
        sudden = change > max(tuning.CUT_CHANGE, tuning.CUT_OVER_USUAL * self._usual_change)
        self._usual_change += 0.3 * (change - self._usual_change)
        return sudden

    def _continued(self, old: _Followed, frame: Frame) -> _Followed | None:
        before, (dx, dy) = old.face.next_window, old.velocity
        expected = before._replace(x=before.x + 0.7 * dx, y=before.y + 0.7 * dy)
        face = settle(frame, expected, self.model, passes=2, tolerance=tuning.REFRAME)
        now = face.next_window
        is_face = _is_face(face, frame, *tuning.TO_KEEP)
        if not is_face or mismatch(before, now) > tuning.FARTHEST_JUMP:
            return None
        colours = colours_at_points(face)
        change = colour_distance(old.colours, colours)
        clear = min(old.face.face_confidence, face.face_confidence) >= MIN_CONFIDENCE
        jumped = change > (tuning.REPLACED_CLEAR if clear else tuning.REPLACED)
        if jumped and not is_partly_covered(old.face, face):
            self._shot += clear  # a cut that left the background as it was
            return None
        velocity = now.x - before.x, now.y - before.y
        return replace(old, face=face, colours=colours, velocity=velocity)

    def _follow(self, frame: Frame) -> None:
        kept = [new for old in self._followed if (new := self._continued(old, frame))]
        # When two tracks land on one face there is no telling whose it is, so both end.
        alone = [a for a in kept if not any(a is not b and _coincide(a.face, b.face) for b in kept)]
        if len(alone) < len(self._followed):
            self._last_loss, self._searched = frame.time, -np.inf
            if len(self._followed) > 1:
                self._last_parting = frame.time
        self._followed = alone

    def _is_search_due(self, time: float, thumbnail: np.ndarray) -> bool:
        waited = time - self._searched
        if not self._followed or time - self._last_loss < tuning.MISSED_FOR:
            return waited >= tuning.SEARCH_MISSING
        if not tuning.SEARCH_STIRRING <= waited < tuning.SEARCH_CALM:
            return waited >= tuning.SEARCH_CALM
        change = np.abs(thumbnail - self._searched_thumbnail)
        steady = np.count_nonzero(change < tuning.STEADY_CHANGE) > change.size / 2
        return bool(steady and change.max() > tuning.STIRRING_CHANGE)

    def _search(self, frame: Frame, thumbnail: np.ndarray) -> list[Face]:
        if not self._is_search_due(frame.time, thumbnail):
            return []
        patience = tuning.THOROUGH_CALM if self._followed else tuning.THOROUGH_EMPTY
        thorough = frame.time - self._searched_thoroughly >= patience
        self._searched, self._searched_thumbnail = frame.time, thumbnail
        if thorough:
            self._searched_thoroughly = frame.time
        windows = self.model.detector(frame, thorough=thorough)
        self.crowded += len(windows) > tuning.MOST_CANDIDATES
        return _new_faces(frame, self.model, windows, [one.face for one in self._followed])
