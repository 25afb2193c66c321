"""What the tracker uses in place of a detector or landmarker that is switched off."""

import numpy as np

from mien.core.errors import UsageError
from mien.core.scheme import Scheme
from mien.media.frames import Frame
from mien.media.windows import Window, mismatch, window_around
from mien.models.interfaces import Detector, Face

CONTEXT = 2.1  # detectors need to see around a face


class Surroundings:
    """`frame` is `size` pixels a side."""

    def __init__(self, source: Frame, window: Window, size: int) -> None:
        self._around, self._size = window._replace(side=CONTEXT * window.side), size
        self.frame = Frame.from_rgb(source.view(self._around.matrix(size), (size, size)))

    def to_picture(self, hit: Window) -> Window:
        """A window on `frame` as a window on the source."""
        around, size = self._around, self._size
        x, y = around.to_picture((np.array([hit.x, hit.y]) + 0.5) / size).tolist()
        return Window(x, y, hit.side * around.side / size, around.roll + hit.roll)


CROP = 160


def whole_picture(frame: Frame, *, thorough: bool) -> list[Window]:
    """For pictures that are already cropped to one face: a tight framing, then a loose one."""
    side = (frame.width + frame.height) / 2
    x, y = (frame.width - 1) / 2, (frame.height - 1) / 2
    return [Window(x, y + 0.08 * side, share * side) for share in (0.8, 0.5)]


class BoxLandmarker:
    """Follows a face by detecting it again, and lays the scheme's mean shape over it."""

    def __init__(self, detector: Detector, scheme: Scheme) -> None:
        if scheme.shape is None:
            raise UsageError(f'the landmarker cannot be off: scheme "{scheme.name}" has no shape')
        flat = scheme.shape[:, :2]
        self._detector, self._mean_face = detector, window_around(flat, scheme).to_unit(flat)

    def __call__(self, frame: Frame, window: Window) -> Face:
        view = Surroundings(frame, window, CROP)
        hits = list(map(view.to_picture, self._detector(view.frame, thorough=False)))
        best = min(hits, key=lambda hit: mismatch(window, hit), default=window)
        found, points = float(bool(hits)), best.to_picture(self._mean_face)
        crop = frame.view(window.matrix(CROP), (CROP, CROP))
        return Face(points, np.zeros(len(points)), found, found, window, crop, best)
