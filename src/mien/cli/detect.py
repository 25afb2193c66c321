"""`mien detect`."""

import argparse
from pathlib import Path

from mien.cli import shared


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    shared.add_input_options(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the tracks")
    parser.add_argument("--overlay", action="store_true", help="also draw the points on each input")


def run(arguments: argparse.Namespace) -> int:
    """Track the inputs and store one netCDF file for each."""
    from mien.batch.bulk import detect_all

    load = shared.load_options(arguments)
    with shared.batch_with_progress(arguments) as batch:
        outcomes = detect_all(
            arguments.inputs, arguments.out, load, batch, overlay=arguments.overlay
        )
    done = sum(outcome.error is None for outcome in outcomes)
    shared.say(f"{done} of {len(outcomes)} inputs done; tracks are in {arguments.out}")
    return shared.exit_status(outcomes)
