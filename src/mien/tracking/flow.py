"""Optical flow of a face's points from one frame to the next."""

from typing import NamedTuple

import cv2
import numpy as np

from mien.io.frames import Image
from mien.schemes import Scheme
from mien.tracking.interfaces import Face
from mien.tracking.lids import lid_movement
from mien.tracking.patches import bend, slide
from mien.tracking.windows import Points, Window

SIZE = 160
PATCH, LID_PATCH = 27, 7  # pixels of that crop; a lid moves alone, so it gets a small patch
STILL = 0.2  # pixels that a point may seem to move on the head, in a step, from noise alone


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


class _Step(NamedTuple):
    """Two crops, and the network's points in each."""

    before: Image
    after: Image
    start: Points
    guess: Points


def follow_points(before: Glimpse, after: Glimpse, scheme: Scheme) -> tuple[Points, Points]:
    """The (point, xy) movement in pixels, and how much each patch changed in grey levels."""
    start, guess = (
        (seen.window.to_unit(seen.points) * SIZE - 0.5).astype(np.float32)
        for seen in (before, after)
    )
    step = _Step(before.grey, after.grey, start, guess)
    end, change = slide(*step, PATCH, levels=1)
    end = _with_own_movement(step, end, scheme)
    if scheme.lids:
        end, change = _with_blinks(step, end, change, scheme)
    return after.window.to_picture((end + 0.5) / SIZE) - before.points, change


def departures(points: Points, flow: Points, basis: list[int] | slice = slice(None)) -> Points:
    """How far each point moved beyond the shift, roll and zoom of the `basis` points."""
    place, step = (xy[..., 0] + 1j * xy[..., 1] for xy in (points, flow))
    place, step = (z - z[..., basis].mean(-1, keepdims=True) for z in (place, step))
    spread = np.square(np.abs(place[..., basis])).sum(-1) + 1e-9
    spin = (step * place.conj())[..., basis].sum(-1) / spread
    return np.abs(step - spin[..., None] * place)


def _with_own_movement(step: _Step, end: Points, scheme: Scheme) -> Points:
    """Look closer at points that move on the head.

    A large patch is steady, but the still skin in it holds back an ear or a lip by a fifth.
    """
    own = departures(step.start, end - step.start, scheme.rigid).astype(np.float32)
    moving = own > STILL
    if not moving.any():
        return end
    correction = bend(step.before, step.after, step.start[moving], end[moving]) - end[moving]
    # No more than the movement itself, so that a patch that loses its way does little harm.
    limit = (own[moving] - STILL) / (np.linalg.norm(correction, axis=1) + 1e-6)
    closer = end.copy()
    closer[moving] += np.minimum(limit, 1)[:, None] * correction
    return closer


def _with_blinks(step: _Step, end: Points, change: Points, scheme: Scheme) -> tuple[Points, Points]:
    """`end` and `change`, corrected for each eye whose looks changed."""
    before, after, start, guess = step
    end, change = end.copy(), change.copy()
    lids = [point for pair in scheme.lids for point in pair]
    usual = np.median(np.nan_to_num(change))
    _, change[lids] = slide(before, after, start[lids], end[lids], LID_PATCH)
    for pair in map(list, scheme.lids):
        if not change[pair].max() > 1.3 * usual + 1:
            continue
        drift = np.median(end - start, axis=0)
        moved = lid_movement(before, after, start[pair], guess[pair], drift)
        if moved is not None:
            # The lid drags the flow of the eye's corners along, which E would take for a nod.
            near = np.linalg.norm(start - start[pair].mean(0), axis=1) < PATCH / 2
            near[pair] = True
            end[near], change[near] = start[near] + drift, 0
            end[pair] += moved
        elif change[pair].max() > 2 * usual + 1:
            change[pair] = np.nan
    return end, change
