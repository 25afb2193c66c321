"""Users' files: checks, listings, text, and writes that finish or change nothing.

This module loads nothing heavy.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mien.core.errors import InputError, MienError, blaming

HEIF_SUFFIXES = {".heic", ".heif"}
IMAGE_SUFFIXES = HEIF_SUFFIXES | {
    ".jpg",
    ".jpeg",
    ".png",
    ".bmp",
    ".tif",
    ".tiff",
    ".webp",
    ".avif",
}
VIDEO_SUFFIXES = {
    *(".mp4", ".mov", ".m4v", ".3gp", ".avi", ".mkv", ".webm", ".mts", ".m2ts", ".ts", ".mpg"),
    *(".mpeg", ".mod", ".vob", ".wmv", ".asf", ".flv", ".ogv", ".gif", ".mxf", ".dv", ".y4m"),
}
# Cyrillic, Greek and East Asian words look like this when they are read as Windows' Western.
_NOT_WESTERN = re.compile(r"[^\x00-\x7f\xa0]{4}")


def is_image(path: Path) -> bool:
    """Whether the name is a still picture's."""
    return path.suffix.lower() in IMAGE_SUFFIXES


def is_video(path: Path) -> bool:
    """Whether the name is a video's."""
    return path.suffix.lower() in VIDEO_SUFFIXES


def check_file(path: Path) -> None:
    """Raise unless `path` is a readable local file with something in it."""
    if not path.exists():
        raise InputError(f"{path}: no such file")
    if not path.is_file():
        raise InputError(f"{path}: not a file")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path}: no permission to read it")
    if not path.stat().st_size:
        raise InputError(f"{path}: the file is empty")


def stamp_of(path: Path) -> tuple[int, ...]:
    """Changes when the file does."""
    status = path.stat() if path.exists() else None
    return (status.st_mtime_ns, status.st_size, status.st_ino) if status else ()


def pictures_in(folders: Iterable[Path]) -> list[Path]:
    """Every picture below the folders, each of which must hold some."""
    found = []
    for folder in folders:
        if not (pictures := [path for path in walk_files(folder) if is_image(path)]):
            raise InputError(f"{folder}: not a folder with pictures")
        found += pictures
    return found


def walk_files(folder: Path) -> Iterator[Path]:
    """Every file below the folder, in name order, less hidden ones and macOS's `._` twins."""
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield from (
            Path(parent, name) for name in sorted(names) if not name.startswith((".", "~$"))
        )


def decode(content: bytes) -> tuple[str, str]:
    """The text and its encoding: what a byte-order mark says, UTF-8, or Windows' Western."""
    if content.isascii():  # nearly every file, and it spares the import
        text, encoding = content.decode(), "utf-8"
    else:
        from bs4.dammit import UnicodeDammit

        decoded = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
        text, encoding = decoded.unicode_markup or "", decoded.original_encoding or ""
    is_western = encoding == "cp1252" and not _NOT_WESTERN.search(text)
    if "\0" in text[:100] or not (encoding.startswith("utf") or is_western):
        raise InputError(
            "not text, or text in an older encoding that mien cannot tell; "
            'save it as UTF-8 (in Excel, "CSV UTF-8")'
        )
    return text, encoding


def read_text(path: Path) -> str:
    """The file's text."""
    content = path.read_bytes()
    with blaming(path):
        return decode(content)[0]


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same suffix, which replaces `path` if the block succeeds."""
    # Always the same name, so that a rerun clears away what a killed run left.
    tag = hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]
    partial = path.with_name(f".partial-{tag}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.unlink(missing_ok=True)
        try:
            yield partial
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except PermissionError as error:
        raise MienError(
            f"{path}: cannot be written. If it is open in another program, such as Excel, close it."
        ) from error
    except OSError as error:
        raise MienError(f"{path}: cannot be written: {error.strerror or error}") from error


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file atomically, making its folder if need be."""
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    write_bytes(path, text.encode())
