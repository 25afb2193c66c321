"""A tracklet: one face followed from frame to frame without a break."""

import mmap
from typing import Any

import numpy as np

from mien.measure.series import MIN_CONFIDENCE
from mien.media.frames import Frame
from mien.media.windows import Points
from mien.models.interfaces import Face, Model
from mien.tracking import tuning
from mien.tracking.appearance import Sighting, sight
from mien.tracking.flow import Glimpse, follow_points, glimpse
from mien.tracking.steadying import steady

MAPPED_BYTES = 1 << 14
KEPT_PICTURES = 100  # of a tracklet's sightings, at least


def _room(rows: int, width: int) -> Points:
    """An empty table. A large one is mapped, since the heap would keep its memory once freed."""
    size = 4 * rows * width
    memory = mmap.mmap(-1, size) if size > MAPPED_BYTES else bytearray(size)
    return np.frombuffer(memory, np.float32).reshape(rows, width)


class Tracklet:
    """Readings in growing tables, since an hour of small arrays would fill the memory."""

    def __init__(self, model: Model, first_record: int, shot: int, take: int) -> None:
        self.model, self.start = model, first_record
        # Both count cuts. A shot also ends where a face's colours jump and the room stays.
        self.shot, self.take = shot, take
        self.length = 0
        self._columns: dict[str, Points] = {}
        self._previous: Glimpse | None = None
        self._points: Points = np.zeros(0)
        self._leap = 0.0
        self.sightings: list[Sighting] = []

    @property
    def records(self) -> slice:
        """Its rows in the tracks."""
        return slice(self.start, self.start + self.length)

    def add(self, frame: Frame, first_reading: Face, colours: Points, sighted: bool) -> None:
        """Record the next frame's reading, its flow from the last, and any other outputs."""
        face = self.model.refine(frame, first_reading)
        seen = glimpse(face, self.model.scheme, frame.quantiser) if self.model.flow else None
        if seen is None or self._previous is None:
            step, error = np.zeros_like(face.points), np.full_like(face.confidence, np.nan)
        else:
            step, error = follow_points(self._previous, seen, self.model.scheme)
        astray = np.linalg.norm(face.points - self._points - step, axis=1) if self.length else [0]
        leap = sorted(astray)[len(astray) // 2] / face.next_window.side
        # After a leap it may be another's face.
        landed = self._leap > tuning.LEAP >= leap and face.face_confidence >= MIN_CONFIDENCE
        if sighted or landed:
            record = self.records.stop
            self.sightings.append(sight(self.model, frame, first_reading, colours, record))
            self._thin_pictures()
        self._previous, self._points, self._leap = seen, face.points, leap
        values = {
            "points": face.points,
            "slip": step,  # until `finish` takes the change of position from it
            "step_error": error,
            "leap": leap,
            "confidence": face.confidence,
            "face_confidence": face.face_confidence,
            "presence": face.presence,
            "window": face.next_window,
            **self.model.describe(frame, face),
        }
        self._append(values)

    def _thin_pictures(self) -> None:
        """Keep the sightings' pictures evenly spread, and few: an hour's would take 25 MB."""
        if (count := len(self.sightings)) % KEPT_PICTURES == 0:
            stride = 1 << (count // KEPT_PICTURES).bit_length() - 1
            self.sightings = [
                one._replace(grey=None) if one.grey is not None and index % stride else one
                for index, one in enumerate(self.sightings)
            ]

    def _append(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            row, table = np.ravel(value), self._columns.get(name, ())
            if len(table) == self.length:
                self._columns[name] = _room(2 * self.length + 8, len(row))
                self._columns[name][: self.length] = np.reshape(table, (-1, len(row)))
            self._columns[name][self.length] = row
        self.length += 1

    def column(self, name: str) -> Points:
        """A recorded quantity as (frame, value)."""
        return self._columns[name][: self.length]

    def split(self, stop: int, start: int) -> "Tracklet":
        """End before the record `stop`, and give the rest from `start` on as a new tracklet."""
        rest = Tracklet(self.model, start, self.shot, self.take)
        rest.length = self.records.stop - start
        rest.sightings = [one for one in self.sightings if one.record >= start]
        self.sightings = [one for one in self.sightings if one.record < stop]
        rest._columns = {name: table[start - self.start :] for name, table in self._columns.items()}
        self.length = stop - self.start
        rest.column("step_error")[0], rest.column("slip")[0], rest.column("leap")[0] = np.nan, 0, 0
        return rest

    def forget(self, name: str) -> None:
        """Free a quantity's memory."""
        del self._columns[name]

    def finish(self, time: Points) -> None:
        """Replace the network's points by steady ones; `time` covers all records so far."""
        self._previous = None
        if not self.model.flow:
            return
        points, steps = (
            self.column(name).reshape(self.length, -1, 2) for name in ("points", "slip")
        )
        # A share of the face's size, which unlike the visible IOD does not vanish in profile.
        typical_iod = self.column("window")[:, 2] / 3
        steady(time[self.records], points, steps, self.column("step_error"), typical_iod)
