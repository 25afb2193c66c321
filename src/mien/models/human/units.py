"""Py-Feat's 20 action units, estimated from blendshapes, geometry and skin texture.

No FACS-coded picture went into these. `estimates.toml` gives each unit's basis and evidence, and
recipes/human/units.py writes it.
"""

import math

import cv2
import numpy as np
from scipy.special import expit

from mien.core.scheme import Scheme
from mien.media.frames import Frame, Image
from mien.media.windows import Points, Window
from mien.models.folders import read_settings
from mien.models.human.mesh import FITTED, head_of, mesh_maps
from mien.models.interfaces import Face, Readings, Signal
from mien.signals.hog import hog

# Studies pool units only within one scale, so its number rises whenever a unit is rescaled.
SCALE = "estimate (scale 2), 0-1"
LIPS_PART = "AU25"
TEXTURES = ("cheek_texture", "nose_texture")
BAND_WIDTH, BAND_HEIGHT, BAND_CELL = 48, 24, 4  # pixels


def eye_band(frame: Frame, eye_corners: Points) -> Image:
    """Brows to the middle of the nose, in grey, placed by the outer eye corners' xyz alone."""
    across = eye_corners[1] - eye_corners[0]
    x, y, _ = eye_corners.mean(0).tolist()
    window = Window(x, y, 1.35 * float(np.linalg.norm(across)), math.atan2(across[1], across[0]))
    matrix = window.matrix(BAND_WIDTH)
    matrix[:, 2] += 15 * matrix[:, 1]
    return cv2.cvtColor(frame.view(matrix, (BAND_WIDTH, BAND_HEIGHT)), cv2.COLOR_RGB2GRAY)


class Cues:
    """Everything that a unit may be based on: blendshapes, the scheme's measures, textures."""

    def __init__(self, scheme: Scheme, texture_weights: np.ndarray) -> None:
        self._maps, self._scheme, self._texture_weights = mesh_maps(), scheme, texture_weights
        self.names = [*self._maps.blendshape_names.tolist(), *scheme.measures, *TEXTURES]
        # Seen from the front, every measure is a linear function of the points.
        directions = {"down": (0, 1, 0), "up": (0, -1, 0), "distance": (1, 0, 0)}
        self._measures = np.zeros((len(scheme.measures), len(scheme.points), 3))
        for row, measure in zip(self._measures, scheme.measures.values(), strict=True):
            step = np.divide(directions[measure.along], len(measure.pairs))
            for start, end in measure.pairs:
                row[[start, end]] += np.outer([-1, 1], step)

    def __call__(self, frame: Frame, face: Face, blendshapes: np.ndarray) -> np.ndarray:
        points, (rotation, scale) = self._maps.points(face.extra["mesh"]), head_of(face)
        measures = self._measures.reshape(len(self._measures), -1) @ (points @ rotation).ravel()
        band = eye_band(frame, points[list(self._scheme.eye_corners)])
        textures = self._texture_weights @ hog(band, BAND_CELL).ravel()
        # Blendshapes crowd near zero; their roots spread as lengths do.
        return np.concatenate([np.sqrt(blendshapes), measures / scale, textures])


class UnitTable:
    """Units from cues, by a table in the form of `estimates.toml`. A unit with no basis is NaN."""

    def __init__(self, units: dict[str, dict], cues: list[str]) -> None:
        bases = [unit["basis"] for unit in units.values()]
        self._weights = np.array([[basis.get(cue, 0.0) for cue in cues] for basis in bases])
        self._bias = np.array([unit.get("bias", np.nan) for unit in units.values()])
        lips = np.array([unit.get("lips", "") for unit in units.values()])
        self._if_parted, self._if_shut = lips == "parted", lips == "shut"
        self._lips_part = list(units).index(LIPS_PART)

    def __call__(self, cues: np.ndarray) -> np.ndarray:
        """(..., unit) values of (..., cue) cues."""
        values = expit(cues @ self._weights.T + self._bias)
        # A grin thins the lips as pressing them does, and a long chin passes for a dropped jaw.
        parted = values[..., [self._lips_part]]
        return values * np.where(self._if_parted, parted, np.where(self._if_shut, 1 - parted, 1))


class EstimatedUnits:
    """The describer for the bundled table."""

    def __init__(self, scheme: Scheme) -> None:
        units = read_settings(FITTED / "estimates.toml")
        with np.load(FITTED / "textures.npz") as textures:
            self._cues = Cues(scheme, np.array([textures[name] for name in TEXTURES]))
        self._table = UnitTable(units, self._cues.names)
        notes = {name: _note(unit) for name, unit in units.items()}
        self.signals = {"action_units": Signal("unit", list(units), SCALE, notes)}

    def __call__(self, frame: Frame, face: Face, earlier: Readings) -> Readings:
        return {"action_units": self._table(self._cues(frame, face, earlier["blendshapes"]))}


def _note(unit: dict) -> str:
    basis = ", ".join(unit["basis"]) or "none, so missing"
    lips = f", while the lips are {unit['lips']}" if "lips" in unit else ""
    return f"{unit['name']}. Basis: {basis}{lips}. Evidence: {unit['evidence']}"
