"""Users' tables (CSV, TSV, Excel, ODS) as they really save them, with every cell as text.

The header is the first row that holds the required columns, so titles above it are passed over.
Column names are lower-cased, with underscores for spaces. Rows keep the numbers that a spreadsheet
shows, for messages. Tools' large tables of numbers (`number_tables`) are sniffed here too.
"""

import csv
import datetime
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import mode

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from mien.core.errors import InputError
from mien.core.files import check_file, read_text, write_bytes

WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"}
MISSING = {"", "na", "n/a", "nan", "null", "#n/a", "<na>", "-", "\u2013", "\u2014", "?", "."}
MAX_BYTES, MAX_CELLS = 200_000_000, 50_000_000
HEADER_WITHIN = 200  # rows
MAX_PROBLEMS_LISTED = 30

_SEPARATORS = ",;\t|"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\x00\x1a"))
# The minus sign, and the full-width forms of East Asian keyboards.
_NUMBER_FORMS = {0x2212: "-"} | {code: chr(code - 0xFEE0) for code in range(0xFF0B, 0xFF1A)}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?", re.IGNORECASE | re.ASCII)
_COULD_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

Rows = list[list[str]]
Aliases = Mapping[str, str]  # other names for columns, with the proper ones


@dataclass(frozen=True)
class Header:
    """The row that looks most like a header, as written (`cells`) and as `names`."""

    above: Rows
    cells: list[str]
    names: list[str]
    absent: list[str]  # required columns that it lacks

    @property
    def fit(self) -> tuple[int, int]:
        """Higher for a header with more of the required columns, and then with more columns."""
        return -len(self.absent), sum(map(bool, self.names))


@dataclass(frozen=True)
class Table:
    """`cells` holds stripped text, "" where empty, indexed by row number in the file."""

    path: Path
    cells: pd.DataFrame
    separator: str | None  # None for a workbook
    above: Sequence[list[str]] = ()  # the rows before the header

    def where(self, row: int) -> str:
        """The start of a message about a row."""
        return f"{self.path.name}, row {row}"

    def numbers(self, column: str, *, thousands: bool = True) -> pd.Series:
        """A column as floats, NaN where missing; one error lists every cell that is no number.

        Without `thousands`, a lone mark, as in 8,475, is known to be a decimal one.
        """
        cells = self.cells[column]
        values = cells.map(parse_number).astype(float)
        problems = [
            f'{self.where(row)}: {column} is "{cells[row]}", which is not a number'
            for row in cells.index[values.isna() & ~cells.map(is_missing).astype(bool)]
        ]
        problems += [
            f'{self.where(row)}: {column} "{cells[row]}" could be a decimal or thousands; '
            "write numbers without thousands separators, and with one kind of decimal mark"
            for row in self._ambiguous(cells, thousands)
        ]
        raise_problems(problems)
        return values

    def _ambiguous(self, cells: pd.Series, thousands: bool) -> list[int]:
        """Rows such as 1,234 whose mark is not the one that the column uses for decimals."""
        doubtful = cells.map(lambda cell: bool(_COULD_BE_THOUSANDS.fullmatch(cell))).astype(bool)
        marks = {mark for mark in ".," if any(mark in cell for cell in cells[~doubtful])}
        if not marks and doubtful.any():
            is_comma = not thousands or self.separator == ";" or self._has_decimal_commas()
            marks = {","} if is_comma and not any("." in cell for cell in cells) else {"."}
        return [row for row, cell in cells[doubtful].items() if marks != {cell[-4]}]

    def _has_decimal_commas(self) -> bool:
        """Whether some cell, in any column, can only be a number with a decimal comma."""
        cells = pd.unique(self.cells.to_numpy().ravel())
        return any(re.fullmatch(r"-?(0,\d+|\d+,\d{1,2})", cell) for cell in cells) and not any(
            re.fullmatch(r"-?\d+\.\d+", cell) for cell in cells
        )


