"""`mien detect`."""

import argparse
from functools import partial
from pathlib import Path

from mien.cli import shared


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    shared.add_input_options(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="for the track files"
    )
    parser.add_argument("--overlay", action="store_true", help="also draw the points on each input")


def run(arguments: argparse.Namespace) -> int:
    """Track the inputs and store one netCDF file for each."""
    from mien.batch.bulk import detect_job
    from mien.batch.cache import mark_output
    from mien.batch.inputs import find_inputs

    options, out = shared.load_options(arguments), arguments.out.absolute()
    inputs = find_inputs(arguments.inputs, skip=[out])
    options.check(inputs)
    mark_output(out)
    job = partial(detect_job, options=options, folder=out, overlay=arguments.overlay)
    with shared.batch_with_progress(arguments) as batch:
        outcomes = batch.run(job, inputs)
    done = sum(outcome.error is None for outcome in outcomes)
    shared.say(f"{done} of {len(inputs)} inputs done; tracks are in {arguments.out}")
    return shared.exit_status(outcomes)
