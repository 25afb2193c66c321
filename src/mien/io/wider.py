"""WIDER FACE's boxes, from its text file or from the MATLAB files of its evaluation tools."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat

from mien.core.errors import InputError, blaming
from mien.core.files import read_text, walk_files

SUBSETS = {f"wider_{name}_val.mat": name for name in ("easy", "medium", "hard")}
_SIZED = ["x", "y", "width", "height"]
_INVALID = 7  # among a face's numbers


def find_wider(path: Path) -> list[Path]:
    """The files of the three subsets if the folder has any, or else its box files."""
    files = list(walk_files(path)) if path.is_dir() else [path]
    subsets = [file for name in SUBSETS for file in files if file.name == name]
    return subsets or [file for file in files if file.name.endswith("_bbx_gt.txt")]


def read_wider(files: list[Path]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Row for row: `file`, `x`, `y`, `width` and `height`; and whether each subset counts it."""
    if files[0].name not in SUBSETS:
        if len(files) > 1:
            raise InputError(f"give one of {files[0]} and {files[1]}")
        return _read_boxes(files[0])
    subsets = {SUBSETS[file.name]: _read_subset(file) for file in files}
    counted = pd.DataFrame({name: table.pop("counted") for name, table in subsets.items()})
    return next(iter(subsets.values())), counted


def _read_subset(path: Path) -> pd.DataFrame:
    """Every face of the validation set; `gt_list` numbers those that count, from 1."""
    with blaming(path):
        lists, rows = loadmat(path), []
        keys = ("event_list", "file_list", "face_bbx_list", "gt_list")
        for event, *pictures in zip(*(lists[key][:, 0] for key in keys), strict=True):
            for name, boxes, kept in zip(*(own[:, 0] for own in pictures), strict=True):
                file, counted = f"{event[0]}/{name[0]}.jpg", set(kept.ravel().tolist())
                rows += [(file, *box, n in counted) for n, box in enumerate(boxes.tolist(), 1)]
    return pd.DataFrame(rows, columns=["file", *_SIZED, "counted"])


def _read_boxes(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A picture's name, its count of faces, and a line for each; with no face, a line of zeros."""
    lines, rows = filter(str.strip, read_text(path).splitlines()), []
    for file in lines:
        with blaming(path, f"expected a count and that many boxes after {file[:100]}"):
            count = int(next(lines, ""))
            for _ in range(max(count, 1)):
                numbers = np.array(next(lines, "").split(), float)
                rows.append((file.strip(), *numbers[:4], count > 0 and not numbers[_INVALID]))
    table = pd.DataFrame(rows, columns=["file", *_SIZED, "all"])
    return table.drop(columns="all"), table[["all"]]
