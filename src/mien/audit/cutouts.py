"""Where the dogs are in each picture, worked out once and kept on disk."""

import json
from pathlib import Path
from typing import Protocol

import numpy as np

from mien.audit.pictures import digest, encode, picture_digest
from mien.audit.segmenter import Boxes, Mask
from mien.core.files import write_bytes, write_text
from mien.media.frames import Image
from mien.media.images import read_image

_SMALLEST_DOG = 0.003  # of the picture; a smaller mask is a failed one


class DogFinder(Protocol):
    """What cuts dogs out. `name` changes whenever its results would."""

    name: str

    def boxes(self, picture: Image) -> Boxes:
        """(dog, 4): left, top, right, bottom in pixels."""

    def mask(self, picture: Image, boxes: Boxes) -> Mask:
        """(row, column): true on the dogs."""


class Cutouts:
    """A finder's boxes and masks, cached by the picture's content."""

    def __init__(self, finder: DogFinder, folder: Path) -> None:
        self.finder, self.folder = finder, folder

    def boxes(self, picture: Image) -> Boxes:
        """A box for each dog."""
        path = self._path(picture, ".json")
        if not path.exists():
            write_text(path, json.dumps(self.finder.boxes(picture).round(1).tolist()))
        return np.reshape(json.loads(path.read_bytes()), (-1, 4))

    def mask(self, picture: Image) -> Mask | None:
        """The dogs' pixels, or None if no dog was found."""
        boxes, path = self.boxes(picture), self._path(picture, ".png")
        if not len(boxes):
            return None
        if not path.exists():
            mask = self.finder.mask(picture, boxes)
            write_bytes(path, encode(mask.astype(np.uint8) * 255, "PNG"))
        mask = read_image(path)[..., 0] > 127
        return mask if mask.mean() >= _SMALLEST_DOG else None

    def _path(self, picture: Image, suffix: str) -> Path:
        return self.folder / (digest(self.finder.name, picture_digest(picture)) + suffix)
