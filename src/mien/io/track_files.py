"""Read any supported tool's tracks, recognised by content, and write them."""

import importlib
import numbers
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from mien.core.errors import DAMAGE, InputError, UsageError, blaming
from mien.core.files import check_file
from mien.core.scheme import Scheme, load_scheme
from mien.core.tracks import source_of, validate_tracks
from mien.io.formats.identities import break_at_jumps
from mien.io.formats.naming import IMPLIED, with_known_scheme, with_scheme, without_absolute_paths
from mien.io.formats.records import Source

_BINARY_SUFFIXES = {".nc", ".h5", ".hdf5", ".slp", ".nwb", ".parquet"}
TRACK_SUFFIXES = {*_BINARY_SUFFIXES, ".csv", ".tsv", ".txt", ".json"}
# Each output format's module and function.
WRITERS = {
    "netcdf": "netcdf.write",
    "wide": "tidy.write_wide",
    "long": "tidy.write_long",
    "parquet": "tidy.write_parquet",
    "deeplabcut": "deeplabcut.write",
    "coco": "coco.write",
}
_BY_SUFFIX = {".nc": "netcdf", ".csv": "long", ".parquet": "parquet", ".json": "coco"}
SUFFIXES = dict.fromkeys(WRITERS, ".csv") | {name: suffix for suffix, name in _BY_SUFFIX.items()}
_SYNONYMS = {"nc": "netcdf", "dlc": "deeplabcut", "csv": "long"}
_READS = (
    "mien, movement, DeepLabCut, Lightning Pose, SLEAP, NWB, OpenFace, Py-Feat, iMotions, "
    "Affectiva, COCO or ELD"
)
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
SAMPLE_BYTES = 1 << 17

# Each pattern is tried on the lower-cased start of the file, with commas for any separator.
_TABLES = {
    "deeplabcut": r"^scorer,(dlc|.*\s+(bodyparts|individuals),)|^bodyparts,.*\s+coords,",
    "eld": r"\bframe_count,time_sec,id,conf,landmarks\b",
    "tidy": r"^(?=.*\bface_confidence\b)(?=.*\bsegment\b)(?=.*\bstatus\b)",
    "sleap.read_csv": r"^(?=.*\bframe_idx\b)(?=.*(\.x,|\bnode,))",
    "openface.read_version_3": r"^(?=.*\bface_detection\b)(?=.*\blandmarks\b)",
    "pyfeat": r"\bfacerectx,|,facerectx$",
    "imotions": r"^#study\b.*:|^#info,|^(?=.*\beventsource\b)(?=.*\btimestamp\b)",
    "openface": r"^(?=.*\b(confidence|success),)(?=.*\b(gaze_0_x|pose_tx|x_67|au01_[rc])\b)"
    r"|^frame,(face_id,)?timestamp,confidence,success\b",
}
_JSON = {"imotions.read_affectiva": '"browfurrow"', "coco": '"keypoints"'}
_HDF5 = {"track_occupancy": "sleap.read_analysis", "pred_points": "sleap", "processing": "nwb"}


def recognise(path: Path) -> str | None:
    """The module that reads the file, with the function if it is not `read`, or else None.

    A damaged file may raise instead.
    """
    with path.open("rb") as file:
        head = file.read(SAMPLE_BYTES)
        file.seek(max(0, path.stat().st_size - SAMPLE_BYTES))
        tail = file.read()
    if head.startswith(HDF5_SIGNATURE):
        return _hdf5_format(path)
    if head.startswith((b"CDF\x01", b"CDF\x02")):
        return "netcdf" if b"keypoint" in head else None
    if head.startswith(b"PAR1"):
        if not tail.endswith(b"PAR1"):
            raise InputError("a Parquet file that is cut short")
        return "tidy.read_parquet" if b"face_confidence" in head + tail else None
    text = _ascii(head)
    if text.lstrip().startswith(("{", "[")):
        # A large COCO file names its points at the very end.
        whole = text + _ascii(tail)
        if re.match(r'\s*\{\s*"(images|info|licenses)"', text) and not whole.rstrip().endswith("}"):
            return "coco"
        return next((name for name, mark in _JSON.items() if mark in whole), None)
    lines = re.sub(r" *[,;\t|] *", ",", "\n".join(text.replace('"', "").splitlines()[:200]))
    return next((name for name, mark in _TABLES.items() if re.search(mark, lines, re.M)), None)


def _ascii(sample: bytes) -> str:
    """Enough for the marks, which are ASCII in every encoding."""
    return sample.replace(b"\0", b"").decode("ascii", "ignore").lower()


def _hdf5_format(path: Path) -> str | None:
    import h5py

    with h5py.File(path) as file:
        if "format_version" in file.attrs or "position" in file:
            return "netcdf"
        if any("pandas_type" in node.attrs for node in file.values()):
            return "deeplabcut.read_h5"
        return next((name for key, name in _HDF5.items() if key in file), None)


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
    except DAMAGE:
        return True


