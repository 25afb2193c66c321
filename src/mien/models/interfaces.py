"""What the tracker needs from a species' models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from mien.core.scheme import Scheme
from mien.media.frames import Frame, Image
from mien.media.windows import Points, Window

Readings = dict[str, np.ndarray]


@dataclass(frozen=True)
class Face:
    """A landmarker's reading of one window."""

    points: Points  # (point, xy) in the picture's pixels
    confidence: Points  # (point,), 0-1
    presence: float  # that the window holds a face of this species
    face_confidence: float  # that, and that the points are where they belong
    window: Window  # where it looked
    crop: Image  # what it saw there
    next_window: Window  # where it would rather have looked
    extra: dict[str, np.ndarray] = field(default_factory=dict)  # for describers


class Detector(Protocol):
    def __call__(self, frame: Frame, *, thorough: bool) -> list[Window]:
        """Likely faces, best first. A thorough search also finds very small ones.

        Neighbours that differ only in roll are guesses at one face.
        """


class Landmarker(Protocol):
    def __call__(self, frame: Frame, window: Window) -> Face:
        """Read the window, whatever is in it."""


@dataclass(frozen=True)
class Signal:
    """How a describer's output is labelled in the tracks."""

    dim: str
    labels: Sequence[str]
    units: str
    attrs: dict[str, str] = field(default_factory=dict)
    axes: Sequence[str] = ()  # if each label has coordinates


class Describer(Protocol):
    signals: dict[str, Signal]

    def __call__(self, frame: Frame, face: Face, earlier: Readings) -> Readings:
        """A vector for each of `signals`; `earlier` holds those of the describers before it."""


@dataclass(frozen=True)
class Model:
    """A species' networks, ready to run. One instance serves one video at a time."""

    name: str
    hash: str
    scheme: Scheme
    detector: Detector
    landmarker: Landmarker
    # Further outputs for each accepted face, one vector for each name in `signals`. It runs on
    # a second thread, beside the next frame's landmarker.
    describe: Callable[[Frame, Face], Readings] | None = None
    signals: dict[str, Signal] = field(default_factory=dict)
    # A slower, better reading of each accepted face. It too runs on the second thread.
    refine: Callable[[Frame, Face], Face] = lambda frame, face: face
    finds_points: bool = True  # if not, a face's points only mark where the detector saw it
