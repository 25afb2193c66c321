"""`mien train-units`."""

import argparse
from pathlib import Path
from typing import Any

from mien.cli import shared
from mien.core.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add(
        "codes",
        type=Path,
        metavar="CODES",
        help="coded frames (file, subject, frame or time, AU12, ...; or a set such as DISFA), or "
        "events (a BORIS project or export; or file, subject, behavior, start, end)",
    )
    add("--out", type=Path, required=True, metavar="DIR", help="for the model and its scores")
    add("--media", type=Path, metavar="DIR", help="where the files are (default: beside CODES)")
    add(
        "--classifier",
        type=str.lower,
        choices=["svm", "trees"],
        help="default: svm for frames, trees for events",
    )
    add("--present-from", type=float, metavar="LEVEL", help="least intensity (1, or A)")
    add("--behaviours", "--behaviors", nargs="+", help="which coded behaviours to learn (all)")
    add("--folds", type=int, metavar="N", help="subject-wise folds (5)")
    add("--jobs", type=int, metavar="N", help="files to work on at once (default: all cores)")
    shared.add_model_options(parser, describers=False)


def run(arguments: argparse.Namespace) -> int:
    """Train, and print the scores."""
    from mien.io.events import holds_events
    from mien.io.unit_codes import read_codes
    from mien.train.behaviours import train_behaviours
    from mien.train.units import SKIPPED_FILE, train_units

    def given(*names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(arguments, name)) is not None}

    out, batch, are_events = (
        arguments.out,
        shared.batch_of(arguments),
        holds_events(arguments.codes),
    )
    if given("present_from" if are_events else "behaviours"):
        raise UsageError("--present-from is for coded frames, and --behaviours for coded events")
    if are_events:
        options = given("media", "behaviours", "classifier", "folds")
        load = shared.load_options(arguments)
        result = train_behaviours(arguments.codes, out, load=load, batch=batch, **options)
        unused, use = "files", f"mien events --behaviours {out}"
    else:
        codes = read_codes(arguments.codes, **given("media", "present_from"))
        options, tracking = given("classifier", "folds"), shared.tracking_options(arguments)
        result = train_units(codes, out, tracking=tracking, batch=batch, **options)
        unused, use = f"of {len(codes.rows)} rows", f"--unit-model {out}"
    print(result.scores.round(2).to_string(index=False, na_rep="", float_format="{:g}".format))
    if skipped := len(result.skipped):
        shared.say(f"warning: {skipped} {unused} were not used; see {out / SKIPPED_FILE}")
    shared.say(f"Use it with {use}")
    return 0
