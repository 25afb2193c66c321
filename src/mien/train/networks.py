"""The landmark network and the face detector: light heads on an ImageNet backbone."""

from typing import NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

STRIDE = 8


def normalised(image: Tensor) -> Tensor:
    """RGB values of 0-255 on the scale that backbones were trained on."""
    return (image - 114.0) / 57.6


class Backbone(nn.Module):
    """Features at strides 4, 8, 16 and 32 from RGB values of 0-255."""

    def __init__(self, name: str, *, pretrained: bool) -> None:
        super().__init__()
        self.body = timm.create_model(
            name, pretrained=pretrained, features_only=True, out_indices=(-4, -3, -2, -1)
        )
        self.channels: list[int] = self.body.feature_info.channels()
        self.early = self._layers_finer_than(STRIDE)
        for layer in self.early:
            layer.requires_grad_(False)

    def _layers_finer_than(self, stride: int) -> list[nn.Module]:
        # Edge filters need no retraining, and their gradients cost a third of a CPU step.
        side, called = 64, []
        hooks = [
            layer.register_forward_hook(lambda layer, _, out: called.append((layer, out.shape[-1])))
            for layer in self.body.modules()
            if list(layer.parameters(recurse=False))
        ]
        with torch.no_grad():
            self.body.eval()(torch.zeros(1, 3, side, side))
        for hook in hooks:
            hook.remove()
        first = next(i for i, (_, width) in enumerate(called) if width == side // stride)
        return [layer for layer, _ in called[:first]]

    def train(self, mode: bool = True) -> "Backbone":
        super().train(mode)
        for layer in self.early:
            layer.eval()
        return self

    def forward(self, image: Tensor) -> list[Tensor]:
        features: list[Tensor] = self.body(normalised(image))
        return features


def pointwise(inputs: int, outputs: int) -> nn.Sequential:
    """A normalised mix of channels."""
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs))


def _separable(inputs: int, outputs: int) -> nn.Sequential:
    depthwise = nn.Conv2d(inputs, inputs, 3, padding=1, groups=inputs, bias=False)
    return nn.Sequential(depthwise, pointwise(inputs, outputs), nn.ReLU())


class Pyramid(nn.Module):
    """Merge the backbone's three coarser scales, and any `detail`, into one map at stride 8."""

    def __init__(self, channels: list[int], width: int) -> None:
        super().__init__()
        _, fine, middle, coarse = channels
        self.coarse = nn.Sequential(pointwise(coarse, 2 * width), _separable(2 * width, 2 * width))
        self.middle_in = pointwise(middle, 2 * width)
        self.middle = nn.Sequential(_separable(2 * width, 2 * width), _separable(2 * width, width))
        self.fine_in = pointwise(fine, width)
        self.fine = nn.Sequential(_separable(width, width), _separable(width, width))

    def forward(self, features: list[Tensor], detail: Tensor | float = 0.0) -> Tensor:
        _, fine, middle, coarse = features
        merged = functional.interpolate(self.coarse(coarse), scale_factor=2.0)
        merged = self.middle(merged + self.middle_in(middle))
        merged = functional.interpolate(merged, scale_factor=2.0)
        output: Tensor = self.fine(merged + self.fine_in(fine) + detail)
        return output


class PointMixer(nn.Module):
    """Let every point see the others, so that a hidden point follows the face's shape."""

    def __init__(self, points: int, width: int) -> None:
        super().__init__()
        self.across = nn.Sequential(
            nn.Linear(points, 2 * points), nn.ReLU(), nn.Linear(2 * points, points)
        )
        self.across_norm = nn.LayerNorm(width)
        self.within = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.across(self.across_norm(tokens).transpose(1, 2)).transpose(1, 2)
        mixed: Tensor = tokens + self.within(tokens)
        return mixed


