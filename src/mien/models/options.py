"""Everything that changes a tracking result. This module loads nothing heavy."""

import re
from dataclasses import dataclass

from mien.core.errors import UsageError

DEFAULT, OFF = "default", "off"
WORDS = {DEFAULT: DEFAULT, OFF: OFF, "none": OFF}
SIZES = ("fast", "accurate")
PARTS = ("detector", "landmarker", "unit_model", "emotion_model")


@dataclass(frozen=True)
class TrackingOptions:
    """See `mien.detect` for their meaning."""

    species: str = "dog"
    model: str = SIZES[0]
    rate: float = 25.0
    max_faces: int | None = None
    device: str = "cpu"
    detector: str = DEFAULT
    landmarker: str = DEFAULT
    unit_model: str = DEFAULT
    emotion_model: str = DEFAULT
    mesh: bool = False
    neutral: str | None = None
    flow: str = DEFAULT

    def __post_init__(self) -> None:
        if not 0 < self.rate < float("inf"):
            raise UsageError(f"rate must be a positive number of frames a second, not {self.rate}")
        if self.max_faces is not None and self.max_faces < 1:
            raise UsageError(f"max_faces must be 1 or more, not {self.max_faces}")
        if self.device not in ("cpu", "cuda"):
            raise UsageError(f'device must be "cpu" or "cuda", not "{self.device}"')
        # Folders may come as paths, and words in any case.
        vars(self).update(species=self.species.lower(), model=str(self.model))
        for part in (*PARTS, "flow"):
            choice = str(getattr(self, part))
            vars(self)[part] = WORDS.get(choice.lower(), choice)
        if self.flow not in (DEFAULT, OFF):
            raise UsageError(f'flow must be "{DEFAULT}" or "{OFF}", not "{self.flow}"')
        if self.detector == self.landmarker == OFF:
            raise UsageError("with both detector and landmarker off, nothing could find a face")
        if self.landmarker == OFF and self.model == "accurate":
            raise UsageError("the accurate model refines landmarks, and the landmarker is off")
        start, end = self.neutral_seconds
        if start >= end:
            raise UsageError(f'neutral must end after it starts, not "{self.neutral}"')

    @property
    def neutral_seconds(self) -> tuple[float, float]:
        """When the face is taken to be at rest: for "median", all the time.

        >>> TrackingOptions(neutral="0,5 - 2").neutral_seconds
        (0.5, 2.0)
        """
        text = (self.neutral or "median").strip().lower().replace(",", ".")
        if text == "median":
            return 0.0, float("inf")
        if not (span := re.fullmatch(r"(\d*\.?\d+) *[-\u2013] *(\d*\.?\d+) *s?", text)):
            raise UsageError(f'neutral must be median or seconds such as 0-2, not "{self.neutral}"')
        return float(span[1]), float(span[2])
