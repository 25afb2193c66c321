"""Follow small grey patches from one crop to the next. Points are (point, xy) in crop pixels."""

import cv2
import numpy as np

from mien.io.frames import Image
from mien.tracking.windows import Points

_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02)
_RADIUS, _SIGMA, _ROUNDS = 6, 3.5, 3  # of a bending patch
_OFFSETS = np.mgrid[-_RADIUS : _RADIUS + 1, -_RADIUS : _RADIUS + 1].reshape(2, -1).T.astype("f4")
_WEIGHTS = np.exp(-0.5 * np.square(_OFFSETS / _SIGMA).sum(1, keepdims=True))
_AFFINE = np.c_[np.ones(len(_OFFSETS), "f4"), _OFFSETS / _SIGMA]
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
    first, second = before.astype("f4"), after.astype("f4")
    places = start[:, None] + _OFFSETS
    template = _sample(first, places)
    slopes = [_sample(cv2.Scharr(first, -1, x, 1 - x, scale=1 / 32), places) for x in (1, 0)]
    jacobian = np.concatenate([slope[..., None] * _AFFINE for slope in slopes], axis=-1)
    weighted = (jacobian * _WEIGHTS).transpose(0, 2, 1)
    solve = np.linalg.inv(weighted @ jacobian + _INERTIA) @ weighted
    warp = np.zeros((len(start), 2, 3), "f4")
    for _ in range(_ROUNDS):
        seen = _sample(second, guess[:, None] + _OFFSETS + _AFFINE @ warp.transpose(0, 2, 1))
        misfit = template - seen
        warp += (solve @ misfit[..., None]).reshape(warp.shape)
    return guess + warp[..., 0]


def _sample(grey: Points, places: Points) -> Points:
    return cv2.remap(grey, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
