"""`mien dynamics`."""

import argparse
import sys

from mien.cli import shared


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    shared.add_input_options(parser)


def run(arguments: argparse.Namespace) -> int:
    """Print one CSV row for each file and individual."""
    import pandas as pd

    from mien.batch.bulk import measure_all
    from mien.io.tables import csv_text

    with shared.batch_with_progress(arguments) as batch:
        outcomes = measure_all(arguments.inputs, shared.load_options(arguments), batch)
    if tables := [outcome.value for outcome in outcomes if outcome.value is not None]:
        sys.stdout.buffer.write(csv_text(pd.concat(tables)).encode(errors="replace"))
    return shared.exit_status(outcomes)
