"""Guarded reads from other tools' HDF5 files."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mien.io.formats.frames import check_size


def array(dataset: Any) -> NDArray[Any]:
    """The whole dataset. A tiny file can declare a vast one, so its size is checked first."""
    check_size((*dataset.shape, max(1, dataset.dtype.itemsize // 8)))
    return np.asarray(dataset[()])


def text(value: Any) -> str:
    """A string, however it was stored."""
    return value.decode() if isinstance(value, bytes) else str(value)


def texts(dataset: Any) -> list[str]:
    """A dataset of strings."""
    return [text(value) for value in array(dataset).ravel()]
