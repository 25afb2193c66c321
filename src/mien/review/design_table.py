"""The design as a grid of cells to fill in, with each problem at its row.

The user's own file is edited in place, so that the app and `mien run` never read two designs. A
CSV keeps its separator and any rows above the header, and a workbook all but the cells typed into.
"""

import csv
import hashlib
import io
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from mien.batch.results_folder import SHEET, without_folders
from mien.core.errors import InputError, MienError, collecting_notices
from mien.core.files import read_text, write_bytes
from mien.io.tables import (
    WORKBOOK_SUFFIXES,
    Rows,
    as_text,
    clean_text,
    column_name,
    read_workbook,
    sniff,
    split_rows,
    unguarded,
)
from mien.io.workbook import WRITABLE_SUFFIXES, Sheet
from mien.review.session import ChangedError, Session
from mien.study.design import ALIASES, load_design
from mien.study.plan import make_plan

BACKUP = ".before-review"
_REQUIRED = ("file", "subject")
_READ_ONLY = WORKBOOK_SUFFIXES - WRITABLE_SUFFIXES
_AT_ROW = re.compile(r".*?, row (\d+): (.*)")


def design_grid(session: Session) -> dict[str, Any]:
    """The header and rows, the first row's number, and the problems; or a note on why not."""
    if not (path := _path(session)):
        return {"note": "This study's design comes from its files' names or its coded events."}
    if not path.is_file():
        return {"note": f"{path.name} is not where it was. Start mien review with --design FILE."}
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        name, top, (header, *rows) = _sheet_parts(path)
        fixed, note = _fixed(path, name, top, len(header))
    else:
        _, above, (header, *rows) = _parts(path)
        top, fixed, note = len(above), [], ""
    width = max(map(len, [header, *rows]))
    header, *rows = (row + [""] * (width - len(row)) for row in (header, *rows))
    return {
        "name": path.name,
        "note": note,
        "version": _version(path),
        "header": header,
        "rows": rows,
        "first": top + 2,
        "fixed": fixed,
        "workbook": path.suffix.lower() in WORKBOOK_SUFFIXES,
        "problems": _problems(session, path, header),
    }


def save_design(session: Session, version: Any, grid: Any) -> None:
    """Replace the header and rows. The first time, the file as it was is kept beside it."""
    path = _path(session)
    if not path or not path.is_file() or path.suffix.lower() in _READ_ONLY:
        raise InputError("This design cannot be changed here.")
    if not isinstance(grid, list) or not all(
        isinstance(row, list) and all(isinstance(cell, str) for cell in row) for row in grid
    ):
        raise InputError("a design is rows of text")
    with session.changing():
        if version != _version(path):
            raise ChangedError(f"{path.name} was changed elsewhere, and is shown as it is now.")
        header = sniff(_csv_text(grid, ","), _REQUIRED, ALIASES)[1]
        if header.absent or len(names := list(filter(None, header.names))) > len(set(names)):
            raise InputError("The design needs the columns file and subject, and no name twice.")
        content = (_as_workbook if path.suffix.lower() in WRITABLE_SUFFIXES else _as_csv)(
            path, grid
        )
        backup = path.with_name(path.name + BACKUP)
        if path != session.out / SHEET and not backup.exists():
            shutil.copy2(path, backup)
        write_bytes(path, content)


def _as_csv(path: Path, grid: Rows) -> bytes:
    separator, above, _ = _parts(path)
    text = _csv_text([*above, *grid], separator)
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "replace")


def _csv_text(rows: Rows, separator: str) -> str:
    guarded = ([as_text(cell) for cell in row] for row in rows)
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n").writerows(guarded)
    return text.getvalue()


def _as_workbook(path: Path, grid: Rows) -> bytes:
    """The workbook with the cells that differ, once it is seen to read back as the grid."""
    name, top, rows = _sheet_parts(path)
    old = _filled(rows, top)
    new = _filled([[unguarded(clean_text(cell)) for cell in row] for row in grid], top)
    typed = {at: new.get(at, "") for at in {*old, *new} if old.get(at) != new.get(at)}
    if set(_fixed(path, name, top, len(rows[0]))[0]) & {column for _, column in typed}:
        raise InputError("The grey columns can be changed only in your spreadsheet.")
    with tempfile.TemporaryDirectory() as folder:
        trial = Path(folder, path.name)
        for numbers in (True, False):  # a cell that is formatted for times would make one of 90
            trial.write_bytes(content := Sheet(path, name).with_cells(typed, numbers=numbers))
            if _filled(_sheet_parts(trial)[2], top) == new:
                return content
    raise InputError(f"{path.name} would not hold that as it was typed, and is unchanged.")


def _filled(rows: Rows, top: int) -> dict[tuple[int, int], str]:
    return {(n, m): cell for n, row in enumerate(rows, top) for m, cell in enumerate(row) if cell}


def _sheet_parts(path: Path) -> tuple[str, int, Rows]:
    """The sheet's name, the header's row, and the rows from there on."""
    name, rows, header = read_workbook(path, _REQUIRED, ALIASES)
    return name, len(header.above), rows[len(header.above) :] or [[]]


def _fixed(path: Path, name: str, top: int, width: int) -> tuple[list[int], str]:
    """The columns of a workbook that cannot be typed into, and a note that says why."""
    if path.suffix.lower() in _READ_ONLY:
        note = f"Change {path.name} in your spreadsheet, or save it as xlsx or CSV to type here."
        return list(range(width)), note
    fixed = sorted(Sheet(path, name).fixed_columns(top) & set(range(width)))
    note = (
        "Grey columns are protected, merged or tied to formulas: change them in your spreadsheet."
    )
    return fixed, note * bool(fixed)


def _path(session: Session) -> Path | None:
    call = session.call
    return call.design or (None if call.pattern or call.events else session.out / SHEET)


def _version(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _parts(path: Path) -> tuple[str, Rows, Rows]:
    """The separator, the rows above the header, and the rest."""
    text = read_text(path)
    separator, header = sniff(text, _REQUIRED, ALIASES)
    rows = list(split_rows(text, separator))
    return separator, rows[: len(header.above)], rows[len(header.above) :] or [[]]


def _problems(session: Session, path: Path, header: list[str]) -> list[dict[str, Any]]:
    """All that would stop a run, each with its row and column as far as it names them."""
    call, study, lines = session.call, session.study, []
    try:
        with collecting_notices():
            design = load_design([*study.inputs.values()] or study.named, path, None, call.events)
            lines += design.problems
            design.problems.clear()  # or only the first thirty would be listed
            make_plan(call.options, design)
    except MienError as error:
        listed = str(error).splitlines()
        lines += listed[len(listed) > 1 :]
    names = [ALIASES.get(name, name) for name in map(column_name, header)]
    problems = []
    for line in map(str.strip, lines):
        at = _AT_ROW.fullmatch(line) if line.startswith(path.name) else None
        text = at[2] if at else without_folders(line)
        about = "file" if text.startswith('"') else text.split()[0]
        column = names.index(about) if about in names else None
        problems.append({"row": at and int(at[1]), "column": column, "text": text})
    return problems
