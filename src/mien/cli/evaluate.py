"""`mien evaluate`."""

import argparse
from pathlib import Path

from mien.batch.progress import progress_bar
from mien.cli import shared
from mien.cli.train import LABELS_HELP


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("labels", type=Path, metavar="LABELS", help=LABELS_HELP)
    parser.add_argument("--out", type=Path, metavar="DIR", help="also write every table as CSV")
    shared.add_model_options(parser)


def run(arguments: argparse.Namespace) -> int:
    """Print the scores."""
    from mien.evaluate.accuracy import evaluate
    from mien.io.labels import read_labels
    from mien.io.tables import write_csv
    from mien.models.assembly import load_model

    model = load_model(shared.tracking_options(arguments))
    labelled = read_labels(arguments.labels, model.scheme)
    with progress_bar("Evaluating") as advance:
        scores = evaluate(model, labelled, on_progress=advance)
    shown = {
        "Scores": scores.summary,
        "Hardest breeds or folders": scores.groups.tail(5),
        "Calibration": scores.calibration,
        "Missed": scores.faces.loc[~scores.faces["found"], ["file"]].head(20),
    }
    for title, table in shown.items():
        if len(table):
            print(title, table.to_string(index=False, float_format="{:.4g}".format), "", sep="\n")
    for name, table in vars(scores).items() if arguments.out else ():
        write_csv(table, arguments.out / f"{name}.csv")
    return 0
