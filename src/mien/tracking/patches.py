"""Follow small grey patches from one crop to the next. Points are (point, xy) in crop pixels."""

import cv2
import numpy as np

from mien.io.frames import Image
from mien.tracking.windows import Points

_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02)
_RADIUS, _SIGMA, _ROUNDS = 6, 3.5, 3  # of a bending patch
_SIDE = 2 * _RADIUS + 1
_PADDED = np.mgrid[-_RADIUS - 1 : _RADIUS + 2, -_RADIUS - 1 : _RADIUS + 2][::-1].astype("f4")
_OFFSETS = _PADDED[:, 1:-1, 1:-1].reshape(2, -1)  # (xy, pixel)
_AFFINE = np.vstack([np.ones(_SIDE**2, "f4"), _OFFSETS / _SIGMA])  # (term, pixel)
_WEIGHTED = _AFFINE * np.exp(-0.5 * np.square(_OFFSETS / _SIGMA).sum(0))
_MOMENTS = (_WEIGHTED[:, None] * _AFFINE).reshape(9, -1)
# Holds a patch with no texture where it was: lightly for its shift, firmly for its shape.
_INERTIA = np.diag(np.array([30, 100, 100] * 2, "f4"))


def slide(
    before: Image, after: Image, start: Points, guess: Points, patch: int, levels: int = 0
) -> tuple[Points, Points]:
    """Lucas-Kanade: where each patch went, and by how many grey levels it changed (NaN if lost)."""
    end, found, change = cv2.calcOpticalFlowPyrLK(
        before,
        after,
        start,
        guess.copy(),
        winSize=(patch, patch),
        maxLevel=levels,
        criteria=_STOP,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        minEigThreshold=1e-6,
    )
    found = found[:, 0].astype(bool)
    return np.where(found[:, None], end, guess), np.where(found, change[:, 0], np.nan)


def bend(before: Image, after: Image, start: Points, guess: Points) -> Points:
    """Where each point went if its patch may also turn and stretch; `guess` must be close."""
    count, second = len(start), after.astype("f4")
    padded = _sample(before.astype("f4"), start[..., None] + _PADDED.reshape(2, -1))
    padded = padded.reshape(count, _SIDE + 2, -1)
    template = padded[:, 1:-1, 1:-1].reshape(count, 1, -1)
    across, down = padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2], padded[:, 2:] - padded[:, :-2]
    slopes = np.stack([across, down[..., 1:-1]], axis=1).reshape(count, 2, -1) / 2
    # Points are folded into rows, since one large matrix product is far faster than many small.
    moments = (slopes[:, :, None] * slopes[:, None]).reshape(4 * count, -1) @ _MOMENTS.T
    hessian = moments.reshape(count, 2, 2, 3, 3).swapaxes(2, 3).reshape(count, 6, 6)
    inverse, resting = np.linalg.inv(hessian + _INERTIA), guess[..., None] + _OFFSETS
    warp = np.zeros((2 * count, 3), "f4")
    for _ in range(_ROUNDS):
        seen = _sample(second, resting + (warp @ _AFFINE).reshape(resting.shape))
        pull = (slopes * (template - seen[:, None])).reshape(2 * count, -1) @ _WEIGHTED.T
        warp += (inverse @ pull.reshape(count, 6, 1)).reshape(warp.shape)
    return guess + warp[:, 0].reshape(count, 2)


def _sample(grey: Points, places: Points) -> Points:
    """The (point, pixel) grey levels at (point, xy, pixel) places."""
    x, y = places.swapaxes(0, 1)
    return cv2.remap(grey, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
