"""Action-unit classifiers from `mien train-units`: HOG, then PCA, then a line or boosted trees.

A unit folder holds `units.toml` (`units`, `points`, `classifier`) and plain arrays in `units.npz`.
"""

import zipfile
from pathlib import Path

import numpy as np

from mien.core.classifiers import Arrays, unit_scores
from mien.core.errors import InputError, UsageError
from mien.core.scheme import Scheme
from mien.media.frames import Frame
from mien.models.folders import read_settings
from mien.models.interfaces import Face, Readings, Signal
from mien.signals.hog import FEATURES, face_hog

UNIT_FILES = SETTINGS_FILE, ARRAYS_FILE = "units.toml", "units.npz"


def reduced(arrays: Arrays, features: np.ndarray) -> np.ndarray:
    """(face, component) scores of (face, feature) HOG."""
    return (features - arrays["mean"]) @ arrays["components"].T


class LearnedUnits:
    """The describer for a unit folder."""

    def __init__(self, folder: Path, scheme: Scheme) -> None:
        settings = read_settings(folder / SETTINGS_FILE, "units", "points")
        if settings["points"] != scheme.points:
            raise UsageError(
                f'{folder}: was trained on scheme "{settings.get("scheme")}", not "{scheme.name}"; '
                "give the --species or --model that it was trained with"
            )
        self._scheme, self._arrays = scheme, _read_arrays(folder, len(settings["units"]))
        self.signals = {"action_units": Signal("unit", settings["units"], "classifier score, 0-1")}

    def __call__(self, frame: Frame, face: Face, earlier: Readings) -> Readings:
        features = face_hog(frame, face.points, self._scheme)[None]
        return {"action_units": unit_scores(self._arrays, reduced(self._arrays, features))[0]}


def _read_arrays(folder: Path, units: int) -> Arrays:
    path = folder / ARRAYS_FILE
    try:
        with path.open("rb") as file:
            arrays = dict(np.load(file, allow_pickle=False))
        trial = unit_scores(arrays, reduced(arrays, np.zeros((1, FEATURES))))
    except (ValueError, LookupError, OSError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: damaged, or not from mien train-units") from error
    if trial.shape[1] != units:
        raise InputError(f"{path}: holds {trial.shape[1]} units, and {SETTINGS_FILE} names {units}")
    return arrays
