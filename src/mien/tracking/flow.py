"""Optical flow of a face's points from one frame to the next.

Flow cannot follow a blink: the eye is covered, not moved. So the brightness down the middle of the
more open eye is squeezed by each possible amount and compared with the other frame's.
"""

from typing import NamedTuple

import cv2
import numpy as np

from mien.core.scheme import Scheme
from mien.media.frames import Image
from mien.media.windows import Points, Window
from mien.models.interfaces import Face

SIZE = 160
PATCH, LID_PATCH = 27, 7  # pixels of that crop; a lid moves alone, so it gets a small patch
STILL = 0.2  # pixels that a point may seem to move on the head, in a step, from noise alone
UPPER_LID_SHARE = 0.7
LEAST_GAIN = 2.0  # a squeeze must fit this many times better than none
# All in units of the open eye's gap, from the upper lid down.
_DEPTHS = np.linspace(-1.5, 2.5, 65)
_COMPARED = slice(18, 48)
_ACROSS = np.linspace(-0.35, 0.35, 5)
_CLOSURES, _SLIPS = np.linspace(0, 0.95, 20), np.linspace(-0.25, 0.25, 9)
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


def lid_travel(closure: float) -> Points:
    """How far the (upper, lower) lids move down, in units of the open eye's gap."""
    return closure * np.array([UPPER_LID_SHARE, UPPER_LID_SHARE - 1])


def lid_shift(depth: Points, closure: float) -> Points:
    """How far what now lies at `depth` has moved down; depths are gaps below the open upper lid."""
    travel = lid_travel(closure)
    return np.interp(depth, [-1, travel[0], 1 + travel[1], 1.7], [0, *travel, 0])


_SOURCES = np.array(
    [
        [_DEPTHS - slip - lid_shift(_DEPTHS - slip, closure) for slip in _SLIPS]
        for closure in _CLOSURES
    ]
)[..., _COMPARED]


def lid_movement(
    before: Image, after: Image, start: Points, end: Points, drift: Points
) -> Points | None:
    """How the (upper, lower) lids moved, on top of the eye's `drift`; None if they did not.

    `start` and `end` are the network's lids in the two grey crops.
    """
    closing = _best_squeeze(before, after, start, drift)
    opening = _best_squeeze(after, before, end, -drift)
    if max(closing[0], opening[0]) < LEAST_GAIN:
        return None
    return closing[1] if closing[0] > opening[0] else -opening[1]


def _best_squeeze(wide: Image, narrow: Image, lids: Points, drift: Points) -> tuple[float, Points]:
    """How much better the best squeeze fits than none, and the lids' travel in it."""
    template, seen = _profile(wide, lids), _profile(narrow, lids + drift)[_COMPARED]
    misfit = np.square(np.interp(_SOURCES, _DEPTHS, template) - seen).mean(-1).min(-1) + 1
    best = misfit.argmin()
    return misfit[0] / misfit[best], np.outer(lid_travel(_CLOSURES[best]), lids[1] - lids[0])


def _profile(grey: Image, lids: Points) -> Points:
    down = lids[1] - lids[0]
    places = lids[0] + _DEPTHS[:, None, None] * down + _ACROSS[:, None] * (down[1], -down[0])
    lookup = places.astype(np.float32)
    return cv2.remap(grey, lookup, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).mean(1)


class Glimpse(NamedTuple):
    """What flow remembers of a face. Crops follow the head, so patches neither turn nor zoom."""

    grey: Image
    window: Window
    points: Points


def glimpse(face: Face) -> Glimpse:
    """Reduce a face to what the next frame's flow needs."""
    grey = cv2.cvtColor(face.crop, cv2.COLOR_RGB2GRAY)
    if len(grey) != SIZE:
        grey = cv2.resize(grey, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
    return Glimpse(grey, face.window, face.points)


def follow_points(before: Glimpse, after: Glimpse, scheme: Scheme) -> tuple[Points, Points]:
    """The (point, xy) movement in pixels, and how much each patch changed in grey levels."""
    start, guess = (
        (seen.window.to_unit(seen.points) * SIZE - 0.5).astype(np.float32)
        for seen in (before, after)
    )
    crops = before.grey, after.grey
    end, change = slide(*crops, start, guess, PATCH, levels=1)
    _add_own_movement(*crops, start, end, scheme)
    if scheme.lids:
        _add_blinks(crops, start, guess, end, change, scheme)
    return after.window.to_picture((end + 0.5) / SIZE) - before.points, change


def departures(points: Points, flow: Points, basis: list[int] | slice = slice(None)) -> Points:
    """How far each point moved beyond the shift, roll and zoom of the `basis` points."""
    place, step = (xy[..., 0] + 1j * xy[..., 1] for xy in (points, flow))
    place, step = (z - z[..., basis].mean(-1, keepdims=True) for z in (place, step))
    spread = np.square(np.abs(place[..., basis])).sum(-1) + 1e-9
    spin = (step * place.conj())[..., basis].sum(-1) / spread
    return np.abs(step - spin[..., None] * place)


def _add_own_movement(
    before: Image, after: Image, start: Points, end: Points, scheme: Scheme
) -> None:
    """Look closer at points that move on the head.

    A large patch is steady, but the still skin in it holds back an ear or a lip by a fifth.
    """
    own = departures(start, end - start, scheme.rigid).astype(np.float32)
    moving = own > STILL
    if not moving.any():
        return
    correction = bend(before, after, start[moving], end[moving]) - end[moving]
    # No more than the movement itself, so that a patch that loses its way does little harm.
    limit = (own[moving] - STILL) / (np.linalg.norm(correction, axis=1) + 1e-6)
    end[moving] += np.minimum(limit, 1)[:, None] * correction


def _add_blinks(
    crops: tuple[Image, Image],
    start: Points,
    guess: Points,
    end: Points,
    change: Points,
    scheme: Scheme,
) -> None:
    """Correct `end` and `change` for each eye whose looks changed."""
    lids = [point for pair in scheme.lids for point in pair]
    usual = np.median(np.nan_to_num(change))
    _, change[lids] = slide(*crops, start[lids], end[lids], LID_PATCH)
    for pair in map(list, scheme.lids):
        if not change[pair].max() > 1.3 * usual + 1:
            continue
        drift = np.median(end - start, axis=0)
        moved = lid_movement(*crops, start[pair], guess[pair], drift)
        if moved is not None:
            # The lid drags the flow of the eye's corners along, which E would take for a nod.
            near = np.linalg.norm(start - start[pair].mean(0), axis=1) < PATCH / 2
            near[pair] = True
            end[near], change[near] = start[near] + drift, 0
            end[pair] += moved
        elif change[pair].max() > 2 * usual + 1:
            change[pair] = np.nan
