"""Write networks as ONNX with 8-bit weights, and read them back for fine-tuning."""

import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from mien.core.files import write_bytes

SMALLEST_QUANTISED = 2048  # values; smaller tensors save nothing and are the most sensitive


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
    return {name: torch.tensor(values) for name, values in stored.items()}
