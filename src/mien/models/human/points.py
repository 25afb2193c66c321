"""From places on the mesh to where 300-W's labellers put the 68 points.

Every point has a fixed offset on the head. The jaw also follows the face's outline, and `TEXTURED`
points follow what the mesh network saw there. The eyes, and the points of nostrils and lips that
measures rest on, move only as the mesh does. recipes/human/points.py fits the weights.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mien.media.windows import Points

OUTLINED = 17  # the first points, which are the jaw's
# Jaw, brows and the bridge of the nose; the inner nostrils; the sides of the lips.
TEXTURED = np.r_[:31, 32, 34, 49, 50, 52, 53, 55, 56, 58, 59]


class PointCues(NamedTuple):
    """What the shifts depend on."""

    rotation: Points  # of the head
    frontal: Points  # (vertex, xyz) in the head's own frame, in IOD
    textures: Points  # (textured point, channel)


@dataclass(frozen=True)
class PointShifts:
    """The contents of points.npz. Shifts are in IOD."""

    offsets: Points  # (point, xyz) on the head
    vertices: np.ndarray  # those that tell the face's form
    by_form: Points  # (outlined point, xyz on the head, those vertices' xyz)
    by_texture: Points  # (textured point, xy of the level picture, channel)
    texture_bias: Points  # (textured point, xy)

    def __call__(self, cues: PointCues) -> Points:
        """(point, xy) along the picture's axes."""
        shifts = self.on_head(cues.frontal) @ cues.rotation[:2].T
        shifts[TEXTURED] += self.by_looks(cues.textures) @ roll_of(cues.rotation).T
        return shifts

    def on_head(self, frontal: Points) -> Points:
        """The (point, xyz) part that turns with the head."""
        shifts = self.offsets.copy()
        shifts[:OUTLINED] += self.by_form @ frontal[self.vertices].astype(np.float32).ravel()
        return shifts

    def by_looks(self, textures: Points) -> Points:
        """The (textured point, xy) part that lies in the level picture."""
        return np.vecdot(self.by_texture, textures[:, None]) + self.texture_bias


def roll_of(rotation: Points) -> Points:
    """The 2 x 2 turn from the level picture to the picture."""
    x, y = rotation[:2, 0].tolist()
    return np.array([[x, -y], [y, x]]) / (math.hypot(x, y) + 1e-9)