def read_table(
    path: str | Path,
    *,
    required: Sequence[str] = (),
    aliases: Aliases | None = None,
    used: Callable[[str], object] = bool,
) -> Table:
    """Read a table that has the `required` columns.

    `aliases` gives other names for columns, as in {"filename": "file"}; one applies only where
    the table lacks the proper name. Columns whose names are not `used` are left out, and may clash.
    """
    path = Path(path)
    check_file(path)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_BYTES // 10**6} MB for a table")
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _table(path, *read_workbook(path, required, aliases or {})[1:], None, used)
    text = read_text(path)
    separator, header = sniff(text, required, aliases or {})
    rows: Rows = []
    try:
        rows.extend(split_rows(text, separator))
    except csv.Error as error:
        raise InputError(f"{path.name}, row {len(rows) + 1}: {error}") from error
    if text.count('"') % 2 and rows and any("\n" in cell for cell in rows[-1]):
        raise InputError(f"{path.name}, row {len(rows)}: a quotation mark is never closed")
    return _table(path, rows, header, separator, used)


def sniff(text: str, required: Sequence[str], aliases: Aliases) -> tuple[str, Header]:
    """The separator that gives the text its best header, and that header."""
    headers = {}
    for separator in sorted(_SEPARATORS, key=lambda mark: -text.count(mark, 0, 20_000)):
        headers[separator] = header = _find_header(split_rows(text, separator), required, aliases)
        if required and header.fit > (0, 1):
            return separator, header
    separator = max(_SEPARATORS, key=lambda mark: headers[mark].fit)
    return separator, headers[separator]


def split_rows(text: str, separator: str) -> Iterator[list[str]]:
    """The text's rows of clean cells."""
    rows = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    return ([_cell_text(cell) for cell in row] for row in rows)


def column_name(header: str) -> str:
    """The name by which a column is known.

    >>> column_name(" Age (years) ")
    'age_years'
    """
    return re.sub(r"\W+", "_", clean_text(header).lower()).strip("_")


