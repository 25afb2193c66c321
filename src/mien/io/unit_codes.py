"""Action-unit codes for pictures and video frames, from a table or a coded data set."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mien.core.errors import InputError, UsageError
from mien.core.files import is_image
from mien.io.coded_sets import find_coded_set
from mien.io.media_folder import MediaFolder, one_spelling
from mien.io.tables import Table, is_missing, parse_number, raise_problems, read_table
from mien.media.frames import Frame
from mien.media.video import Video, read_frames

MOST_ROWS = 300_000  # their features take 3 GB
_UNIT = re.compile(r"(au|ad|ead)_?0*(\d+)_?([lr]?)")
_WORDS = {
    **{letter: float(rank) for rank, letter in enumerate("abcde", 1)},
    **dict.fromkeys(("yes", "true", "x"), np.inf),
    **dict.fromkeys(("no", "false"), 0.0),
}
ALIASES = {
    **dict.fromkeys(("filename", "file_name", "image", "video", "path"), "file"),
    **dict.fromkeys(("subject_id", "participant", "person", "dog", "animal"), "subject"),
    "seconds": "time",
}


@dataclass(frozen=True)
class Codes:
    """Coded frames, row for row in both tables, as `read_codes` gives them.

    Attributes:
        rows: `path`, `file` (its name in results), `subject`, and `frame` (from 0) or `time`
            (seconds), which a picture has as 0.
        present: A column for each unit: 1, 0, or NaN where it was not coded.
    """

    rows: pd.DataFrame
    present: pd.DataFrame


def read_codes(
    path: str | Path, *, media: str | Path | None = None, present_from: float = 1
) -> Codes:
    """Read coded frames for `train_units`, from a table or from a data set as distributed.

    Args:
        path: A table with `file`, `subject`, for videos `frame` (from 0) or `time` (seconds), and
            a column for each unit, such as AU12 or EAD101, that holds 0-5, A-E, yes or no. An
            empty cell is not coded. Or a folder with DISFA, DISFA+, CK+ or RAF-AU.
        media: The folder that holds the pictures and videos; by default, the table's.
        present_from: The least intensity that counts as present.

    Returns:
        The frames and their codes.

    Raises:
        InputError: With every row that cannot be used, and why.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     Path(folder, "rex.mp4").touch()
        ...     table = Path(folder, "codes.csv")
        ...     _ = table.write_text("file,subject,frame,AU101\\nrex,Rex,5,C\\nrex,Rex,9,A")
        ...     codes = read_codes(table, present_from=2)
        >>> codes.rows["file"].tolist(), codes.present["AU101"].tolist()
        (['rex.mp4', 'rex.mp4'], [1.0, 0.0])
    """
    path = Path(path)
    files = media_folder(path, media)
    if coded := find_coded_set(path):
        rows, levels, _ = coded[0](coded[1], files.folder)
    elif path.is_dir():
        raise InputError(f"{path}: has no labels of DISFA, DISFA+, CK+ or RAF-AU; give a table")
    else:
        rows, levels = _read_sheet(path, files)
    if len(rows) > MOST_ROWS:
        raise InputError(f"{path}: over the limit of {MOST_ROWS} coded frames; keep every n-th")
    rows.insert(1, "file", rows["path"].map(files.names(set(rows["path"]))))
    return Codes(rows.reset_index(drop=True), presence(levels, present_from))


def media_folder(labels: Path, media: str | Path | None) -> MediaFolder:
    """The folder that was given for the pictures and videos, or else that of the labels."""
    if media and not Path(media).is_dir():
        raise InputError(f"{media}: no such folder")
    return MediaFolder(Path(media or (labels if labels.is_dir() else labels.parent)))


def presence(levels: pd.DataFrame, present_from: float) -> pd.DataFrame:
    """Intensities as 1, 0, or NaN where not coded."""
    if not 0 < present_from <= 5:
        raise UsageError(f"present_from must be over 0 and at most 5, not {present_from}")
    return (levels >= present_from).astype(float).where(levels.notna()).reset_index(drop=True)


def coded_frames(
    path: Path, moments: np.ndarray, *, by_time: bool, threads: int = 0
) -> Iterator[tuple[Frame, np.ndarray]]:
    """Each frame that some of the moments (seconds or frames) mean, with their places."""
    reach, waiting = 0.5, np.ones(len(moments), bool)
    if by_time and not is_image(path):
        with Video(path) as video:
            reach /= video.fps
    for frame in read_frames(path, threads=threads):
        due = waiting & (moments <= (frame.time if by_time else frame.index) + reach)
        if due.any():
            waiting &= ~due
            yield frame, np.flatnonzero(due)
        if not waiting.any():
            return


def _read_sheet(path: Path, files: MediaFolder) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = read_table(path, required=["file", "subject"], aliases=ALIASES)
    rows, problems = table_rows(table, files)
    first = rows.drop_duplicates("path").set_index("path")["subject"]
    faults = {
        "no subject": rows["subject"].map(is_missing).astype(bool),
        "this file has another subject in an earlier row": rows["subject"]
        != rows["path"].map(first),
    }
    raise_problems(problems + row_problems(table, faults))
    if (levels := table_levels(table)).columns.empty:
        raise InputError(f"{path.name}: has no column for a unit, such as AU12, AD19 or EAD101")
    return rows, levels


def table_rows(table: Table, files: MediaFolder) -> tuple[pd.DataFrame, list[str]]:
    """Each row's `path`, `subject` if there is one, and `frame` or `time`; and their problems."""
    cells = table.cells
    if cells.empty:
        raise InputError(f"{table.path}: has a header but no coded rows")
    found = files.find_all(cells["file"])
    paths = {name: file if isinstance(file, Path) else Path(name) for name, file in found.items()}
    problems = [
        f"{table.where(row)}: {found[name] if name else 'no file'}"
        for row, name in cells["file"].drop_duplicates().items()
        if not isinstance(found[name], Path)
    ]
    rows = pd.DataFrame({"path": cells["file"].map(paths)})
    if "subject" in cells:
        # Spellings of one name must not pass for two subjects, or folds would leak.
        rows["subject"] = cells["subject"].map(lambda name: one_spelling(name).casefold())
    clock = "frame" if "frame" in cells or "time" not in cells else "time"
    moments = table.numbers(clock) if clock in cells else pd.Series(np.nan, cells.index)
    rows[clock] = moments = moments.mask(rows["path"].map(is_image).astype(bool), 0.0)
    faults = {
        "a video needs a frame (from 0) or a time (seconds)": (
            ~(moments >= 0) & cells["file"].map(lambda name: isinstance(found[name], Path))
        ),
        "frame must be a whole number": (moments % 1 > 0) & (clock == "frame"),
    }
    return rows, problems + row_problems(table, faults)


