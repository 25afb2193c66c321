"""Run the TFLite networks in MediaPipe's `face_landmarker.task`."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from queue import LifoQueue
from typing import Any

import numpy as np

from mien.core.errors import require


class LiteNetwork:
    """One network, a thread for each call. It gives its first two outputs, then `inner` tensors."""

    def __init__(self, task: Path, name: str, inner: Sequence[int] = ()) -> None:
        litert = require("ai_edge_litert.interpreter", extra="human")
        with zipfile.ZipFile(task) as archive:
            content = _rearranged(archive.read(f"{name}.tflite"), inner)
        # An interpreter has one set of buffers, and two frames may be read at once.
        self._idle: LifoQueue[Any] = LifoQueue()
        for _ in range(2):
            interpreter = litert.Interpreter(model_content=content, num_threads=1)
            interpreter.allocate_tensors()
            self._idle.put(interpreter)
        self._input = interpreter.get_input_details()[0]["index"]
        self._outputs = [output["index"] for output in interpreter.get_output_details()]

    def __call__(self, values: np.ndarray, scale: float = 1.0) -> list[np.ndarray]:
        interpreter = self._idle.get()
        try:
            np.multiply(values, np.float32(scale), out=interpreter.tensor(self._input)()[0])
            interpreter.invoke()
            return [interpreter.get_tensor(index) for index in self._outputs]
        finally:
            self._idle.put(interpreter)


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
