"""A decoded picture that converts only the pixels that are asked for."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]
Matrix = NDArray[np.float64]

GREY = 128


@dataclass(frozen=True)
class Colour:
    """How a video's planes become RGB."""

    matrix: Matrix  # 3 x 4, from (y, u, v, 1)
    neutral: int  # the planes' mid value
    tone: Image | None = None  # a look-up table from HDR code values to ordinary ones


@dataclass(frozen=True)
class Frame:
    """`width` and `height` are those of the upright picture, whose pixels are square.

    A frame that could not be decoded has no planes.
    """

    planes: tuple[np.ndarray, ...]  # one RGB array, or Y, U and V
    width: int
    height: int
    index: int = 0
    time: float = 0.0
    to_stored: Matrix = field(default_factory=lambda: np.eye(3))  # upright pixels to planes[0]'s
    colour: Colour | None = None
    after_break: bool = False  # the stream itself changed just before this frame
    quantiser: float = 0.0  # the coding's step in grey levels, if the decoder tells it

    @classmethod
    def from_rgb(cls, image: Image, *, index: int = 0, time: float = 0.0) -> "Frame":
        """A frame around an upright (row, column, rgb) array."""
        return cls((image,), image.shape[1], image.shape[0], index, time)

    def view(self, matrix: Matrix, size: tuple[int, int]) -> Image:
        """RGB of (width, height) `size`, whose pixels the 2 x 3 `matrix` maps into the picture."""
        stored = self.to_stored[:2, :2] @ matrix
        stored[:, 2] += self.to_stored[:2, 2]
        if self.colour is None:
            return cut(self.planes[0], stored, size)
        luma, *chroma = self.planes
        factors = np.round(np.divide(luma.shape, chroma[0].shape))[::-1]
        coarse = stored / factors[:, None]
        coarse[:, 2] += 0.5 / factors - 0.5
        fill = self.colour.neutral
        cuts = [cut(p, stored if p is luma else coarse, size, fill=fill) for p in self.planes]
        rgb = cv2.transform(cv2.merge(cuts), self.colour.matrix)
        if rgb.dtype != np.uint8:
            rgb = cv2.convertScaleAbs(rgb)
        return rgb if self.colour.tone is None else cv2.LUT(rgb, self.colour.tone)

    def whole(self, longest_side: int | None = None, *, multiple: int = 1) -> tuple[Image, float]:
        """All of the picture, and the picture's pixels per pixel of the result.

        Sides are padded with grey, right and below, to a `multiple`.
        """
        scale = max(self.width, self.height) / longest_side if longest_side else 1.0
        sides = (max(1, round(side / scale)) for side in (self.width, self.height))
        width, height = (side + -side % multiple for side in sides)
        offset = (scale - 1) / 2
        return self.view(np.array([[scale, 0, offset], [0, scale, offset]]), (width, height)), scale

    def thumbnail(self) -> NDArray[np.float32]:
        """A rough 16 x 16 grey copy of 0-255, for noticing cuts."""
        plane = self.planes[0]
        sparse = cv2.resize(plane, (64, 64), interpolation=cv2.INTER_NEAREST).astype(np.float32)
        small = cv2.resize(sparse, (16, 16), interpolation=cv2.INTER_AREA)
        return small.mean(2) if self.colour is None else small * (GREY / self.colour.neutral)


def cut(image: np.ndarray, matrix: Matrix, size: tuple[int, int], *, fill: int = GREY) -> Image:
    """The (width, height) `size` view that `matrix` maps into the image, without aliasing."""
    scale = math.sqrt(abs(matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0]))
    if scale > 1.5:
        image, matrix = _halve_region(image, matrix, size, math.ceil(math.log2(scale / 1.5)))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, size, flags=flags, borderValue=(fill,) * 4)


def _halve_region(
    image: np.ndarray, matrix: Matrix, size: tuple[int, int], times: int
) -> tuple[np.ndarray, Matrix]:
    """Shrink only the part under the view. Blocks stay on one grid, so a still face stays still."""
    block, (width, height) = 2**times, size
    spans = []
    for (across, down, start), limit in zip(matrix.tolist(), image.shape[1::-1], strict=True):
        centre = start + (across * width + down * height) / 2
        reach = (abs(across) * width + abs(down) * height) / 2 + 3 * block
        spans.append(
            (max(0, int((centre - reach) // block)), min(limit, int(centre + reach)) // block)
        )
    (left, right), (top, bottom) = spans
    if right <= left or bottom <= top:
        return image, matrix
    region = image[top * block : bottom * block, left * block : right * block]
    for _ in range(times):
        region = cv2.resize(region, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    shrunk = matrix / block
    shrunk[:, 2] -= np.array([left, top]) + (block - 1) / (2 * block)
    return region, shrunk
