"""What a face looks like, and whether it only moves as a picture would.

A look is the output of the model's appearance network or, if it has none, the face's colours at its
landmarks. The network puts one pair of different dogs of one breed in a hundred closer than 1, and
colours are scaled to share its thresholds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mien.media.frames import Frame, Image
from mien.media.windows import Points
from mien.models.interfaces import Face, Model
from mien.tracking import tuning

CELLS = 32
GREY_SIZE, GREY_BORDER = 64, 8  # pixels; the border is room to align in
ALIGNMENT = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 25, 1e-4)


class Sighting(NamedTuple):
    """A closer look at a face, taken a few times a second."""

    record: int
    weight: float
    look: Points
    shade: float  # the coat's lightness, 0-255
    grey: Image | None  # a long tracklet keeps only some


def sight(model: Model, frame: Frame, face: Face, colours: Points, record: int) -> Sighting:
    """The sighting of a face whose `colours_at_points` are known."""
    look = model.appearance(frame, face) if model.appearance else colours
    view = frame.view(face.next_window.matrix(GREY_SIZE), (GREY_SIZE, GREY_SIZE))
    grey = np.asarray(cv2.cvtColor(view, cv2.COLOR_RGB2GRAY), np.uint8)
    return Sighting(record, face.clarity + 0.01, look, float(colours[:, 0].mean()), grey)


def mean_look(sightings: Sequence[Sighting]) -> Points:
    """Their looks' mean, in which the clearest count most."""
    weights = [one.weight for one in sightings]
    return np.average([one.look for one in sightings], axis=0, weights=weights)


def look_distance(look: Points, others: Points) -> Points:
    """From one look to each of a stack of them."""
    if look.ndim == 1:
        return np.linalg.norm(others - look, axis=-1)
    return colour_distance(look, others) / tuning.COLOUR_UNIT


def colours_at_points(face: Face) -> Points:
    """The (point, Lab) colours around each landmark."""
    sampled = cv2.resize(face.crop, (2 * CELLS, 2 * CELLS))
    small = cv2.blur(cv2.resize(sampled, (CELLS, CELLS), interpolation=cv2.INTER_AREA), (3, 3))
    # Drawn toward the middle, so that outline points see coat and not background.
    unit = 0.5 + 0.85 * (face.window.to_unit(face.points) - 0.5)
    columns, rows = (unit * CELLS).astype(int).clip(0, CELLS - 1).T
    return cv2.cvtColor(small[None, rows, columns], cv2.COLOR_RGB2Lab)[0].astype(np.float32)


def colour_distance(first: Points, second: Points) -> Points:
    """From (point, Lab) colours to (..., point, Lab) ones, forgiving a change of exposure."""
    exposure = first[:, 0].sum() / (second[..., 0].sum(-1) + 1)
    return _colour_changes(first, second, exposure).mean(-1)


def _colour_changes(first: Points, second: Points, exposure: ArrayLike) -> Points:
    gain = np.sqrt(np.clip(exposure, 0.8, 1.25))[..., None]
    difference = 2 * (first - second)
    difference[..., 0] = 0.5 * (first[:, 0] / gain - second[..., 0] * gain)
    return np.linalg.norm(difference, axis=-1)


def is_partly_covered(before: Face, after: Face) -> bool:
    """Whether a face whose colours jumped kept its shape, and some of them: a lead swung past."""
    was, now = colours_at_points(before), colours_at_points(after)
    changes = _colour_changes(was, now, np.median(was[:, 0] / (now[:, 0] + 1)))
    first, second = (face.next_window.to_unit(face.points) for face in (before, after))
    reshaped = np.median(np.linalg.norm(second - first, axis=1))
    least = np.quantile(changes, tuning.UNCOVERED_SHARE)
    return bool(least / tuning.RECOLOURED + reshaped / tuning.RESHAPED < 1)


def is_still(greys: Sequence[Image]) -> bool:
    """Whether all that changed could be the camera's doing, were the face a flat picture."""
    if len(greys) < tuning.FEWEST_STILL:
        return False
    spread = np.unique(np.linspace(0, len(greys) - 1, tuning.MOST_STILL).round().astype(int))
    others = [greys[index] for index in spread]
    middle = others.pop(len(others) // 2)
    changed = sum(picture_change(middle, grey) > tuning.STILL_CHANGE for grey in others)
    return changed <= tuning.STILL_EXCEPTIONS * len(others)


def picture_change(first: Image, second: Image) -> float:
    """What a change of perspective and exposure leaves unexplained: 1 minus the correlation."""
    inner = first[GREY_BORDER:-GREY_BORDER, GREY_BORDER:-GREY_BORDER]
    start = np.array([[1, 0, GREY_BORDER], [0, 1, GREY_BORDER], [0, 0, 1]], np.float32)
    try:
        return 1 - cv2.findTransformECC(inner, second, start, cv2.MOTION_HOMOGRAPHY, ALIGNMENT)[0]
    except cv2.error:  # nothing like it to align with
        return 1.0
