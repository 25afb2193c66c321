"""Py-Feat's 20 action units, learned from model-labelled faces.

recipes/human/units.py writes `units.onnx`, and `units.toml` with the evidence for each unit.
"""

import numpy as np

from mien.media.frames import Frame
from mien.models.folders import read_settings
from mien.models.human.mesh import FITTED
from mien.models.human.unit_cues import unit_cues
from mien.models.interfaces import Face, Readings, Signal
from mien.models.networks import open_session

# Studies pool units only within one scale, so its number rises whenever a unit is rescaled.
SCALE = "estimate (scale 3), 0-1"
NETWORK_FILE, EVIDENCE_FILE = "units.onnx", "evidence.toml"
PARTS = ("brows", "eyes", "mouth")
# Each unit's name, and the part that must be in view for it.
UNITS = {
    "AU01": ("Inner brow raiser", "brows"),
    "AU02": ("Outer brow raiser", "brows"),
    "AU04": ("Brow lowerer", "brows"),
    "AU05": ("Upper lid raiser", "eyes"),
    "AU06": ("Cheek raiser", "eyes"),
    "AU07": ("Lid tightener", "eyes"),
    "AU09": ("Nose wrinkler", "eyes"),
    "AU10": ("Upper lip raiser", "mouth"),
    "AU11": ("Nasolabial deepener", "mouth"),
    "AU12": ("Lip corner puller", "mouth"),
    "AU14": ("Dimpler", "mouth"),
    "AU15": ("Lip corner depressor", "mouth"),
    "AU17": ("Chin raiser", "mouth"),
    "AU20": ("Lip stretcher", "mouth"),
    "AU23": ("Lip tightener", "mouth"),
    "AU24": ("Lip pressor", "mouth"),
    "AU25": ("Lips part", "mouth"),
    "AU26": ("Jaw drop", "mouth"),
    "AU28": ("Lip suck", "mouth"),
    "AU43": ("Eyes closed", "eyes"),
}
COVERED_BELOW = 0.2  # chance of being in view; under it, a part's units are missing


class EstimatedUnits:
    """The describer for the bundled network."""

    def __init__(self) -> None:
        # Too small a network to gain from a GPU.
        self._session = open_session(FITTED / NETWORK_FILE)
        self._input = self._session.get_inputs()[0].name
        evidence = read_settings(FITTED / EVIDENCE_FILE)
        self._given = np.array([1 if evidence[unit]["given"] else np.nan for unit in UNITS])
        self._parts = [PARTS.index(part) for _, part in UNITS.values()]
        notes = {
            unit: f"{name}. {'' if evidence[unit]['given'] else 'Missing: '}{evidence[unit]['why']}"
            for unit, (name, _) in UNITS.items()
        }
        self.signals = {
            "action_units": Signal("unit", list(UNITS), SCALE, notes),
            "unit_confidence": Signal("unit", list(UNITS), "probability"),
        }

    def __call__(self, frame: Frame, face: Face, earlier: Readings) -> Readings:
        cues = unit_cues(face, earlier["blendshapes"])
        (units,), (in_view,) = self._session.run(None, {self._input: cues[None]})
        in_view = in_view[self._parts]
        return {
            "action_units": np.where(in_view < COVERED_BELOW, np.nan, units * self._given),
            "unit_confidence": face.face_confidence * in_view * self._given,
        }
