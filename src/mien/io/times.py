"""Times as people type them into a table, and the headings that they give them."""

import re
import unicodedata
from collections.abc import Sequence

from mien.io.tables import Table, parse_number

_CLOCK = re.compile(r"(?:(\d{1,3}):)?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")


def time_aliases(**words: str) -> dict[str, str]:
    """Each word's headings, such as "Begin time (s)", with the column that they stand for."""
    return {
        f"{word}{time}{unit}": column
        for word, column in words.items()
        for time in ("", "_time")
        for unit in ("", "_s", "_sec", "_seconds", "_mm_ss", "_hh_mm_ss")
    }


def parse_time(cell: str) -> float | None:
    """Seconds, mm:ss or h:mm:ss as seconds; None for anything else.

    >>> [parse_time(cell) for cell in ("90", "1:30", "0:01:30,5", "1,5 s", "-3")]
    [90.0, 90.0, 90.5, 1.5, None]
    """
    if clock := _CLOCK.fullmatch(unicodedata.normalize("NFKC", cell)):
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
        return 3600 * hours + 60 * minutes + seconds
    seconds_given = parse_number(cell.lower().removesuffix("s").strip())
    return seconds_given if seconds_given is not None and seconds_given >= 0 else None


def clock_doubts(table: Table, columns: Sequence[str] = ("start", "end")) -> list[str]:
    """A spreadsheet stores a typed 1:30 as an hour and a half, which leaves no seconds."""
    cells = table.cells.filter(columns).to_numpy().ravel()
    clocks = [cell for cell in cells if cell.count(":") == 2 and parse_time(cell)]
    if table.separator or not clocks or not all(cell.endswith(":00") for cell in clocks):
        return []
    return [
        f"{table.path.name}: the spreadsheet holds times such as {clocks[0]} (h:mm:ss), which is "
        "also what it makes of a typed mm:ss. Write start and end in seconds"
    ]
