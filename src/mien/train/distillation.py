"""Let a teacher label pictures that have no labels."""

import hashlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch

from mien.core.files import atomic_path
from mien.media.frames import Frame
from mien.media.images import read_image
from mien.media.windows import Points
from mien.models.interfaces import Model
from mien.tracking.tracker import find_faces
from mien.train.examples import Example
from mien.train.material import compact_example

# Low, because a student learns most from the faces that are hard.
TEACHER_CONFIDENCE = 0.3
PICTURES_IN_A_FILE = 250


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
