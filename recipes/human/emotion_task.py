"""Teach a small network FER+'s votes."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.media.frames import Image, cut
from mien.media.windows import Window
from mien.models.human.emotions import CROP, EMOTIONS
from mien.simulate.spoiling import Rng
from mien.train.loop import Task
from recipes.human.ferplus import FerPlus

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
ENLARGED = 96  # pixels; the backbone halves its input five times
BATCH = 64
FEWEST_VOTES = 6  # of ten, for the seven emotions together


class VoteBatch(NamedTuple):
    crops: Tensor  # (batch, row, column, 1)
    shares: Tensor  # (batch, emotion)


class EmotionNetwork(nn.Module):
    """Logits from (batch, row, column, 1) grey crops of any brightness and contrast."""

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.backbone = timm.create_model(
            BACKBONE, pretrained=pretrained, in_chans=1, features_only=True, out_indices=(-1,)
        )
        self.head = nn.Linear(self.backbone.feature_info.channels()[0], len(EMOTIONS))
        # The first filters need no retraining, and their gradients are the dearest.
        for early in (self.backbone.conv_stem, self.backbone.bn1, self.backbone.blocks[0]):
            early.requires_grad_(False)

    def forward(self, crops: Tensor) -> Tensor:
        centred = crops.permute(0, 3, 1, 2).float()
        centred = centred - centred.mean((2, 3), keepdim=True)
        image = centred / (centred.square().mean((2, 3), keepdim=True) + 16).sqrt()
        image = functional.interpolate(image, size=ENLARGED, mode="bilinear")
        (features,) = self.backbone(image.contiguous(memory_format=torch.channels_last))
        logits: Tensor = self.head(features.mean((2, 3)))
        return logits


class EmotionProbabilities(nn.Module):
    """The network as it is exported; `offsets` on the logits undo the oversampling in training."""

    def __init__(self, network: EmotionNetwork, offsets: np.ndarray) -> None:
        super().__init__()
        self.network, self.offsets = network, torch.tensor(offsets, dtype=torch.float32)

    def forward(self, crops: Tensor) -> Tensor:
        probabilities: Tensor = (self.network(crops) + self.offsets).softmax(1)
        return probabilities


def emotion_task(network: EmotionNetwork, data: FerPlus, windows: Sequence[Window]) -> Task:
    """Cross-entropy against the raters' shares, with rare emotions drawn more often."""
    votes = data.votes[:, : len(EMOTIONS)]
    sharpened = votes**1.5
    shares = sharpened / np.maximum(sharpened.sum(1, keepdims=True), 1)
    chance = (shares @ shares.mean(0) ** -0.4) * (votes.sum(1) >= FEWEST_VOTES)
    chance = chance.astype(float) / chance.sum(dtype=float)

    def draw_batch(rng: Rng, progress: float) -> VoteBatch:
        rows = rng.choice(len(chance), BATCH, p=chance)
        strength = 1.0 if progress < 0.85 else 0.5
        crops = np.stack([_varied(data.images[i], windows[i], rng, strength) for i in rows])
        return VoteBatch(torch.from_numpy(crops[..., None]), torch.from_numpy(shares[rows]))

    def loss(logits: Tensor, batch: VoteBatch) -> dict[str, Tensor]:
        return {"votes": functional.cross_entropy(logits, batch.shares)}

    return Task(network, draw_batch, loss, learning_rate=2.5e-3)


def _varied(image: Image, window: Window, rng: Rng, strength: float) -> Image:
    dx, dy, zoom, turn, gamma = rng.normal(0, strength, 5) * (0.025, 0.025, 0.06, 0.08, 0.2)
    x, y, side, roll = window
    moved = Window(x + dx * side, y + dy * side, side * np.exp(zoom), roll + turn)
    curve = 255 * np.linspace(0, 1, 256) ** np.exp(gamma)
    crop = cut(cv2.LUT(image, curve.astype(np.uint8)), moved.matrix(CROP), (CROP, CROP))
    if rng.random() < 0.2 * strength:
        (top, left), (height, width) = rng.integers(0, CROP - 8, 2), rng.integers(8, 22, 2)
        crop[top : top + height, left : left + width] = rng.integers(256)
    return crop[:, ::-1] if rng.random() < 0.5 else crop
