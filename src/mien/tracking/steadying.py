"""Fuse the network's positions with the steps that the pixels confirm, over a whole tracklet.

The network knows where a point is but jitters; matching knows how it moved but drifts. The track
that agrees best with both is a tridiagonal least-squares problem. It has no lag, and confirmed
movement passes at full size, which plain smoothing cannot offer.
"""

import numpy as np
from scipy.linalg import solveh_banded

from mien.measure.series import FAINT_ERROR
from mien.media.windows import Points

MEMORY = 0.4  # seconds over which the network's jitter is averaged while steps are confirmed
UNCONFIRMED_TRUST = 0.02
# In IOD: the standard error of a step, and its distance from the network's, that halve its trust.
VAGUE, FAR_APART = 0.003, 0.12
BLOCK_VALUES = 200_000  # bounds memory on long recordings


def steady(time: Points, points: Points, steps: Points, errors: Points, iod: Points) -> None:
    """Steady the network's (frame, point, xy) `points` in place, and turn `steps` into slips.

    `steps` and their (frame, point) `errors`, NaN if unconfirmed, are those into each frame.
    A slip is the step less the change of the steadied position, so the two add up to the step.
    """
    if len(time) < 2:
        return
    block, size = max(1, BLOCK_VALUES // len(time)), iod[1:, None]
    for first in range(0, points.shape[1], block):
        part = np.s_[:, first : first + block]
        disagreement = steps[part][1:] - np.diff(points[part].astype(float), axis=0)
        distance = np.linalg.norm(disagreement, axis=-1) / size
        # A faint patch loses small movement, but still steadies its point.
        vagueness = np.where(errors[part][1:] == FAINT_ERROR, 1, errors[part][1:] / size / VAGUE)
        doubt = vagueness**2 + (distance / FAR_APART) ** 4
        trust = np.nan_to_num(1 / (1 + doubt), nan=UNCONFIRMED_TRUST)
        points[part] += _corrections((MEMORY / np.diff(time))[:, None] ** 2 * trust, disagreement)
        steps[part][1:] -= np.diff(points[part], axis=0)


def _corrections(stiffness: Points, disagreement: Points) -> Points:
    """Minimise sum(c^2) + sum(stiffness * (diff(c) - disagreement)^2) for every point."""
    ends = ((1, 1), (0, 0))
    weight = np.pad(stiffness, ends).T
    pull = np.pad(stiffness[..., None] * disagreement, (*ends, (0, 0))).transpose(1, 0, 2)
    bands = np.stack([1 + weight[:, :-1] + weight[:, 1:], -weight[:, 1:]]).reshape(2, -1)
    solved = solveh_banded(bands, -np.diff(pull, axis=1).reshape(-1, 2), lower=True)
    return solved.reshape(len(weight), -1, 2).transpose(1, 0, 2)
