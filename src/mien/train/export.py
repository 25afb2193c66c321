"""Write networks as the tracker runs them, and read their weights back for fine-tuning.

They are ONNX files with 8-bit weights: bytes in, calibrated confidences out.
"""

import io
import math
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from mien.core.files import write_bytes
from mien.evaluate.accuracy import GOOD_FACE, GOOD_POINT
from mien.train.detector_task import CANVAS_SIZE
from mien.train.landmark_task import LEAST_IOD, Mix, landmark_batch
from mien.train.material import Material
from mien.train.networks import VIEWS, LandmarkNetwork

SMALLEST_QUANTISED = 2048  # values; smaller tensors save nothing and are the most sensitive
CALIBRATION_FACES = 800


def export_detector(network: nn.Module, path: Path) -> None:
    """Write a detector that takes pictures of any size."""
    example = torch.zeros(1, CANVAS_SIZE, CANVAS_SIZE, 3, dtype=torch.uint8)
    export_onnx(_DeployedDetector(network), example, path, ["cells"], any_size=True)


def export_landmarks(network: LandmarkNetwork, held_out: Material, path: Path) -> None:
    """Calibrate a network and write it; with `view` and `states` only if it learned states."""
    example = torch.zeros(1, network.size, network.size, 3, dtype=torch.uint8)
    outputs = ["points", "confidence", "scores", "visibility"]
    outputs += ["view", "states"] if held_out.states else []
    export_onnx(_DeployedLandmarker(network, held_out, len(outputs)), example, path, outputs)


class _DeployedDetector(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        cells = self.network(image.permute(0, 3, 1, 2).float())
        return torch.cat([cells[:, :1].sigmoid(), cells[:, 1:]], dim=1)


class _DeployedLandmarker(nn.Module):
    """Turn each point's predicted error into the chance that the error is small.

    The ratio of true to predicted error is close to log-logistic, so its quartiles on held-out
    faces are enough. The face's confidence counts in visible IODs, as D does, and falls in profile.
    """

    def __init__(self, network: LandmarkNetwork, held_out: Material, outputs: int) -> None:
        super().__init__()
        self.network, self.outputs = network.cpu().eval(), outputs
        self.eye_corners = held_out.scheme.eye_corners
        predicted, actual = self._sample_errors(held_out)
        # A teacher's labels lack the scatter of people's, which differs from point to point.
        self.scale = (actual / predicted).nanmedian(0).values.nan_to_num(1.0)
        predicted = predicted * self.scale
        self.point_fit = _log_logistic(actual / predicted)
        self.face_fit = _log_logistic(actual.nanmean(1) / predicted.mean(1))

    @torch.no_grad()
    def _sample_errors(self, held_out: Material) -> tuple[Tensor, Tensor]:
        rng, mix = np.random.default_rng(0), Mix(faces=8, twins=0, negatives=0)
        predicted, actual = [], []
        for _ in range(min(CALIBRATION_FACES // mix.faces, len(held_out.pools[0].examples))):
            batch = landmark_batch(held_out, rng, self.network.size, mix)
            output = self.network(batch.images)
            predicted.append(output.log_error.exp())
            actual.append((output.points - batch.targets).norm(dim=-1))
        return torch.cat(predicted), torch.cat(actual)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        output = self.network(image.permute(0, 3, 1, 2).float())
        right, left = (output.points[:, corner] for corner in self.eye_corners)
        iod = (left - right).square().sum(1, keepdim=True).sqrt() + 1e-4
        error = 100 * self.scale * output.log_error.exp()
        # Training shows mostly faces; this sets the odds even.
        presence = (output.presence - math.log(Mix().odds)).sigmoid()
        seen = output.visibility.sigmoid()
        face = presence * _chance_below(GOOD_FACE, (error / iod).mean(1), self.face_fit)
        placed = _chance_below(GOOD_POINT, error / iod.clamp(min=LEAST_IOD), self.point_fit)
        view, states = output.traits[:, :VIEWS].softmax(1), output.traits[:, VIEWS:].sigmoid()
        confidence, scores = presence[:, None] * seen * placed, torch.stack([presence, face], dim=1)
        return (output.points, confidence, scores, seen, view, states)[: self.outputs]


def _log_logistic(ratios: Tensor) -> tuple[float, float]:
    low, middle, high = ratios.log().nanquantile(torch.tensor([0.25, 0.5, 0.75])).tolist()
    return middle, max((high - low) / (2 * math.log(3)), 0.05)


def _chance_below(limit: float, predicted: Tensor, fit: tuple[float, float]) -> Tensor:
    location, spread = fit
    return ((math.log(limit) - location - predicted.log()) / spread).sigmoid()


def export_onnx(
    network: nn.Module,
    example: Tensor,
    path: Path,
    outputs: list[str],
    *,
    any_size: bool = False,
    quantise: bool = True,
) -> None:
    """Export a network whose one input is `image`, (1, row, column, channel)."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but ten times faster than its successor.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.cpu().eval(),
            (example,),
            buffer,
            input_names=["image"],
            output_names=outputs,
            dynamic_axes={"image": {1: "rows", 2: "columns"}} if any_size else None,
            opset_version=17,
            # Unfolded weights keep their names, for fine-tuning; onnxruntime folds them on loading.
            do_constant_folding=False,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    if quantise:
        _quantise_weights(model.graph)
    write_bytes(path, model.SerializeToString())


def _quantise_weights(graph: onnx.GraphProto) -> None:
    """Store the layers' weights as int8 with a scale for each filter.

    Activations stay in floating point: rounding them makes the points jitter.
    """
    for tensor in list(graph.initializer):
        weights = numpy_helper.to_array(tensor)
        is_dense = tensor.name.endswith("weight") and weights.ndim > 1 and weights.shape[1] > 1
        if not is_dense or weights.size < SMALLEST_QUANTISED:
            continue
        scale = np.maximum(np.abs(weights).reshape(len(weights), -1).max(1), 1e-12) / 127
        packed = (weights.T / scale).T.round().astype(np.int8)
        names = [f"{tensor.name}.int8", f"{tensor.name}.scale"]
        graph.node.insert(0, helper.make_node("DequantizeLinear", names, [tensor.name], axis=0))
        graph.initializer.remove(tensor)
        graph.initializer.extend(map(numpy_helper.from_array, (packed, scale), names))


def onnx_weights(path: Path) -> dict[str, Tensor]:
    """The state dictionary of an exported network, unpacked to floating point."""
    graph = onnx.load_from_string(path.read_bytes()).graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "DequantizeLinear":
            packed, scale = (stored.pop(name) for name in node.input)
            stored[node.output[0]] = (packed.T * scale).T
        elif node.op_type == "Identity" and node.input[0] in stored:
            stored[node.output[0]] = stored[node.input[0]]
    return {name.removeprefix("network."): torch.tensor(values) for name, values in stored.items()}
