"""`mien dynamics`."""

import argparse
import sys

import mien
from mien.cli import shared


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    shared.add_input_options(parser)


def run(arguments: argparse.Namespace) -> int:
    """Print one CSV row for each file and individual."""
    from mien.io.tables import csv_text

    load, batch = shared.load_options(arguments), shared.batch_of(arguments)
    table = mien.dynamics_all(arguments.inputs, load=load, batch=batch)
    if len(table):
        sys.stdout.buffer.write(csv_text(table).encode(errors="replace"))
    return int(bool(table.attrs["errors"]))
