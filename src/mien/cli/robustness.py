"""`mien robustness`."""

import argparse
from pathlib import Path

from mien.batch.progress import progress_bar
from mien.cli import shared
from mien.cli.evaluate import TRUTH_HELP, add_truth_options


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("pictures", type=Path, metavar="PICTURES", help=f"a folder of pictures; {TRUTH_HELP}")
    add("--out", type=Path, required=True, metavar="DIR", help="for robustness.csv and .svg")
    add("--limit", type=int, default=100, metavar="N", help="use N evenly spread pictures (100)")
    add_truth_options(parser)
    shared.add_model_options(parser)


def run(arguments: argparse.Namespace) -> int:
    """Print the table, and store it with its plot."""
    from mien.core.files import atomic_path
    from mien.evaluate.robustness import stress_test
    from mien.io.tables import write_csv
    from mien.io.truth import read_truth
    from mien.models.assembly import load_model
    from mien.plot.charts import robustness

    model = load_model(shared.tracking_options(arguments))
    pictures, media, least = arguments.pictures, arguments.media, arguments.present_from
    if media or least is not None:
        pictures = read_truth(pictures, model.scheme, media=media, present_from=least)
    with progress_bar("Spoiling pictures") as advance:
        table = stress_test(model, pictures, limit=arguments.limit, on_progress=advance)
    write_csv(table, arguments.out / "robustness.csv")
    with atomic_path(arguments.out / "robustness.svg") as partial:
        robustness(table).savefig(partial)
    overall = table.loc[:, ~table.columns.str.startswith("true_F1_")]
    print(overall.to_string(index=False, float_format="{:.2f}".format))
    return 0
