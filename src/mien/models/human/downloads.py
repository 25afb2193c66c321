"""The makers' weights: fetched on first use, checked by SHA-256 and cached."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from mien.core.errors import MienError

FOLDER_VARIABLE = "MIEN_MODELS"


class Weights(NamedTuple):
    """A published file."""

    name: str
    url: str
    sha256: str


MESH = Weights(
    "face_landmarker.task",
    "https://storage.googleapis.com/mediapipe-models/face_landmarker/face_landmarker/float16/1/"
    "face_landmarker.task",
    "64184e229b263107bc2b804c6625db1341ff2bb731874b0bcc2fe6544e0bc9ff",
)
YUNET = Weights(
    "yunet_n_dynamic.onnx",
    "https://raw.githubusercontent.com/ShiqiYu/libfacedetection.train/"
    "0047ac24afb1a50a0c6105001c89d1b5b805dbf1/onnx/yunet_n_dynamic.onnx",
    "104ee26c71d5c270ce79a6b3dced91c91013260d29a6bf18f9296c5b8c4c2b12",
)


def cache_folder() -> Path:
    """Where downloads are kept."""
    import pooch

    return Path(pooch.os_cache("mien"))


def weights_path(weights: Weights) -> Path:
    """The intact file. A folder named by MIEN_MODELS is only read, and nothing is downloaded."""
    own_folder = os.environ.get(FOLDER_VARIABLE)
    path = (Path(own_folder).expanduser() if own_folder else cache_folder()) / weights.name
    if path.is_file() and _digest(path) == weights.sha256:
        return path
    advice = f"Get it from {weights.url} and save it as {path}"
    if own_folder:
        fault = "is damaged or another version" if path.exists() else "is missing"
        raise MienError(f"{FOLDER_VARIABLE} is set, but {weights.name} {fault} there. {advice}")
    _download(weights, path, advice)
    return path


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise MienError(f"{path}: cannot be read: {error.strerror}") from error


def _download(weights: Weights, path: Path, advice: str) -> None:
    import pooch

    try:
        pooch.retrieve(weights.url, f"sha256:{weights.sha256}", path.name, path.parent)
    except (OSError, ValueError) as error:
        cause = type(error).__name__ if isinstance(error, OSError) else "its SHA-256 is wrong"
        raise MienError(
            f"{weights.name} could not be downloaded ({cause}). {advice}, "
            f"or in a folder that {FOLDER_VARIABLE} names"
        ) from error
