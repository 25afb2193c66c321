"""`mien train-units`."""

import argparse
from pathlib import Path

from mien.cli import shared


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add(
        "codes",
        type=Path,
        metavar="CODES",
        help="table with file, subject, frame or time for videos, and AU12, ...; or a DISFA folder",
    )
    add("--out", type=Path, required=True, metavar="DIR", help="for the model and its scores")
    add("--media", type=Path, metavar="DIR", help="where the files are (default: beside CODES)")
    add("--classifier", type=str.lower, choices=["svm", "trees"], default="svm")
    add("--present-from", type=float, default=1, metavar="LEVEL", help="least intensity (1, or A)")
    add("--folds", type=int, default=5, metavar="N", help="subject-wise folds (5)")
    add("--jobs", type=int, metavar="N", help="files to work on at once (default: all cores)")
    shared.add_model_options(parser, describers=False)


def run(arguments: argparse.Namespace) -> int:
    """Train, and print the scores."""
    from mien.io.unit_codes import read_codes
    from mien.train.units import SKIPPED_FILE, train_units

    codes = read_codes(arguments.codes, media=arguments.media, present_from=arguments.present_from)
    result = train_units(
        codes,
        arguments.out,
        tracking=shared.tracking_options(arguments),
        classifier=arguments.classifier,
        folds=arguments.folds,
        batch=shared.batch_of(arguments),
    )
    print(result.scores.round(2).to_string(index=False, na_rep="", float_format="{:g}".format))
    if skipped := len(result.skipped):
        listing = arguments.out / SKIPPED_FILE
        shared.say(f"warning: {skipped} of {len(codes.rows)} rows were not used; see {listing}")
    shared.say(f"Use it with --unit-model {arguments.out}")
    return 0
