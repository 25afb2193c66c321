"""The face detector and the landmark networks: light heads on a pretrained backbone."""

from types import MethodType
from typing import NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

STRIDE = 8
VIEWS = 4  # frontal, half profile, profile, turned away
PATCHES, FINER = 13, 3  # a transformer's patches along a side, and heatmap cells along a patch
FROZEN_BLOCKS = 3


def normalised(image: Tensor) -> Tensor:
    """RGB values of 0-255 on the scale that backbones were trained on."""
    return (image - 114.0) / 57.6


def quick_arithmetic(network: nn.Module, image: Tensor) -> torch.autocast:
    """bfloat16 while training, where the hardware has it; emulated, it is slower than float32."""
    native = torch.cuda.is_bf16_supported if image.is_cuda else torch.cpu._is_avx512_bf16_supported
    return torch.autocast(image.device.type, torch.bfloat16, enabled=network.training and native())


def _in_full_precision(layer: nn.Conv2d, features: Tensor) -> Tensor:
    with torch.autocast(features.device.type, enabled=False):
        return type(layer).forward(layer, features.float()).to(features.dtype)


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
        # Two gradients of depthwise filters have no fast CPU kernel, and would triple a step.
        for layer in self.body.modules():
            if isinstance(layer, nn.Conv2d) and layer.groups > 1:
                if layer.kernel_size[0] > 3:
                    layer.requires_grad_(False)
                if layer.stride[0] > 1:
                    layer.forward = MethodType(_in_full_precision, layer)  # type: ignore[method-assign]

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


def _pointwise(inputs: int, outputs: int) -> nn.Sequential:
    """A normalised mix of channels."""
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs))


def _separable(inputs: int, outputs: int) -> nn.Sequential:
    depthwise = nn.Conv2d(inputs, inputs, 3, padding=1, groups=inputs, bias=False)
    return nn.Sequential(depthwise, _pointwise(inputs, outputs), nn.ReLU())


class Pyramid(nn.Module):
    """Merge the backbone's three coarser scales, and any `detail`, into one map at stride 8."""

    def __init__(self, channels: list[int], width: int) -> None:
        super().__init__()
        _, fine, middle, coarse = channels
        self.coarse = nn.Sequential(_pointwise(coarse, 2 * width), _separable(2 * width, 2 * width))
        self.middle_in = _pointwise(middle, 2 * width)
        self.middle = nn.Sequential(_separable(2 * width, 2 * width), _separable(2 * width, width))
        self.fine_in = _pointwise(fine, width)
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
    presence: Tensor  # (batch,): logit that the crop frames a head of the species
    visibility: Tensor  # (batch, point) logits
    traits: Tensor  # (batch, trait): logits of the views, then of the states
    rough_points: Tensor  # (batch, point, xy): the heatmaps' means, before refinement
    log_heatmaps: Tensor  # (batch, point, cell)


def cell_centres(cells: int, device: torch.device) -> Tensor:
    """The (cell, xy) centres of a square heatmap, row by row."""
    ticks = (torch.arange(cells, device=device) + 0.5) / cells
    return torch.stack([ticks.repeat(cells), ticks.repeat_interleave(cells)], dim=1)


