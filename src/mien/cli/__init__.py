"""The command line. Each command is a module with `configure(parser)` and `run(arguments)`.

Commands parse and print, and import the rest of mien only inside `run`, so that help is instant.
"""

import argparse
import atexit
import gc
import importlib
import os
import sys
from collections.abc import Sequence

import mien
from mien.core.errors import MienError, UsageError

COMMANDS = {
    "demo": "render a small synthetic study, then run it",
    "run": "a whole study: tracks, clips.csv, statistics and a report",
    "review": "watch a study's clips in the browser, and correct them",
    "power": "subjects and clips needed, from a pilot study's results",
    "detect": "track faces and store their landmarks",
    "dynamics": "print how much each face moves, as CSV",
    "events": "find blinks, licks, head turns and more, as a table or a BORIS project",
    "agreement": "compare two codings of the same videos",
    "convert": "convert track files between tools' formats",
    "train": "train a landmark model on your own labels",
    "train-units": "learn action units or behaviours from your own coding",
    "evaluate": "score a model against labelled points, boxes, units, emotions or pose",
    "robustness": "score a model under bad light, occlusion, blur and more",
    "audit": "test whether a vision-language model reads the dog or the background",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 all done, 1 some inputs failed, 2 wrong call."""
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="mien", description="Measure facial behaviour in dogs and people."
    )
    parser.add_argument("--version", action="version", version=f"mien {mien.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary)
        if argv and argv[0] == name:
            command = importlib.import_module(f"mien.cli.{name.replace('-', '_')}")
            command.configure(subparser)
    arguments = parser.parse_args(argv or ["--help"])
    atexit.register(gc.freeze)  # a last collection of the libraries' objects takes 0.2 s
    try:
        return int(command.run(arguments))
    except MienError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("stopped; finished work is kept", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
