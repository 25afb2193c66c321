"""YuNet, the face detector of Wu, Peng and Yu (2023)."""

import math
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from mien.media.frames import Frame
from mien.media.windows import Window, overlap
from mien.models.human.mesh import FITTED
from mien.models.networks import Surroundings, open_session
from mien.signals.hog import hog

Hit = tuple[float, Window]

STRIDES = (8, 16, 32)
# Of the picture's longer side, in pixels. The network finds faces of about 10 to 300.
USUAL_SIDE, FAR_SIDE, FARTHEST_SIDE = 256, 640, 1600
# Clear human faces score over 0.9. Upside-down ones, which the mesh would go on to misread, score
# less, and so do poor ones until they are seen closer.
MIN_SCORE, ACCEPTED, SURE = 0.6, 0.8, 0.905
CLOSER_SIDE, VETO_SIDE = 96, 32
MOST_CANDIDATES = 256
# From the network's box, forehead to chin, to a window on brows to chin.
SIDE_PER_HEIGHT, DROP_PER_HEIGHT = 0.88, 0.11


class YuNet:
    """Proposes windows, leaning as the line from the eyes to the mouth does."""

    def __init__(self, path: Path, device: str = "cpu") -> None:
        self._session = open_session(path, device)
        with np.load(FITTED / "dog_veto.npz") as veto:
            self._veto_weights, self._veto_above = veto["weights"], veto["threshold"]

    def __call__(self, frame: Frame, *, thorough: bool) -> list[Window]:
        return [
            window
            for score, window in self.candidates(frame, thorough=thorough)
            if score >= SURE
            or self._veto_weights @ veto_features(frame, window) <= self._veto_above
        ]

    def candidates(self, frame: Frame, *, thorough: bool) -> list[Hit]:
        """Scored windows, with the dogs among them not yet removed."""
        longest, sides = max(frame.width, frame.height), [USUAL_SIDE]
        if thorough and longest > 1.25 * USUAL_SIDE:
            # Half size shows every face that is large enough for the mesh to read.
            sides.append(min(longest, max(FAR_SIDE, longest // 2), FARTHEST_SIDE))
        scored = sorted((hit for side in sides for hit in self._search(frame, side)), reverse=True)
        best: list[Hit] = []
        for score, window in scored:
            if len(best) < MOST_CANDIDATES and all(overlap(window, w) < 0.6 for _, w in best):
                best.append((score, window))
        checked = (hit if hit[0] >= SURE else self._look_closer(frame, hit) for hit in best)
        return [hit for hit in checked if hit[0] >= ACCEPTED]

    def _look_closer(self, frame: Frame, hit: Hit) -> Hit:
        """The best of the hit itself and its close-ups in four orientations."""
        window, hits = hit[1], [hit]
        for quarter in (0, 1, -1, 2):
            turned = window._replace(roll=window.roll + quarter * math.pi / 2)
            view = Surroundings(frame, turned, CLOSER_SIDE)
            seen = [(s, view.to_picture(w)) for s, w in self._search(view.frame, CLOSER_SIDE)]
            hits += [(score, own) for score, own in seen if overlap(own, window) > 0.6]
        return max(hits)

    def _search(self, frame: Frame, longest_side: int) -> Iterator[Hit]:
        image, scale = frame.whole(longest_side, multiple=32)
        bgr = image.transpose(2, 0, 1)[None, ::-1].astype(np.float32, order="C")
        outputs = [output[0] for output in self._session.run(None, {"input": bgr})]
        for level, stride in enumerate(STRIDES):
            kind, presence, boxes, points = outputs[level :: len(STRIDES)]
            scores = np.sqrt(kind[:, 0] * presence[:, 0])
            for cell in np.flatnonzero(scores > MIN_SCORE).tolist():
                row, column = divmod(cell, image.shape[1] // stride)
                x, y, side, roll = _window_in_cells(boxes[cell], points[cell].reshape(5, 2))
                size = stride * scale
                window = Window((column + x) * size, (row + y) * size, side * size, roll)
                yield float(scores[cell]), window


def veto_features(frame: Frame, window: Window) -> np.ndarray:
    """What tells a dog from a person, which neither YuNet nor the mesh can; never colour."""
    image = frame.view(window.matrix(VETO_SIDE), (VETO_SIDE, VETO_SIDE))
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    shading = cv2.resize(cv2.equalizeHist(grey), (12, 12), interpolation=cv2.INTER_AREA) / 255
    return np.r_[hog(grey, 4).ravel(), shading.ravel()]


def _window_in_cells(box: np.ndarray, points: np.ndarray) -> Window:
    """`points` are the eyes, the nose's tip and the mouth's corners."""
    x, y, log_width, log_height = box.tolist()
    height = math.exp(max(log_width, log_height))
    dx, dy = (points[3:] - points[:2]).sum(0).tolist()
    roll, drop = math.atan2(-dx, dy), DROP_PER_HEIGHT * height
    x, y = x - drop * math.sin(roll), y + drop * math.cos(roll)
    return Window(x, y, SIDE_PER_HEIGHT * height, roll)
