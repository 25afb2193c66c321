"""Batches and loss for the face detector."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mien.media.frames import GREY, Image
from mien.media.windows import Window, window_around
from mien.simulate.spoiling import Rng, degrade
from mien.train.material import Material, paste
from mien.train.networks import STRIDE

CANVAS_SIZE, BATCH = 192, 16
SMALLEST_FACE, LARGEST_FACE = 22, 220


class DetectorBatch(NamedTuple):
    """Maps of (batch, row, column)."""

    images: Tensor
    nearness: Tensor  # 1 at a face's centre, falling to 0 away from it
    boxes: Tensor  # (batch, 3, row, column): offset to the centre and log side, in cells
    box_weights: Tensor  # sum to 1 over each face


def detector_batch(material: Material, rng: Rng, progress: float) -> DetectorBatch:
    """Draw scenes with none, one or two faces of any size."""
    scenes = [_compose(material, rng) for _ in range(BATCH)]
    images = np.stack([degrade(image, rng) for image, _ in scenes])
    maps = zip(*(_target_maps(faces) for _, faces in scenes), strict=True)
    return DetectorBatch(
        torch.from_numpy(images).permute(0, 3, 1, 2).float(),
        *(torch.tensor(np.stack(layer), dtype=torch.float32) for layer in maps),
    )


def _compose(material: Material, rng: Rng) -> tuple[Image, list[Window]]:
    canvas = material.background(rng, CANVAS_SIZE, least=0.5)
    faces: list[Window] = []
    for _ in range(rng.choice(3, p=(0.2, 0.5, 0.3))):
        example = material.draw(rng)
        face = window_around(example.faces[0], material.scheme, roll=0.0)
        side = face.side * CANVAS_SIZE / np.exp(rng.uniform(*np.log([SMALLEST_FACE, LARGEST_FACE])))
        dx, dy = rng.uniform(-1, 1, 2) * max(0.1 * side, (side - 0.7 * face.side) / 2)
        roll = rng.normal(0, 0.9 if rng.random() < 0.2 else 0.15)
        view = Window(face.x + dx, face.y + dy, side, roll)
        height, width = example.image.shape[:2]
        if any(_covers(view, earlier, width, height) for earlier in faces):
            continue
        paste(canvas, example.image, view)
        faces += [
            window_around(view.to_unit(points) * CANVAS_SIZE, material.scheme, roll=0.0)
            for points in example.faces
        ]
    if rng.random() < 0.4 and material.negatives:
        # A pasted rectangle must not give the face away.
        decoy, x, y = (int(v) for v in rng.integers((30, 0, 0), (100, 92, 92)))
        middle = np.array([x, y]) + decoy / 2
        if all(np.abs(middle - face[:2]).max() > (decoy + face.side) / 2 for face in faces):
            canvas[y : y + decoy, x : x + decoy] = material.background(rng, decoy, least=0.6)
    if rng.random() < 0.2:
        np.rot90(canvas, int(rng.integers(4)))[: rng.integers(1, 24)] = GREY
    return canvas, faces


def _covers(view: Window, face: Window, width: int, height: int) -> bool:
    x, y = view.to_picture(np.array([face.x, face.y]) / CANVAS_SIZE)
    slack = 0.3 * face.side * view.side / CANVAS_SIZE
    return bool(-slack < x < width + slack and -slack < y < height + slack)


def _target_maps(faces: list[Window]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    cells = CANVAS_SIZE // STRIDE
    rows, columns = np.mgrid[:cells, :cells] + 0.5
    nearness, weights = np.zeros((2, cells, cells))
    boxes = np.zeros((3, cells, cells))
    for face in faces:
        dx, dy, side = face.x / STRIDE - columns, face.y / STRIDE - rows, face.side / STRIDE
        bump = np.exp(-0.5 * (dx**2 + dy**2) / max(0.6, 0.1 * side) ** 2)
        if bump.max() < 0.2:
            continue
        bump /= bump.max()
        own = (bump > nearness) & (bump > 0.1)
        boxes[:, own] = dx[own], dy[own], np.full(own.sum(), np.log(side))
        weights[own] = bump[own] / bump[own].sum()
        nearness = np.maximum(nearness, bump)
    return nearness, boxes, weights


def detector_loss(output: Tensor, batch: DetectorBatch) -> dict[str, Tensor]:
    """Quality focal loss on the nearness map, and L1 on boxes relative to the face's side."""
    logits, faces = output[:, 0], batch.box_weights.sum().clamp(min=1)
    entropy = functional.binary_cross_entropy_with_logits(logits, batch.nearness, reduction="none")
    focal = entropy * (logits.sigmoid() - batch.nearness).square()
    errors = (output[:, 1:] - batch.boxes).abs()
    relative = errors[:, :2].sum(1) / batch.boxes[:, 2].exp() + errors[:, 2]
    return {
        "nearness": 8 * focal.sum() / batch.nearness.sum().clamp(min=1),
        "boxes": 2 * (relative * batch.box_weights).sum() / faces,
    }