class LandmarkNetwork(nn.Module):
    """Heatmaps place each point; a mixer over the points refines them and says what it sees."""

    size: int  # pixels along the crops that it reads
    width = 80

    def __init__(self, points: int, states: int, context: int) -> None:
        super().__init__()
        width = self.width
        self.identity = nn.Parameter(0.2 * torch.randn(points, width))
        self.geometry, self.context = nn.Linear(3, width), nn.Linear(context, width)
        self.mixer = nn.Sequential(
            PointMixer(points, width), PointMixer(points, width), nn.LayerNorm(width)
        )
        self.readout = nn.Parameter(torch.zeros(points, width, 3))
        self.presence, self.species = nn.Linear(2 * width, 1), nn.Linear(context, 1, bias=False)
        nn.init.zeros_(self.species.weight)
        self.visibility = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))
        self.trait_cues, self.trait_context = nn.Linear(width, 12), nn.Linear(context, 128)
        self.traits = nn.Sequential(
            nn.ReLU(), nn.Linear(12 * points + 128, 96), nn.ReLU(), nn.Linear(96, VIEWS + states)
        )

    def look(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Heatmap logits, `width` features on the same grid, and the whole crop's features."""
        raise NotImplementedError

    def forward(self, image: Tensor) -> LandmarkOutput:
        with quick_arithmetic(self, image):
            logits, merged, whole = (part.float() for part in self.look(image))
        centres, logits = cell_centres(int(logits.shape[-1]), image.device), logits.flatten(2)
        weights = logits.softmax(-1)
        rough = weights @ centres
        variance = weights @ centres.square().sum(1, keepdim=True) - rough.square().sum(2, True)
        geometry = torch.cat([6 * (rough - 0.5), (variance + 1e-4).log() + 5], dim=2).detach()
        context = self.context(whole)
        tokens = weights @ merged.flatten(2).transpose(1, 2)
        tokens = self.mixer(tokens + self.identity + self.geometry(geometry) + context[:, None])
        values = (tokens.transpose(0, 1) @ self.readout).transpose(0, 1)
        cues = torch.cat([self.trait_cues(tokens).flatten(1), self.trait_context(whole)], dim=1)
        summary = torch.cat([tokens.mean(1), context.relu()], dim=1)
        return LandmarkOutput(
            points=rough + 0.02 * values[..., :2],
            log_error=0.5 * values[..., 2] - 3.5,
            presence=(self.presence(summary) + self.species(whole))[:, 0],
            visibility=self.visibility(tokens)[..., 0] + 2,
            traits=self.traits(cues),
            rough_points=rough,
            log_heatmaps=logits.log_softmax(-1),
        )


class ConvolutionalNetwork(LandmarkNetwork):
    """Quick to run."""

    size = 160

    def __init__(self, backbone: str, points: int, states: int, *, pretrained: bool) -> None:
        body = Backbone(backbone, pretrained=pretrained)
        super().__init__(points, states, body.channels[-1])
        self.backbone, self.pyramid = body, Pyramid(body.channels, self.width)
        # Stride-4 features place eye corners and nostrils within a heatmap cell.
        self.detail = nn.Sequential(
            nn.Conv2d(body.channels[0], self.width, 2, 2, bias=False), nn.BatchNorm2d(self.width)
        )
        self.heatmaps = nn.Conv2d(self.width, points, 1)

    def look(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = self.backbone(image)
        merged = self.pyramid(features, self.detail(features[0]))
        return self.heatmaps(merged), merged, features[-1].mean((2, 3))


class TransformerNetwork(LandmarkNetwork):
    """A fine-tuned vision transformer: slow to run, but accurate from few labels."""

    def __init__(self, backbone: str, points: int, states: int, *, pretrained: bool) -> None:
        body = timm.create_model(
            backbone, pretrained=pretrained, num_classes=0, drop_path_rate=0.05
        )
        wide = body.embed_dim
        super().__init__(points, states, wide)
        self.size = PATCHES * body.patch_embed.patch_size[0]
        body.set_input_size(self.size)
        self.transformer = body.requires_grad_(False)
        for layer in (body.blocks[FROZEN_BLOCKS:], body.norm):
            layer.requires_grad_(True)
        self.cells = nn.Sequential(
            nn.Linear(wide, wide), nn.GELU(), nn.Linear(wide, points * FINER**2)
        )
        self.narrow = nn.Linear(wide, self.width)

    def look(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        tokens = self.transformer.forward_features(normalised(image))
        patches = tokens[:, self.transformer.num_prefix_tokens :]
        logits, merged = (
            head(patches).transpose(1, 2).unflatten(2, (PATCHES, PATCHES))
            for head in (self.cells, self.narrow)
        )
        merged = functional.interpolate(merged, scale_factor=float(FINER))
        return functional.pixel_shuffle(logits, FINER), merged, tokens[:, 0]

    def rate_share(self, name: str) -> float:
        """A parameter's share of the learning rate: less in the transformer, least at its start."""
        if not name.startswith("transformer."):
            return 1.0
        below_top = (
            len(self.transformer.blocks) - 1 - int(name.split(".")[2]) if "blocks" in name else 0
        )
        return 0.08 * 0.85**below_top


def is_transformer(backbone: str) -> bool:
    """Whether timm's model of this name is a plain vision transformer."""
    return backbone.split(".")[0] in timm.list_models(module="vision_transformer")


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
        with quick_arithmetic(self, image):
            merged = self.pyramid(self.backbone(image))
        cells: Tensor = self.head(merged.float())
        return cells