def read(
    path: str | Path,
    *,
    fps: float | None = None,
    fallback_fps: float | None = None,
    scheme: str | Path | Scheme | None = None,
    part: str | None = None,
) -> xr.Dataset:
    """Tracks from a file of any supported tool, which is recognised by its content.

    Args:
        path: A track file; docs/formats.md lists the tools.
        fps: This file's real frames a second. It overrides any times that the file has.
        fallback_fps: Frames a second, used only if the file has no believable times of its own.
            This is the rate to give when reading many files.
        scheme: What the points mean: a built-in scheme's name, a TOML file, or a scheme.
        part: Which of several COCO categories, videos or respondents in the file to read.

    Returns:
        The track container: `position` is (time, space, keypoint, individual) in pixels, and
        `time` is seconds. The attribute `fps_given` holds the rate, if one given here was used.

    Raises:
        InputError: The file is unknown or damaged, needs a rate, or does not fit the options.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = Path(folder, "rex.csv")
        ...     _ = path.write_text("scorer,DLC,DLC\\nbodyparts,nose,nose\\ncoords,x,y\\n5,30,40")
        ...     tracks = read(path, fps=25)
        >>> tracks["time"].item(), tracks["position"].values.ravel().tolist()
        (0.2, [30.0, 40.0])
    """
    path = Path(path)
    for rate in (fps, fallback_fps):
        if rate is not None and not (isinstance(rate, numbers.Real) and 1e-4 <= rate <= 1e5):
            raise UsageError(f"fps must be a number from 0.0001 to 100,000, not {rate!r}")
    source = Source(path, fps, fallback_fps, part, used_fps=fps)
    meaning = None if scheme is None else load_scheme(scheme)
    check_file(path)
    with blaming(path), np.errstate(all="ignore"):
        if (name := recognise(path)) is None:
            raise InputError(f"unknown format: not a track file of {_READS}")
        tracks = _function(name)(source)
        if part is not None and not source.used_part:
            raise InputError(f'holds one recording, so there is no part "{part}" to choose')
        if source.used_fps:
            tracks.attrs["fps_given"] = float(source.used_fps)
        for dim in ("keypoint", "individual"):
            if dim in tracks.dims and (labels := tracks.get_index(dim)).has_duplicates:
                raise InputError(f'two {dim}s are named "{labels[labels.duplicated()][0]}"')
        tracks = with_scheme(tracks, meaning) if meaning else with_known_scheme(tracks)
        # A scheme picks out the face, which can jump where a whole body did not.
        is_checked = source.is_own and not (
            meaning and tracks.attrs.get("face_confidence") == IMPLIED
        )
        return tracks if is_checked else break_at_jumps(tracks, path)


def output_format(path: Path, to: str | None, others: Mapping[str, str] | None = None) -> str:
    """The format that `to`, or else the suffix, asks for. `others` adds formats with suffixes."""
    suffixes, suffix = SUFFIXES | dict(others or {}), path.suffix.lower()
    asked = _BY_SUFFIX.get(suffix, "") if to is None else to.lower()
    if (name := _SYNONYMS.get(asked, asked)) not in suffixes:
        ways = f"end the name in {', '.join(_BY_SUFFIX)}, or give one of {', '.join(suffixes)}"
        raise UsageError(f"{path}: {ways}" + (f', not "{to}"' if to else ""))
    if suffix != suffixes[name] and suffix in (*_BY_SUFFIX, *_BINARY_SUFFIXES, ".tsv", ".xlsx"):
        raise UsageError(
            f"{path}: {name} is not written as {suffix}; end the name in {suffixes[name]}"
        )
    return name


def write(tracks: xr.Dataset, path: str | Path, *, to: str | None = None) -> None:
    """Write tracks to a file, replacing it only once the new one is whole.

    No absolute path is written: one in an attribute or a picture's name loses its folders.

    Args:
        tracks: The track container, from `mien.detect` or `mien.read`.
        path: Where to write. Without `to` its suffix decides: .nc, .csv (long), .parquet or .json.
        to: netcdf or parquet, which keep everything; long or wide, which are CSV tables of all
            values; or deeplabcut or coco, which keep points (pixels) and their confidence.

    Examples:
        >>> import tempfile
        >>> from mien.core.tracks import build_tracks
        >>> tracks = build_tracks(
        ...     time=[0], position=[[[[30]], [[40]]]], keypoints=["nose"], software="me", source="a"
        ... )
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     write(tracks, Path(folder, "rex.csv"), to="wide")
        ...     print(Path(folder, "rex.csv").read_text(), end="")
        time,frame,individual,status,segment,face_confidence,x.nose,y.nose,confidence.nose
        0,0,1,1,0,1,30,40,1
    """
    path = Path(path)
    name = output_format(path, to)
    validate_tracks(tracks)
    if name in ("deeplabcut", "coco") and "position" not in tracks:
        raise InputError(f"{source_of(tracks)}: holds no landmarks, all that {name} stores")
    _function(WRITERS[name])(without_absolute_paths(tracks), path)


def _function(name: str) -> Callable[..., Any]:
    """A format's module is loaded only when one of its files is met."""
    module, _, function = name.partition(".")
    return getattr(importlib.import_module(f"mien.io.formats.{module}"), function or "read")
