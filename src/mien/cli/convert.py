"""`mien convert`."""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("input", type=Path, metavar="INPUT", help="a track file of any supported tool, or a folder")
    add("output", type=Path, metavar="OUTPUT", help="a .nc, .csv, .parquet or .json, or a folder")
    add(
        "--to",
        metavar="FORMAT",
        help="netcdf, long, wide, parquet, deeplabcut, coco, or dynamics for each frame's D, E and "
        "mask (default: by suffix; .csv is long)",
    )
    add(
        "--fps",
        type=float,
        help="the video's frame rate; overrides one file's times, but in a folder is only for "
        "files that have none",
    )
    add("--scheme", metavar="FILE", help="what the file's points mean")
    add("--part", metavar="NAME", help="which of the file's COCO categories, videos or respondents")
    add("--overwrite", action="store_true", help="replace outputs that exist")


def run(arguments: argparse.Namespace) -> int:
    """Read track files and write them in another format."""
    from mien.batch.conversion import convert

    options = {key: getattr(arguments, key) for key in ("to", "fps", "scheme", "part", "overwrite")}
    convert(arguments.input, arguments.output, **options)
    return 0
