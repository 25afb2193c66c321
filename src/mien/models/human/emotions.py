"""Probabilities of expression categories, from an aligned grey crop.

An emotion folder holds `emotions.toml` with `labels`, and `emotions.onnx`, which maps `image`,
uint8 (1, side, side, 1), to a probability for each label.
"""

import math
from pathlib import Path

import cv2
import numpy as np

from mien.core.errors import InputError, UsageError
from mien.core.scheme import Scheme
from mien.media.frames import Frame
from mien.media.windows import Points, Window
from mien.models.folders import read_settings
from mien.models.interfaces import Face, Readings, Signal
from mien.models.networks import open_session

EMOTIONS = ("anger", "disgust", "fear", "happiness", "sadness", "surprise", "neutral")
EMOTION_FILES = SETTINGS_FILE, NETWORK_FILE = "emotions.toml", "emotions.onnx"
CROP = 56  # pixels; FER2013's faces have hardly more
ANCHORS = (
    *("right_eye_outer", "right_eye_inner", "left_eye_outer", "left_eye_inner"),
    *("right_mouth_corner", "left_mouth_corner"),
)


def emotion_window(anchors: Points) -> Window:
    """The framing used both in training and in use: eyes level, forehead to chin."""
    right, left, mouth = anchors.reshape(3, 2, 2).mean(1)
    across, between = left - right, (left + right) / 2
    # Turning the head shortens one distance and nodding the other, so both set the scale.
    side = 2.25 * math.sqrt(0.35 * np.square(across).sum() + 0.6 * np.square(mouth - between).sum())
    x, y = between + 0.36 * (mouth - between)
    return Window(float(x), float(y), side, math.atan2(across[1], across[0]))


def anchor_points(scheme: Scheme) -> list[int]:
    """Where the scheme keeps the points that `emotion_window` takes."""
    if absent := [name for name in ANCHORS if name not in scheme.points]:
        raise UsageError(f'an emotion model needs {", ".join(absent)} in scheme "{scheme.name}"')
    return [scheme.points.index(name) for name in ANCHORS]


class Emotions:
    """The describer for an emotion folder."""

    def __init__(self, folder: Path, scheme: Scheme, device: str = "cpu") -> None:
        labels = [str(name) for name in read_settings(folder / SETTINGS_FILE, "labels")["labels"]]
        self._anchors = anchor_points(scheme)
        self._session = open_session(folder / NETWORK_FILE, device)
        image, output = self._session.get_inputs()[0], self._session.get_outputs()[0]
        self._side = image.shape[1] if len(image.shape) == 4 else 0
        given = (image.name, image.type, image.shape[2:], output.shape[1:])
        if given != ("image", "tensor(uint8)", [self._side, 1], [len(labels)]):
            raise InputError(
                f'{folder / NETWORK_FILE}: must map "image", uint8 (1, side, side, 1), '
                f"to (1, {len(labels)}) probabilities, one for each label"
            )
        self.signals = {"emotions": Signal("emotion", labels, "probability")}

    def __call__(self, frame: Frame, face: Face, earlier: Readings) -> Readings:
        matrix = emotion_window(face.points[self._anchors]).matrix(self._side)
        grey = cv2.cvtColor(frame.view(matrix, (self._side, self._side)), cv2.COLOR_RGB2GRAY)
        return {"emotions": self._session.run(None, {"image": grey[None, :, :, None]})[0][0]}
