"""edits.csv: a row for each correction, in the order in which they were made.

People open it in spreadsheets, so it is read like any table of theirs, and columns that they add
are kept.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

from mien.core.edits import NEEDS, NUMBERS, Action, Edit
from mien.io.tables import Table, is_missing, raise_problems, read_table, write_csv

EDITS = "edits.csv"
LEFT_OUT, MISFIT = "left out in review", "an edit no longer fits"
COLUMNS = [field.name for field in fields(Edit) if field.name != "row"]


def read_edits(path: Path) -> list[Edit]:
    """The edits in the file; none if there is no file. One error lists all that is wrong."""
    table, edits, problems = _table(path), [], []
    rows: dict[Any, Any] = _values(table).filter(COLUMNS).to_dict("index")
    for number, row in rows.items():
        typed = " ".join(row["action"].lower().replace("_", " ").split())
        if typed not in list(Action):
            known = ", ".join(Action)
            problems.append(f'{table.where(number)}: action is "{typed}", not one of {known}')
            continue
        edits.append(Edit(**row | {"action": Action(typed), "row": number}))
        problems += [f"{table.where(number)}: {fault}" for fault in faults_of(edits[-1])]
    raise_problems(problems)
    return edits


def faults_of(edit: Edit) -> list[str]:
    """What keeps an edit from meaning anything."""
    needed = ("file", *NEEDS[edit.action])
    empty = [name for name in needed if is_missing(str(getattr(edit, name)))]
    faults = [f'"{edit.action}" needs {", ".join(empty)}'] * bool(empty)
    backwards = edit.end < edit.start or edit.to_end < edit.to_start
    return faults + ["it ends before it starts"] * backwards


def describe_misfit(edit: Edit, why: str) -> str:
    """For a notice, or as the reason why a clip stays out."""
    return f"{MISFIT} ({EDITS}, row {edit.row}, {edit.action}): {why}"


def change_edits(path: Path, *, add: Sequence[Edit] = (), remove: Collection[int] = ()) -> None:
    """Rewrite the file atomically, with edits added at its end and without the numbered rows."""
    rows = _values(_table(path)).drop(index=list(remove)).to_dict("records")
    rows += [{name: getattr(edit, name) for name in COLUMNS} for edit in add]
    columns = dict.fromkeys([*COLUMNS, *(rows[0] if rows else ())])
    write_csv(pd.DataFrame(rows, columns=list(columns), dtype=object).map(_cell), path)


def _table(path: Path) -> Table:
    if path.exists():
        return read_table(path, required=("file", "action"))
    return Table(path, pd.DataFrame(columns=["file", "action"]), ",")


def _values(table: Table) -> pd.DataFrame:
    present = [name for name in NUMBERS if name in table.cells]
    return table.cells.assign(**{name: table.numbers(name, thousands=False) for name in present})


def _cell(value: object) -> str:
    if isinstance(value, float):
        # Four decimals, since three could be read as thousands.
        return "" if math.isnan(value) else f"{value:.4f}".removesuffix(".0000")
    return str(value)
