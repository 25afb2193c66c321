"""What all model folders have in common."""

import hashlib
import tomllib
from pathlib import Path
from typing import Any

from mien.core.errors import InputError, UsageError
from mien.core.files import read_text

BUNDLED = Path(__file__).parent / "weights"
MODEL_FORMAT = 1


def checked_folder(folder: Path, *names: str) -> Path:
    """The folder, if it holds these files."""
    for name in names:
        if not (folder / name).is_file():
            cause = f"it has no {name}" if folder.is_dir() else "no such folder"
            raise UsageError(f"{folder}: not a model folder ({cause})")
    return folder


def read_settings(path: Path, *required: str) -> dict[str, Any]:
    """A model's TOML file, which must have the `required` keys."""
    try:
        settings = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error
    if settings.get("format", 1) > MODEL_FORMAT:
        raise UsageError(f"{path.parent}: made by a newer mien; upgrade to use it")
    if absent := [key for key in required if key not in settings]:
        raise InputError(f"{path}: lacks {', '.join(absent)}")
    return settings


def hash_files(*paths: Path) -> str:
    """A short digest of the files' contents."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:16]


def model_files(folder: Path) -> list[Path]:
    """The files that decide what the folder's models give."""
    return sorted(path for kind in ("onnx", "toml", "npz") for path in folder.glob(f"*.{kind}"))
