"""A tracklet: one face followed from frame to frame without a break, and then steadied.

The network knows where a point is but jitters; flow knows how it moved but drifts. The track that
agrees best with both is a tridiagonal least-squares problem. It has no lag, and movement that flow
sees passes at full size, which plain smoothing cannot offer.
"""

from collections import defaultdict

import numpy as np
from scipy.linalg import solveh_banded

from mien.media.frames import Frame
from mien.media.windows import Points
from mien.models.interfaces import Face, Model
from mien.tracking.flow import Glimpse, departures, follow_points, glimpse

MEMORY = 0.4  # seconds over which the network's jitter is averaged while flow is sound
NORMAL_CHANGE = 1.5  # grey levels by which noise alone changes a patch
UNUSUAL = 1.5  # times a point's usual change
# Disagreements with the network, in IOD, that halve the trust in a sound patch and a changed one.
FAR_APART, SUSPECT = 0.12, 0.005
BRISK = 0.0075  # so does this much deformation of the whole face in a step, as in a quick turn
BLOCK_VALUES = 200_000  # bounds memory on long recordings


class Tracklet:
    """Readings packed as bytes, since an hour of small arrays would fill the memory."""

    def __init__(self, model: Model, first_record: int, shot: int) -> None:
        self.model, self.start, self.shot = model, first_record, shot
        self.length = 0
        self._columns: dict[str, bytearray] = defaultdict(bytearray)
        self._previous: Glimpse | None = None
        self._look_sum = np.zeros((len(model.scheme.points), 3))
        self._look_weight = 0.0

    @property
    def records(self) -> slice:
        """Its rows in the tracks."""
        return slice(self.start, self.start + self.length)

    def add(self, frame: Frame, face: Face, look: Points) -> None:
        """Record the next frame's reading, its flow from the last, and any other outputs."""
        face = self.model.refine(frame, face)
        seen = glimpse(face)
        if self._previous is None:
            flow, change = np.zeros_like(face.points), np.zeros_like(face.confidence)
        else:
            flow, change = follow_points(self._previous, seen, self.model.scheme)
        self._previous = seen
        values = {
            "points": face.points,
            "flow": flow,
            "change": change,
            "confidence": face.confidence,
            "face_confidence": face.face_confidence,
            "presence": face.presence,
            "window": face.next_window,
            **self.model.describe(frame, face),
        }
        for name, value in values.items():
            self._columns[name] += np.asarray(value, np.float32).tobytes()
        self._look_sum += face.face_confidence * look
        self._look_weight += face.face_confidence
        self.length += 1

    def column(self, name: str) -> Points:
        """A recorded quantity as (frame, value)."""
        return np.frombuffer(self._columns[name], np.float32).reshape(self.length, -1)

    def appearance(self) -> Points:
        """The face's mean (point, Lab) colours."""
        return self._look_sum / self._look_weight

    def finish(self, time: Points) -> None:
        """Replace the network's points by steady ones; `time` covers all records so far."""
        points, flow = (
            self.column(name).reshape(self.length, -1, 2) for name in ("points", "flow")
        )
        # A share of the face's size, which unlike the visible IOD does not vanish in profile.
        typical_iod = self.column("window")[:, 2] / 3
        points[:] = fuse(time[self.records], points, flow, self.column("change"), typical_iod)
        del self._columns["flow"], self._columns["change"]
        self._previous = None


def fuse(time: Points, network: Points, flow: Points, change: Points, iod: Points) -> Points:
    """Steady (frame, point, xy) positions.

    `flow` and `change` (of the patch, NaN where flow failed) are for the step into each frame.
    """
    if len(time) < 2:
        return network
    fused = network.copy()
    pieces = (np.array_split(xy, xy.size // BLOCK_VALUES + 1) for xy in (network[:-1], flow[1:]))
    upheaval = (np.concatenate(list(map(_deformation, *pieces))) / iod[1:] / BRISK)[:, None] ** 2
    block = max(1, BLOCK_VALUES // len(time))
    for first in range(0, network.shape[1], block):
        part = np.s_[:, first : first + block]
        disagreement = flow[part][1:] - np.diff(network[part].astype(float), axis=0)
        distance = np.linalg.norm(disagreement, axis=-1) / iod[1:, None]
        trust = _flow_trust(change[part][1:], distance, upheaval)
        stiffness = (MEMORY / np.diff(time))[:, None] ** 2 * trust
        fused[part] += _corrections(stiffness, disagreement)
    return fused


def _deformation(points: Points, flow: Points) -> Points:
    """The median movement, in pixels, that is no shift, roll or zoom of the whole face."""
    return np.median(departures(points, flow), axis=1)


def _flow_trust(change: Points, disagreement: Points, upheaval: Points) -> Points:
    """Near 1 where a patch only moved; near 0 where it became something else, as in a blink."""
    failed = np.isnan(change)
    change = np.where(failed, 0, change)
    usual = np.median(change, axis=0) + NORMAL_CHANGE
    unusual = np.maximum(change / usual - UNUSUAL, 0)
    doubt = (disagreement / FAR_APART) ** 4 + (unusual * disagreement / SUSPECT) ** 2
    return np.where(failed, 0.02, 1.0) / (1 + upheaval + doubt)


def _corrections(stiffness: Points, disagreement: Points) -> Points:
    """Minimise sum(c^2) + sum(stiffness * (diff(c) - disagreement)^2) for every point."""
    ends = ((1, 1), (0, 0))
    weight = np.pad(stiffness, ends).T
    pull = np.pad(stiffness[..., None] * disagreement, (*ends, (0, 0))).transpose(1, 0, 2)
    bands = np.stack([1 + weight[:, :-1] + weight[:, 1:], -weight[:, 1:]]).reshape(2, -1)
    solved = solveh_banded(bands, -np.diff(pull, axis=1).reshape(-1, 2), lower=True)
    return solved.reshape(len(weight), -1, 2).transpose(1, 0, 2)
