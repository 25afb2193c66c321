"""How to train. This module loads nothing heavy."""

from dataclasses import dataclass

from mien.core.errors import UsageError


@dataclass(frozen=True)
class Recipe:
    """How `train_model` trains.

    Args:
        steps: Batches for the landmark network.
        detector_steps: Batches for the detector.
        base: The model to fine-tune: "fast", "accurate" or a folder. By default, none.
        teacher: The model that labels the unlabelled pictures, named like `base`.
        backbone: A convolutional network or a plain vision transformer, by its name in timm.
        detector_backbone: A convolutional network, likewise.
        seed: Of the weights and of every batch.

    Examples:
        >>> Recipe(steps=500, base="fast").detector_steps
        1500
    """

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
