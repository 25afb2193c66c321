"""Batches and loss for the landmark networks."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mien.core.scheme import Scheme
from mien.media.frames import GREY, Image
from mien.media.windows import Points, Window, upright_roll, window_around
from mien.simulate.spoiling import Rng, degrade, occlude
from mien.simulate.warping import close_eyes, draw_lids, warp_face
from mien.train.loop import Task
from mien.train.material import Example, Material, paste
from mien.train.networks import (
    VIEWS,
    LandmarkNetwork,
    LandmarkOutput,
    TransformerNetwork,
    cell_centres,
)

# Most of the learning happens just as well on smaller crops, which are half again as fast.
EARLY_SIZE, EARLY_SHARE = 128, 0.45
EYES_SHUT = "eyes_shut"  # the state that drawn lids teach
LEAST_IOD = 0.22  # of the window's side. A profile has no visible IOD, and would swamp the batch.
COVERED_SHARE = 0.22  # of the crops
HIDDEN_WEIGHT = 0.4  # of a point that the head itself hides, whose label is a guess


class Mix(NamedTuple):
    """A batch: faces, the first few again with another window and expression, then no faces."""

    faces: int = 26
    twins: int = 3
    negatives: int = 3

    @property
    def odds(self) -> float:
        """That a crop holds a face."""
        return (self.faces + self.twins) / self.negatives


class LandmarkBatch(NamedTuple):
    """Labels are NaN where unknown; the last crops, which hold no face, have none."""

    images: Tensor
    targets: Tensor  # (face, point, xy), from 0 to 1 across the crop
    to_iod: Tensor  # (face, 2, 2): turns an error in the crop into IODs along the photo's axes
    weights: Tensor  # (face, point)
    visibility: Tensor  # (face, point)
    traits: Tensor  # (face, trait)


def landmark_task(network: LandmarkNetwork, material: Material) -> Task:
    """How that kind of network learns from the material."""
    mix, early_size, rate_share = Mix(), EARLY_SIZE, Task.rate_share
    if isinstance(network, TransformerNetwork):
        mix, early_size, rate_share = Mix(13, 1, 2), network.size, network.rate_share

    def draw(rng: Rng, progress: float) -> LandmarkBatch:
        size = early_size if progress < EARLY_SHARE else network.size
        return landmark_batch(material, rng, size, mix)

    loss = partial(landmark_loss, scheme=material.scheme, twins=mix.twins)
    return Task(network, draw, loss, rate_share=rate_share)


def landmark_batch(material: Material, rng: Rng, size: int, mix: Mix) -> LandmarkBatch:
    """One augmented batch of `size`-pixel crops."""
    faces = [
        (e, int(rng.integers(len(e.faces)))) for e in (material.draw(rng) for _ in range(mix.faces))
    ]
    roles = ["first"] * mix.twins + ["single"] * (mix.faces - mix.twins) + ["twin"] * mix.twins
    crops, *labels = zip(
        *(
            _augmented(example, face, role, material, rng, size)
            for (example, face), role in zip(faces + faces[: mix.twins], roles, strict=True)
        ),
        strict=True,
    )
    empty = [_faceless(material, rng, size) for _ in range(mix.negatives)]
    for crop in empty:  # or a cover would be a sign of a face
        if rng.random() < COVERED_SHARE:
            occlude(crop, material.background(rng, size), rng)
    images = np.stack([degrade(crop, rng) for crop in (*crops, *empty)])
    return LandmarkBatch(
        torch.from_numpy(images).permute(0, 3, 1, 2).float(),
        *(torch.tensor(np.stack(rows), dtype=torch.float32) for rows in labels),
    )


def _augmented(
    example: Example, face: int, role: str, material: Material, rng: Rng, size: int
) -> tuple[np.ndarray, ...]:
    """A row of `LandmarkBatch`."""
    scheme, points = material.scheme, example.faces[face]
    window = _shaken_window(points, material, rng)
    crop, target = _framed(example.image, window, material, rng, size), window.to_unit(points)
    seen = 1 + 0 * points[:, 0] if example.visibility is None else example.visibility[face].copy()
    unknown = np.full(VIEWS + len(material.states), np.nan)
    traits = unknown if example.traits is None else example.traits[face].copy()
    weights = np.isfinite(points).all(1) * np.where(seen < 0.5, HIDDEN_WEIGHT, 1)
    if role != "first" and (weights == 1).all():
        bend, blink = rng.random(2) < ((0.8, 0.4) if role == "twin" else (0.05, 0.08))
        crop, target = _bent(crop, target, rng) if bend else (crop, target)
        if blink:
            closure = rng.uniform(0.35, 0.98)
            crop, target = _blinking(crop, target, scheme, closure, rng)
            if EYES_SHUT in material.states:
                traits[VIEWS + material.states.index(EYES_SHUT)] = 1 if closure > 0.85 else np.nan
    hidden = ((points < -0.5) | (points > example.image.shape[1::-1])).any(1)
    if role == "single" and rng.random() < COVERED_SHARE:
        columns, rows = (np.nan_to_num(target) * size).astype(int).clip(0, size - 1).T
        covered = occlude(crop, material.background(rng, size), rng)[rows, columns] > 127
        hidden |= covered & np.isfinite(target).all(1)
        if covered.mean() > 0.1:
            traits[VIEWS:] = np.nan
    seen[hidden] = 0
    to_iod = window.matrix(1)[:, :2].T / max(float(scheme.iod(points)), LEAST_IOD * window.side)
    return crop, target, to_iod, weights, seen, traits


def _shaken_window(points: Points, material: Material, rng: Rng) -> Window:
    """Mostly as a tracked face is framed, sometimes as loosely as a detector frames it.

    A tighter frame would give the ear tips away, and the network would trust it over the picture.
    """
    shake = 2.2 if rng.random() < 0.12 else 1.0
    roll = upright_roll(points, material.scheme) + shake * rng.normal(0, 0.12)
    if rng.random() < 0.03:  # the detector cannot tell the roll of a dog that lies on its side
        roll += rng.uniform(-1.3, 1.3)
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


def _blinking(
    crop: Image, target: Points, scheme: Scheme, closure: float, rng: Rng
) -> tuple[Image, Points]:
    """Photos seldom show closed eyes, so close them."""
    closed, pixels = close_eyes(target, scheme, closure), target * len(crop) - 0.5
    # Two ways of drawing, so that the network learns the eye and not one way's artefacts.
    if closure < 0.9 and rng.random() < 0.3:
        return warp_face(crop, pixels, closed * len(crop) - 0.5, step=2), closed
    return draw_lids(crop, pixels, scheme, closure), closed


def _faceless(material: Material, rng: Rng, size: int) -> Image:
    """Other things' faces and scenery, or the animal's own coat beside its face."""
    if material.decoys and rng.random() < 0.7:
        image, (x, y, side, _) = material.decoys[int(rng.integers(len(material.decoys)))]
        dx, dy = rng.normal(0, 0.08 * side, 2)
        window = Window(x + dx, y + dy, side * np.exp(rng.normal(0, 0.2)), rng.normal(0, 0.35))
        return _framed(image, window, material, rng, size)
    if rng.random() < (0.4 if material.negatives else 0.9):
        example = Material(material.scheme, material.pools[:1]).draw(rng)
        faces = [window_around(points, material.scheme) for points in example.faces]
        for _ in range(8):
            x, y = rng.uniform(0.1, 0.9, 2) * example.image.shape[1::-1]
            if all(np.hypot(x - face.x, y - face.y) > 0.7 * face.side for face in faces):
                side = faces[0].side * rng.uniform(0.4, 1.0)
                window = Window(x, y, side, rng.normal(0, 0.5))
                return _framed(example.image, window, material, rng, size)
    return material.background(rng, size, least=0.3)


def landmark_loss(
    output: LandmarkOutput, batch: LandmarkBatch, scheme: Scheme, twins: int
) -> dict[str, Tensor]:
    """The loss's terms, already weighted. `points` is the mean error in IODs, times ten."""
    count, targets = len(batch.targets), batch.targets.nan_to_num(0.5)
    points, log_error, _, visibility, traits, rough, log_heatmaps = (o[:count] for o in output)

    def mean(values: Tensor, weights: Tensor = batch.weights) -> Tensor:
        return (values * weights).sum() / weights.sum().clamp(min=1)

    def length(vectors: Tensor) -> Tensor:
        return (vectors.square().sum(-1) + 1e-7).sqrt()

    def surprise(logits: Tensor, truth: Tensor) -> Tensor:
        each = functional.binary_cross_entropy_with_logits(
            logits, truth.nan_to_num(), reduction="none"
        )
        return mean(each, truth.isfinite())

    errors = (points - targets) @ batch.to_iod
    cells = math.isqrt(log_heatmaps.shape[-1])
    distances = torch.cdist(targets.clamp(0, 1), cell_centres(cells, targets.device)[None])
    bumps = (-0.5 * (distances * cells / 0.8).square()).softmax(-1)
    missed_by = length(points - targets).detach()
    is_face = (torch.arange(len(output.presence), device=targets.device) < count).float()
    # The lids' gap is a twentieth of the face, and would be lost in the mean over all points.
    upper, lower = ([pair[side] for pair in scheme.lids] for side in (0, 1))
    gap_errors = length(errors[:, upper] - errors[:, lower])
    views = batch.traits[:, :VIEWS]
    return {
        "lids": 6 * mean(gap_errors, batch.weights[:, upper] * batch.weights[:, lower]),
        "points": 10 * mean(length(errors)),
        "rough": 3 * mean(length((rough - targets) @ batch.to_iod)),
        "heatmaps": 0.25 * mean(-(bumps * log_heatmaps).sum(-1)),
        "equivariance": 3 * mean(length(errors[:twins] - errors[-twins:]), batch.weights[:twins]),
        "error": 0.2 * mean(missed_by * (-log_error).exp() + log_error),
        "presence": 1.5 * surprise(output.presence, is_face),
        "visibility": 0.8 * surprise(visibility, batch.visibility),
        "view": -0.6
        * mean(views.nan_to_num() * traits[:, :VIEWS].log_softmax(1), views.isfinite()),
        "states": 0.6 * surprise(traits[:, VIEWS:], batch.traits[:, VIEWS:]),
    }