def clean_text(text: str) -> str:
    """Text without stray or invisible spaces, and with accents spelled one way."""
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE)).replace("\xa0", " ").strip()


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or holds a usual sign for that, such as NA."""
    return cell.lower() in MISSING


def parse_number(cell: str) -> float | None:
    """A finite number with a decimal point or comma, or None.

    >>> [parse_number(cell) for cell in ("1,5", "-2e3", "1.234,5", "two")]
    [1.5, -2000.0, 1234.5, None]
    """
    text = cell.translate(_NUMBER_FORMS)
    if grouped := re.fullmatch(r"[+-]?\d{1,3}([., '\u202f])\d{3}(\1\d{3})*([.,]\d+)?", text):
        mark, more_groups, decimals = grouped.groups()
        surely_thousands = mark not in ".," or more_groups or decimals
        if surely_thousands and not (decimals or "").startswith(mark):
            text = text.replace(mark, "")
    text = text.replace(",", ".")
    return float(text) if len(text) < 100 and _NUMBER.fullmatch(text) else None


def raise_problems(problems: Sequence[str], error: type[Exception] = InputError) -> None:
    """Raise one error that lists the problems, if there are any."""
    if len(problems) == 1:
        raise error(problems[0])
    if problems:
        unlisted = len(problems) - MAX_PROBLEMS_LISTED
        lines = [*problems[:MAX_PROBLEMS_LISTED], *([f"and {unlisted} more"] * (unlisted > 0))]
        raise error(f"{len(problems)} problems:\n  " + "\n  ".join(lines))


def as_text(value: object) -> object:
    """Keep a spreadsheet from running a cell as a formula, by a leading apostrophe.

    >>> [as_text(cell) for cell in ("=1+1", "-5", "Rex")]
    ["'=1+1", '-5', 'Rex']
    """
    if not isinstance(value, str) or not value.lstrip(" ").startswith(_FORMULA_STARTS):
        return value
    return value if value[1:].replace(".", "", 1).isdecimal() and value[0] == "-" else f"'{value}"


def csv_text(table: pd.DataFrame) -> str:
    """The table without its index, with empty cells for missing values."""
    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        safe[name] = table[name].astype(object).map(as_text)
    safe = safe.rename(columns=as_text)
    return safe.to_csv(index=False, float_format="%.10g", lineterminator="\n")


def csv_bytes(table: pd.DataFrame) -> bytes:
    """`csv_text` as a file's content. Excel needs a byte-order mark for accents; R dislikes one."""
    text = csv_text(table)
    return text.encode("ascii" if text.isascii() else "utf-8-sig", errors="replace")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write the table atomically."""
    write_bytes(path, csv_bytes(table))


def unguarded(text: str) -> str:
    """Text without the apostrophe that `as_text` adds."""
    return text[1:] if text.startswith("'") and as_text(text[1:]) == text else text


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:09.6f}".removesuffix(".000000")
    return unguarded(clean_text(str(value)))


def read_workbook(
    path: Path, required: Sequence[str], aliases: Aliases
) -> tuple[str, Rows, Header]:
    """The name of the sheet that has the table, all its rows from the first, and its header."""
    merges = path.suffix.lower() != ".ods"
    try:
        with CalamineWorkbook.from_path(str(path)) as book:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            loaded = (book.get_sheet_by_name(name, load_merged_cells=merges) for name in shown)
            sheets = {sheet.name: _sheet_rows(path, sheet) for sheet in loaded} or {"": []}
    except (CalamineError, OSError) as error:
        raise InputError(f"{path}: cannot be read as a workbook: {error}") from error
    headers = {name: _find_header(rows, required, aliases) for name, rows in sheets.items()}
    complete = [name for name, header in headers.items() if required and not header.absent]
    if any(sheets[name] != sheets[complete[0]] for name in complete):
        raise InputError(
            f"{path}: sheets {_quoted(complete)} all have the columns {_quoted(required)}; "
            "keep one, and hide or remove the others"
        )
    best = max(sheets, key=lambda name: (-len(headers[name].absent), any(headers[name].names)))
    return best, sheets[best], headers[best]


def _sheet_rows(path: Path, sheet: CalamineSheet) -> Rows:
    last_row, last_column = sheet.end or (0, 0)
    if (last_row + 1) * (last_column + 1) > MAX_CELLS:
        raise InputError(f"{path}: a sheet is over the limit of {MAX_CELLS // 10**6} million cells")
    rows = [[_cell_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    # A value merged down several rows, such as a subject's name, belongs to each of them.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for row in rows[top + 1 : bottom + 1] if left <= last_column else []:
            row[left] = rows[top][left]
    return rows


def _names(row: list[str], aliases: Aliases) -> list[str]:
    names = [column_name(cell) for cell in row]
    for alias, proper in aliases.items():
        if alias in names and proper not in names:
            names[names.index(alias)] = proper
    return names


def _find_header(rows: Iterable[list[str]], required: Sequence[str], aliases: Aliases) -> Header:
    """The first row with most of the required columns, or else the first of the usual width."""
    tried: list[Header] = []
    with suppress(csv.Error):  # a wrong separator can break the quoting
        for row in islice(rows, HEADER_WITHIN):
            names = _names(row, aliases)
            absent = [name for name in required if name not in names]
            tried.append(Header([earlier.cells for earlier in tried], row, names, absent))
            if required and tried[-1].fit > (0, 1):
                return tried[-1]
    tried = [header for header in tried if any(header.cells)] or [Header([], [], [], [*required])]
    if len((best := min(tried, key=lambda header: len(header.absent))).absent) < len(required):
        return best
    widths = [sum(map(bool, header.cells)) for header in tried]
    return next(h for h, width in zip(tried, widths, strict=True) if width >= mode(widths))


def _table(
    path: Path, rows: Rows, header: Header, separator: str | None, used: Callable[[str], object]
) -> Table:
    if not any(map(any, rows)):
        raise InputError(f"{path}: the table is empty")
    top, names = len(header.above), [name if used(name) else "" for name in header.names]
    present = f"row {top + 1} has {_quoted(filter(None, header.cells))}"
    problems = [f'{path.name}: has no column "{name}"; {present}' for name in header.absent]
    problems += [
        f'{path.name}, row {top + 1}: {count} columns are named "{name}"'
        for name, count in Counter(filter(None, names)).items()
        if count > 1
    ]
    raise_problems(problems)
    body = {
        number: row + [""] * (len(names) - len(row))
        for number, row in enumerate(rows[top + 1 :], top + 2)
        if row != header.cells and any(cell for cell, name in zip(row, names, strict=False) if name)
        if not (len(names) > 1 and row[0].startswith("#") and not any(row[1:]))
    }
    overflow = f'more cells than the header; is a "{separator}" unquoted?'
    long = [number for number, row in body.items() if any(row[len(names) :])]
    raise_problems([f"{path.name}, row {number}: {overflow}" for number in long])
    columns = {name: [row[i] for row in body.values()] for i, name in enumerate(names) if name}
    cells = pd.DataFrame(columns, index=list(body), dtype=object)
    return Table(path, cells, separator, header.above)


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f'"{name[:60]}"' for name in list(names)[:20])
