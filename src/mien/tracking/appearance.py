"""What a face looks like: its colours at its landmarks.

Between different dogs, `colour_distance` is under 17 for one pair in a hundred, and under 22 for
five. Between frames of one dog, seconds apart, its median is 12.
"""

import cv2
import numpy as np

from mien.media.windows import Points
from mien.models.interfaces import Face

CELLS = 32


def colours_at_points(face: Face) -> Points:
    """The (point, Lab) colours around each landmark."""
    sampled = cv2.resize(face.crop, (2 * CELLS, 2 * CELLS))
    small = cv2.blur(cv2.resize(sampled, (CELLS, CELLS), interpolation=cv2.INTER_AREA), (3, 3))
    # Drawn toward the middle, so that outline points see coat and not background.
    unit = 0.5 + 0.85 * (face.window.to_unit(face.points) - 0.5)
    columns, rows = (unit * CELLS).astype(int).clip(0, CELLS - 1).T
    return cv2.cvtColor(small[None, rows, columns], cv2.COLOR_RGB2Lab)[0].astype(np.float32)


def colour_distance(first: Points, second: Points) -> float:
    """Distance between two appearances, forgiving a change of exposure."""
    gain = min(max(first[:, 0].sum() / max(second[:, 0].sum(), 1), 0.8), 1.25) ** 0.5
    difference = first * (0.5 / gain, 2, 2) - second * (0.5 * gain, 2, 2)
    return float(np.linalg.norm(difference, axis=1).mean())
