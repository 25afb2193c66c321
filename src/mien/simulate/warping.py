"""Move parts of a face by known amounts, for the demo, for training and for benchmarks."""

import cv2
import numpy as np

from mien.core.scheme import Scheme
from mien.media.frames import Image
from mien.media.windows import Points
from mien.tracking.flow import lid_shift, lid_travel


def warp_face(image: Image, source: Points, target: Points, *, step: int = 3) -> Image:
    """Bend the image by thin-plate spline so that `source` points land on `target`.

    The picture's edge stays put. The spline is evaluated every `step` pixels.
    """
    from scipy.interpolate import RBFInterpolator  # slow to load, and tracking does not need it

    height, width = image.shape[:2]
    edge = np.array([(x, y) for x in (0, 0.5, 1) for y in (0, 0.5, 1) if (x, y) != (0.5, 0.5)])
    anchors = np.vstack([target, edge * (width, height)])
    shifts = np.vstack([source - target, np.zeros_like(edge)])
    # A trace of smoothing keeps coinciding points (a closed mouth) solvable.
    spline = RBFInterpolator(anchors, shifts, smoothing=0.05)
    columns, rows = width // step, height // step
    coarse = np.meshgrid(
        (np.arange(columns) + 0.5) * width / columns - 0.5,
        (np.arange(rows) + 0.5) * height / rows - 0.5,
    )
    field = spline(np.stack(coarse, axis=-1).reshape(-1, 2)).reshape(rows, columns, 2)
    lookup = cv2.resize(field.astype(np.float32), (width, height))
    lookup[..., 0] += np.arange(width)
    lookup[..., 1] += np.arange(height)[:, None]
    return cv2.remap(image, lookup, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def close_eyes(points: Points, scheme: Scheme, closure: float) -> Points:
    """The points with each eye's gap narrowed by the share `closure`, mostly from above."""
    moved = points.copy()
    for upper, lower in scheme.lids:
        moved[[upper, lower]] += np.outer(lid_travel(closure), points[lower] - points[upper])
    return moved


def draw_lids(image: Image, points: Points, scheme: Scheme, closure: float) -> Image:
    """The picture to go with `close_eyes`: skin stretches over each eye, leaving a slit."""
    closed, (height, width) = image.copy(), image.shape[:2]
    reach = 0.24 * float(scheme.iod(points))
    for upper, lower in scheme.lids:
        gap = max(float(np.linalg.norm(points[lower] - points[upper])), 1e-3)
        down = (points[lower] - points[upper]) / gap
        corners = points[upper] + np.array([[-1], [1]]) * (2 * gap + reach)
        (left, top), (right, bottom) = corners.clip(0, (width, height)).astype(int)
        if right <= left or bottom <= top:
            continue
        pixels = np.stack(np.meshgrid(np.arange(left, right), np.arange(top, bottom)), axis=-1)
        depth, aside = ((pixels - points[upper]) @ axis for axis in (down, down[::-1] * (1, -1)))
        shift = gap * lid_shift(depth / gap, closure) * np.clip(2 - 2 * abs(aside) / reach, 0, 1)
        lookup = (pixels - shift[..., None] * down).astype(np.float32)
        moved = cv2.remap(closed, lookup, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        closed[top:bottom, left:right] = moved
    return closed
