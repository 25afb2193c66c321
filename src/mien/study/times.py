"""Times, stretches and frame rates as people type them into a design's cells."""

import math
import re
import unicodedata

from mien.batch.options import FPS_RANGE
from mien.io.tables import is_missing, parse_number

_CLOCK = re.compile(r"(?:(\d{1,3}):)?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")
_DASH = re.compile(r"[-\u2010-\u2015\u2212~\u301c]|\bto\b")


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


def parse_stretches(cell: str) -> list[tuple[float, float]] | None:
    """(start, end) in seconds for each stretch in a cell; None if it holds anything else.

    >>> parse_stretches("0:16-0:19; 1:02-end"), parse_stretches("2,5-5"), parse_stretches("5-2")
    ([(16.0, 19.0), (62.0, inf)], [(2.5, 5.0)], None)
    """
    stretches = []
    text = "" if is_missing(cell) else unicodedata.normalize("NFKC", cell).lower()
    for part in re.split(r"[;\n\u3001]|,\s|\band\b", text):
        # A comma is a decimal one, unless it stands between stretches.
        for piece in (
            part.split(",") if len(_DASH.findall(part)) > 1 else [part] * bool(part.strip())
        ):
            first, *others = (edge.strip() for edge in _DASH.split(piece))
            if len(others) != 1:
                return None
            start, end = (
                parse_time(first),
                math.inf if others[0] == "end" else parse_time(others[0]),
            )
            if start is None or end is None or end <= start:
                return None
            stretches.append((start, end))
    return stretches


def parse_fps(cell: str) -> float | None:
    """Frames a second; NaN for an empty cell, and None for one that holds no rate.

    >>> [parse_fps(cell) for cell in ("240 fps", "29,97", "30000/1000", "", "0")]
    [240.0, 29.97, 30.0, nan, None]
    """
    if is_missing(cell):
        return math.nan
    above, slash, below = re.sub(r"(?i)(fps|hz)$", "", cell).partition("/")
    count, seconds = parse_number(above.strip()), parse_number(below.strip()) if slash else 1
    rate = count / seconds if count and seconds else 0
    return rate if FPS_RANGE[0] <= rate <= FPS_RANGE[1] else None
