"""Pictures as models are shown them: their size, their digests, and the dog moved or hidden."""

import hashlib
import io
import json
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from mien.media.frames import GREY, Image
from mien.media.images import read_image

Boxes = NDArray[np.float64]  # (dog, 4): left, top, right, bottom in pixels
Mask = NDArray[np.bool_]

LONGEST_SIDE = 768

SIZES = (0.7, 1.0)  # of the dog's size in the original
_EDGE = 0.02  # a dog this near the picture's edge is cut off by it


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


def paste(picture: Image, mask: Mask, background: Image, random: np.random.Generator) -> Image:
    """The dog at a random size and place on a background of the picture's size.

    A dog that the picture's edge cuts off stays against that edge.
    """
    rows, columns = (np.flatnonzero(mask.any(axis)) for axis in (1, 0))
    spans = [(rows[0], rows[-1] + 1), (columns[0], columns[-1] + 1)]
    cut = [
        (start <= _EDGE * side, end >= (1 - _EDGE) * side)
        for (start, end), side in zip(spans, mask.shape, strict=True)
    ]
    scale = 1.0 if any(map(all, cut)) else random.uniform(*SIZES)
    soft = cv2.GaussianBlur(mask.astype(np.uint8) * 255, (0, 0), max(mask.shape) / 450)
    dog = np.dstack([picture, soft])[slice(*spans[0]), slice(*spans[1])]
    dog = resize(dog, dog.shape[1] * scale, dog.shape[0] * scale)
    place = []
    for (at_start, at_end), size, side in zip(cut, dog.shape, mask.shape, strict=False):
        start = side - size if at_end else 0 if at_start else random.integers(side - size + 1)
        place.append(slice(start, start + size))
    result, cover = background.copy(), dog[..., 3:] / 255
    result[*place] = (dog[..., :3] * cover + result[*place] * (1 - cover)).round()
    return result


def fill(photo: Image, like: Image, random: np.random.Generator) -> Image:
    """A random part of the photo, as large as can be, at the size of `like`."""
    height, width = like.shape[:2]
    scale = max(height / photo.shape[0], width / photo.shape[1])
    photo = resize(photo, photo.shape[1] * scale, photo.shape[0] * scale)
    top, left = random.integers([photo.shape[0] - height + 1, photo.shape[1] - width + 1])
    return photo[top : top + height, left : left + width]


def empty(picture: Image, mask: Mask) -> Image:
    """The picture with the dog, and a margin for its stray fur, painted over from around it."""
    distance = cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3)
    hole = distance <= 0.025 * max(mask.shape)
    small_hole = shrink(hole.astype(np.uint8) * 255, 96)
    if small_hole.all():
        return np.full_like(picture, GREY)
    painted = cv2.inpaint(shrink(picture, 96), small_hole, 3, cv2.INPAINT_TELEA)
    return np.where(hole[..., None], resize(painted, *mask.shape[::-1]), picture)


def blank(picture: Image, boxes: Boxes) -> Image:
    """The picture with each box grey. A blanked outline would still show the dog's posture."""
    result = picture.copy()
    margin = 0.02 * max(picture.shape) * np.array([-1, -1, 1, 1])
    for left, top, right, bottom in (boxes + margin).clip(0).round().astype(int):
        result[top:bottom, left:right] = GREY
    return result


def draw_bars(picture: Image, random: np.random.Generator) -> Image:
    """The picture behind the round steel bars of a kennel, which hide about a fifth of it."""
    height, width = picture.shape[:2]
    result = picture.astype(float)
    upright = width / random.uniform(6, 8)
    for axis, length, gap in ((1, width, upright), (0, height, 0.8 * height)):
        first = random.uniform(0, gap) if axis else 0.1 * height
        across = ((np.arange(length) - first + gap / 2) % gap - gap / 2) / (0.08 * upright)
        steel = 35 + 55 * np.sqrt((1 - across**2).clip(0)) + 110 * np.exp(-12 * (across + 0.3) ** 2)
        cover = ((1 - np.abs(across)) * 0.08 * upright + 0.5).clip(0, 1)
        shape = (1, -1, 1) if axis else (-1, 1, 1)
        result += cover.reshape(shape) * (steel.reshape(shape) - result)
    return result.round().astype(np.uint8)
