"""`mien evaluate`."""

import argparse
from pathlib import Path

from mien.batch.progress import progress_bar
from mien.cli import shared
from mien.cli.train import LABELS_HELP
from mien.core.errors import UsageError

TRUTH_HELP = (
    "a table of units, emotions, pose or boxes; a folder with DISFA, DISFA+, CK+, RAF-AU, "
    f"WIDER FACE or .pts files; or a {LABELS_HELP}"
)
FILES = {
    **{name: f"{name}.csv" for name in ("faces", "summary", "groups", "calibration")},
    "boxes": "box_scores.csv",
    "units": "unit_scores.csv",
    "emotions": "emotion_scores.csv",
    "pose": "pose_scores.csv",
}


def add_truth_options(parser: argparse.ArgumentParser) -> None:
    """The options of `read_truth`."""
    add = parser.add_argument
    add("--media", type=Path, metavar="DIR", help="the pictures and videos, if not by the labels")
    least = "the least intensity that counts as present (1; for DISFA and DISFA+, 2)"
    add("--present-from", type=float, metavar="N", help=least)


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("labels", type=Path, metavar="LABELS", help=TRUTH_HELP)
    parser.add_argument("--out", type=Path, metavar="DIR", help="also write every table as CSV")
    parser.add_argument("--limit", type=int, metavar="N", help="use N evenly spread pictures")
    add_truth_options(parser)
    shared.add_model_options(parser)


def run(arguments: argparse.Namespace) -> int:
    """Print the scores."""
    from mien.evaluate.accuracy import evaluate
    from mien.io.tables import write_csv
    from mien.io.truth import read_truth
    from mien.models.assembly import load_model

    paths = {name: arguments.out / file for name, file in FILES.items()} if arguments.out else {}
    if any(
        path.exists() and path.samefile(arguments.labels)
        for path in paths.values()
        if arguments.labels.exists()
    ):
        raise UsageError(f"{arguments.labels}: the scores would replace it; choose another --out")
    model = load_model(shared.tracking_options(arguments))
    options = {"media": arguments.media, "present_from": arguments.present_from}
    truth = read_truth(arguments.labels, model.scheme, **options)
    truth = truth if arguments.limit is None else truth.sample(arguments.limit)
    with progress_bar("Evaluating") as advance:
        scores = evaluate(model, truth, on_progress=advance)
    missed = scores.faces[~scores.faces["found"]]
    shown = {
        "Scores": scores.summary,
        "Boxes": scores.boxes,
        "Action units": scores.units,
        "Emotions": scores.emotions,
        "Pose, in degrees": scores.pose,
        "Hardest breeds, subjects or folders": scores.groups.tail(5),
        "Calibration": scores.calibration,
        "Missed": missed.filter(["file", "frame", "time", "note"]).drop_duplicates().head(20),
    }
    for title, table in shown.items():
        if len(table):
            print(
                title, table.to_string(index=False, na_rep="", float_format=_figure), "", sep="\n"
            )
    for name, path in paths.items():
        if (table := getattr(scores, name)).columns.size:
            write_csv(table, path)
    if scores.faces["found"].mean() < 0.1:
        shared.say(f"warning: {model.name} found hardly any of the faces; is --species right?")
    return 0


def _figure(value: float) -> str:
    return f"{value:.0f}" if value % 1 == 0 else f"{value:.3f}"
