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


def run(arguments: argparse.Namespace) -> int:
    """Print a CSV row for each behaviour."""
    from mien.io.tables import csv_text

    options = {} if arguments.tolerance is None else {"tolerance": arguments.tolerance}
    table = mien.agreement(arguments.first, arguments.second, **options)
    sys.stdout.buffer.write(csv_text(table.round(4)).encode(errors="replace"))
    return 0
