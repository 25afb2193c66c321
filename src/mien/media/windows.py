"""Square, rotated windows on a picture: what a landmark network looks through."""

import cmath
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mien.core.scheme import Scheme

Points = NDArray[np.floating]

MARGIN = 1.2
PROFILE_FROM, PROFILE_TO = 0.65, 0.3  # cosines of yaw between which the eyes stop setting the roll
INNER_FACE = 1.1  # IODs from the middle of the rigid points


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
    """The window that holds the points, by default with the head upright. NaNs are ignored."""
    if roll is None:
        roll = upright_roll(points, scheme)
    rotation = _rotation(roll)
    level = points @ rotation
    low, high = np.fmin.reduce(level), np.fmax.reduce(level)
    x, y = rotation @ (low + high) / 2
    return Window(float(x), float(y), margin * float((high - low).max()), roll)


def upright_roll(points: Points, scheme: Scheme) -> float:
    """The roll of the line between the eyes; in profile, where they coincide, that of the head."""
    right, left = scheme.eye_corners
    eyes = complex(*(points[left] - points[right]))
    if scheme.shape is not None:
        inner, weights = _downward_weights(scheme)
        level = -1j * complex(*(weights @ points[inner]))
        if abs(eyes) < 0.9 * abs(level):
            facing = (eyes / level).real  # about the cosine of the yaw
            share = min(max((PROFILE_FROM - facing) / (PROFILE_FROM - PROFILE_TO), 0), 1)
            eyes = (1 - share) * eyes + share * level
    return cmath.phase(eyes)


@lru_cache(maxsize=8)
def _downward_weights(scheme: Scheme) -> tuple[NDArray[np.intp], Points]:
    """The inner points, and weights that sum them to the picture of the shape's y axis."""
    assert scheme.shape is not None
    # Ears hang or stand, so they say nothing of which way is up.
    centred = scheme.shape - scheme.shape[scheme.rigid].mean(0)
    inner = np.flatnonzero(np.linalg.norm(centred, axis=1) < INNER_FACE)
    return inner, np.linalg.pinv(centred[inner] - centred[inner].mean(0))[1]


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
