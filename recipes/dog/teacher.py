"""The transformer: it labels pictures for the small network, and refines `--model accurate`."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
import onnx
import torch
from onnxruntime.quantization import quant_pre_process, quantize_dynamic
from safetensors.torch import load_file

from mien.media.frames import cut
from mien.media.windows import window_around
from mien.models.networks import open_session
from mien.train.export import export_onnx
from mien.train.networks import PATCHES, TransformerNetwork
from recipes.data import DATA
from recipes.dog.sources import DOG, STATES

BACKBONE = "vit_small_patch14_dinov2.lvd142m"
KEPT = DATA.parent / "teacher/changes.safetensors"
MARGIN = 1.25  # the crop that it was trained on, over the extent of the points
SETTLED = 0.022  # of the crop's side, between a reading and that of the mirror image
# Where features are pooled, for the probes of probes.py.
PARTS = [
    [DOG.points.index(name) for name in names.split()]
    for names in (
        "right_eye_inner right_eye_outer right_upper_lid right_lower_lid",
        "left_eye_inner left_eye_outer left_upper_lid left_lower_lid",
        "upper_lip lower_lip tongue_tip chin",
        "tongue_tip nose_bottom",
    )
] + [DOG.regions["right_ear"], DOG.regions["left_ear"]]
INNER = [point for point, name in enumerate(DOG.points) if "ear" not in name]


def untrained():
    return TransformerNetwork(BACKBONE, len(DOG.points), len(STATES), pretrained=True)


def kept():
    """The shipped transformer, from its rounded differences to DINOv2's public weights."""
    network, changes = untrained(), load_file(KEPT)
    weights = network.state_dict()
    for name, value in changes.items():
        own = {"b": "transformer", "h": "cells"}[name[0]] + name[1:]
        if f"{name}:scale" in changes:
            weights[own] += value * changes[f"{name}:scale"]
        elif own in weights:
            weights[own].copy_(value)
    return network.eval()


class _Refiner(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, image):
        return self.network(image.permute(0, 3, 1, 2).float()).rough_points


def export_refiner(network, path):
    example = torch.zeros(1, network.size, network.size, 3, dtype=torch.uint8)
    export_onnx(_Refiner(network), example, path, ["points"])


class _WithTokens(_Refiner):
    def forward(self, image):
        tokens = []
        self.network.transformer.norm.register_forward_hook(lambda *args: tokens.append(args[2]))
        out = self.network(image.permute(0, 3, 1, 2).float())
        seen, head = out.visibility.sigmoid(), out.presence.sigmoid()
        return out.points, seen, head, out.log_error.exp(), tokens[0]


class Reader:
    """A transformer in 8-bit arithmetic, which is as accurate and twice as fast."""

    def __init__(self, network):
        self.size = network.size
        with tempfile.TemporaryDirectory() as folder:
            path, outputs = Path(folder, "teacher.onnx"), ["p", "seen", "head", "error", "tokens"]
            example = torch.zeros(1, self.size, self.size, 3, dtype=torch.uint8)
            export_onnx(_WithTokens(network), example, path, outputs, quantise=False)
            quant_pre_process(path, path, skip_symbolic_shape=True)
            heads = [node.name for node in onnx.load(path).graph.node if "blocks" not in node.name]
            quantize_dynamic(path, path, ["MatMul"], per_channel=True, nodes_to_exclude=heads)
            self.session = open_session(path)

    def read(self, image, window, mirrored=False):
        """One pass. `error` is the one that it expects, as a share of the crop's side."""
        crop = cut(image, window.matrix(self.size), (self.size, self.size))
        outputs = self.session.run(None, {"image": (cv2.flip(crop, 1) if mirrored else crop)[None]})
        points, seen, head, error, tokens = (output[0] for output in outputs)
        grid = tokens[1:].reshape(PATCHES, PATCHES, -1)
        if mirrored:
            points, seen, grid = (
                points[DOG.mirror] * (-1, 1) + (1, 0),
                seen[DOG.mirror],
                grid[:, ::-1],
            )
        columns, rows = (points * PATCHES).astype(int).clip(0, PATCHES - 1).T
        pooled = [grid[rows[part], columns[part]].mean(0) for part in PARTS]
        return {
            "points": window.to_picture(points),
            "visibility": seen,
            "head": head,
            "error": error[INNER].mean(),
            "disagreement": np.inf,
            "features": np.stack([tokens[0], tokens[1:].mean(0), *pooled]).astype(np.float16),
        }

    def settle(self, image, window, passes=3, least_head=0.4):
        """Reframe and mirror until two readings agree, and average those."""
        last = result = self.read(image, window)
        for turn in range(1, passes):
            if last["head"] < least_head or result["disagreement"] < SETTLED:
                break
            window = window_around(last["points"], DOG)
            now = self.read(image, window, mirrored=turn % 2)
            apart = np.linalg.norm(now["points"] - last["points"], axis=1)[INNER].mean()
            result = now | {name: (now[name] + last[name]) / 2 for name in ("points", "visibility")}
            result["disagreement"], last = apart / window.side, now
        return result
