"""What the tracker needs from a species' models.

A describer has `signals`, a `Signal` by name. Called with a frame, a face and the readings of the
describers before it, it gives a vector for each.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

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
    # Whichever the landmarker gives of "visibility" (point,), "view" (4,) and "states" (state,)
    outputs: Readings = field(default_factory=dict)

    @property
    def clarity(self) -> float:
        """How well it was read, 0-1; unlike face confidence, it need not vanish in profile."""
        by_points = float(self.confidence.mean()) if "view" in self.outputs else 0.0
        return max(self.face_confidence, by_points)


Landmarker = Callable[[Frame, Window], Face]  # reads the window, whatever is in it


# Called with a frame and `thorough=`, gives likely faces, best first. A thorough search also finds
# very small ones. Neighbours that differ only in roll are guesses at one face.
Detector = Callable[..., list[Window]]


@dataclass(frozen=True)
class Signal:
    """How a describer's output is labelled in the tracks."""

    dim: str
    labels: Sequence[str]
    units: str
    attrs: dict[str, str] = field(default_factory=dict)
    axes: Sequence[str] = ()  # if each label has coordinates


@dataclass(frozen=True)
class Model:
    """A species' networks, ready to run. One instance serves one video at a time."""

    name: str
    hash: str
    scheme: Scheme
    detector: Detector
    landmarker: Landmarker
    describe: Callable[[Frame, Face], Readings]  # an accepted face's vector for each of `signals`
    signals: dict[str, Signal]
    finds_points: bool = True  # if not, a face's points only mark where the detector saw it
    # A slower, better reading of each accepted face. Like `describe`, it runs on a second thread,
    # beside the next frame's landmarker.
    refine: Callable[[Frame, Face], Face] = lambda frame, face: face
    appearance: Callable[[Frame, Face], Points] | None = None  # a vector that tells faces apart
    flow: bool = True  # if not, no step is confirmed: points are not steadied, and E is missing
    # As a `mismatch`: how far off a window may be at no cost. If any, frames are read two at once.
    slack: float = 0.0
    # A second reading by the landmarker: worth its time on a picture, which has no next frame.
    reread: Callable[[Frame, Face], Face] = lambda frame, face: face

    def for_pictures(self) -> "Model":
        """The model that rereads each face before it refines it."""
        refine, reread = self.refine, self.reread
        return replace(self, refine=lambda frame, face: refine(frame, reread(frame, face)))
