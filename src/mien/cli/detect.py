"""`mien detect`."""

import argparse
from pathlib import Path

import mien
from mien.cli import shared


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    shared.add_input_options(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the tracks")
    parser.add_argument("--overlay", action="store_true", help="also draw the points on each input")


def run(arguments: argparse.Namespace) -> int:
    """Track the inputs and store one netCDF file for each."""
    load, batch = shared.load_options(arguments), shared.batch_of(arguments)
    files = mien.detect_all(
        arguments.inputs, arguments.out, overlay=arguments.overlay, load=load, batch=batch
    )
    done = (files["error"] == "").sum()
    shared.say(f"{done} of {len(files)} inputs done; tracks are in {arguments.out}")
    return int(done < len(files))
