"""The pictures and videos that a table names, in the folder beside it or below."""

import os
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from mien.core.errors import InputError
from mien.core.files import is_image, is_video, walk_files
from mien.io.names import InputIndex


def media_files(folder: Path) -> list[Path]:
    """Every picture and video below the folder."""
    return [path for path in walk_files(folder) if is_image(path) or is_video(path)]


class MediaFolder:
    """A name is a path from the folder or, failing that, what it would mean in a design table."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find(self, typed: str) -> Path:
        """The file; an error if none fits, or several fit equally."""
        path = self.folder / typed.replace("\\", "/")
        if os.path.isfile(path):  # noqa: PTH113 - Path raises if a name is too long
            return path
        try:
            return self.folder / self._index.find(typed)
        except InputError as error:
            raise InputError(str(error).replace("among the inputs", "found")) from None

    def names(self, paths: Collection[Path]) -> dict[Path, str]:
        """Names for results: from the folder or, for files elsewhere, just enough to differ."""
        home, full = _absolute(self.folder), {path: _absolute(path) for path in paths}
        inside = {p: f.relative_to(home).as_posix() for p, f in full.items() if home in f.parents}
        outside = distinct_names([path for path in full if path not in inside])
        return inside | {path: f".../{name}" for path, name in outside.items()}

    @cached_property
    def _index(self) -> InputIndex:
        files = media_files(self.folder)
        return InputIndex({path.relative_to(self.folder).as_posix(): path for path in files})


def distinct_names(paths: Collection[Path]) -> dict[Path, str]:
    """The shortest endings that tell the paths apart."""
    parts, depth = {path: _absolute(path).parts for path in paths}, 1
    while len({own[-depth:] for own in parts.values()}) < len(set(parts.values())):
        depth += 1
    return {path: "/".join(own[-depth:]) for path, own in parts.items()}


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - links keep the names that users know
