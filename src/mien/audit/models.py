"""What the audit needs from a model, and what it gets back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from mien.core.errors import MienError, UsageError
from mien.media.frames import Image

# "failed": no reply came. "refusal": the endpoint itself marked the reply as one.
Status = Literal["ok", "refusal", "cut_off", "filtered", "empty", "failed", "not_asked"]
COMPLETE = ("ok", "refusal")


class Turn(NamedTuple):
    """One message: its texts and pictures in order."""

    role: Literal["system", "user", "assistant"]
    parts: Sequence[str | Image]


class Reply(NamedTuple):
    """A model's raw text, or for a failed request its cause."""

    text: str
    status: Status = "ok"


class ModelUnusableError(MienError):
    """No further request to this model can succeed: a wrong key or name, or no credit."""


@dataclass(frozen=True)
class Settings:
    """How models are asked. No temperature means the endpoint's own, or greedy decoding."""

    max_tokens: int = 2048
    temperature: float | None = None
    concurrency: int = 4
    retries: int = 5
    timeout: float = 300.0
    device: str = "cpu"
    split_images: bool = False

    def __post_init__(self) -> None:
        limits = {
            "max_tokens": (1, 10**6),
            "temperature": (0, 2),
            "concurrency": (1, 256),
            "retries": (0, 100),
            "timeout": (0.01, 86400),
        }
        for name, (low, high) in limits.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise UsageError(f"{name} must be from {low} to {high}, not {value}")


class VisionModel(Protocol):
    """Anything that answers questions about pictures."""

    @property
    def name(self) -> str:
        """Its name in tables."""

    @property
    def identity(self) -> Sequence[object]:
        """JSON values that change whenever its answers could; part of each stored answer's key."""

    @property
    def concurrency(self) -> int:
        """How many questions it may be asked at once."""

    def prepare(self) -> None:
        """Raise if it cannot be asked. Called only when there is something to ask."""

    def ask(self, turns: Sequence[Turn]) -> Reply:
        """Answer the last turn."""

    def close(self) -> None:
        """Free what `prepare` took."""


@dataclass(frozen=True)
class FunctionModel:
    """Audit any classifier: a function from an RGB picture to a class name or other text.

    Answers are stored under `name`, so give a changed function a new name.
    """

    name: str
    function: Callable[[Image], str]
    concurrency: int = 1

    @property
    def identity(self) -> Sequence[object]:
        return ("function", self.name)

    def prepare(self) -> None:
        """A function needs nothing."""

    def close(self) -> None:
        """And holds nothing."""

    def ask(self, turns: Sequence[Turn]) -> Reply:
        pictures = [part for part in turns[-1].parts if not isinstance(part, str)]
        return Reply(self.function(pictures[-1].copy()))
