"""A tracklet: one face followed from frame to frame without a break."""

from collections import defaultdict

import numpy as np

from mien.media.frames import Frame
from mien.media.windows import Points
from mien.models.interfaces import Face, Model
from mien.tracking.appearance import Sighting, sight
from mien.tracking.flow import Glimpse, follow_points, glimpse
from mien.tracking.steadying import steady


class Tracklet:
    """Readings packed as bytes, since an hour of small arrays would fill the memory."""

    def __init__(self, model: Model, first_record: int, shot: int, take: int) -> None:
        self.model, self.start = model, first_record
        # Both count cuts. A shot also ends where a face's colours jump and the room stays.
        self.shot, self.take = shot, take
        self.length = 0
        self._columns: dict[str, bytearray] = defaultdict(bytearray)
        self._previous: Glimpse | None = None
        self.sightings: list[Sighting] = []

    @property
    def records(self) -> slice:
        """Its rows in the tracks."""
        return slice(self.start, self.start + self.length)

    def add(self, frame: Frame, face: Face, colours: Points | None) -> None:
        """Record the next frame's reading, its flow from the last, and any other outputs.

        With its `colours`, the face is also sighted.
        """
        if colours is not None:
            self.sightings.append(sight(self.model, frame, face, colours, self.records.stop))
        face = self.model.refine(frame, face)
        seen = glimpse(face, self.model.scheme)
        if self._previous is None:
            step, error = np.zeros_like(face.points), np.full_like(face.confidence, np.nan)
        else:
            step, error = follow_points(self._previous, seen, self.model.scheme)
        self._previous = seen
        values = {
            "points": face.points,
            "slip": step,  # until `finish` takes the change of position from it
            "step_error": error,
            "confidence": face.confidence,
            "face_confidence": face.face_confidence,
            "presence": face.presence,
            "window": face.next_window,
            **self.model.describe(frame, face),
        }
        for name, value in values.items():
            self._columns[name] += np.asarray(value, np.float32).tobytes()
        self.length += 1

    def column(self, name: str) -> Points:
        """A recorded quantity as (frame, value)."""
        return np.frombuffer(self._columns[name], np.float32).reshape(self.length, -1)

    def forget(self, name: str) -> None:
        """Free a quantity's memory."""
        del self._columns[name]

    def finish(self, time: Points) -> None:
        """Replace the network's points by steady ones; `time` covers all records so far."""
        points, steps = (
            self.column(name).reshape(self.length, -1, 2) for name in ("points", "slip")
        )
        # A share of the face's size, which unlike the visible IOD does not vanish in profile.
        typical_iod = self.column("window")[:, 2] / 3
        steady(time[self.records], points, steps, self.column("step_error"), typical_iod)
        self._previous = None
