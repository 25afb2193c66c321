"""The pictures that training draws from, and what is known about their faces."""

import hashlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch

from mien.core.files import atomic_path
from mien.core.scheme import Scheme
from mien.media.frames import Frame, Image, cut
from mien.media.images import read_image
from mien.media.windows import Points, Window, window_around
from mien.models.interfaces import Detector, Model
from mien.simulate.spoiling import Rng
from mien.tracking.tracker import find_faces

LARGEST_FACE, LARGEST_NEGATIVE = 480, 400  # pixels kept in memory
TEACHER_CONFIDENCE = 0.3  # low, because a student learns most from the faces that are hard
PICTURES_IN_A_FILE = 250


@dataclass(frozen=True)
class Example:
    """A picture and its faces' labels, which are NaN where unknown and may be probabilities."""

    picture: Image | Path
    faces: Points  # (face, point, xy)
    visibility: Points | None = None  # (face, point); by default every labelled point is seen
    traits: Points | None = None  # (face, trait): the views, then the states

    def loaded(self) -> "Example":
        """The example with its picture in memory."""
        on_disk = isinstance(self.picture, Path)
        return replace(self, picture=read_image(self.picture)) if on_disk else self  # type: ignore[arg-type]

    @property
    def image(self) -> Image:
        """The RGB picture."""
        return self.loaded().picture  # type: ignore[return-value]

    def mirrored(self, scheme: Scheme) -> "Example":
        """The mirror image, or itself if the scheme has no mirror pairs."""
        if not scheme.has_sides:
            return self
        image = cv2.flip(self.image, 1)
        faces = self.faces[:, scheme.mirror] * (-1, 1) + (image.shape[1] - 1, 0)
        seen = None if self.visibility is None else self.visibility[:, scheme.mirror]
        return Example(image, faces, seen, self.traits)


class Pool(NamedTuple):
    """Examples of one origin, and their weight among the pools."""

    examples: Sequence[Example]
    weight: float = 1.0


@dataclass(frozen=True)
class Material:
    """Examples, the first pool being people's labels, and pictures that hold no such face."""

    scheme: Scheme
    pools: Sequence[Pool]
    negatives: Sequence[Image] = ()
    # Places in those that the detector takes for a face; the landmark network must know better.
    decoys: Sequence[tuple[Image, Window]] = ()
    states: Sequence[str] = field(default_factory=list)

    def draw(self, rng: Rng) -> Example:
        """A random example, mirrored half of the time."""
        weights = np.array([pool.weight for pool in self.pools])
        examples = self.pools[rng.choice(len(weights), p=weights / weights.sum())].examples
        example = examples[int(rng.integers(len(examples)))].loaded()
        return example if rng.random() < 0.5 else example.mirrored(self.scheme)

    def background(self, rng: Rng, size: int, *, least: float = 0.25) -> Image:
        """A random square with no face of the species, at least `least` of a picture wide."""
        if not self.negatives:
            return cv2.resize(rng.integers(0, 256, (6, 6, 3), dtype=np.uint8), (size, size))
        image = self.negatives[int(rng.integers(len(self.negatives)))]
        height, width = image.shape[:2]
        side = rng.uniform(least, 1.0) * min(height, width)
        x, y = rng.uniform(side / 2, (width - side / 2 + 1, height - side / 2 + 1))
        return cut(image, Window(x, y, side, rng.normal(0, 0.1)).matrix(size), (size, size))


def paste(canvas: Image, image: Image, window: Window) -> None:
    """Draw the window's view of `image` over a square canvas, where the image reaches."""
    size, matrix = canvas.shape[:2], window.matrix(len(canvas))
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    reach = cv2.warpAffine(np.full(image.shape[:2], 255, np.uint8), matrix, size, flags=flags)
    cv2.copyTo(cut(image, matrix, size), reach, canvas)


def compact_example(image: Image, faces: Points, scheme: Scheme) -> Example:
    """The picture and its labels, shrunk if its faces are far larger than training needs."""
    factor = min(1.0, LARGEST_FACE / min(window_around(face, scheme).side for face in faces))
    return Example(_shrunk(image, factor), (faces + 0.5) * factor - 0.5)


def load_negative(path: Path) -> Image:
    """A picture that holds no face of the species."""
    image = read_image(path)
    return _shrunk(image, LARGEST_NEGATIVE / max(image.shape))


def _shrunk(image: Image, factor: float) -> Image:
    if factor >= 1:
        return image
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


def find_decoys(negatives: Sequence[Image], detector: Detector) -> list[tuple[Image, Window]]:
    """Where the detector wrongly sees a face."""
    return [
        (image, window)
        for image in negatives
        for window in detector(Frame.from_rgb(image), thorough=True)
    ]


def with_traits(material: Material, base: Model) -> Material:
    """The material with the base's own views and states, which fine-tuning would otherwise lose."""
    if "states" not in base.signals:
        return material

    def marked(example: Example) -> Example:
        frame = Frame.from_rgb(example.image)
        windows = (window_around(points, material.scheme) for points in example.faces)
        read = [base.landmarker(frame, window).outputs for window in windows]
        traits = np.array([np.r_[outputs["view"], outputs["states"]] for outputs in read])
        # Nor do labels say which of a turned head's points are hidden.
        frontal = traits[:, :1] > 0.5
        seen = np.where(frontal, 1.0, [outputs["visibility"] for outputs in read])
        return replace(example, visibility=seen, traits=traits)

    pools = [pool._replace(examples=list(map(marked, pool.examples))) for pool in material.pools]
    return replace(material, pools=pools, states=list(base.signals["states"].labels))


def teacher_examples(
    paths: Sequence[Path], teacher: Model, folder: Path, on_progress: Callable[[float], None]
) -> list[Example]:
    """Model-labelled examples. Labels are kept in `folder`, so that a resumed run reuses them."""
    examples = []
    for first in range(0, len(paths), PICTURES_IN_A_FILE):
        on_progress(first / len(paths))
        part = paths[first : first + PICTURES_IN_A_FILE]
        key = hashlib.sha256(os.fsencode("\0".join([teacher.hash, *map(str, part)]))).hexdigest()
        if not (kept := folder / f"{key[:16]}.npz").exists():
            with ThreadPoolExecutor(torch.get_num_threads()) as pool, atomic_path(kept) as file:
                np.savez(file, *pool.map(partial(_labels, teacher), part))
        with np.load(kept) as labels:
            examples += [
                compact_example(read_image(path), faces, teacher.scheme)
                for path, faces in zip(part, labels.values(), strict=True)
                if len(faces)
            ]
    return examples


def _labels(teacher: Model, path: Path) -> Points:
    """All of the picture's faces or none, since a face left out would be taught as no face."""
    faces = find_faces(Frame.from_rgb(read_image(path)), teacher, thorough=False)
    is_sure = all(face.face_confidence >= TEACHER_CONFIDENCE for face in faces)
    return np.array([face.points for face in faces] if is_sure else [])
