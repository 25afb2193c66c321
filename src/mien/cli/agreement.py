"""`mien agreement`."""

import argparse
import sys
from pathlib import Path

import mien


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("first", type=Path, metavar="CODING", help="the reference: BORIS, or a table of events")
    add("second", type=Path, metavar="CODING", help="the one to judge, such as mien's")
    add("--tolerance", type=float, metavar="SECONDS", help="how far apart events may match (0.2)")
    add(
        "--same",
        type=_pair,
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME=NAME",
        help='compare a behaviour under another name, as in "Nose lick=lick"',
    )


def _pair(text: str) -> tuple[str, str]:
    old, _, new = text.rpartition("=")
    if not (old.strip() and new.strip()):
        raise argparse.ArgumentTypeError(f'"{text}" is not two names with = between them')
    return old, new


def run(arguments: argparse.Namespace) -> int:
    """Print a CSV row for each behaviour."""
    from mien.io.tables import csv_text

    options = {} if arguments.tolerance is None else {"tolerance": arguments.tolerance}
    table = mien.agreement(arguments.first, arguments.second, same=dict(arguments.same), **options)
    sys.stdout.buffer.write(csv_text(table.round(4)).encode(errors="replace"))
    return 0
