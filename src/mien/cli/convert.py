"""`mien convert`."""

import argparse
from pathlib import Path

from mien.core.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("input", type=Path, metavar="INPUT", help="a track file of any supported tool")
    add("output", type=Path, metavar="OUTPUT", help="ends in .nc, .csv, .parquet or .json")
    add(
        "--to",
        metavar="FORMAT",
        help="netcdf, long, wide, parquet, deeplabcut or coco (default: by suffix; .csv is long)",
    )
    add("--fps", type=float, help="frame rate of the video; overrides the file's own times")
    add("--scheme", metavar="FILE", help="what the file's points mean")
    add("--part", metavar="NAME", help="which of the file's COCO categories, videos or respondents")
    add("--overwrite", action="store_true", help="replace OUTPUT if it exists")


def run(arguments: argparse.Namespace) -> int:
    """Read one track file and write it in another format."""
    from mien.io.track_files import output_format, read, write

    source, target = arguments.input, arguments.output
    to = output_format(target, arguments.to)
    if target.exists() and source.exists() and target.samefile(source):
        raise UsageError(f"{target}: is the input; give the output another name")
    if target.exists() and not arguments.overwrite:
        raise UsageError(f"{target}: exists; add --overwrite to replace it")
    tracks = read(source, fps=arguments.fps, scheme=arguments.scheme, part=arguments.part)
    write(tracks, target, to=to)
    return 0
