"""Pictures as models are shown them, and the digests that name them."""

import hashlib
import io
import json
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from mien.media.frames import Image
from mien.media.images import read_image

LONGEST_SIDE = 768


def digest(*parts: object) -> str:
    """A name for JSON values that is the same on every machine."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def seeded(*parts: object) -> np.random.Generator:
    """Random numbers that depend on the parts alone, and so not on what else is in the audit."""
    return np.random.default_rng(int(digest(*parts), 16))


def picture_digest(picture: Image) -> str:
    """A name for the pixels, whatever file they came from."""
    return digest(picture.shape, hashlib.sha256(picture.tobytes()).hexdigest())


def resize(picture: Image, width: float, height: float) -> Image:
    """The picture at another size, without aliasing."""
    size = (max(1, round(width)), max(1, round(height)))
    method = cv2.INTER_AREA if size[0] < picture.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(picture, size, interpolation=method)


def shrink(picture: Image, longest_side: int = LONGEST_SIDE) -> Image:
    """The picture, made smaller if a side is over the limit."""
    height, width = picture.shape[:2]
    scale = longest_side / max(height, width)
    return resize(picture, width * scale, height * scale) if scale < 1 else picture


def load_picture(path: Path) -> Image:
    """A picture file as the audit uses it: upright, RGB, of limited size, without metadata."""
    return shrink(read_image(path))


def encode(picture: Image, kind: str = "JPEG") -> bytes:
    """The bytes of a JPEG or PNG file."""
    file = io.BytesIO()
    PIL.Image.fromarray(picture).save(file, kind, quality=92, compress_level=1)
    return file.getvalue()
