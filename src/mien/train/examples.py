"""The pictures that training draws from, held in memory."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from mien.core.scheme import Scheme
from mien.media.frames import Image, cut
from mien.media.windows import Points, Window
from mien.simulate.spoiling import Rng


@dataclass(frozen=True)
class Example:
    """An RGB picture and its (face, point, xy) labels, NaN where a point has none."""

    image: Image
    faces: Points


@dataclass(frozen=True)
class Material:
    """Labelled and model-labelled examples, and pictures known to hold no such face."""

    scheme: Scheme
    labelled: list[Example]
    model_labelled: list[Example]
    negatives: list[Image]
    # Places in those that the detector takes for a face; the landmark network must know better.
    decoys: list[tuple[Image, Window]] = field(default_factory=list)

    def draw(self, rng: Rng, model_share: float) -> Example:
        """A random example, mirrored half of the time; at most that share is model-labelled."""
        taught = len(self.model_labelled)
        share = min(model_share, taught / (taught + len(self.labelled)))
        pool = self.model_labelled if taught and rng.random() < share else self.labelled
        example = pool[rng.integers(len(pool))]
        return example if rng.random() < 0.5 else self.mirrored(example)

    def mirrored(self, example: Example) -> Example:
        """The example's mirror image, or itself if the scheme has no mirror pairs."""
        right, left = self.scheme.eye_corners
        if self.scheme.mirror[right] != left:
            return example
        faces = example.faces[:, self.scheme.mirror] * (-1, 1) + (example.image.shape[1] - 1, 0)
        return Example(cv2.flip(example.image, 1), faces)

    def background(self, rng: Rng, size: int, *, least: float = 0.25) -> Image:
        """A random square with no face of the species, at least `least` of a picture wide."""
        if not self.negatives:
            blotches = rng.integers(0, 256, (6, 6, 3), dtype=np.uint8)
            return cv2.resize(blotches, (size, size))
        image = self.negatives[rng.integers(len(self.negatives))]
        height, width = image.shape[:2]
        side = rng.uniform(least, 1.0) * min(height, width)
        x, y = rng.uniform(side / 2, (width - side / 2 + 1, height - side / 2 + 1))
        return cut(image, Window(x, y, side, rng.normal(0, 0.1)).matrix(size), (size, size))


def paste(canvas: Image, image: Image, window: Window) -> None:
    """Draw the window's view of `image` over a square canvas, where the image reaches."""
    size = len(canvas)
    matrix = window.matrix(size)
    reach = cv2.warpAffine(
        np.full(image.shape[:2], 255, np.uint8),
        matrix,
        (size, size),
        flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP,
    )
    cv2.copyTo(cut(image, matrix, (size, size)), reach, canvas)
