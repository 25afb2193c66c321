"""Load what training draws from."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import cv2

from mien.core.errors import InputError, UsageError
from mien.core.files import is_image, walk_files
from mien.core.scheme import Scheme
from mien.io.labels import Labelled, holds_labels, read_labels
from mien.media.frames import Frame, Image
from mien.media.images import read_image
from mien.media.windows import Points, Window, window_around
from mien.models.interfaces import Detector
from mien.train.examples import Example

LARGEST_FACE, LARGEST_NEGATIVE = 480, 400  # pixels kept in memory


def pictures_in(folders: Iterable[Path]) -> list[Path]:
    """Every picture below the folders."""
    found = []
    for folder in folders:
        if not (pictures := [path for path in walk_files(folder) if is_image(path)]):
            raise InputError(f"{folder}: not a folder with pictures")
        found += pictures
    return found


def sample_pictures(
    source: Path, scheme: Scheme, limit: int, on_progress: Callable[[float], None]
) -> Iterator[tuple[Image, Points | None]]:
    """Up to `limit` evenly spread pictures, with their labels if `source` has any."""
    if limit < 1:
        raise UsageError(f"limit must be 1 or more, not {limit}")
    entries = read_labels(source, scheme) if holds_labels(source) else pictures_in([source])
    count = min(limit, len(entries))
    for done in range(count):
        on_progress(done / count)
        entry = entries[done * len(entries) // count]
        yield (read_image(entry), None) if isinstance(entry, Path) else (entry.read(), entry.faces)


def load_example(entry: Labelled, scheme: Scheme) -> Example:
    """A labelled picture, ready for training."""
    return compact_example(entry.read(), entry.faces, scheme)


def load_negative(path: Path) -> Image:
    """A picture that holds no face of the species."""
    image = read_image(path)
    return _shrunk(image, LARGEST_NEGATIVE / max(image.shape))


def find_decoys(negatives: Sequence[Image], detector: Detector) -> list[tuple[Image, Window]]:
    """Where the detector wrongly sees a face."""
    return [
        (image, window)
        for image in negatives
        for window in detector(Frame.from_rgb(image), thorough=True)
    ]


def compact_example(image: Image, faces: Points, scheme: Scheme) -> Example:
    """The picture and its labels, shrunk if its faces are far larger than training needs."""
    factor = min(1.0, LARGEST_FACE / min(window_around(face, scheme).side for face in faces))
    return Example(_shrunk(image, factor), (faces + 0.5) * factor - 0.5)


def _shrunk(image: Image, factor: float) -> Image:
    if factor >= 1:
        return image
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
