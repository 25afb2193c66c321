"""The networks that `mien train` exports, and stand-ins for those that are switched off."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime

from mien.core.errors import InputError, UsageError
from mien.core.scheme import Scheme
from mien.media.frames import GREY, Frame, Image
from mien.media.windows import Points, Window, mismatch, overlap, window_around
from mien.models.folders import Network
from mien.models.interfaces import Detector, Face, Readings, Signal

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
DETECTOR_STRIDE = 8
USUAL_SIDE, CLOSE_SIDE, FAR_SIDE = 288, 160, 576  # of the picture's longer side, in pixels
MIN_DETECTION = 0.25
SIDEWAYS = (1.3, -1.3)  # radians
CONTEXT = 2.1  # detectors need to see around a face
VIEWS = ("frontal", "half_profile", "profile", "turned_away")
BY_POINT = ("points", "confidence", "visibility")  # outputs whose sides a mirror exchanges
# Of the crop's side. Readings of a face and its mirror image differ by a fifth of this, unless one
# has strayed to another face in the crop.
STRAYED = 0.05
HEAD_INSET = 0.9
BOX_CROP = 160  # pixels


def check_device(device: str) -> None:
    """Raise unless onnxruntime can use the device."""
    if PROVIDERS[device] not in onnxruntime.get_available_providers():
        raise UsageError(
            "--device cuda needs an NVIDIA GPU and onnxruntime's GPU build; this build has no "
            "CUDA provider. Run: pip uninstall onnxruntime, then: pip install onnxruntime-gpu"
        )


def open_session(path: Path, device: str = "cpu") -> onnxruntime.InferenceSession:
    """An onnxruntime session on one thread: these networks are too small to gain from more."""
    check_device(device)
    if device == "cuda":
        onnxruntime.preload_dlls()  # finds the CUDA and cuDNN that pip installed
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    # Weights are stored as 8-bit; this unpacks them once, on loading.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    try:
        session = onnxruntime.InferenceSession(path.read_bytes(), options, [PROVIDERS[device]])
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise InputError(f"{path}: cannot be loaded as an ONNX model: {error}") from error
    if PROVIDERS[device] not in session.get_providers():
        raise UsageError("--device cuda: onnxruntime could not start CUDA; check driver and cuDNN")
    return session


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
        return windows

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
    """Input `image`, uint8 (1, size, size, rgb). Its outputs are found by name.

    They are `points` (1, point, xy), from 0 to 1 across the crop, `confidence` (1, point) and
    `scores` (1, 2): presence and face confidence. It may add those that `signals` describes, and a
    refiner needs only `points`.
    """

    def __init__(self, network: Network, scheme: Scheme, device: str = "cpu") -> None:
        self._path = network.folder / network.file
        self._session = open_session(self._path, device)
        self._scheme, self._network = scheme, network
        self._names = [output.name for output in self._session.get_outputs()]
        self.size: int = self._session.get_inputs()[0].shape[1]
        optional = {
            "visibility": Signal("keypoint", scheme.points, "0-1"),
            "view": Signal("view", VIEWS, "probability"),
            "states": Signal("state", network.states, "probability"),
        }
        self.signals = {name: kind for name, kind in optional.items() if name in self._names}
        self._check(["points"] if network.role == "refiner" else ["points", "confidence", "scores"])

    def _check(self, needed: list[str]) -> None:
        """Raise unless the network has these outputs, and all fit the scheme and the manifest."""
        count = len(self._scheme.points)
        shapes = {"points": [1, count, 2], "confidence": [1, count], "scores": [1, 2]}
        shapes |= {name: [1, len(kind.labels)] for name, kind in self.signals.items()}
        if absent := [name for name in needed if name not in self._names]:
            raise InputError(f'{self._path}: has no output "{absent[0]}"')
        for output in self._session.get_outputs():
            sizes = zip(output.shape, shapes.get(output.name, []), strict=False)
            if any(isinstance(given, int) and given != wanted for given, wanted in sizes):
                raise InputError(
                    f'{self._path}: its output "{output.name}" has shape {output.shape}, but the '
                    f"scheme and model.toml call for {shapes[output.name]}"
                )

    def __call__(self, frame: Frame, window: Window) -> Face:
        crop = self._crop(frame, window)
        read = _mean(readings := self._readings(crop))
        points = window.to_picture(read["points"])
        # The tracker's thresholds are for one reading; the mean of two would pass fewer faces.
        presence, whole = float(readings[0]["scores"][0]), float(read["scores"][1])
        outputs = {name: read[name] for name in self.signals}
        ahead = window_around(points, self._scheme)
        return Face(points, read["confidence"], presence, whole, window, crop, ahead, {}, outputs)

    def reread(self, frame: Frame, face: Face) -> Face:
        """Average its own reading with one of the mirror image, unless it has already."""
        if self._network.mirrored or not self._scheme.has_sides:
            return face
        read = self._run_mirrored(self._crop(frame, face.next_window))
        outputs = _mean([face.outputs, read])
        return _blended(replace(face, outputs=outputs), read, face.next_window, share=0.5)

    def refine(self, frame: Frame, face: Face) -> Face:
        """Blend a weaker network's reading with this one's; the two err in different ways."""
        window = window_around(face.points, self._scheme, margin=self._network.margin)
        readings, share = self._readings(self._crop(frame, window)), self._network.share
        if _apart(readings[0]["points"], readings[-1]["points"]) > STRAYED:
            known = window.to_unit(face.points)
            readings = [min(readings, key=lambda read: _apart(read["points"], known))]
        if "view" in face.outputs:  # a refiner knows only faces that show both eyes
            share *= float(face.outputs["view"][:2].sum())
        return _blended(face, _mean(readings), window, share)

    def _crop(self, frame: Frame, window: Window) -> Image:
        return frame.view(window.matrix(self.size), (self.size, self.size))

    def _readings(self, crop: Image) -> list[Readings]:
        if self._network.mirrored:
            return [self._run(crop), self._run_mirrored(crop)]
        return [self._run(crop)]

    def _run_mirrored(self, crop: Image) -> Readings:
        read = self._run(cv2.flip(crop, 1))
        read |= {name: read[name][self._scheme.mirror] for name in BY_POINT if name in read}
        return read | {"points": read["points"] * (-1, 1) + (1, 0)}

    def _run(self, crop: np.ndarray) -> Readings:
        outputs = self._session.run(None, {"image": crop[None]})
        return {name: output[0] for name, output in zip(self._names, outputs, strict=True)}


def _mean(readings: list[Readings]) -> Readings:
    """Of one reading or two, for the outputs that the first has."""
    first, last = readings[0], readings[-1]
    return first if first is last else {name: (first[name] + last[name]) / 2 for name in first}


def _apart(first: Points, second: Points) -> float:
    return float(np.median(np.linalg.norm(first - second, axis=1)))


def _blended(face: Face, read: Readings, window: Window, share: float) -> Face:
    own: dict[str, Any] = {"points": window.to_picture(read["points"])}
    if "confidence" in read and "scores" in read:
        own |= {"confidence": read["confidence"], "face_confidence": float(read["scores"][1])}
    return replace(face, **{n: share * own[n] + (1 - share) * vars(face)[n] for n in own})


class OnnxAppearance:
    """Input `image`, as `head_alone` gives it; output (1, feature), near for one individual."""

    def __init__(self, path: Path, device: str = "cpu") -> None:
        self._session = open_session(path, device)
        self._size: int = self._session.get_inputs()[0].shape[1]

    def __call__(self, frame: Frame, face: Face) -> Points:
        window, size = face.next_window, self._size
        head = head_alone(
            frame.view(window.matrix(size), (size, size)), window.to_unit(face.points)
        )
        return self._session.run(None, {"image": head[None]})[0][0]


def head_alone(crop: Image, unit: Points) -> Image:
    """The crop as RGBA, with all beyond its points grey and transparent: a room is no likeness."""
    outline = cv2.convexHull(((0.5 + HEAD_INSET * (unit - 0.5)) * len(crop)).astype(np.int32))
    inside = cv2.fillConvexPoly(np.zeros(crop.shape[:2], np.uint8), outline, (255,))
    blank = np.full_like(crop, GREY)
    return np.dstack([cv2.copyTo(crop, inside, blank), inside])


class Surroundings:
    """`frame` is `size` pixels a side."""

    def __init__(self, source: Frame, window: Window, size: int) -> None:
        self._around, self._size = window._replace(side=CONTEXT * window.side), size
        self.frame = Frame.from_rgb(source.view(self._around.matrix(size), (size, size)))

    def to_picture(self, hit: Window) -> Window:
        """A window on `frame` as a window on the source."""
        around, size = self._around, self._size
        x, y = around.to_picture((np.array([hit.x, hit.y]) + 0.5) / size).tolist()
        return Window(x, y, hit.side * around.side / size, around.roll + hit.roll)


def whole_picture(frame: Frame, *, thorough: bool) -> list[Window]:
    """For pictures that are already cropped to one face: a tight framing, then a loose one."""
    side = (frame.width + frame.height) / 2
    x, y = (frame.width - 1) / 2, (frame.height - 1) / 2
    return [Window(x, y + 0.08 * side, share * side) for share in (0.8, 0.5)]


class BoxLandmarker:
    """Follows a face by detecting it again, and lays the scheme's mean shape over it."""

    def __init__(self, detector: Detector, scheme: Scheme) -> None:
        if scheme.shape is None:
            raise UsageError(f'the landmarker cannot be off: scheme "{scheme.name}" has no shape')
        flat = scheme.shape[:, :2]
        self._detector, self._mean_face = detector, window_around(flat, scheme).to_unit(flat)

    def __call__(self, frame: Frame, window: Window) -> Face:
        view = Surroundings(frame, window, BOX_CROP)
        hits = list(map(view.to_picture, self._detector(view.frame, thorough=False)))
        best = min(hits, key=lambda hit: mismatch(window, hit), default=window)
        found, points = float(bool(hits)), best.to_picture(self._mean_face)
        crop = frame.view(window.matrix(BOX_CROP), (BOX_CROP, BOX_CROP))
        return Face(points, np.zeros(len(points)), found, found, window, crop, best)
