"""The one tracker: detect now and then, and follow each face from its last landmarks."""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from mien.measure.series import MIN_CONFIDENCE
from mien.media.frames import Frame
from mien.media.windows import Points, Window, mismatch, overlap
from mien.models.interfaces import Face, Model
from mien.tracking.appearance import colour_distance, colours_at_points
from mien.tracking.tracklets import Tracklet

CUT_CHANGE = 14.0  # mean grey levels
CUT_OVER_USUAL = 4.0


class CutDetector:
    """A cut is a change of the whole picture far beyond the recent ones."""

    def __init__(self) -> None:
        self._previous: np.ndarray | None = None
        self._usual = 5.0

    def is_cut(self, frame: Frame) -> bool:
        """Call once for each frame, in order."""
        previous, self._previous = self._previous, frame.thumbnail()
        if previous is None:
            return False
        change = float(np.abs(self._previous - previous).mean())
        sudden = change > max(CUT_CHANGE, CUT_OVER_USUAL * self._usual)
        self._usual += 0.3 * (change - self._usual)
        return sudden or frame.after_break


PRESENCE_TO_START, PRESENCE_TO_KEEP = 0.9, 0.5
CONFIDENCE_TO_START, CONFIDENCE_TO_KEEP = 0.05, 0.02
REFRAME = 0.09  # a window off by more than this is read again
SAME_FACE = 0.22  # two readings framed more alike than this are one face
FARTHEST_JUMP = 0.4  # of the window's side, from one frame to the next
# Colour distances from one frame to the next: a clear face was replaced; any face was.
REPLACED_CLEAR, REPLACED = 13.0, 22.0
SMALLEST_WINDOW = 24  # pixels
# Seconds between searches: while all is well and while someone is missing; then for small faces.
SEARCH_CALM, SEARCH_MISSING = 0.99, 0.11
THOROUGH_CALM, THOROUGH_EMPTY = 3.9, 0.6
MISSED_FOR = 1.0
BACKLOG = 4  # readings that may wait for the second thread


@dataclass
class Tracked:
    """Every analysed frame's time and source index, and the tracklets over those records."""

    time: list[float] = field(default_factory=list)
    frame: list[int] = field(default_factory=list)
    undecoded: list[int] = field(default_factory=list)
    tracklets: list[Tracklet] = field(default_factory=list)
    size: tuple[int, int] = (0, 0)


@dataclass
class _Followed:
    tracklet: Tracklet
    face: Face
    look: Points
    velocity: tuple[float, float] = (0.0, 0.0)

    def expected_window(self) -> Window:
        x, y, side, roll = self.face.next_window
        return Window(x + 0.7 * self.velocity[0], y + 0.7 * self.velocity[1], side, roll)


def track(frames: Iterable[Frame], model: Model) -> Tracked:
    """Follow every face through the frames. The result does not depend on thread timing."""
    with ThreadPoolExecutor(1) as recorder:
        tracker = _Tracker(model, recorder)
        for frame in frames:
            tracker.step(frame)
        tracker.wait(0)
    time = np.array(tracker.result.time)
    for tracklet in tracker.result.tracklets:
        tracklet.finish(time)
    return tracker.result


def find_faces(frame: Frame, model: Model, *, thorough: bool = True) -> list[Face]:
    """Every face in a single picture."""
    return [model.refine(frame, face) for face in _new_faces(frame, model, [], thorough=thorough)]


def _new_faces(frame: Frame, model: Model, known: list[Face], *, thorough: bool) -> list[Face]:
    """Faces that the detector proposes and the landmarker confirms, other than `known` ones."""
    faces = list(known)
    windows = model.detector(frame, thorough=thorough)
    for place, rolls in groupby(windows, key=lambda window: window._replace(roll=0.0)):
        if any(_explains(face, place) for face in faces):
            continue
        face = _best_reading(frame, rolls, model)
        is_new = not any(_coincide(face, other) for other in faces)
        if is_new and _is_face(face, frame, PRESENCE_TO_START, CONFIDENCE_TO_START):
            faces.append(face)
    return faces[len(known) :]


def _best_reading(frame: Frame, rolls: Iterable[Window], model: Model) -> Face:
    """A face read upside down still passes for a face, but not for a clear one."""
    readings = []
    for window in rolls:
        readings.append(settle(frame, window, model, passes=4, tolerance=REFRAME / 4))
        if readings[-1].face_confidence >= MIN_CONFIDENCE:
            break
    return max(readings, key=lambda face: face.face_confidence)


