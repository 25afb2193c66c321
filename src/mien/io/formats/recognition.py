"""Tell a track file's format from its content."""

import re
from pathlib import Path

from mien.core.errors import InputError

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
SAMPLE_BYTES = 1 << 17

# Each pattern is tried on the lower-cased start of the file, with commas for any separator.
_TABLES = {
    "deeplabcut": r"^scorer,(dlc|.*\s+(bodyparts|individuals),)|^bodyparts,.*\s+coords,",
    "eld": r"\bframe_count,time_sec,id,conf,landmarks\b",
    "tidy": r"^(?=.*\bface_confidence\b)(?=.*\bsegment\b)(?=.*\bstatus\b)",
    "pyfeat": r"\bfacerectx,|,facerectx$",
    "imotions": r"^#study\b.*:|^#info,|^(?=.*\beventsource\b)(?=.*\btimestamp\b)",
    "openface": r"^(?=.*\b(confidence|success),)(?=.*\b(gaze_0_x|pose_tx|x_67|au01_[rc])\b)"
    r"|^frame,(face_id,)?timestamp,confidence,success\b",
}
_JSON = {"affectiva": '"browfurrow"', "coco": '"keypoints"'}
_HDF5 = {"track_occupancy": "sleap_analysis", "pred_points": "sleap", "processing": "nwb"}


def recognise(path: Path) -> str | None:
    """The name of the module that reads the file, or None. A damaged file may raise instead."""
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
        return "parquet" if b"face_confidence" in head + tail else None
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
            return "deeplabcut_h5"
        return next((name for key, name in _HDF5.items() if key in file), None)
