"""Which of the faces that were found is a labelled one."""

from collections.abc import Sequence

import numpy as np

from mien.core.scheme import Scheme
from mien.measure.series import mean_present
from mien.media.windows import Points
from mien.models.interfaces import Face

FOUND_BELOW_NME = 30.0
HIT_FROM_IOU = 0.5  # for average precision, as in PASCAL VOC and WIDER FACE
SAME_FROM_IOU = 0.25  # for a box that only says which face is meant, and may hold the whole head
BYSTANDER = 0.5  # of the subject's size, at most


def point_errors(points: Points, truth: Points, scheme: Scheme) -> Points:
    """Each point's error in percent of the true IOD."""
    return 100 * np.linalg.norm(points - truth, axis=-1) / scheme.iod(truth)


def best_match(faces: Sequence[Face], truth: Points, scheme: Scheme) -> Face | None:
    """The face that is the labelled one, if any is."""
    errors = [mean_present(point_errors(face.points, truth, scheme)) for face in faces]
    return faces[int(np.argmin(errors))] if faces and min(errors) < FOUND_BELOW_NME else None


def boxes_of(faces: Sequence[Face]) -> Points:
    """(face, edge): left, top, right and bottom around the points, as in tracks."""
    return np.reshape([(face.points.min(0), face.points.max(0)) for face in faces], (-1, 4))


def box_overlaps(first: Points, second: Points) -> Points:
    """(first, second) intersections over unions. As in PASCAL VOC, both edges are in a box.

    >>> box_overlaps(np.array([[0, 0, 9, 9]]), np.array([[0, 0, 9, 4], [20, 0, 29, 9]]))
    array([[0.5, 0. ]])
    """

    def area(low: Points, high: Points) -> Points:
        return (high - low + 1).clip(0).prod(-1)

    (low, high), (other_low, other_high) = np.split(first[:, None], 2, -1), np.hsplit(second, 2)
    shared = area(np.maximum(low, other_low), np.minimum(high, other_high))
    return np.nan_to_num(shared / (area(low, high) + area(other_low, other_high) - shared))


def match_boxes(faces: Sequence[Face], boxes: Points, least: float) -> list[Face | None]:
    """For each box, the face that overlaps it most, of those that overlap no other box more."""
    overlaps = box_overlaps(boxes_of(faces), boxes)
    overlaps *= (overlaps >= least) & (overlaps == overlaps.max(1, keepdims=True))
    return [faces[column.argmax()] if column.any() else None for column in overlaps.T]


def main_face(faces: Sequence[Face]) -> Face | None:
    """The only face, or one that is far larger than the rest."""
    sides = np.array([face.next_window.side for face in faces])
    is_alone = (sides > BYSTANDER * sides.max(initial=0)).sum() == 1
    return faces[int(sides.argmax())] if is_alone else None


def detection_outcomes(found: Points, boxes: Points, counted: np.ndarray) -> Points:
    """(found, subset): 1 for a hit, 0 for a false or repeated one, and NaN if it does not count.

    `found` is in order of falling score, and `counted` is (box, subset).
    """
    overlaps = box_overlaps(found, boxes)
    nearest = overlaps.argmax(1)
    outcomes = np.zeros((len(found), counted.shape[1]))
    near = np.flatnonzero(overlaps.max(1) >= HIT_FROM_IOU)
    outcomes[near[np.unique(nearest[near], return_index=True)[1]]] = 1
    outcomes[near] = np.where(counted[nearest[near]], outcomes[near], np.nan)
    return outcomes
