"""Options and progress display that several commands share."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from mien.models.options import TrackingOptions

if TYPE_CHECKING:
    from mien.batch.cache import LoadOptions
    from mien.batch.runner import Batch, Outcome

_INPUTS = "video, picture, track file, or a folder of them"
_NEUTRAL = "give action units relative to each individual's median, or to these seconds (0-2)"


def add_model_options(parser: argparse.ArgumentParser, *, describers: bool = True) -> None:
    """The options that choose a model; with `describers`, its units and emotions too."""
    add = parser.add_argument_group("model").add_argument
    add("--species", type=str.lower, help="dog (default) or human")
    add("--model", help="fast (default), accurate, or a folder from mien train")
    add("--device", type=str.lower, choices=["cpu", "cuda"])
    part = partial(add, metavar="off|DIR")
    part("--detector", help="off if each picture is just a face, or a folder from mien train")
    part("--landmarker", help="off for boxes without points, or a folder from mien train")
    if describers:
        part("--unit-model", help="action units: off, or a folder from mien train-units")
        part("--emotion-model", help="emotions: off, or a folder with another network")


def add_input_options(parser: argparse.ArgumentParser) -> None:
    """The inputs and options of `run`, `detect` and `dynamics`."""
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help=_INPUTS)
    add_model_options(parser)
    add, rate = parser.add_argument_group("inputs").add_argument, TrackingOptions.rate
    add("--rate", type=float, metavar="HZ", help=f"frames to analyse a second ({rate:g})")
    add("--max-faces", type=int, metavar="N", help="keep the N individuals longest on screen")
    add("--mesh", action="store_true", help="also keep the 478-point mesh of human faces")
    add("--neutral", metavar="median|FROM-TO", help=_NEUTRAL)
    add("--fps", type=float, help="frame rate of track files; overrides their own times")
    add("--scheme", metavar="FILE", help="what the points in other tools' track files mean")
    add("--jobs", type=int, metavar="N", help="files to work on at once (default: all cores)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def given(arguments: argparse.Namespace, kind: Any) -> dict[str, Any]:
    """The options that were given and are fields of the dataclass; it has the defaults."""
    options = vars(arguments).items()
    return {k: v for k, v in options if k in kind.__dataclass_fields__ and v is not None}


def tracking_options(arguments: argparse.Namespace) -> TrackingOptions:
    """Whichever of the tracking options the command has."""
    return TrackingOptions(**given(arguments, TrackingOptions))


def load_options(arguments: argparse.Namespace) -> LoadOptions:
    """The parsed form of `add_input_options`."""
    from mien.batch.cache import LoadOptions

    return LoadOptions(tracking_options(arguments), arguments.fps, arguments.scheme)


def say(message: str) -> None:
    """Print a line on stderr, above any progress bar."""
    print(message, file=sys.stderr)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """A bar with time left on stderr; yields a function that takes the share done."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=False,
        speed_estimate_period=600,
    ) as bar:
        task = bar.add_task(description, total=1.0)
        yield lambda share: bar.update(task, completed=share)


@contextmanager
def batch_with_progress(arguments: argparse.Namespace) -> Iterator[Batch]:
    """A batch runner that shows one bar, and each input's errors and warnings as they come."""
    from mien.batch.runner import Batch, use_one_thread

    def tell(outcome: Outcome[Any]) -> None:
        for note in outcome.notes:
            say(f"warning: {outcome.entry.path}: {note}")
        if outcome.error:
            say(f"error: {outcome.error}")

    use_one_thread()
    jobs, scheduler = getattr(arguments, "jobs", None), getattr(arguments, "scheduler", None)
    with progress_bar("Analysing") as advance:
        yield Batch(jobs, scheduler, advance, tell)


def exit_status(outcomes: Sequence[Outcome[Any]]) -> int:
    """1 if any input failed, otherwise 0."""
    return int(any(outcome.error for outcome in outcomes))
