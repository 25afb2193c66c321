"""Coded behaviour: as stretches of time to compute with, and as the table that users see.

Spans are (n, 2) arrays of start and end in seconds, in order; a point event's are equal.

Two names in a table are no behaviours. `observed` gives the time that was coded, and `unseen` the
time in which nothing can be said. Their modifiers list the behaviours that they are about, with
commas between; without any, they are about all.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from mien.core.errors import InputError

Spans = NDArray[np.float64]

COLUMNS = [
    *("observation", "file", "subject", "behavior", "modifiers"),
    *("start", "end", "coded_start", "coded_end"),
]
MARKS = OBSERVED, UNSEEN = "observed", "unseen"
TOTALS = ("count", "rate", "duration", "share", "latency")
_UNSEEN_SPELLINGS = ("out_of_sight", "out_of_view", "not_visible")
_LATE = 2.0  # seconds; a player and a tracker differ less on where a video ends
_INSTANT = 2e-3  # seconds; BORIS rounds times to a millisecond
# A latency is unknown if more than both of these was unseen before the first event.
_BLIND_SECONDS, _BLIND_SHARE = 0.5, 0.2


def behaviour_key(name: str) -> str:
    """A behaviour's name, the same however it was typed.

    >>> behaviour_key(" Head-Tilt"), behaviour_key("Out of sight")
    ('head_tilt', 'unseen')
    """
    key = (
        re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")
        or name.strip()
    )
    return UNSEEN if key in _UNSEEN_SPELLINGS else key


def merged(spans: ArrayLike, gap: float = 0.0) -> Spans:
    """The spans in order, with those that overlap or lie less than `gap` apart as one.

    >>> merged([[3, 4], [0, 2], [1, 3]]).tolist()
    [[0.0, 3.0], [3.0, 4.0]]
    """
    pairs = np.unique(np.asarray(spans, float).reshape(-1, 2), axis=0)
    reached = np.maximum.accumulate(pairs[:, 1])
    new = np.r_[True, pairs[1:, 0] - reached[:-1] >= gap][: len(pairs)]
    return np.c_[pairs[new, 0], reached[np.roll(new, -1)]]


def union(*spans: ArrayLike) -> Spans:
    """The time that any of them covers."""
    return merged(np.concatenate([np.reshape(own, (-1, 2)) for own in spans]), _INSTANT)


def common(first: Spans, second: Spans) -> Spans:
    """The time that both cover."""
    return _pieces(first, second)[1]


def without(spans: Spans, holes: Spans) -> Spans:
    """The time that `spans` cover and `holes` do not."""
    return common(spans, np.r_[-np.inf, holes.ravel(), np.inf].reshape(-1, 2))


def length(spans: Spans) -> float:
    """Seconds in all."""
    return float(np.diff(spans).sum())


def covered(spans: Spans, by: Spans) -> NDArray[np.float64]:
    """How many seconds of each span the others cover."""
    owner, pieces = _pieces(spans, by)
    return np.bincount(owner, np.diff(pieces).ravel(), len(spans)).astype(float)


def contains(spans: Spans, times: ArrayLike) -> NDArray[np.bool_]:
    """Whether each time lies in a span, whose start belongs to it and whose end does not."""
    return np.searchsorted(spans.ravel(), np.add(times, _INSTANT / 2), side="right") % 2 == 1


def _pieces(spans: Spans, windows: Spans) -> tuple[NDArray[np.intp], Spans]:
    """The parts of the spans that lie in the windows, and the span that each comes from."""
    first = np.searchsorted(windows[:, 1], spans[:, 0], side="right")
    counts = (np.searchsorted(windows[:, 0], spans[:, 1], side="right") - first).clip(0)
    owner = np.repeat(np.arange(len(spans)), counts)
    window = windows[np.arange(len(owner)) + np.repeat(first - counts.cumsum() + counts, counts)]
    pieces = spans[owner].clip(window[:, :1], window[:, 1:])
    kept = (np.diff(pieces).ravel() > _INSTANT / 2) | (np.diff(spans[owner]).ravel() < _INSTANT)
    return owner[kept], pieces[kept]


@dataclass(frozen=True, eq=False)
class Bouts:
    """One behaviour of one individual: when it happened, and when it could have been `seen`."""

    spans: Spans
    confidence: NDArray[np.float64]  # of each span, 0-1; NaN in people's coding
    seen: Spans

    def within(self, windows: Spans) -> "Bouts":
        """What lies in the windows."""
        owner, pieces = _pieces(self.spans, windows)
        return Bouts(pieces, self.confidence[owner], common(self.seen, windows))

    def scaled(self, factor: float) -> "Bouts":
        """The same on a clock that runs `factor` times as fast."""
        return Bouts(self.spans * factor, self.confidence, self.seen * factor)

    def count(self) -> int:
        """How often it happened. One that goes on when it comes back into sight is not new."""
        between = np.c_[self.spans[:-1, 1], self.spans[1:, 0]]
        resumed = (np.diff(between).ravel() > _INSTANT) & (covered(between, self.seen) < _INSTANT)
        return len(self.spans) - int(resumed.sum())

    def totals(self, start: float = 0.0) -> dict[str, float]:
        """Seconds `seen`, and `TOTALS`: rate a minute, share of that time, latency from `start`.

        What cannot be known is NaN, as is the latency of what never happened.

        >>> Bouts(np.array([[2.0, 5.0]]), np.ones(1), np.array([[0.0, 30.0]])).totals()
        {'seen': 30.0, 'count': 1, 'rate': 2.0, 'duration': 3.0, 'share': 0.1, 'latency': 2.0}
        """
        if not (seen := length(self.seen)):
            return {"seen": 0.0, **dict.fromkeys(TOTALS, np.nan)}
        count, duration = self.count(), np.nan if are_points([self]) else length(self.spans)
        latency = max(0.0, float(self.spans[0, 0] - start)) if count else np.nan
        blind = latency - length(common(self.seen, np.array([[start, start + latency]])))
        if blind > max(_BLIND_SECONDS, _BLIND_SHARE * latency):
            latency = np.nan
        values = count, 60 * count / seen, duration, float(np.minimum(1, duration / seen)), latency
        return {"seen": seen, **dict(zip(TOTALS, values, strict=True))}


Coding = dict[str, Bouts]  # of one individual, by behaviour


def are_points(clips: Iterable[Bouts]) -> bool:
    """Whether a behaviour was coded as moments, so that how long it lasted is unknown."""
    coded = [bouts.spans for bouts in clips if len(bouts.spans)]
    return bool(coded) and not any(map(length, coded))


def events_table(
    file: str, codings: Mapping[str, Coding], observed: Spans | None = None, slowed: float = 1.0
) -> pd.DataFrame:
    """Each individual's events; with `observed`, also the rows that say what could be seen.

    A video player's clock runs `slowed` times as fast as that of the codings.
    """
    rows = event_rows(codings, observed)
    return tabulated([(file, *row, row[3] * slowed, row[4] * slowed) for row in rows])


def event_rows(codings: Mapping[str, Coding], observed: Spans | None) -> list[tuple[Any, ...]]:
    """Individual, behaviour, modifiers, start, end and confidence, in the order of time."""
    rows: list[tuple[Any, ...]] = []
    for individual, coding in codings.items():
        marks: dict[tuple[str, float, float], list[str]] = defaultdict(list)
        for name, bouts in coding.items():
            own = zip(bouts.spans.tolist(), bouts.confidence.tolist(), strict=True)
            rows += [(individual, name, "", *span, confidence) for span, confidence in own]
            if observed is not None:
                for mark, spans in ((OBSERVED, observed), (UNSEEN, without(observed, bouts.seen))):
                    for start, end in spans.tolist():
                        marks[mark, start, end].append(name)
        rows += [(individual, k[0], ",".join(names), *k[1:], np.nan) for k, names in marks.items()]
    return sorted(rows, key=lambda row: (row[3], *row[:3]))


def tabulated(rows: list[tuple[Any, ...]]) -> pd.DataFrame:
    """`event_rows` as a table, each with its file before it and its times in a player after."""
    table = pd.DataFrame(rows, columns=[*COLUMNS[1:7], "confidence", *COLUMNS[7:]])
    table = table.astype(dict.fromkeys(table.columns[4:], float)).round(3)
    table = table.assign(observation=table["file"], individual=table["subject"])
    return table[[*COLUMNS, "individual", "confidence"]]


def behaviours_in(events: pd.DataFrame) -> list[str]:
    """The `behaviour_key` of all that a table holds, or says were looked for."""
    keys = events["behavior"].map(behaviour_key)
    listed = [
        key for text in events["modifiers"][keys == OBSERVED].unique() for key in listed_in(text)
    ]
    return [key for key in dict.fromkeys([*listed, *keys]) if key not in MARKS]


def bouts_in(events: pd.DataFrame, behaviours: Iterable[str], whole: Spans) -> Coding:
    """One subject's rows of one file, by `behaviour_key`. `whole` is the file's time.

    Events of a behaviour that overlap, as with two modifiers, are one.
    """
    keys = np.array([behaviour_key(name) for name in events["behavior"]], object)
    times, modifiers = events[["start", "end"]].to_numpy(float), events["modifiers"].tolist()
    about = {row: listed_in(modifiers[row]) for row in np.flatnonzero(np.isin(keys, MARKS))}
    if len(late := np.flatnonzero((times[:, 0] > whole[-1, 1] + _LATE) & ~np.isin(keys, MARKS))):
        name, start = events["behavior"].iloc[late[0]], times[late[0], 0]
        raise InputError(
            f'"{name}" is coded at {start:g} s, but the recording ends at {whole[-1, 1]:g} s; '
            "give times in seconds from its beginning"
        )
    happened = set(keys)

    def marked(mark: str, name: str) -> Spans:
        rows = [r for r, names in about.items() if keys[r] == mark and (name in names or not names)]
        return union(times[rows])

    coding = {}
    for name in behaviours:
        observed = marked(OBSERVED, name)
        if not len(observed) and (name in happened or OBSERVED not in happened):
            observed = union(times[keys == OBSERVED]) if OBSERVED in happened else whole
        spans = merged(times[keys == name])
        # What a coder saw happen was seen, whatever else the table says of that time.
        moments = spans + np.array([0, _INSTANT]) * (np.diff(spans) == 0)
        seen = union(without(observed, marked(UNSEEN, name)), moments)
        coding[name] = Bouts(spans, np.full(len(spans), np.nan), seen).within(whole)
    return coding


def listed_in(modifiers: str) -> list[str]:
    """The behaviours that an `observed` or `unseen` row is about; none stands for all."""
    names = [behaviour_key(name) for name in re.split("[,|]", modifiers)]
    return [name for name in names if name not in ("", "none")]
