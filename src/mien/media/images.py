"""Still pictures, upright and in 8-bit RGB whatever they were saved as."""

import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from mien.core.errors import InputError, require
from mien.core.files import HEIF_SUFFIXES, check_file

MAX_PIXELS = 150_000_000
_OVER_LIMIT = f"over the limit of {MAX_PIXELS // 10**6} million"


def check_pixels(path: Path, width: int, height: int) -> None:
    """Refuse a picture too large to hold, before any of it is decoded."""
    if width * height > MAX_PIXELS:
        raise InputError(f"{path}: {width} x {height} pixels is {_OVER_LIMIT}")


def read_image(path: Path) -> NDArray[np.uint8]:
    """The picture as (row, column, rgb), with its EXIF rotation applied."""
    check_file(path)
    if path.suffix.lower() in HEIF_SUFFIXES:
        require("pillow_heif", extra="heic").register_heif_opener()
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            opened = Image.open(path)
        with opened:
            check_pixels(path, *opened.size)
            return _to_rgb(ImageOps.exif_transpose(opened))
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: {_OVER_LIMIT} pixels") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: not a picture in a format that mien reads") from error
    except (OSError, SyntaxError) as error:
        raise InputError(f"{path}: cannot be read as a picture: {error}") from error


def _to_rgb(image: Image.Image) -> NDArray[np.uint8]:
    if image.mode.startswith(("I", "F")):
        # Pillow would clip deep grey to white. Cameras store 10 to 16 bits in these modes.
        deep = np.asarray(image, dtype=np.float32).clip(0)
        full_scale = 2 ** np.ceil(np.log2(max(float(deep.max()), 1.0)))
        image = Image.fromarray((deep * (255 / full_scale)).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "grey"), image.convert("RGBA"))
    return np.array(image.convert("RGB"))
