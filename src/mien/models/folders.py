"""Model folders, and the manifest, `model.toml`, that says which networks a folder holds.

Each table of the manifest is a role (see `ROLES`) and describes a `Network`. The tables under
`accurate` amend those for `--model accurate`. A manifest that names no detector or landmarker, as
those of format 1 never do, has `USUAL`'s.
"""

import hashlib
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mien.core.errors import InputError, UsageError
from mien.core.files import read_text
from mien.media.windows import MARGIN

BUNDLED = Path(__file__).parent / "weights"
MODEL_FORMAT = 2
DETECTOR_FILE, LANDMARKS_FILE, SETTINGS_FILE = "detector.onnx", "landmarks.onnx", "model.toml"
MODEL_SUFFIXES = (".onnx", ".toml", ".npz")
DESCRIBERS = ("mesh", "unit_model", "emotion_model")  # each may use what those before it give
ROLES = ("detector", "landmarker", "refiner", *DESCRIBERS)
USUAL = {
    "detector": {"runner": "onnx_detector", "file": DETECTOR_FILE},
    "landmarker": {"runner": "onnx_landmarker", "file": LANDMARKS_FILE},
    "accurate": {"landmarker": {"mirrored": True}},
}


@dataclass(frozen=True)
class Network:
    """One table of a manifest, and the folder that it is in."""

    folder: Path
    runner: str  # a key of `mien.models.assembly.RUNNERS`
    file: str = ""  # relative to the folder
    download: str = ""  # in place of `file`: the name of its makers' published weights
    mirrored: bool = False  # average each reading with that of the mirror image
    margin: float = MARGIN  # a refiner's crop, over the extent of the points
    share: float = 1.0  # a refiner's weight against the landmarker


def read_manifest(folder: Path, *, accurate: bool = False) -> dict[str, Network]:
    """A folder's networks, by role."""
    path = folder / SETTINGS_FILE
    manifest = USUAL | (read_settings(path) if path.exists() else {})
    amended = manifest["accurate"] if accurate else {}
    tables = {role: manifest.get(role, {}) | amended.get(role, {}) for role in ROLES}
    return {role: Network(folder, **table) for role, table in tables.items() if table}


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
    """A short digest of the files; a folder stands for those that decide what its models give."""
    inside = (f for path in paths for f in sorted(path.glob("*")) if f.suffix in MODEL_SUFFIXES)
    files = dict.fromkeys([*inside, *filter(Path.is_file, paths)])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]
