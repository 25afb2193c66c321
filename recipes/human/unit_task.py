"""The action units' network, and how it learns from labels, FER+'s votes and a teacher."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.models.human.unit_cues import SITES, UPPER_SITES
from mien.models.human.units import PARTS, UNITS
from mien.simulate.spoiling import Rng
from mien.train.loop import Task
from recipes.human.ferplus import VOTES

CHANNELS = 64 + 128
TEXTURE_CUES = len(SITES) * CHANNELS
NAMES = list(UNITS)
# Each of these counts only as far as another unit is present (True) or absent.
GATES = {
    "AU05": ("AU43", False),
    "AU24": ("AU25", False),
    "AU26": ("AU25", True),
    "AU28": ("AU25", False),
}
PART_OF = np.array([PARTS.index(part) for _, part in UNITS.values()])
OUTPUTS = (len(UNITS), len(PARTS), len(VOTES))
REDUCED = 32  # channels at each site


class Faces(NamedTuple):
    """Views of faces, and what is known of them. NaN is not known."""

    cues: np.ndarray  # (face, view, cue)
    units: np.ndarray  # (face, view, unit): 0, 1, or between
    covered: np.ndarray  # (face, view, part)
    votes: np.ndarray  # (face, view, one of VOTES), as shares


class Half(nn.Module):
    """Reads the upper or the lower face."""

    def __init__(self, sites: int, others: int, width: int) -> None:
        super().__init__()
        self.reduce = nn.Linear(CHANNELS, REDUCED, bias=False)
        self.skin = nn.Linear(sites * REDUCED, width)
        self.shape = nn.Linear(others, width, bias=False)

    def forward(self, textures: Tensor, others: Tensor) -> Tensor:
        reduced = functional.dropout(self.reduce(textures).flatten(1), 0.2, self.training)
        hidden = functional.gelu(self.skin(reduced) + self.shape(others))
        return functional.dropout(hidden, 0.3, self.training)


class UnitNetwork(nn.Module):
    """Logits of units, covers and votes, from (face, cue) cues."""

    def __init__(self, sample: np.ndarray, width: int = 128) -> None:
        super().__init__()
        spread = sample.std(0, dtype=np.float32)
        self.register_buffer("mean", torch.tensor(sample.mean(0, dtype=np.float32)))
        spread[:TEXTURE_CUES] += 0.1 * spread[:TEXTURE_CUES].mean()
        self.register_buffer("gain", torch.tensor(1 / (spread + 1e-3)))
        others = sample.shape[1] - TEXTURE_CUES
        self.upper = Half(len(UPPER_SITES), others, width)
        self.lower = Half(len(SITES) - len(UPPER_SITES), others, width)
        self.head = nn.Linear(2 * width, sum(OUTPUTS))

    def forward(self, cues: Tensor) -> Tensor:
        cues = (cues - self.mean) * self.gain
        textures = cues[:, :TEXTURE_CUES].reshape(-1, len(SITES), CHANNELS)
        others, split = cues[:, TEXTURE_CUES:], len(UPPER_SITES)
        halves = self.upper(textures[:, :split], others), self.lower(textures[:, split:], others)
        return self.head(torch.cat(halves, 1))


def gated(logits: Tensor) -> Tensor:
    """The (face, unit) chances, which cannot contradict each other."""
    alone = logits.sigmoid()
    chances = dict(zip(NAMES, alone.unbind(1), strict=True))
    for unit, (other, present) in GATES.items():
        chances[unit] = chances[unit] * (chances[other] if present else 1 - chances[other])
    return torch.stack(list(chances.values()), 1)


def known_loss(chances: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy, summed over columns, where the truth is known."""
    each = functional.binary_cross_entropy(chances, truth.nan_to_num(), reduction="none")
    return (each * truth.isfinite()).sum(1).mean()


def unit_task(network: UnitNetwork, sets: list[tuple[Faces, int]]) -> Task:
    """Each batch has two views of so many faces of each set."""

    def draw_batch(rng: Rng, progress: float) -> Faces:
        drawn = []
        for faces, count in sets:
            total, views = faces.cues.shape[:2]
            rows, first = rng.integers(total, size=count), rng.integers(views, size=count)
            pair = np.c_[first, (first + rng.integers(1, views, count)) % views]
            drawn.append([part[rows[:, None], pair] for part in faces])
        batch = Faces(*map(np.concatenate, zip(*drawn, strict=True)))
        return Faces(*(torch.from_numpy(part).flatten(0, 1).float() for part in batch))

    def loss(logits: Tensor, batch: Faces) -> dict[str, Tensor]:
        units, covers, votes = logits.split(OUTPUTS, 1)
        in_view = 1 - batch.covered.nan_to_num()[:, PART_OF]
        apart = (units[::2] - units[1::2]) * in_view[::2] * in_view[1::2]
        return {
            "units": known_loss(gated(units), batch.units),
            "covers": known_loss(covers.sigmoid(), batch.covered),
            "votes": functional.cross_entropy(votes, batch.votes.nan_to_num()),
            # What differs between two views of a face would be jitter in a video.
            "steady": 0.02 * apart.square().sum(1).mean(),
        }

    return Task(network, draw_batch, loss, learning_rate=2e-3, weight_decay=0.3)
