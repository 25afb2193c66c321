"""Batches and loss for the landmark network."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mien.core.scheme import Scheme
from mien.media.frames import GREY, Image
from mien.media.windows import Points, Window, window_around
from mien.simulate.spoiling import Rng, degrade
from mien.simulate.warping import close_eyes, draw_lids, warp_face
from mien.train.examples import Example, Material, paste
from mien.train.networks import LandmarkOutput, cell_centres

CROP_SIZE = 160
# Most of the learning happens just as well on smaller crops, which are half again as fast.
EARLY_CROP_SIZE, EARLY_SHARE = 128, 0.6
# A batch: faces, the first few again with another window and expression, then crops with no face.
FACES, TWINS, NEGATIVES = 24, 4, 4
MODEL_SHARE = 0.75  # of the faces, if a teacher has labelled that many


class LandmarkBatch(NamedTuple):
    """Targets run from 0 to 1 across the crop and are NaN where unlabelled."""

    images: Tensor
    targets: Tensor
    to_iod: Tensor  # (face, 2, 2): turns an error in the crop into IODs along the photo's axes


def landmark_batch(material: Material, rng: Rng, progress: float) -> LandmarkBatch:
    """Draw one augmented batch; `progress` runs from 0 to 1 over the schedule."""
    size = EARLY_CROP_SIZE if progress < EARLY_SHARE else CROP_SIZE
    examples = [material.draw(rng, MODEL_SHARE) for _ in range(FACES)]
    return augmented_batch(examples, material, rng, size)


def augmented_batch(
    examples: list[Example], material: Material, rng: Rng, size: int
) -> LandmarkBatch:
    """A batch of `size`-pixel crops, with a face from each of `FACES` examples."""
    faces = [(e.image, e.faces[rng.integers(len(e.faces))]) for e in examples]
    images, targets, to_iod = [], [], []
    for index, (image, points) in enumerate(faces + faces[:TWINS]):
        window = _shaken_window(points, material, rng)
        crop = _framed(image, window, material, rng, size)
        target = window.to_unit(points)
        if index >= TWINS and np.isfinite(target).all():
            bend, blink = rng.random(2) < ((0.8, 0.5) if index >= FACES else (0.05, 0.2))
            crop, target = _bent(crop, target, rng) if bend else (crop, target)
            crop, target = (
                _blinking(crop, target, material.scheme, rng) if blink else (crop, target)
            )
        if TWINS <= index < FACES:
            _hide_part(crop, material, rng)
        images.append(degrade(crop, rng))
        targets.append(target)
        # A face in profile has almost no visible IOD, and would swamp the batch.
        iod = max(float(material.scheme.iod(points)), 0.17 * window.side)
        to_iod.append(window.matrix(1)[:, :2].T / iod)
    images += [degrade(_faceless(material, rng, size), rng) for _ in range(NEGATIVES)]
    return LandmarkBatch(
        torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).float(),
        torch.tensor(np.stack(targets), dtype=torch.float32),
        torch.tensor(np.stack(to_iod), dtype=torch.float32),
    )


def _shaken_window(points: Points, material: Material, rng: Rng) -> Window:
    """Mostly as a tracked face is framed, sometimes as loosely as a detector frames it.

    A tighter frame would give the ear tips away, and the network would trust it over the picture.
    """
    shake = 2.2 if rng.random() < 0.12 else 1.0
    roll = window_around(points, material.scheme).roll + shake * rng.normal(0, 0.12)
    x, y, side, _ = window_around(points, material.scheme, roll=roll)
    dx, dy = shake * rng.normal(0, 0.036 * side, 2)
    return Window(x + dx, y + dy, side * np.exp(shake * rng.normal(0.01, 0.085)), roll)


def _framed(image: Image, window: Window, material: Material, rng: Rng, size: int) -> Image:
    scenery = rng.random() < 0.4
    crop = material.background(rng, size) if scenery else np.full((size, size, 3), GREY, np.uint8)
    paste(crop, image, window)
    return crop


def _bent(crop: Image, target: Points, rng: Rng) -> tuple[Image, Points]:
    """Bend the face smoothly, most at its rim, where the ears are."""
    waves = np.sin(target @ rng.normal(0, 5, (2, 4)) + rng.uniform(0, 2 * np.pi, 4))
    rim = np.linalg.norm(target - np.median(target, axis=0), axis=1, keepdims=True)
    moved = target + waves @ rng.normal(0, 0.04, (4, 2)) * (0.15 + rim)
    return warp_face(crop, target * len(crop) - 0.5, moved * len(crop) - 0.5, step=4), moved


def _blinking(crop: Image, target: Points, scheme: Scheme, rng: Rng) -> tuple[Image, Points]:
    """Photos seldom show closed eyes, so close them."""
    closure, pixels = rng.uniform(0.35, 0.98), target * len(crop) - 0.5
    closed = close_eyes(target, scheme, closure)
    # Two ways of drawing, so that the network learns the eye and not one way's artefacts.
    if closure < 0.9 and rng.random() < 0.3:
        return warp_face(crop, pixels, closed * len(crop) - 0.5, step=2), closed
    return draw_lids(crop, pixels, scheme, closure), closed


def _hide_part(crop: Image, material: Material, rng: Rng) -> None:
    """By chance, cover a part of the face or cut it off at the frame's edge."""
    size = len(crop)
    chance = rng.random()
    if chance < 0.13:
        width, height = rng.integers(size // 8, size // 2, 2)
        x, y = rng.integers(0, (size - width, size - height))
        crop[y : y + height, x : x + width] = material.background(rng, size)[:height, :width]
    elif chance < 0.17:
        np.rot90(crop, int(rng.integers(4)))[: rng.integers(size // 8, size // 3)] = GREY


def _faceless(material: Material, rng: Rng, size: int) -> Image:
    """Other things' faces and scenery, or the animal's own coat beside its face."""
    if material.decoys and rng.random() < 0.7:
        image, (x, y, side, _) = material.decoys[rng.integers(len(material.decoys))]
        dx, dy = rng.normal(0, 0.08 * side, 2)
        window = Window(x + dx, y + dy, side * np.exp(rng.normal(0, 0.2)), rng.normal(0, 0.35))
        return _framed(image, window, material, rng, size)
    if rng.random() < (0.4 if material.negatives else 0.9):
        example = material.draw(rng, model_share=0.0)
        faces = [window_around(points, material.scheme) for points in example.faces]
        for _ in range(8):
            x, y = rng.uniform(0.1, 0.9, 2) * example.image.shape[1::-1]
            if all(np.hypot(x - face.x, y - face.y) > 0.7 * face.side for face in faces):
                side = faces[0].side * rng.uniform(0.4, 1.0)
                window = Window(x, y, side, rng.normal(0, 0.5))
                return _framed(example.image, window, material, rng, size)
    return material.background(rng, size, least=0.3)


def landmark_loss(
    output: LandmarkOutput, batch: LandmarkBatch, scheme: Scheme
) -> dict[str, Tensor]:
    """The loss's terms, already weighted. `points` is the mean error in IODs, times ten."""
    count = len(batch.targets)
    labelled = batch.targets.isfinite().all(-1).float()
    targets = batch.targets.nan_to_num(0.5)

    def mean(values: Tensor, weights: Tensor = labelled) -> Tensor:
        return (values * weights).sum() / weights.sum().clamp(min=1)

    def length(vectors: Tensor) -> Tensor:
        return (vectors.square().sum(-1) + 1e-7).sqrt()

    errors = (output.points[:count] - targets) @ batch.to_iod
    rough_errors = (output.rough_points[:count] - targets) @ batch.to_iod
    cells = math.isqrt(output.log_heatmaps.shape[-1])
    distances = torch.cdist(targets.clamp(0, 1), cell_centres(cells, targets.device)[None])
    bumps = (-0.5 * (distances * cells / 0.8).square()).softmax(-1)
    log_error = output.log_error[:count]
    missed_by = length(output.points[:count] - targets).detach()
    is_face = (torch.arange(len(output.presence), device=targets.device) < count).float()
    # The lids' gap is a twentieth of the face, and would be lost in the mean over all points.
    upper, lower = ([pair[side] for pair in scheme.lids] for side in (0, 1))
    gap_errors = length(errors[:, upper] - errors[:, lower])
    return {
        "lids": 6 * mean(gap_errors, labelled[:, upper] * labelled[:, lower]),
        "points": 10 * mean(length(errors)),
        "rough": 3 * mean(length(rough_errors)),
        "heatmaps": 0.25 * mean(-(bumps * output.log_heatmaps[:count]).sum(-1)),
        "equivariance": 3 * mean(length(errors[:TWINS] - errors[-TWINS:]), labelled[:TWINS]),
        "error": 0.2 * mean(missed_by * (-log_error).exp() + log_error),
        "presence": 2 * functional.binary_cross_entropy_with_logits(output.presence, is_face),
    }
