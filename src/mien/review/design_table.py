"""The design as a grid of cells to fill in, with each problem at its row.

The user's own CSV is edited in place, so that the app and `mien run` never read two designs. Its
separator, its columns' spellings and any rows above the header stay as they are.
"""

import csv
import hashlib
import io
import re
import shutil
from pathlib import Path
from typing import Any

from mien.batch.results_folder import SHEET, without_folders
from mien.core.errors import InputError, MienError, collecting_notices
from mien.core.files import read_text, write_bytes
from mien.io.tables import WORKBOOK_SUFFIXES, as_text, column_name, read_table, sniff, split_rows
from mien.review.session import ChangedError, Session
from mien.study.design import ALIASES, load_design
from mien.study.plan import make_plan

BACKUP = ".before-review"
_REQUIRED = ("file", "subject")
_AT_ROW = re.compile(r".*?, row (\d+): (.*)")


def design_grid(session: Session) -> dict[str, Any]:
    """The header and rows, the number of each row, and the problems; or a note on why not."""
    if not (path := _path(session)):
        return {"note": "This study's design comes from its files' names or its coded events."}
    if not path.is_file():
        return {"note": f"{path.name} is not where it was. Start mien review with --design FILE."}
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        cells = read_table(path, required=_REQUIRED, aliases=ALIASES).cells
        header, rows, numbers = list(cells), cells.to_numpy().tolist(), cells.index.tolist()
        note = f"{path.name} is a workbook, so change it in your spreadsheet, or save it as CSV."
    else:
        _, above, (header, *rows) = _parts(path)
        numbers, note = [len(above) + 2 + row for row in range(len(rows))], ""
    width = max(map(len, [header, *rows]))
    header, *rows = (row + [""] * (width - len(row)) for row in (header, *rows))
    return {
        "name": path.name,
        "note": note,
        "version": _version(path),
        "header": header,
        "rows": rows,
        "numbers": numbers,
        "problems": _problems(session, path, header),
    }


def save_design(session: Session, version: Any, grid: Any) -> None:
    """Replace the header and rows. The first time, the file as it was is kept beside it."""
    path = _path(session)
    if not path or not path.is_file() or path.suffix.lower() in WORKBOOK_SUFFIXES:
        raise InputError("This design cannot be changed here.")
    if not isinstance(grid, list) or not all(
        isinstance(row, list) and all(isinstance(cell, str) for cell in row) for row in grid
    ):
        raise InputError("a design is rows of text")
    with session.changing():
        if version != _version(path):
            raise ChangedError(f"{path.name} was changed elsewhere, and is shown as it is now.")
        separator, above, _ = _parts(path)
        text = io.StringIO()
        rows = ([as_text(cell) for cell in row] for row in [*above, *grid])
        csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
        header = sniff(text.getvalue(), _REQUIRED, ALIASES)[1]
        if header.absent or len(names := list(filter(None, header.names))) > len(set(names)):
            raise InputError("The design needs the columns file and subject, and no name twice.")
        backup = path.with_name(path.name + BACKUP)
        if path != session.out / SHEET and not backup.exists():
            shutil.copy2(path, backup)
        content = text.getvalue()
        write_bytes(path, content.encode("ascii" if content.isascii() else "utf-8-sig", "replace"))


def _path(session: Session) -> Path | None:
    call = session.call
    return call.design or (None if call.pattern or call.events else session.out / SHEET)


def _version(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _parts(path: Path) -> tuple[str, list[list[str]], list[list[str]]]:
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
