"""Large tables of numbers, as tools write them and spreadsheets save them again."""

import csv
import re
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mien.core.errors import InputError, notice
from mien.core.files import decode
from mien.io.tables import sniff, split_rows, unguarded

BRACKETS = str.maketrans("[],", "   ")  # turns a list that was printed into a cell into words
_SAMPLE_BYTES = 1 << 17
_MISSING = [
    *("", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "NaN", "nan", "NAN", "-nan"),
    *("-nan(ind)", "nan(ind)", "-1.#IND", "1.#IND", "1.#QNAN", "-1.#QNAN", "1.#INF", "-1.#INF"),
]
_MISSING += [f" {marker}" for marker in _MISSING]


class NumberTable:
    """A table whose last header row is the first to hold the column `mark`, or one of `others`.

    `names` is that row, `above` the rows before it, and `first_rows` the two after it. Readers
    gather the columns that they want as {name: place}, and `load` those.
    """

    def __init__(self, path: Path, mark: str, *others: str) -> None:
        self.path = path
        with path.open("rb") as file:
            sample = file.read(_SAMPLE_BYTES)
        if len(sample) == _SAMPLE_BYTES:
            end = sample.rfind(b"\n")  # not in the middle of a character
            sample = sample[: end - end % 2 if sample[end - 1] == 0 else end]
        text, self._encoding = decode(sample)
        self._separator, header = sniff(text, [mark], dict.fromkeys(others, mark))
        if header.absent:
            raise InputError(f'has no header row with "{mark}"; is it cut short?')
        self.above, self.names = header.above, header.cells
        rows = islice(split_rows(text, self._separator), len(self.above) + 1, None)
        self.first_rows = list(islice(filter(any, rows), 2))
        if not self.first_rows and path.stat().st_size < _SAMPLE_BYTES:
            raise InputError("has a header but no frames")
        # Skipping spaces halves pandas' speed, and only a quotation mark after one needs it.
        self._spaced_quotes = f'{self._separator} "' in text
        self._decimal = _decimal_mark(text, self._separator)
        self._places = {name.lower(): i for i, name in reversed(list(enumerate(self.names)))}

    def named(self, headers: Mapping[str, str] | Iterable[str], prefix: str = "") -> dict[str, int]:
        """Those of the headers that the table has, in any case; a mapping renames them."""
        pairs = headers.items() if isinstance(headers, Mapping) else ((h, h) for h in headers)
        return {prefix + n: self._places[h.lower()] for n, h in pairs if h.lower() in self._places}

    def need(self, *headers: str) -> dict[str, int]:
        """As `named`, for columns that must be there."""
        if absent := [header for header in headers if header.lower() not in self._places]:
            raise InputError(f'has no column "{absent[0]}"')
        return self.named(headers)

    def units(self, pattern: str, prefix: str) -> dict[str, int]:
        """Action units, named as AU01; the pattern's group is a unit's number."""
        matches = (re.fullmatch(pattern, name, re.IGNORECASE) for name in self.names)
        return {f"{prefix}AU{int(unit[1]):02}": place for place, unit in enumerate(matches) if unit}

    def load(
        self,
        columns: Mapping[Any, int],
        texts: Collection[Any] = (),
        *,
        may_end_after: Collection[int] = (),
        drop_cut_row: bool = False,
    ) -> pd.DataFrame:
        """Those columns, less empty rows: numbers, except for the ones named in `texts`.

        A row with too few cells is an error, unless `may_end_after` holds its length.
        """
        types = {place: object if name in texts else float for name, place in columns.items()}
        numbers = [place for place, kind in types.items() if kind is float]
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
                na_values=dict.fromkeys(types, ("",)) | dict.fromkeys(numbers, _MISSING),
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
        for place in types.keys() - numbers:
            codes, labels = pd.factorize(table[place])
            plain = [unguarded(label.strip(" \t\ufeff\xa0")) for label in labels]
            table[place] = np.array([*plain, ""], dtype=object)[codes]
        return table[list(columns.values())].set_axis(list(columns), axis=1)

    def _scan(self) -> tuple[int, bool]:
        """How many separators the file has, and whether its last line is finished."""
        count, last, mark = 0, b"", ord(self._separator)
        with self.path.open("rb") as file:
            for last in iter(partial(file.read, 1 << 18), b""):
                count += int(np.count_nonzero(np.frombuffer(last, np.uint8) == mark))
        return count, last.rstrip(b"\0").endswith((b"\n", b"\r"))

    def _check_rows(
        self, numbers: list[int], lengths: Collection[int], drop_cut_row: bool, ended: bool = True
    ) -> bool:
        """Raise for the first faulty row. True if the last row is cut short, and may be dropped."""
        width = len(self.names)
        with self.path.open(encoding=self._encoding, errors="replace", newline="") as file:
            reader = csv.reader(file, delimiter=self._separator, skipinitialspace=True)
            rows = islice(enumerate(reader, 1), len(self.above) + 1, None)
            for (number, row), (following, _) in pairwise(chain(rows, [(0, [])])):
                cut = not following and not ended
                if any(row[width:]):
                    raise InputError(f"row {number} has {len(row)} cells under a header of {width}")
                if len(row) < width and "".join(row).strip():
                    if not following and drop_cut_row:
                        notice(self.path, f"its last row, {number}, is cut short and left out")
                        return True
                    if cut or len(row) not in lengths:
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
        return "_" not in cell


def _decimal_mark(text: str, separator: str) -> str:
    """A comma if some cells are numbers with one, and none are numbers with a point."""
    edge, quote = re.escape(separator), '"' if separator == "," else '"?'
    with_point = re.search(rf'{edge} *"?-?\d+\.\d+"? *({edge}|\r|\n)', text)
    return "," if not with_point and re.search(rf"{edge} *{quote}-?\d+,\d", text) else "."
