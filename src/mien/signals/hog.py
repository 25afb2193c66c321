"""Histograms of oriented gradients (Dalal and Triggs 2005) of the aligned, masked face.

Only pixel work is here; `from_tracks.aligned_hog` fetches a track's frames for it.
"""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from mien.core.scheme import Scheme
from mien.media.frames import Frame, Image

Features = NDArray[np.float32]

SIZE, CELL, ORIENTATIONS = 112, 8, 8  # as in OpenFace and Py-Feat
FEATURES = (SIZE // CELL - 1) ** 2 * 4 * ORIENTATIONS


def face_hog(frame: Frame, points: NDArray[np.floating], scheme: Scheme) -> Features:
    """The features of one face, whose (point, xy) are in the picture's pixels."""
    return hog(aligned_face(frame, points, scheme), CELL).ravel()


def aligned_face(frame: Frame, points: NDArray[np.floating], scheme: Scheme) -> Image:
    """The face in grey with its rigid points in standard places, and black outside its hull."""
    anchors, template = _template(scheme)
    seen, centred = points @ (1, 1j), template - template.mean()
    factor = seen[anchors] @ centred.conj() / (centred @ centred.conj())
    shift = seen[anchors].mean() - factor * template.mean()
    matrix = np.array(
        [[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]]
    )
    grey = cv2.cvtColor(frame.view(matrix, (SIZE, SIZE)), cv2.COLOR_RGB2GRAY)
    inside = (seen[np.isfinite(seen)] - shift) / factor
    hull = cv2.convexHull(np.c_[inside.real, inside.imag].round().astype(np.int32))
    mask = cv2.fillConvexPoly(np.zeros_like(grey), hull, (255,))
    # The outermost points lie on brows and ears, whose edges should stay in view.
    return grey & cv2.dilate(mask, np.ones((7, 7), np.uint8))


@lru_cache(maxsize=8)
def _template(scheme: Scheme) -> tuple[list[int], NDArray[np.complexfloating]]:
    """The points to align, and their places in the crop as x + iy."""
    if scheme.shape is None:
        return list(scheme.eye_corners), SIZE * np.array([0.3 + 0.4j, 0.7 + 0.4j])
    flat = scheme.shape[:, :2]
    middle = (flat.min(0) + flat.max(0)) / 2
    placed = (flat - middle) * (0.85 * SIZE / np.ptp(flat, axis=0).max()) + (SIZE - 1) / 2
    return scheme.rigid, placed[scheme.rigid] @ (1, 1j)


def hog(grey: Image, cell: int) -> Features:
    """(block row, block column, 4 x orientation) of 2 x 2 cells each, normalised by L2-Hys."""
    rows, columns = grey.shape[0] // cell, grey.shape[1] // cell
    dx, dy = (cv2.Sobel(grey, cv2.CV_32F, *order, ksize=1) for order in ((1, 0), (0, 1)))
    magnitude, angle = (part.ravel() for part in cv2.cartToPolar(dx, dy))
    # Shared between the two nearest orientations, so that a slight turn changes values slightly.
    place = angle * np.float32(ORIENTATIONS / np.pi)
    lower = place.astype(np.intp)
    upper_part, first = magnitude * (place - lower), _first_bins(rows, columns, cell)
    bins, count = first + lower % ORIENTATIONS, rows * columns * ORIENTATIONS
    below, above = (
        np.bincount(bins, part, count).reshape(rows, columns, -1).astype(np.float32)
        for part in (magnitude - upper_part, upper_part)
    )
    cells = below + np.roll(above, 1, axis=2)
    blocks = np.concatenate(
        [cells[:-1, :-1], cells[:-1, 1:], cells[1:, :-1], cells[1:, 1:]], axis=2
    )
    # The floors keep the noise of flat skin from being blown up to the size of an edge.
    return _normalised(np.minimum(_normalised(blocks, cell**2), 0.2), 0.1)


@lru_cache(maxsize=8)
def _first_bins(rows: int, columns: int, cell: int) -> NDArray[np.intp]:
    cells = np.arange(rows * columns).reshape(rows, columns)
    return ORIENTATIONS * cells.repeat(cell, 0).repeat(cell, 1).ravel()


def _normalised(blocks: Features, floor: float) -> Features:
    return blocks / np.sqrt(np.einsum("ijk,ijk->ij", blocks, blocks) + floor**2)[..., None]
