"""How inputs become tracks, and the check that every option given can apply to them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TypeVar

from mien.batch.inputs import Input
from mien.core.errors import InputError, UsageError
from mien.core.files import is_image
from mien.core.scheme import load_scheme
from mien.core.tracks import frame_rate
from mien.io.track_files import read
from mien.models.options import TrackingOptions

E = TypeVar("E", bound=Input)

FPS_RANGE = (1e-4, 1e5)
SAME_RATE = 1.05  # phones' mean rates wander by a few percent
_PER_FILE = "Give each file's real rate in a design's fps column, or one file to a call"


@dataclass(frozen=True)
class LoadOptions(TrackingOptions):
    """How inputs become tracks: every option of `mien.detect`, and the two below.

    Args:
        fps: Frames a second. It goes to the track files that have no times of their own. If there
            are none, it retimes all inputs, which must be of one kind and one rate.
        scheme: A scheme's name or TOML file: what the points in track files mean.

    Examples:
        >>> LoadOptions(species="human", max_faces=1).tracking.species
        'human'
    """

    fps: float | None = None
    scheme: str | Path | None = None

    @property
    def tracking(self) -> TrackingOptions:
        """The options that are for videos and pictures."""
        return TrackingOptions(**{f.name: getattr(self, f.name) for f in fields(TrackingOptions)})


def prepare(options: LoadOptions, inputs: Sequence[E], others: Sequence[Input] = ()) -> list[E]:
    """The inputs with the rate that retimes each, if any. Refuses options that cannot apply.

    `others` were given too, but will not be analysed; `fps` may have been meant for them.
    """
    everything: list[Input] = [*inputs, *others]
    filmed = [entry for entry in inputs if not entry.is_tracks]
    given = [f.name for f in fields(TrackingOptions) if getattr(options, f.name) != f.default]
    if options.scheme:
        if not any(entry.is_tracks for entry in everything):
            raise UsageError(
                "--scheme says what the points in track files mean, and no input is one. For "
                "videos of another species, give --model a folder from mien train"
            )
        load_scheme(options.scheme)
    if filmed:
        from mien.models.assembly import model_hash
        from mien.models.networks import check_device

        check_device(options.device)
        model_hash(options.tracking)
        if "rate" in given and all(is_image(entry.path) for entry in filmed):
            raise UsageError("--rate is for videos, and no input is one")
    elif all(e.is_tracks for e in others) and (idle := [n for n in given if n != "max_faces"]):
        flags = ", ".join("--" + name.replace("_", "-") for name in idle)
        raise UsageError(
            f"{flags} cannot apply: every input is a track file, so nothing is tracked"
        )
    if options.fps is None or not _retimes(options.fps, everything):
        return list(inputs)
    return [e if is_image(e.path) else replace(e, fps=e.fps or options.fps) for e in inputs]


def _retimes(fps: float, inputs: Sequence[Input]) -> bool:
    """Whether `fps` overrides the inputs' own times, and is not just for those that have none."""
    if not FPS_RANGE[0] <= fps <= FPS_RANGE[1]:
        raise UsageError(f"fps must be a number from 0.0001 to 100,000, not {fps}")
    open_to_it = [entry for entry in inputs if not (entry.fps or is_image(entry.path))]
    if not open_to_it:
        raise UsageError(
            "--fps cannot apply: every input is a picture, or has its fps in the design"
        )
    if len(open_to_it) == 1 == len(inputs):
        return True
    rates = {}
    for entry in sorted(open_to_it, key=lambda entry: not entry.is_tracks):
        try:
            rates[entry.name] = _own_rate(entry)
        except InputError:
            if entry.is_tracks:
                return False
    if len({entry.is_tracks for entry in open_to_it}) > 1:
        raise UsageError(f"--fps could be for the videos or for the track files. {_PER_FILE}")
    if rates and max(rates.values()) > SAME_RATE * min(rates.values()):
        ends = [edge(rates, key=rates.__getitem__) for edge in (min, max)]
        both = " and ".join(f"{name} has {rates[name]:.4g}" for name in ends)
        raise UsageError(f"--fps would retime every input, but {both} frames a second. {_PER_FILE}")
    return True


def _own_rate(entry: Input) -> float:
    if entry.is_tracks:
        tracks = read(entry.path)
        return frame_rate(tracks["time"].values)
    from mien.media.video import Video

    with Video(entry.path) as video:
        return video.fps
