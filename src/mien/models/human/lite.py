"""Run the TFLite networks in MediaPipe's `face_landmarker.task`."""

import threading
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mien.core.errors import require


class LiteNetwork:
    """One network on one thread. It gives its own first two outputs, then the `inner` tensors."""

    def __init__(self, task: Path, name: str, inner: Sequence[int] = ()) -> None:
        litert = require("ai_edge_litert.interpreter", extra="human")
        with zipfile.ZipFile(task) as archive:
            content = _rearranged(archive.read(f"{name}.tflite"), inner)
        self._interpreter = litert.Interpreter(model_content=content, num_threads=1)
        self._interpreter.allocate_tensors()
        self._input = self._interpreter.tensor(self._interpreter.get_input_details()[0]["index"])
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]
        # An interpreter has one set of buffers, and callers may share a model between threads.
        self._lock = threading.Lock()

    def __call__(self, values: np.ndarray, scale: float = 1.0) -> list[np.ndarray]:
        with self._lock:
            np.multiply(values, np.float32(scale), out=self._input()[0])
            self._interpreter.invoke()
            return [self._interpreter.get_tensor(index) for index in self._outputs]


def _rearranged(content: bytes, inner: Sequence[int]) -> bytes:
    """The same arithmetic, laid out to run faster, with the `inner` tensors among its outputs."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(content, 0)
    graph = model.subgraphs[0]
    graph.outputs = [*graph.outputs[:2], *inner]
    _widen_slopes(model, schema.BuiltinOperator.PRELU)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _widen_slopes(model: Any, prelu: int) -> None:
    """Repeat each PReLU's slopes along a whole row of the picture.

    The runtime otherwise starts its loop anew for each pixel's few channels, which takes a fifth
    of the mesh network's time.
    """
    graph = model.subgraphs[0]
    sources = {step.outputs[0]: step.inputs[0] for step in graph.operators}
    for step in graph.operators:
        if model.operatorCodes[step.opcodeIndex].deprecatedBuiltinCode == prelu:
            picture, slopes = (graph.tensors[index] for index in step.inputs)
            stored = graph.tensors[sources[step.inputs[1]]]  # in half precision
            slopes.shape = stored.shape = [1, *picture.shape[2:]]
            buffer = model.buffers[stored.buffer]
            buffer.data = np.tile(buffer.data, picture.shape[2])
