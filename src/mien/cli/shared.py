"""Options that several commands share."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from mien.models.options import TrackingOptions

if TYPE_CHECKING:
    from mien.batch.options import LoadOptions
    from mien.batch.runner import Batch

_INPUTS = "video, picture, track file, or a folder of them"
_FPS = "real frame rate: of track files without times, or else of all inputs (slow motion)"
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
    add("--flow", metavar="off", help="off is faster, but leaves points unsteadied and E missing")
    add("--neutral", metavar="median|FROM-TO", help=_NEUTRAL)
    add("--fps", type=float, help=_FPS)
    add("--scheme", metavar="FILE", help="what the points in other tools' track files mean")
    add("--jobs", type=int, metavar="N", help="files to work on at once (default: all cores)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def add_behaviours(add: Callable[..., Any]) -> None:
    """The option that chooses behaviours, for `events` and `run`."""
    help_ = "names such as blink, all, TOML files of definitions, or folders from mien train-units"
    add("--behaviours", "--behaviors", nargs="+", action="extend", default=[], help=help_)


def given(arguments: argparse.Namespace, kind: Any) -> dict[str, Any]:
    """The options that were given and are fields of the dataclass; it has the defaults."""
    options = vars(arguments).items()
    return {k: v for k, v in options if k in kind.__dataclass_fields__ and v is not None}


def tracking_options(arguments: argparse.Namespace) -> TrackingOptions:
    """Whichever of the tracking options the command has."""
    return TrackingOptions(**given(arguments, TrackingOptions))


def load_options(arguments: argparse.Namespace) -> LoadOptions:
    """The parsed form of `add_input_options`."""
    from mien.batch.options import LoadOptions

    return LoadOptions(**given(arguments, LoadOptions))


def say(message: str) -> None:
    """Print a line on stderr, above any progress bar."""
    print(message, file=sys.stderr)


def batch_of(arguments: argparse.Namespace) -> Batch:
    """The batch runner that the command's options ask for."""
    from mien.batch.runner import Batch, use_one_thread

    use_one_thread()
    return Batch(**given(arguments, Batch))
