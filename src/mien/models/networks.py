"""The detector and landmarker that `mien train` exports, run by onnxruntime."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mien.core.errors import InputError, UsageError
from mien.core.scheme import Scheme
from mien.media.frames import Frame
from mien.media.windows import Window, overlap, window_around
from mien.models.interfaces import Face

_CUDA = "CUDAExecutionProvider"


def check_device(device: str) -> None:
    """Raise unless onnxruntime can use the device."""
    if device == "cpu":
        return
    import onnxruntime

    if device != "cuda":
        raise UsageError(f'device must be "cpu" or "cuda", not "{device}"')
    if _CUDA not in onnxruntime.get_available_providers():
        raise UsageError(
            "--device cuda needs an NVIDIA GPU and onnxruntime's GPU build; this build has no "
            "CUDA provider. Run: pip uninstall onnxruntime, then: pip install onnxruntime-gpu"
        )


def open_session(path: Path, device: str = "cpu") -> Any:
    """An onnxruntime session on one thread: these networks are too small to gain from more."""
    import onnxruntime

    check_device(device)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    # Weights are stored as 8-bit; this unpacks them once, on loading.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    providers = [_CUDA] if device == "cuda" else ["CPUExecutionProvider"]
    try:
        session = onnxruntime.InferenceSession(path.read_bytes(), options, providers=providers)
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise InputError(f"{path}: cannot be loaded as an ONNX model: {error}") from error
    if providers[0] not in session.get_providers():
        raise UsageError("--device cuda: onnxruntime could not start CUDA; check driver and cuDNN")
    return session


DETECTOR_STRIDE = 8
USUAL_SIDE, CLOSE_SIDE, FAR_SIDE = 288, 160, 576  # of the picture's longer side, in pixels
MIN_DETECTION = 0.25
MOST_CANDIDATES = 32
SIDEWAYS = (1.3, -1.3)  # radians
SECOND_SHARE = 0.6  # best on held-out faces


class OnnxDetector:
    """Input `image` (1, row, column, rgb); output (1, 4, row, column): score, dx, dy, log side."""

    def __init__(self, path: Path, device: str = "cpu") -> None:
        self._session = open_session(path, device)

    def __call__(self, frame: Frame, *, thorough: bool) -> list[Window]:
        sides = [USUAL_SIDE]
        if thorough:
            sides += [CLOSE_SIDE, *([FAR_SIDE] if max(frame.width, frame.height) > 350 else [])]
        scored = sorted((hit for side in sides for hit in self._search(frame, side)), reverse=True)
        windows: list[Window] = []
        for _, window in scored:
            if all(overlap(window, better) < 0.6 for better in windows):
                windows.append(window)
        if thorough:  # it cannot tell the roll, and the likeliest face may be lying on its side
            windows[1:1] = [best._replace(roll=roll) for best in windows[:1] for roll in SIDEWAYS]
        return windows[:MOST_CANDIDATES]

    def _search(self, frame: Frame, longest_side: int) -> list[tuple[float, Window]]:
        image, scale = frame.whole(longest_side, multiple=32)
        score, dx, dy, log_side = self._session.run(None, {"image": image[None]})[0][0]
        peaks = (score >= cv2.dilate(score, None)) & (score > MIN_DETECTION)
        rows, columns = np.nonzero(peaks)
        cell = DETECTOR_STRIDE * scale
        xs, ys = (columns + 0.5 + dx[peaks]) * cell - 0.5, (rows + 0.5 + dy[peaks]) * cell - 0.5
        hits = np.c_[score[peaks], xs, ys, np.exp(log_side[peaks]) * cell]
        return [(strength, Window(x, y, side)) for strength, x, y, side in hits.tolist()]


class OnnxLandmarker:
    """Input `image` (1, size, size, rgb); outputs points of 0-1, their confidence, and two scores.

    With `mirrored`, each reading is averaged with that of the mirror image.
    """

    def __init__(
        self, path: Path, scheme: Scheme, device: str = "cpu", *, mirrored: bool = False
    ) -> None:
        self._session = open_session(path, device)
        self._scheme, self._mirrored = scheme, mirrored
        self.size: int = self._session.get_inputs()[0].shape[1]

    def __call__(self, frame: Frame, window: Window) -> Face:
        crop = frame.view(window.matrix(self.size), (self.size, self.size))
        unit, confidence, scores = self._session.run(None, {"image": crop[None]})
        if self._mirrored:
            other = self._session.run(None, {"image": cv2.flip(crop, 1)[None]})
            unit = (unit + other[0][:, self._scheme.mirror] * (-1, 1) + (1, 0)) / 2
            confidence = (confidence + other[1][:, self._scheme.mirror]) / 2
            scores = (scores + other[2]) / 2
        points = window.to_picture(unit[0])
        presence, face_confidence = scores[0].tolist()
        next_window = window_around(points, self._scheme)
        return Face(points, confidence[0], presence, face_confidence, window, crop, next_window)

    def second_opinion(self, frame: Frame, face: Face) -> Face:
        """Blend a weaker network's reading with this one's; the two err in different ways."""
        own = self(frame, face.next_window)
        blend = {
            name: SECOND_SHARE * getattr(own, name) + (1 - SECOND_SHARE) * getattr(face, name)
            for name in ("points", "confidence", "face_confidence")
        }
        return replace(face, **blend)
