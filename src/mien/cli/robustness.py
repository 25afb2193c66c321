"""`mien robustness`."""

import argparse
from pathlib import Path

from mien.batch.progress import progress_bar
from mien.cli import shared
from mien.cli.train import LABELS_HELP


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("pictures", type=Path, metavar="PICTURES", help=f"a folder of pictures, or a {LABELS_HELP}")
    add("--out", type=Path, required=True, metavar="DIR", help="for robustness.csv and .svg")
    add("--limit", type=int, default=100, metavar="N", help="use N evenly spread pictures (100)")
    shared.add_model_options(parser)


def run(arguments: argparse.Namespace) -> int:
    """Print the table, and store it with its plot."""
    from mien.core.files import atomic_path
    from mien.evaluate.robustness import stress_test
    from mien.io.tables import write_csv
    from mien.models.assembly import load_model
    from mien.plot.charts import robustness

    model = load_model(shared.tracking_options(arguments))
    with progress_bar("Spoiling pictures") as advance:
        table = stress_test(model, arguments.pictures, limit=arguments.limit, on_progress=advance)
    write_csv(table, arguments.out / "robustness.csv")
    with atomic_path(arguments.out / "robustness.svg") as partial:
        robustness(table).savefig(partial)
    print(table.to_string(index=False, float_format="{:.2f}".format))
    return 0