def row_problems(table: Table, faults: dict[str, pd.Series]) -> list[str]:
    """A message for each row that a fault marks."""
    return [f"{table.where(i)}: {text}" for text, bad in faults.items() for i in bad.index[bad]]


def table_levels(table: Table) -> pd.DataFrame:
    """The intensities in the columns that are named like units."""
    levels, problems = {}, []
    for column, cells in table.cells.items():
        if not (unit := _UNIT.fullmatch(str(column))):
            continue
        name = f"{unit[1]}{int(unit[2]):02}{unit[3]}".upper()
        if name in levels:
            problems.append(f"{table.path.name}: two columns mean {name}")
        levels[name] = cells.map({cell: _level(cell) for cell in cells.unique()}).astype(float)
        problems += [
            f'{table.where(row)}: {name} is "{cells[row]}"; write 0-5, A-E, or nothing if not coded'
            for row in cells.index[levels[name] < 0]
        ]
    raise_problems(problems)
    return pd.DataFrame(levels, table.cells.index)


def _level(cell: str) -> float:
    """An intensity; NaN if not coded, and negative if the cell makes no sense."""
    if is_missing(cell):
        return np.nan
    number = parse_number(cell)
    return number if number is not None and number <= 5 else _WORDS.get(cell.lower(), -1.0)
