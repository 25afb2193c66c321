"""Model folders, and the manifest, `model.toml`, that says which networks a folder holds.

Each table of the manifest is a role (see `ROLES`) and describes a `Network`. The tables under
`accurate` amend those for `--model accurate`. A manifest that names no detector or landmarker, as
those of format 1 never do, has `USUAL`'s.
"""

import hashlib
import tomllib
from dataclasses import dataclass
from numbers import Real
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
# What may run in each role; the first is the default. A folder cannot bring code of its own.
ROLES = {
    "detector": ("onnx_detector", "yunet"),
    "landmarker": ("onnx_landmarker", "mesh"),
    "refiner": ("onnx_landmarker",),
    "appearance": ("onnx_appearance",),
    "mesh": ("mesh_outputs",),
    "unit_model": ("learned_units", "estimated_units"),
    "emotion_model": ("emotions",),
}
KEYS = {"runner": str, "file": str, "download": str, "mirrored": bool}
KEYS |= {"margin": Real, "share": Real}
USUAL: dict[str, Any] = {
    "detector": {"file": DETECTOR_FILE},
    "landmarker": {"file": LANDMARKS_FILE},
    "accurate": {"landmarker": {"mirrored": True}},
}


@dataclass(frozen=True)
class Network:
    """One table of a manifest, and the folder that it is in."""

    folder: Path
    role: str
    runner: str  # one of its role's
    file: str = ""  # relative to the folder
    download: str = ""  # in place of `file`: the name of its makers' published weights
    mirrored: bool = False  # average each reading with that of the mirror image
    margin: float = MARGIN  # a refiner's crop, over the extent of the points
    share: float = 1.0  # a refiner's weight against the landmarker
    states: tuple[str, ...] = ()  # the manifest's names for a landmarker's output `states`


def read_manifest(folder: Path, *, accurate: bool = False) -> dict[str, Network]:
    """A folder's networks, by role."""
    path = folder / SETTINGS_FILE
    manifest = USUAL | (read_settings(path) if path.exists() else {})
    for tables in (manifest, manifest["accurate"]):
        for name in {*ROLES, "accurate"} & tables.keys():
            if not isinstance(tables[name], dict):
                raise InputError(f"{path}: {name} must be a table that starts with [{name}]")
        named = {name for name, value in tables.items() if isinstance(value, dict)}
        if unknown := named - {*ROLES, "accurate"}:
            raise InputError(f"{path}: [{min(unknown)}] is not one of {', '.join(ROLES)}")
    amended, states = manifest["accurate"] if accurate else {}, tuple(manifest.get("states", ()))
    tables = {role: manifest.get(role, {}) | amended.get(role, {}) for role in ROLES}
    return {role: _network(path, role, table, states) for role, table in tables.items() if table}


def _network(path: Path, role: str, table: dict[str, Any], states: tuple[str, ...]) -> Network:
    table = {"runner": ROLES[role][0]} | table
    for key, value in table.items():
        if key not in KEYS:
            raise InputError(f'{path}: [{role}] has "{key}"; it takes {", ".join(KEYS)}')
        if not isinstance(value, KEYS[key]):
            raise InputError(f"{path}: [{role}] cannot have {key} = {value!r}")
    network = Network(path.parent, role, states=states, **table)
    if network.runner not in ROLES[role]:
        raise InputError(f"{path}: [{role}]'s runner must be {' or '.join(ROLES[role])}")
    if not (0 <= network.share <= 1 <= network.margin):
        raise InputError(f"{path}: [{role}] needs a share of 0 to 1 and a margin of 1 or more")
    return network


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
    if settings.get("format", 1) not in range(MODEL_FORMAT + 1):
        raise UsageError(f"{path.parent}: made by a newer mien; upgrade to use it")
    if absent := [key for key in required if key not in settings]:
        raise InputError(f"{path}: lacks {', '.join(absent)}")
    return settings


def hash_files(*paths: Path) -> str:
    """A short digest of the files; a folder stands for those that decide what its models give."""
    inside = (f for path in paths for f in sorted(path.glob("*")) if f.suffix in MODEL_SUFFIXES)
    files = dict.fromkeys([*inside, *filter(Path.is_file, paths)])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]