class LandmarkOutput(NamedTuple):
    """Coordinates run from 0 to 1 across the crop."""

    points: Tensor  # (batch, point, xy)
    log_error: Tensor  # (batch, point): log of the expected error, in the same units
    presence: Tensor  # (batch,): logit that the crop frames a face of the species
    rough_points: Tensor  # (batch, point, xy): the heatmaps' means, before refinement
    log_heatmaps: Tensor  # (batch, point, cell)


def cell_centres(cells: int, device: torch.device) -> Tensor:
    """The (cell, xy) centres of a square heatmap, row by row."""
    ticks = (torch.arange(cells, device=device) + 0.5) / cells
    return torch.stack([ticks.repeat(cells), ticks.repeat_interleave(cells)], dim=1)


def read_out(tokens: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Each point's shift and log error, from its token and its own (width, 3) weights."""
    values = (tokens.transpose(0, 1) @ weights).transpose(0, 1)
    return 0.02 * values[..., :2], 0.5 * values[..., 2] - 3.5


class LandmarkNetwork(nn.Module):
    """Heatmaps place each point; a mixer over the points refines them and predicts their errors."""

    def __init__(self, backbone: str, points: int, *, pretrained: bool, width: int = 80) -> None:
        super().__init__()
        self.backbone = Backbone(backbone, pretrained=pretrained)
        self.pyramid = Pyramid(self.backbone.channels, width)
        # Stride-4 features place eye corners and nostrils within a heatmap cell.
        self.detail = nn.Sequential(
            nn.Conv2d(self.backbone.channels[0], width, 2, 2, bias=False), nn.BatchNorm2d(width)
        )
        self.heatmaps = nn.Conv2d(width, points, 1)
        self.identity = nn.Parameter(0.2 * torch.randn(points, width))
        self.geometry = nn.Linear(3, width)
        self.context = nn.Linear(self.backbone.channels[-1], width)
        self.mixer = nn.Sequential(
            PointMixer(points, width), PointMixer(points, width), nn.LayerNorm(width)
        )
        self.readout = nn.Parameter(torch.zeros(points, width, 3))
        self.presence = nn.Linear(2 * width, 1)

    def forward(self, image: Tensor) -> LandmarkOutput:
        features = self.backbone(image)
        merged = self.pyramid(features, self.detail(features[0]))
        centres = cell_centres(int(merged.shape[-1]), image.device)
        logits = self.heatmaps(merged).flatten(2)
        weights = logits.softmax(-1)
        rough = weights @ centres
        variance = weights @ centres.square().sum(1, keepdim=True) - rough.square().sum(2, True)
        geometry = torch.cat([6 * (rough - 0.5), (variance + 1e-4).log() + 5], dim=2).detach()
        context = self.context(features[-1].mean((2, 3)))
        tokens = weights @ merged.flatten(2).transpose(1, 2)
        tokens = self.mixer(tokens + self.identity + self.geometry(geometry) + context[:, None])
        shift, log_error = read_out(tokens, self.readout)
        return LandmarkOutput(
            points=rough + shift,
            log_error=log_error,
            presence=self.presence(torch.cat([tokens.mean(1), context.relu()], dim=1))[:, 0],
            rough_points=rough,
            log_heatmaps=logits.log_softmax(-1),
        )


class DetectorNetwork(nn.Module):
    """For each cell: a face's logit, the offset to its centre and its log side, both in cells."""

    def __init__(self, backbone: str, *, pretrained: bool, width: int = 40) -> None:
        super().__init__()
        self.backbone = Backbone(backbone, pretrained=pretrained)
        self.pyramid = Pyramid(self.backbone.channels, width)
        self.head = nn.Conv2d(width, 4, 1)
        with torch.no_grad():
            self.head.weight.mul_(0.1)
            self.head.get_parameter("bias").copy_(torch.tensor([-4.0, 0.0, 0.0, 2.0]))

    def forward(self, image: Tensor) -> Tensor:
        cells: Tensor = self.head(self.pyramid(self.backbone(image)))
        return cells
