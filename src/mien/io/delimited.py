"""Large tables of numbers, as tools write them and spreadsheets save them again."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from mien.core.errors import InputError, notice
from mien.core.files import decode
from mien.io.tables import as_text

HEADER_WITHIN = 200  # lines
_SAMPLE_BYTES = 1 << 17
_MISSING = [
    *("", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "NaN", "nan", "NAN", "-nan"),
    *("-nan(ind)", "nan(ind)", "-1.#IND", "1.#IND", "1.#QNAN", "-1.#QNAN", "1.#INF", "-1.#INF"),
]
_MISSING += [f" {marker}" for marker in _MISSING]


class Delimited:
    """A table whose last header row is the first to hold one of the lower-case `marks`.

    `names` is that row, `above` the rows before it, and `first_rows` the two after it.
    """

    def __init__(self, path: Path, *marks: str) -> None:
        self.path = path
        with path.open("rb") as file:
            sample = file.read(_SAMPLE_BYTES)
        if len(sample) == _SAMPLE_BYTES:
            sample = sample[: sample.rfind(b"\n")]  # not in the middle of a character
        match = decode(sample)
        if match is None:
            raise InputError("not a text file, or a damaged one")
        self._encoding = "utf-8" if match.encoding in ("ascii", "utf_8") else match.encoding
        text = str(match)
        self._separator, self.above, self.names, rows = _find_header(text, marks)
        self.first_rows = list(islice(filter(any, rows), 2))
        # Skipping spaces halves pandas' speed, and only a quotation mark after one needs it.
        self._spaced_quotes = f'{self._separator} "' in text
        self._decimal = _decimal_mark(text, self._separator)
        self._places = {name.lower(): i for i, name in reversed(list(enumerate(self.names)))}

    def find(self, name: str) -> int | None:
        """Where the first column of that name is, whatever its case."""
        return self._places.get(name.lower())

    def need(self, name: str) -> int:
        """As `find`, for a column that must be there."""
        if (place := self.find(name)) is None:
            raise InputError(f'has no column "{name}"')
        return place

    def load(
        self,
        numbers: Sequence[int],
        texts: Sequence[int] = (),
        *,
        may_end_after: Callable[[int], bool] = lambda cells: False,
        drop_cut_row: bool = False,
    ) -> pd.DataFrame:
        """Those columns, labelled by place, less empty rows.

        A row with too few cells is an error, unless `may_end_after` allows its length.
        """
        types = {**dict.fromkeys(numbers, np.float64), **dict.fromkeys(texts, object)}
        try:
            table = pd.read_csv(
                self.path,
                sep=self._separator,
                decimal=self._decimal,
                encoding=self._encoding,
                encoding_errors="replace",
                skiprows=len(self.above),
                header=0,
                names=range(len(self.names)),
                index_col=False,
                usecols=list(types),
                dtype=types,
                skipinitialspace=self._spaced_quotes,
                keep_default_na=False,
                na_values=dict.fromkeys(numbers, _MISSING) | dict.fromkeys(texts, _MISSING[:1]),
            )
        except ValueError:
            self._check_rows(numbers, may_end_after, drop_cut_row)
            raise
        # Counting separators is a quick proof that every row is whole.
        separators, ends_line = self._scan()
        expected = (len(table) + 1) * (len(self.names) - 1)
        suspect = separators - sum(len(row) - 1 for row in self.above if row) != expected
        if suspect and self._check_rows([], may_end_after, drop_cut_row, ends_line):
            table = table.iloc[:-1]
        doubtful = table[table[numbers[0]].isna()] if numbers else table
        if len(empty := doubtful.index[doubtful.isna().all(axis=1)]):
            table = table.drop(empty)
        if not len(table):
            raise InputError("has a header but no frames")
        for place in texts:
            codes, labels = pd.factorize(table[place])
            table[place] = np.array([*map(_plain, labels), ""], dtype=object)[codes]
        return table

    def _scan(self) -> tuple[int, bool]:
        """How many separators the file has, and whether its last line is finished."""
        count, last = 0, b""
        with self.path.open("rb") as file:
            for last in iter(partial(file.read, 1 << 18), b""):
                count += int(
                    np.count_nonzero(np.frombuffer(last, np.uint8) == ord(self._separator))
                )
        return count, last.rstrip(b"\0").endswith((b"\n", b"\r"))

    def _check_rows(
        self,
        numbers: Sequence[int],
        may_end_after: Callable[[int], bool],
        drop_cut_row: bool,
        ends_line: bool = True,
    ) -> bool:
        """Raise for the first faulty row. True if the last row is cut short, and may be dropped."""
        width = len(self.names)
        with self.path.open(encoding=self._encoding, errors="replace", newline="") as file:
            reader = csv.reader(file, delimiter=self._separator, skipinitialspace=True)
            rows = islice(enumerate(reader, 1), len(self.above) + 1, None)
            following = next(rows, None)
            while following:
                (number, row), following = following, next(rows, None)
                cut = not following and not ends_line
                if any(row[width:]):
                    raise InputError(f"row {number} has {len(row)} cells under a header of {width}")
                if len(row) < width and "".join(row).strip():
                    if not following and drop_cut_row:
                        notice(self.path, f"its last row, {number}, is cut short and left out")
                        return True
                    if cut or not may_end_after(len(row)):
                        raise InputError(f"row {number} is cut short: {len(row)} of {width} cells")
                for place in numbers:
                    if place < len(row) and not self._is_number(row[place]):
                        raise InputError(
                            f'row {number}: "{row[place][:40]}" in column {place + 1} '
                            f"({self.names[place]}) is not a number"
                        )
        return False

    def _is_number(self, cell: str) -> bool:
        try:
            float(cell.translate({ord("."): "?", ord(","): "."}) if self._decimal == "," else cell)
        except ValueError:
            return cell in _MISSING
        return True


def _find_header(
    text: str, marks: Sequence[str]
) -> tuple[str, list[list[str]], list[str], Iterator[list[str]]]:
    """The separator, the rows above the header, the header, and the rows after it."""
    for separator in ",\t;|":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
        )
        rows = ([_plain(cell) for cell in row] for row in reader)
        above: list[list[str]] = []
        for row in islice(rows, HEADER_WITHIN):
            if len(row) > 1 and set(marks) & set(map(str.lower, row)):
                return separator, above, row, rows
            above.append(row)
    raise InputError(f'has no header row with "{marks[0]}"; is it cut short?')


def _decimal_mark(text: str, separator: str) -> str:
    """A comma if some cells are numbers with one, and none are numbers with a point."""
    edge, quote = re.escape(separator), '"' if separator == "," else '"?'
    with_point = re.search(rf'{edge} *"?-?\d+\.\d+"? *({edge}|\r|\n)', text)
    return "," if not with_point and re.search(rf"{edge} *{quote}-?\d+,\d", text) else "."


def _plain(cell: str) -> str:
    """Without stray spaces, or the apostrophe with which mien guards a would-be formula."""
    text = cell.strip(" \t\ufeff\xa0")
    return text[1:] if text.startswith("'") and as_text(text[1:]) == text else text
