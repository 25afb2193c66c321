"""`mien demo`."""

import argparse
from pathlib import Path

from mien.cli import shared


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("--out", type=Path, default=Path("mien-demo"), metavar="DIR")


def run(arguments: argparse.Namespace) -> int:
    """Render the study, run it, and say what it found."""
    from mien.study.demo import NOTICE, run_demo

    shared.say(NOTICE)
    study = run_demo(arguments.out, batch=shared.batch_of(arguments))
    for line in (*study.findings, f"Open {study.report}"):
        shared.say(line)
    return int(bool(study.errors))
