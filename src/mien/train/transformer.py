"""A landmark network on a frozen vision transformer: slow to run, but quick to teach."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.train.networks import (
    LandmarkOutput,
    PointMixer,
    cell_centres,
    normalised,
    pointwise,
    read_out,
)

CELLS = 14  # patches along a side
TAPS = (0.5, 0.75, 1.0)  # shares of the depth at which features are read


def is_transformer(backbone: str) -> bool:
    """Whether timm's model of this name is a plain vision transformer."""
    return backbone.split(".")[0] in timm.list_models(module="vision_transformer")


class Trunk(nn.Module):
    """Patch features from several depths, as (batch, channel, row, column)."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.body = timm.create_model(name, pretrained=True).requires_grad_(False)
        self.size: int = CELLS * self.body.patch_embed.patch_size[0]
        self.body.set_input_size(self.size)
        self.taps = [round(depth * len(self.body.blocks)) - 1 for depth in TAPS]
        self.channels: int = len(self.taps) * self.body.embed_dim

    def forward(self, image: Tensor) -> Tensor:
        maps = self.body.forward_intermediates(
            normalised(image), indices=self.taps, norm=True, intermediates_only=True
        )
        return torch.cat(maps, dim=1)


def _local_block(width: int) -> nn.Sequential:
    wide = 2 * width
    depthwise = nn.Conv2d(wide, wide, 3, padding=1, groups=wide, bias=False)
    widen, narrow = pointwise(width, wide), pointwise(wide, width)
    return nn.Sequential(widen, nn.ReLU(), depthwise, nn.BatchNorm2d(wide), nn.ReLU(), narrow)


class Refinement(nn.Module):
    """Look again where each point now lies, and let the points confer."""

    def __init__(self, points: int, width: int) -> None:
        super().__init__()
        self.seen, self.geometry = nn.Linear(width, width), nn.Linear(2, width)
        self.mixer, self.norm = PointMixer(points, width), nn.LayerNorm(width)
        self.readout = nn.Parameter(torch.zeros(points, width, 3))

    def forward(
        self, tokens: Tensor, points: Tensor, features: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The new tokens, points and log errors."""
        centred = 2 * points.detach() - 1
        seen = functional.grid_sample(features, centred[:, None], align_corners=False)[:, :, 0]
        tokens = self.mixer(tokens + self.seen(seen.transpose(1, 2)) + self.geometry(3 * centred))
        shift, log_error = read_out(self.norm(tokens), self.readout)
        return tokens, points + shift, log_error


class Head(nn.Module):
    """All that is trained: from the trunk's features to heatmaps, then two refinements."""

    def __init__(self, channels: int, points: int, width: int = 128) -> None:
        super().__init__()
        self.narrow = nn.Sequential(nn.Dropout2d(0.1), pointwise(channels, width))
        self.position = nn.Parameter(torch.zeros(1, width, CELLS, CELLS))
        self.before, self.after = _local_block(width), _local_block(width)
        self.attention = nn.TransformerEncoderLayer(
            width, 2, 2 * width, dropout=0.0, batch_first=True, norm_first=True
        )
        self.heatmaps = nn.Conv2d(width, points, 1)
        self.identity = nn.Parameter(0.2 * torch.randn(points, width))
        self.refinements = nn.ModuleList(Refinement(points, width) for _ in range(2))
        self.presence = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 1))

    def forward(self, features: Tensor) -> LandmarkOutput:
        merged = self.narrow(features) + self.position
        cells = self.attention((merged + self.before(merged)).flatten(2).transpose(1, 2))
        merged = cells.transpose(1, 2).reshape(merged.shape)
        merged = merged + self.after(merged)
        logits = self.heatmaps(merged).flatten(2)
        weights = logits.softmax(-1)
        points = rough = weights @ cell_centres(CELLS, features.device)
        tokens = weights @ merged.flatten(2).transpose(1, 2) + self.identity
        for refine in self.refinements:
            tokens, points, log_error = refine(tokens, points, merged)
        presence = self.presence(tokens.mean(1))[:, 0]
        return LandmarkOutput(points, log_error, presence, rough, logits.log_softmax(-1))


class TransformerNetwork(nn.Module):
    """The trunk and its head, for crops of `trunk.size` pixels."""

    def __init__(self, backbone: str, points: int) -> None:
        super().__init__()
        self.trunk = Trunk(backbone)
        self.head = Head(self.trunk.channels, points)

    def forward(self, image: Tensor) -> LandmarkOutput:
        output: LandmarkOutput = self.head(self.trunk(image))
        return output
