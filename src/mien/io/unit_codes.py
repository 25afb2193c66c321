"""Action-unit codes for pictures and video frames, from a table or a DISFA folder."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mien.core.errors import InputError, UsageError
from mien.core.files import is_image, is_video, walk_files
from mien.io.media_folder import MediaFolder, one_spelling
from mien.io.tables import Table, is_missing, parse_number, raise_problems, read_table

MOST_ROWS = 300_000  # their features take 3 GB
_UNIT = re.compile(r"(au|ad|ead)_?0*(\d+)_?([lr]?)")
_WORDS = {
    **{letter: float(rank) for rank, letter in enumerate("abcde", 1)},
    **dict.fromkeys(("yes", "true", "x"), np.inf),
    **dict.fromkeys(("no", "false"), 0.0),
}
_ALIASES = {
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
    """Read coded frames for `train_units`, from a table or from DISFA as distributed.

    Args:
        path: A table with `file`, `subject`, for videos `frame` (from 0) or `time` (seconds), and
            a column for each unit, such as AU12 or EAD101, that holds 0-5, A-E, yes or no. An
            empty cell is not coded. Or a folder with DISFA's labels.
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
    if not 0 < present_from <= 5:
        raise UsageError(f"present_from must be over 0 and at most 5, not {present_from}")
    path = Path(path)
    files = MediaFolder(Path(media or (path if path.is_dir() else path.parent)))
    if media and not files.folder.is_dir():
        raise InputError(f"{media}: no such folder")
    rows, levels = _read_disfa(path, files.folder) if path.is_dir() else _read_sheet(path, files)
    if len(rows) > MOST_ROWS:
        raise InputError(f"{path}: over the limit of {MOST_ROWS} coded frames; keep every n-th")
    rows.insert(1, "file", rows["path"].map(files.names(set(rows["path"]))))
    present = (levels >= present_from).astype(float).where(levels.notna())
    return Codes(rows.reset_index(drop=True), present.reset_index(drop=True))


def _read_sheet(path: Path, files: MediaFolder) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = read_table(path, required=["file", "subject"], aliases=_ALIASES)
    cells = table.cells
    if cells.empty:
        raise InputError(f"{path}: has a header but no coded rows")
    found = files.find_all(cells["file"])
    paths = {name: file if isinstance(file, Path) else Path(name) for name, file in found.items()}
    problems = [
        f"{table.where(row)}: {found[name] if name else 'no file'}"
        for row, name in cells["file"].drop_duplicates().items()
        if not isinstance(found[name], Path)
    ]
    # Spellings of one name must not pass for two subjects, or folds would leak.
    subjects = cells["subject"].map(lambda name: one_spelling(name).casefold())
    rows = pd.DataFrame({"path": cells["file"].map(paths), "subject": subjects})
    clock = "frame" if "frame" in cells or "time" not in cells else "time"
    moments = table.numbers(clock) if clock in cells else pd.Series(np.nan, cells.index)
    rows[clock] = moments.mask(rows["path"].map(is_image).astype(bool), 0.0)
    raise_problems(problems + _row_problems(table, rows, clock))
    return rows, _levels(table)


def _row_problems(table: Table, rows: pd.DataFrame, clock: str) -> list[str]:
    first, moments = rows.drop_duplicates("path"), rows[clock]
    faults = {
        "no subject": rows["subject"].map(is_missing).astype(bool),
        "a video needs a frame (from 0) or a time (seconds)": ~(moments >= 0),
        "frame must be a whole number": (moments % 1 > 0) & (clock == "frame"),
        "this file has another subject in an earlier row": (
            rows["subject"] != rows["path"].map(first.set_index("path")["subject"])
        ),
    }
    return [f"{table.where(i)}: {text}" for text, bad in faults.items() for i in rows.index[bad]]


def _levels(table: Table) -> pd.DataFrame:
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
    if not levels:
        problems.append(
            f"{table.path.name}: has no column for a unit, such as AU12, AD19 or EAD101"
        )
    raise_problems(problems)
    return pd.DataFrame(levels)


def _level(cell: str) -> float:
    """An intensity; NaN if not coded, and negative if the cell makes no sense."""
    if is_missing(cell):
        return np.nan
    number = parse_number(cell)
    return number if number is not None and number <= 5 else _WORDS.get(cell.lower(), -1.0)


def _read_disfa(folder: Path, media: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """SN001_au12.txt holds `frame,intensity` lines from frame 1; a video's name holds SN001."""
    coded: dict[str, dict[str, pd.Series]] = {}
    for file in walk_files(folder):
        if name := re.fullmatch(r"(sn\d+)_au(\d+)\.txt", file.name.lower()):
            units, unit = coded.setdefault(name[1], {}), f"AU{int(name[2]):02}"
            if unit in units:
                raise InputError(f"{folder}: holds {file.name} twice; give a folder with one")
            units[unit] = _disfa_intensities(file)
    if not coded:
        raise InputError(f"{folder}: has no DISFA labels such as SN001_au12.txt; give a table")
    videos, rows, levels = list(filter(is_video, walk_files(media))), [], []
    for subject, units in coded.items():
        own = [video for video in videos if re.search(rf"{subject}(?!\d)", video.name.lower())]
        # Both cameras show the same frames.
        own = [video for video in own if "left" in video.name.lower()] or own
        if len(own) != 1:
            count = "several videos" if own else "no video"
            raise InputError(f"{media}: has {count} with {subject.upper()} in the name")
        levels.append(pd.DataFrame(units))
        rows.append(
            pd.DataFrame({"path": own[0], "subject": subject, "frame": levels[-1].index - 1})
        )
    return pd.concat(rows), pd.concat(levels).sort_index(axis=1)


def _disfa_intensities(file: Path) -> pd.Series:
    try:
        table = pd.read_csv(file, header=None, dtype=int)
        return table.drop_duplicates(0).set_index(0)[1]
    except (ValueError, KeyError) as error:
        raise InputError(f"{file}: expected lines of frame,intensity") from error
