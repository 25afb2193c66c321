"""`mien dynamics`."""

import argparse
import sys
from functools import partial

from mien.cli import shared


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    shared.add_input_options(parser)


def run(arguments: argparse.Namespace) -> int:
    """Print one CSV row for each file and individual."""
    import pandas as pd

    from mien.batch.bulk import dynamics_job
    from mien.batch.inputs import find_inputs
    from mien.io.tables import csv_text

    options = shared.load_options(arguments)
    inputs = find_inputs(arguments.inputs)
    options.check(inputs)
    with shared.batch_with_progress(arguments) as batch:
        outcomes = batch.run(partial(dynamics_job, options=options), inputs)
    if tables := [outcome.value for outcome in outcomes if outcome.value is not None]:
        sys.stdout.buffer.write(csv_text(pd.concat(tables)).encode(errors="replace"))
    return shared.exit_status(outcomes)
