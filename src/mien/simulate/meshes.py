"""Draw a textured triangle mesh, with no graphics library."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mien.media.frames import Image
from mien.media.windows import Points


class Coverage(NamedTuple):
    """The nearest triangle at each covered pixel."""

    size: int
    pixels: NDArray[np.intp]  # flat indices into the square picture
    corners: NDArray[np.intp]  # (pixel, 3) vertices
    weights: Points  # (pixel, 3), barycentric

    def picture(self, values: Points, fill: float = 0.0) -> Points:
        """A (row, column, channel) map of (vertex, channel) values."""
        flat = np.full((self.size**2, values.shape[1]), fill, np.float32)
        flat[self.pixels] = np.einsum("pk,pkc->pc", self.weights, values[self.corners])
        return flat.reshape(self.size, self.size, -1)

    def textured(self, texture: Image, uv: Points) -> Image:
        """The texture's colours; `uv` runs from 0 to 1 across it."""
        lookup = self.picture(uv * texture.shape[1::-1] - 0.5)
        return cv2.remap(texture, lookup, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def rasterise(vertices: Points, triangles: NDArray[np.intp], size: int) -> Coverage:
    """Cover a square picture with triangles; vertices are (x, y) in pixels, then depth."""
    (ax, bx, cx), (ay, by, cy), depths = vertices.astype(np.float32)[triangles].T
    left, top = (np.ceil(np.min(xy, 0)).clip(0, size) for xy in ((ax, bx, cx), (ay, by, cy)))
    right, bottom = (np.max(xy, 0).clip(-1, size - 1) // 1 for xy in ((ax, bx, cx), (ay, by, cy)))
    area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
    width, height = ((extent + 1).clip(0).astype(int) for extent in (right - left, bottom - top))
    counts = width * height * (np.abs(area) > 1e-6)
    # One row for each pixel of each triangle's bounding box.
    own = np.repeat(np.arange(len(triangles)), counts)
    row, column = np.divmod(np.arange(len(own)) - (counts.cumsum() - counts)[own], width[own])
    x, y = left[own] + column.astype(np.float32), top[own] + row.astype(np.float32)
    dx, dy = (x - ax[own]) / area[own], (y - ay[own]) / area[own]
    second = dx * (cy - ay)[own] - dy * (cx - ax)[own]
    third = dy * (bx - ax)[own] - dx * (by - ay)[own]
    inside = np.flatnonzero((second >= -1e-4) & (third >= -1e-4) & (second + third <= 1.0001))
    own, pixels = own[inside], (y[inside] * size + x[inside]).astype(np.intp)
    weights = np.c_[1 - second[inside] - third[inside], second[inside], third[inside]]
    depth = np.einsum("pk,kp->p", weights, depths[:, own])
    nearest = np.full(size * size, np.inf, np.float32)
    np.minimum.at(nearest, pixels, depth)
    front = depth == nearest[pixels]
    return Coverage(size, pixels[front], triangles[own[front]], weights[front])


def vertex_normals(vertices: Points, triangles: NDArray[np.intp]) -> Points:
    """Unit normals, each the area-weighted mean of its triangles'."""
    first, second, third = vertices[triangles.T]
    faces = np.repeat(np.cross(second - first, third - first), 3, axis=0)
    sums = np.stack([np.bincount(triangles.ravel(), axis, len(vertices)) for axis in faces.T], 1)
    return sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-12)
