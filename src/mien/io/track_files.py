"""Read any supported tool's tracks, recognised by content, and write them."""

import csv
import importlib
import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import xarray as xr

from mien.core.errors import InputError, UsageError
from mien.core.files import check_file
from mien.core.scheme import Scheme, load_scheme
from mien.core.tracks import source_of, validate_tracks
from mien.io.formats.naming import with_known_scheme, with_scheme
from mien.io.formats.recognition import HDF5_SIGNATURE, recognise
from mien.io.formats.records import Request

_BINARY_SUFFIXES = {".nc", ".h5", ".hdf5", ".slp", ".nwb", ".parquet"}
TRACK_SUFFIXES = {*_BINARY_SUFFIXES, ".csv", ".tsv", ".txt", ".json"}
# Each output format's module and function.
WRITERS = {
    "netcdf": ("netcdf", "write"),
    "wide": ("tidy", "write_wide"),
    "long": ("tidy", "write_long"),
    "parquet": ("parquet", "write"),
    "deeplabcut": ("deeplabcut", "write"),
    "coco": ("coco", "write"),
}
_BY_SUFFIX = {".nc": "netcdf", ".csv": "long", ".parquet": "parquet", ".json": "coco"}
_SYNONYMS = {"nc": "netcdf", "dlc": "deeplabcut", "csv": "long"}
_READS = (
    "mien, movement, DeepLabCut, Lightning Pose, SLEAP, NWB, OpenFace, Py-Feat, iMotions, "
    "Affectiva, COCO or ELD"
)
# What parsers raise on a file that is not what it claims to be.
_DAMAGE = (
    *(OSError, EOFError, ValueError, LookupError, TypeError, AttributeError),
    *(ArithmeticError, RuntimeError, csv.Error),
)


def holds_tracks(path: Path) -> bool:
    """Whether a file met in a folder is a track file, and not a design sheet or notes.

    One too damaged to tell counts, so that it fails aloud.
    """
    try:
        with path.open("rb") as file:
            head = file.read(512)
        suffix = path.suffix.lower()
        if suffix in _BINARY_SUFFIXES and not head.startswith((HDF5_SIGNATURE, b"CDF", b"PAR1")):
            return True
        return (suffix == ".csv" and not head.strip(b"\0")) or recognise(path) is not None
    except _DAMAGE:
        return True


def read(
    path: str | Path,
    *,
    fps: float | None = None,
    scheme: str | Path | Scheme | None = None,
    part: str | None = None,
) -> xr.Dataset:
    """Tracks from a file of any supported tool.

    `fps` overrides the file's times, and is needed where it has none. `scheme` says what its points
    mean. `part` names one of several COCO categories, videos or respondents in the file.
    """
    path = Path(path)
    if fps is not None and not (isinstance(fps, numbers.Real) and 1e-4 <= fps <= 1e5):
        raise UsageError(f"fps must be a number from 0.0001 to 100,000, not {fps!r}")
    meaning = None if scheme is None else load_scheme(scheme)
    check_file(path)
    with _blaming(path):
        if (name := recognise(path)) is None:
            raise InputError(f"unknown format: not a track file of {_READS}")
        tracks = importlib.import_module(f"mien.io.formats.{name}").read(Request(path, fps, part))
        for dim in ("keypoint", "individual"):
            if dim in tracks.dims and (labels := tracks.get_index(dim)).has_duplicates:
                raise InputError(f'two {dim}s are named "{labels[labels.duplicated()][0]}"')
        return with_scheme(tracks, meaning) if meaning else with_known_scheme(tracks)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Make any failure to read an `InputError` that starts with the file's name."""
    try:
        with np.errstate(all="ignore"):
            yield
    except InputError as error:
        raise InputError(
            f"{path}: {str(error).removeprefix(f'{path.name}: ').removeprefix(f'{path}: ')}"
        ) from error
    except _DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{path}: damaged or cut short: {cause[:300]}") from error


def output_format(path: Path, to: str | None) -> str:
    """The format that `to`, or else the file's suffix, asks for."""
    name = (
        _BY_SUFFIX.get(path.suffix.lower()) if to is None else _SYNONYMS.get(to.lower(), to.lower())
    )
    if name is None or name not in WRITERS:
        raise UsageError(
            f"{path}: end the name in {', '.join(_BY_SUFFIX)}, or give one of the formats "
            f"{', '.join(WRITERS)}" + (f', not "{to}"' if to else "")
        )
    return name


def write(tracks: xr.Dataset, path: str | Path, *, to: str | None = None) -> None:
    """Write tracks atomically, as netcdf, long, wide, parquet, deeplabcut or coco.

    Without `to` the suffix decides: .nc, .csv (long), .parquet or .json (coco).
    """
    path = Path(path)
    name = output_format(path, to)
    validate_tracks(tracks)
    if name in ("deeplabcut", "coco") and "position" not in tracks:
        raise InputError(
            f"{source_of(tracks)}: holds no landmarks, which is all that {name} stores"
        )
    module, function = WRITERS[name]
    getattr(importlib.import_module(f"mien.io.formats.{module}"), function)(tracks, path)
