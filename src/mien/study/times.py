"""Times, stretches and frame rates as people type them into a design's cells."""

import math
import re
import unicodedata

from mien.batch.options import FPS_RANGE
from mien.io.tables import is_missing, parse_number
from mien.io.times import parse_time

_DASH = re.compile(r"[-\u2010-\u2015\u2212~\u301c]|\bto\b")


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
