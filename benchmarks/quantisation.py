"""What rounding the landmark network costs, on held-out training faces framed by their labels.

Usage: python benchmarks/quantisation.py OUT/checkpoints/landmarks.safetensors (see train_dog.py)
Jitter is how far the points move when the window shifts by half a pixel.
"""

import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import torch
from common import DOGFLW
from onnxruntime.quantization import quantize_static

import mien
from mien.evaluate.accuracy import point_errors
from mien.media.frames import cut
from mien.media.windows import window_around
from mien.models.networks import open_session
from mien.train.export import export_onnx
from mien.train.landmark_task import CROP_SIZE
from mien.train.loop import averaged_weights
from mien.train.networks import LandmarkNetwork, LandmarkOutput

scheme = mien.load_scheme("dog")
labelled = [e for e in mien.train.read_labels(DOGFLW / "crops_train.json", scheme) if e.held_out]
views = []
for entry in labelled:
    image, window = entry.read(), window_around(entry.faces[0], scheme)
    for seen in (window, window._replace(x=window.x + window.side / CROP_SIZE / 2)):
        crop = cut(image, seen.matrix(CROP_SIZE), (CROP_SIZE, CROP_SIZE))
        views.append((seen, {"image": crop.transpose(2, 0, 1)[None].astype(np.float32)}))
network = LandmarkNetwork(mien.train.Recipe.backbone, len(scheme.points), pretrained=False)
network.load_state_dict(averaged_weights(Path(sys.argv[1])))
truth = np.array([entry.faces[0] for entry in labelled])

with tempfile.TemporaryDirectory() as folder:
    floats, weights, full = (Path(folder, f"{name}.onnx") for name in ("float", "weights", "full"))
    example, outputs = torch.tensor(views[0][1]["image"]), list(LandmarkOutput._fields)
    export_onnx(network, example, floats, outputs, quantise=False)
    export_onnx(network, example, weights, outputs)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.optimized_model_filepath = 1, str(full)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    onnxruntime.InferenceSession(floats, options)
    samples = (feed for _, feed in views[::12])
    reader = SimpleNamespace(get_next=lambda: next(samples, None))
    quantize_static(full, full, reader, per_channel=True, op_types_to_quantize=["Conv"])
    for path in (floats, weights, full):
        session = open_session(path)
        points = np.array([seen.to_picture(session.run(["points"], x)[0][0]) for seen, x in views])
        error = np.nanmean(
            [point_errors(p, t, scheme) for p, t in zip(points[::2], truth, strict=True)]
        )
        jitter = np.mean(
            [point_errors(a, b, scheme) for a, b in zip(points[::2], points[1::2], strict=True)]
        )
        print(
            f"{path.stem}: {path.stat().st_size / 1e6:.1f} MB, NME {error:.2f}, jitter {jitter:.2f}"
        )
