"""`mien train-units`."""

import argparse
from pathlib import Path
from typing import Any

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
    add("--classifier", type=str.lower, choices=["svm", "trees"], help="svm (default) or trees")
    add("--present-from", type=float, metavar="LEVEL", help="least intensity (1, or A)")
    add("--folds", type=int, metavar="N", help="subject-wise folds (5)")
    add("--jobs", type=int, metavar="N", help="files to work on at once (default: all cores)")
    shared.add_model_options(parser, describers=False)


def run(arguments: argparse.Namespace) -> int:
    """Train, and print the scores."""
    from mien.io.unit_codes import read_codes
    from mien.train.units import SKIPPED_FILE, train_units

    def given(*names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(arguments, name)) is not None}

    codes = read_codes(arguments.codes, **given("media", "present_from"))
    tracking, batch = shared.tracking_options(arguments), shared.batch_of(arguments)
    result = train_units(
        codes, arguments.out, tracking=tracking, batch=batch, **given("classifier", "folds")
    )
    print(result.scores.round(2).to_string(index=False, na_rep="", float_format="{:g}".format))
    if skipped := len(result.skipped):
        listing = arguments.out / SKIPPED_FILE
        shared.say(f"warning: {skipped} of {len(codes.rows)} rows were not used; see {listing}")
    shared.say(f"Use it with --unit-model {arguments.out}")
    return 0
