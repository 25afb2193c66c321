"""Wrap trained networks for the tracker: bytes in, calibrated confidences out."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from mien.evaluate.accuracy import GOOD_FACE, GOOD_POINT
from mien.models.folders import DETECTOR_FILE, LANDMARKS_FILE
from mien.train.detector_task import CANVAS_SIZE
from mien.train.examples import Material
from mien.train.export import export_onnx
from mien.train.landmark_task import FACES, NEGATIVES, TWINS, augmented_batch

CALIBRATION_FACES = 800


def export_detector(network: nn.Module, out: Path) -> None:
    """Quantise the detector and write it into a model folder."""
    example = torch.zeros(1, CANVAS_SIZE, CANVAS_SIZE, 3, dtype=torch.uint8)
    export_onnx(DeployedDetector(network), example, out / DETECTOR_FILE, ["cells"], any_size=True)


def export_landmarks(network: nn.Module, size: int, held_out: Material, out: Path) -> None:
    """Calibrate and quantise a network for `size`-pixel crops, and write it into a model folder."""
    deployed = DeployedLandmarker(network, held_out, size)
    example = torch.zeros(1, size, size, 3, dtype=torch.uint8)
    export_onnx(deployed, example, out / LANDMARKS_FILE, ["points", "confidence", "scores"])


class DeployedDetector(nn.Module):
    """See `mien.models.networks.OnnxDetector`."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        cells = self.network(image.permute(0, 3, 1, 2).float())
        return torch.cat([cells[:, :1].sigmoid(), cells[:, 1:]], dim=1)


class DeployedLandmarker(nn.Module):
    """See `mien.models.networks.OnnxLandmarker`.

    The network predicts each point's error. The ratio of true to predicted error is close to
    log-logistic, so its median and quartiles on held-out faces turn a prediction into the chance
    that the error is small. Errors are in visible IODs, so confidence also falls in profile.
    """

    def __init__(self, network: nn.Module, held_out: Material, size: int) -> None:
        super().__init__()
        self.network = network.cpu().eval()
        self.eye_corners = held_out.scheme.eye_corners
        predicted, actual = self._sample_errors(held_out, size)
        # A teacher's labels lack the scatter of people's, which differs from point to point.
        self.scale = (actual / predicted).nanmedian(0).values.nan_to_num(1.0)
        predicted = predicted * self.scale
        self.point_fit = _log_logistic(actual / predicted)
        self.face_fit = _log_logistic(actual.nanmean(1) / predicted.mean(1))

    def _percent_of_iod(self, lengths: Tensor, points: Tensor) -> Tensor:
        right, left = self.eye_corners
        iod = (points[:, left] - points[:, right]).square().sum(1, keepdim=True).sqrt()
        return 100 * lengths / (iod + 1e-4)

    @torch.no_grad()
    def _sample_errors(self, held_out: Material, size: int) -> tuple[Tensor, Tensor]:
        predicted: list[Tensor] = []
        actual: list[Tensor] = []
        rng = np.random.default_rng(0)
        while sum(map(len, actual)) < min(CALIBRATION_FACES, 8 * len(held_out.labelled)):
            examples = [held_out.draw(rng, model_share=0.0) for _ in range(FACES)]
            images, targets, _ = augmented_batch(examples, held_out, rng, size)
            output = self.network(images[: len(targets)])
            predicted.append(self._percent_of_iod(output.log_error.exp(), output.points))
            actual.append(self._percent_of_iod((output.points - targets).norm(dim=-1), targets))
        return torch.cat(predicted), torch.cat(actual)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        output = self.network(image.permute(0, 3, 1, 2).float())
        error = self.scale * self._percent_of_iod(output.log_error.exp(), output.points)
        # Training shows mostly faces; this sets the odds even.
        presence = (output.presence - math.log((FACES + TWINS) / NEGATIVES)).sigmoid()
        face = presence * _chance_below(GOOD_FACE, error.mean(1), self.face_fit)
        points = presence[:, None] * _chance_below(GOOD_POINT, error, self.point_fit)
        return output.points, points, torch.stack([presence, face], dim=1)


def _log_logistic(ratios: Tensor) -> tuple[float, float]:
    low, middle, high = ratios.log().nanquantile(torch.tensor([0.25, 0.5, 0.75])).tolist()
    return middle, max((high - low) / (2 * math.log(3)), 0.05)


def _chance_below(limit: float, predicted: Tensor, fit: tuple[float, float]) -> Tensor:
    location, spread = fit
    return ((math.log(limit) - location - predicted.log()) / spread).sigmoid()
