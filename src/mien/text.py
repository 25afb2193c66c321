"""Text as users save it."""

from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from mien.errors import InputError

# A table with two accents in it passes for dozens of encodings, so only likely ones compete.
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]


def decode(content: bytes) -> CharsetMatch | None:
    """The text and its encoding, Unicode or Windows' Western; None if it is neither."""
    return from_bytes(content, cp_isolation=ENCODINGS).best()


def read_text(path: Path) -> str:
    """The file's text."""
    if (text := decode(path.read_bytes())) is None:
        raise InputError(f"{path}: not a text file; if it is one, save it as UTF-8")
    return str(text)
