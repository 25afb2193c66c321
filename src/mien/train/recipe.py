"""How to train. This module loads nothing heavy."""

from dataclasses import dataclass

from mien.core.errors import UsageError


@dataclass(frozen=True)
class Recipe:
    """`base` and `teacher` are "fast", "accurate" or a model folder; backbones are timm's names."""

    steps: int = 3000
    detector_steps: int = 1500
    base: str | None = None
    teacher: str | None = None
    backbone: str = "mobilenetv3_large_100.ra_in1k"
    detector_backbone: str = "mobilenetv4_conv_small.e2400_r224_in1k"
    seed: int = 0

    def __post_init__(self) -> None:
        if min(self.steps, self.detector_steps) < 1:
            raise UsageError("steps must be 1 or more")
