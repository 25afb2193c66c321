"""The pictures and videos that a table of labels or codes names, and the names that it gives."""

import os
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path

from mien.core.errors import InputError
from mien.core.files import is_image, is_video, walk_files
from mien.io.names import InputIndex
from mien.io.tables import clean_text


def media_files(folder: Path) -> list[Path]:
    """Every picture and video below the folder."""
    return [path for path in walk_files(folder) if is_image(path) or is_video(path)]


def one_spelling(text: str) -> str:
    """A subject's or a class's name, the same however it was typed.

    >>> one_spelling(" REX  Jr. ")
    'rex jr'
    """
    return " ".join(unicodedata.normalize("NFKC", clean_text(text)).lower().strip(".*").split())


class MediaFolder:
    """A name is a path from the folder or, failing that, what it would mean in a design table."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find_all(self, names: Iterable[str]) -> dict[str, Path | InputError]:
        """For each name of one table, its file, or why none fits."""
        paths = {name: self.folder / name.replace("\\", "/") for name in names}
        # Path.is_file raises if a name is too long.
        exact = {name: path for name, path in paths.items() if os.path.isfile(path)}  # noqa: PTH113
        found: dict[str, Path | InputError] = {}
        if len(exact) < len(paths):
            files = {p.relative_to(self.folder).as_posix(): p for p in media_files(self.folder)}
            for name, match in InputIndex(files).find_all(paths).items():
                fault = InputError(str(match).replace("among the inputs", "found"))
                found[name] = files[match] if isinstance(match, str) else fault
        return found | exact

    def names(self, paths: Collection[Path]) -> dict[Path, str]:
        """Names for results: from the folder or, for files elsewhere, just enough to differ."""
        home, full = _absolute(self.folder), {path: _absolute(path) for path in paths}
        inside = {p: f.relative_to(home).as_posix() for p, f in full.items() if home in f.parents}
        outside = distinct_names([path for path in full if path not in inside])
        return inside | {path: f".../{name}" for path, name in outside.items()}


def distinct_names(paths: Collection[Path]) -> dict[Path, str]:
    """The shortest endings that tell the paths apart."""
    parts, depth = {path: _absolute(path).parts for path in paths}, 1
    while len({own[-depth:] for own in parts.values()}) < len(set(parts.values())):
        depth += 1
    return {path: "/".join(own[-depth:]) for path, own in parts.items()}


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - links keep the names that users know