def settle(frame: Frame, window: Window, model: Model, *, passes: int, tolerance: float) -> Face:
    """Read the window, then the one that the reading asks for, until they agree."""
    face = model.landmarker(frame, window)
    for _ in range(passes - 1):
        if face.presence < 0.05 or mismatch(face.window, face.next_window) < tolerance:
            break
        face = model.landmarker(frame, face.next_window)
    return face


def _explains(face: Face, window: Window) -> bool:
    return overlap(face.next_window, window) > 0.7 and window.side < 2 * face.next_window.side


def _coincide(first: Face, second: Face) -> bool:
    side = max(first.next_window.side, second.next_window.side)
    return bool(np.median(np.linalg.norm(first.points - second.points, axis=1)) < SAME_FACE * side)


def _is_face(face: Face, frame: Frame, presence: float, confidence: float) -> bool:
    x, y, side, _ = face.next_window
    in_view = 0 <= x < frame.width and 0 <= y < frame.height and side >= SMALLEST_WINDOW
    return in_view and face.presence >= presence and face.face_confidence >= confidence


class _Tracker:
    def __init__(self, model: Model, recorder: ThreadPoolExecutor) -> None:
        self.model, self.result = model, Tracked()
        self._recorder = recorder
        self._pending: deque[Future[None]] = deque()
        self._followed: list[_Followed] = []
        self._cuts, self._shot = CutDetector(), 0
        self._searched = self._searched_thoroughly = self._last_loss = -np.inf

    def step(self, frame: Frame) -> None:
        record = len(self.result.time)
        self.result.time.append(frame.time)
        self.result.frame.append(frame.index)
        self.result.size = (frame.width, frame.height)
        if not frame.planes:
            self.result.undecoded.append(record)
            self._followed, self._searched = [], -np.inf
            return
        if self._cuts.is_cut(frame):
            self._followed, self._shot = [], self._shot + 1
            self._searched = self._searched_thoroughly = -np.inf
        self._follow(frame)
        for face in self._search(frame):
            tracklet = Tracklet(self.model, record, self._shot)
            self._followed.append(_Followed(tracklet, face, colours_at_points(face)))
            self.result.tracklets.append(tracklet)
        for one in self._followed:
            self._pending.append(self._recorder.submit(one.tracklet.add, frame, one.face, one.look))
        self.wait(BACKLOG)

    def wait(self, backlog: int) -> None:
        while len(self._pending) > backlog:
            self._pending.popleft().result()

    def _continued(self, old: _Followed, frame: Frame) -> _Followed | None:
        face = settle(frame, old.expected_window(), self.model, passes=2, tolerance=REFRAME)
        before, now = old.face.next_window, face.next_window
        is_face = _is_face(face, frame, PRESENCE_TO_KEEP, CONFIDENCE_TO_KEEP)
        if not is_face or mismatch(before, now) > FARTHEST_JUMP:
            return None
        look = colours_at_points(face)
        change = colour_distance(old.look, look)
        clear = min(old.face.face_confidence, face.face_confidence) >= MIN_CONFIDENCE
        if change > (REPLACED_CLEAR if clear else REPLACED):
            self._shot += clear  # a cut that left the background as it was
            return None
        return _Followed(old.tracklet, face, look, (now.x - before.x, now.y - before.y))

    def _follow(self, frame: Frame) -> None:
        kept = [new for old in self._followed if (new := self._continued(old, frame))]
        # When two tracks land on one face there is no telling whose it is, so both end.
        alone = [a for a in kept if not any(a is not b and _coincide(a.face, b.face) for b in kept)]
        if len(alone) < len(self._followed):
            self._last_loss, self._searched = frame.time, -np.inf
        self._followed = alone

    def _search(self, frame: Frame) -> list[Face]:
        missing = not self._followed or frame.time - self._last_loss < MISSED_FOR
        if frame.time - self._searched < (SEARCH_MISSING if missing else SEARCH_CALM):
            return []
        patience = THOROUGH_CALM if self._followed else THOROUGH_EMPTY
        thorough = frame.time - self._searched_thoroughly >= patience
        self._searched = frame.time
        if thorough:
            self._searched_thoroughly = frame.time
        known = [followed.face for followed in self._followed]
        return _new_faces(frame, self.model, known, thorough=thorough)
