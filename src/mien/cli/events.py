"""`mien events`."""

import argparse
import sys
from pathlib import Path

import mien
from mien.cli import shared


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    shared.add_input_options(parser)
    add = parser.add_argument
    add("--to", type=str.lower, choices=["csv", "boris"], help="default: by the suffix of --out")
    add("--out", type=Path, metavar="PATH", help="default: print CSV, or write events.boris")
    shared.add_behaviours(add)
    add("--media", type=Path, metavar="DIR", help="the track files' videos, for a BORIS project")
    add("--overwrite", action="store_true", help="replace --out if it exists")


def run(arguments: argparse.Namespace) -> int:
    """Print or write the events."""
    from mien.core.events import MARKS
    from mien.io.tables import csv_text

    load, batch = shared.load_options(arguments), shared.batch_of(arguments)
    options = {key: getattr(arguments, key) for key in ("to", "behaviours", "media", "overwrite")}
    out = arguments.out or (Path("events.boris") if arguments.to == "boris" else None)
    table = mien.events_all(arguments.inputs, out, load=load, batch=batch, **options)
    if len(table) and out:
        count, files = (~table["behavior"].isin(MARKS)).sum(), table["file"].nunique()
        shared.say(f"{count} events in {files} file{'s' * (files > 1)}; see {out}")
    elif len(table):
        sys.stdout.buffer.write(csv_text(table).encode(errors="replace"))
    return int(bool(table.attrs["errors"]))
