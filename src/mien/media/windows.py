"""Square, rotated windows on a picture: what a landmark network looks through."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mien.core.scheme import Scheme

Points = NDArray[np.floating]

MARGIN = 1.2


class Window(NamedTuple):
    """Centre and side in pixels; roll in radians, clockwise on screen."""

    x: float
    y: float
    side: float
    roll: float = 0.0

    def matrix(self, size: int) -> NDArray[np.float64]:
        """The 2 x 3 map from the pixels of a `size`-pixel crop to the picture's."""
        scale, middle = self.side / size, (size - 1) / 2
        cos, sin = scale * math.cos(self.roll), scale * math.sin(self.roll)
        return np.array(
            [[cos, -sin, self.x - middle * (cos - sin)], [sin, cos, self.y - middle * (sin + cos)]]
        )

    def to_picture(self, points: Points) -> Points:
        """Picture pixels of points given from 0 to 1 across the window."""
        return (points - 0.5) @ (self.side * _rotation(self.roll).T) + (self.x, self.y)

    def to_unit(self, points: Points) -> Points:
        """The inverse of `to_picture`."""
        return (points - (self.x, self.y)) @ (_rotation(self.roll) / self.side) + 0.5


def _rotation(angle: float) -> NDArray[np.float64]:
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin], [sin, cos]])


def window_around(
    points: Points, scheme: Scheme, *, margin: float = MARGIN, roll: float | None = None
) -> Window:
    """The window that holds the points, by default with the eyes level. NaN points are ignored."""
    if roll is None:
        dx, dy = points[scheme.eye_corners[1]] - points[scheme.eye_corners[0]]
        roll = math.atan2(dy, dx)
    rotation = _rotation(roll)
    level = points @ rotation
    low, high = np.fmin.reduce(level), np.fmax.reduce(level)
    x, y = rotation @ (low + high) / 2
    return Window(float(x), float(y), margin * float((high - low).max()), roll)


def overlap(first: Window, second: Window) -> float:
    """Shared area over the smaller window's area, ignoring roll."""
    reach, smaller = (first.side + second.side) / 2, min(first.side, second.side)
    width = min(smaller, reach - abs(first.x - second.x))
    height = min(smaller, reach - abs(first.y - second.y))
    return max(width, 0) * max(height, 0) / max(smaller, 1e-6) ** 2


def mismatch(first: Window, second: Window) -> float:
    """How differently two windows frame a face: 0.1 is a tenth of the side, or 17 degrees."""
    turn = abs(math.remainder(first.roll - second.roll, math.tau))
    shift = math.hypot(first.x - second.x, first.y - second.y) / max(first.side, 1e-6)
    zoom = abs(math.log(max(second.side, 1e-6) / max(first.side, 1e-6)))
    return max(shift, zoom / 2, turn / 3)
