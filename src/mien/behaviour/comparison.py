"""How far two codings of the same videos agree: event by event, over time, and in clips' totals.

Time that either coding could not see, or did not cover, is left out of all three.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mien.core.errors import InputError, UsageError, notice
from mien.core.events import (
    OBSERVED,
    Bouts,
    Spans,
    are_points,
    behaviour_key,
    behaviours_in,
    bouts_in,
    common,
    contains,
    covered,
    length,
)
from mien.io.coding import by_subject, read_coding, renamed
from mien.io.names import InputIndex

TOLERANCE = 0.2  # seconds; about a coder's reaction time
_ENOUGH_SHARE, _ENOUGH_SECONDS = 0.5, 1.0  # an event is judged if either was seen by both
_PAIRING = 'Join two names of one behaviour with --same "Nose lick=lick"'
_Rows = tuple[pd.DataFrame, pd.DataFrame]


def agreement(
    first: str | Path | pd.DataFrame,
    second: str | Path | pd.DataFrame,
    *,
    tolerance: float = TOLERANCE,
    same: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Compare two codings of the same videos, behaviour by behaviour.

    Args:
        first: The reference: any file that `read_events` takes, or a table with its columns.
        second: The coding to judge, such as that of `find_events(tracks, unseen=True)`.
        tolerance: Two events can match if they overlap, or lie at most this many seconds apart.
        same: Other names for behaviours of either coding, as in {"Nose lick": "lick"}.

    Returns:
        A row for each behaviour that both name. `clips` and `seconds` are what both could see.
        `first`, `second` and `matched` count events there, which give `precision`, `recall` and
        `f1`; `first_unseen` and `second_unseen` count the rest of those clips' events.
        `onset_error` is the median distance of matched onsets in seconds. `kappa` is Cohen's.
        `icc_count` and `icc_duration` are ICC(A,1) of the clips' totals. What is undefined is NaN.

    Examples:
        >>> ann = pd.DataFrame({"behavior": "lick", "start": [1, 6], "end": [2, 8]})
        >>> whole = pd.DataFrame({"behavior": ["observed"], "start": 0, "end": 10})
        >>> table = agreement(pd.concat([ann, whole]), ann[1:])
        >>> table[["behavior", "precision", "recall", "kappa"]].round(2).values.tolist()
        [['lick', 1.0, 0.5, 0.74]]
    """
    if not 0 <= tolerance <= 60:
        raise UsageError(f"tolerance must be from 0 to 60 seconds, not {tolerance}")
    origin = Path("second coding" if isinstance(second, pd.DataFrame) else second)
    tables = _named_alike((read_coding(first), read_coding(second)), same or {})
    ones, others = map(behaviours_in, tables)
    # A coding that never names a behaviour is no evidence of its absence.
    behaviours = [name for name in ones if name in others]
    pairs: dict[str, list[tuple[Bouts, Bouts]]] = defaultdict(list)
    unbounded = 0
    for rows in _same_subjects(_same_files(tables, origin), origin):
        is_bounded = any((own["behavior"].map(behaviour_key) == OBSERVED).any() for own in rows)
        unbounded += not is_bounded
        whole = np.array([[0, max(own["end"].max() for own in rows) + 0.01 * (not is_bounded)]])
        one, other = (bouts_in(own, behaviours, whole) for own in rows)
        for name in behaviours:
            if length(common(one[name].seen, other[name].seen)):
                pairs[name].append((one[name], other[name]))
    if unbounded:
        notice(
            origin,
            f"neither coding gives the length of {unbounded} clips, so kappa counts each up to its "
            'last event; add a row with the behaviour "observed" from its start to its end',
        )
    if not pairs:
        raise InputError(
            "the codings have no behaviour that both looked for in the same time: one has "
            f"{_some(ones)}, the other {_some(others)}. {_PAIRING}"
        )
    if alone := [name for name in dict.fromkeys([*ones, *others]) if name not in pairs]:
        hint = f". {_PAIRING}" * (min(len(ones), len(others)) > len(behaviours))
        notice(origin, f"not compared, as only one coding covers them: {', '.join(alone)}{hint}")
    table = [{"behavior": name, **compare(own, tolerance)} for name, own in pairs.items()]
    return pd.DataFrame(table)


def _named_alike(tables: _Rows, same: Mapping[str, str]) -> _Rows:
    names = {behaviour_key(old): behaviour_key(new) for old, new in same.items()}
    known = list(dict.fromkeys(name for table in tables for name in behaviours_in(table)))
    if unknown := [name for name in same if behaviour_key(name) not in known]:
        raise UsageError(f'neither coding has "{unknown[0]}"; they have {", ".join(known)}')
    return renamed(tables[0], names), renamed(tables[1], names)


def _same_files(tables: _Rows, origin: Path) -> Iterator[_Rows]:
    ones, others = (dict(list(table.groupby("file", sort=False))) for table in tables)
    if len(ones) == len(others) == 1 and "" in (*ones, *others):
        yield tables
        return
    matches = {*_matches(ones, others), *(pair[::-1] for pair in _matches(others, ones))}
    exact = {pair for pair in matches if pair[0] == pair[1]}
    matches = exact | {pair for pair in matches if not {(name, name) for name in pair} & exact}
    names = pd.DataFrame(sorted(matches), columns=[0, 1])
    names = names[~names[0].duplicated(keep=False) & ~names[1].duplicated(keep=False)]
    alone = [*sorted(ones.keys() - set(names[0])), *sorted(others.keys() - set(names[1]))]
    if names.empty:
        raise InputError(
            f'the codings have no video in common: one has "{min(ones)}", the other "{min(others)}"'
        )
    if alone:
        notice(origin, f"not compared, as only one coding has them: {_some(alone)}")
    yield from ((ones[one], others[other]) for one, other in names.to_numpy())


def _matches(names: Iterable[str], among: Iterable[str]) -> list[tuple[str, str]]:
    found = InputIndex({name: Path(name) for name in among if name}).find_all(filter(None, names))
    return [(name, match) for name, match in found.items() if isinstance(match, str)]


def _same_subjects(files: Iterable[_Rows], origin: Path) -> Iterator[_Rows]:
    """A file's only subjects are the same whatever their names; several must be named alike."""
    alone = []
    for rows in files:
        ones, others = map(by_subject, rows)
        if len(ones) == len(others) == 1:
            yield rows
        else:
            yield from ((own, others[name]) for name, own in ones.items() if name in others)
            if names := sorted(ones.keys() ^ others.keys()):
                alone.append(f"{rows[0]['file'].iloc[0]} ({', '.join(n or '?' for n in names)})")
    if alone:
        notice(origin, f"not compared, as the subjects' names differ: {_some(alone)}")


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + f" and {len(names) - 5} more" * (len(names) > 5)


def compare(pairs: Sequence[tuple[Bouts, Bouts]], tolerance: float = TOLERANCE) -> dict[str, float]:
    """A row of `agreement`, from one behaviour's two codings of each clip."""
    totals, errors = np.zeros((len(pairs), 6)), []
    for row, (one, other) in zip(totals, pairs, strict=True):
        seen = common(one.seen, other.seen)
        judged = [_is_judged(own.spans, seen) for own in (one, other)]
        first, second = match_events(one.spans, other.spans, tolerance).T
        judged[0][first] = judged[1][second] = both = judged[0][first] | judged[1][second]
        errors += np.abs(one.spans[first[both], 0] - other.spans[second[both], 0]).tolist()
        on = [common(own.spans, seen) for own in (one, other)]
        row[:] = *map(np.sum, judged), *map(length, on), length(common(*on)), length(seen)
    firsts, seconds, *times = totals.sum(0)
    coded = [sum(len(bouts.spans) for bouts in own) for own in zip(*pairs, strict=True)]
    timed = not any(are_points(own) for own in zip(*pairs, strict=True))
    with np.errstate(invalid="ignore"):
        return {
            "clips": len(pairs),
            "seconds": times[-1],
            "first": int(firsts),
            "second": int(seconds),
            "matched": len(errors),
            "precision": len(errors) / seconds,
            "recall": len(errors) / firsts,
            "f1": 2 * len(errors) / (firsts + seconds),
            "onset_error": float(np.median(errors)) if errors else np.nan,
            "kappa": _kappa(*times) if timed else np.nan,
            "icc_count": intraclass_correlation(totals[:, :2]),
            "icc_duration": intraclass_correlation(totals[:, 2:4]) if timed else np.nan,
            "first_unseen": coded[0] - int(firsts),
            "second_unseen": coded[1] - int(seconds),
        }


def _is_judged(spans: Spans, seen: Spans) -> np.ndarray:
    seconds = np.diff(spans).ravel()
    enough = covered(spans, seen) >= np.minimum(_ENOUGH_SHARE * seconds, _ENOUGH_SECONDS)
    return np.where(seconds > 0, enough, contains(seen, spans[:, 0]))


def match_events(first: Spans, second: Spans, tolerance: float) -> np.ndarray:
    """(match, 2) indices, each event at most once: first overlaps, then near misses."""
    matches, free = [], [np.arange(len(first)), np.arange(len(second))]
    for reach in (-1e-6, tolerance + 1e-6):
        ones, others = first[free[0]].tolist(), second[free[1]].tolist()
        i = j = 0
        while i < len(ones) and j < len(others):
            early, late = ones[i][1] + reach < others[j][0], others[j][1] + reach < ones[i][0]
            if not (early or late):
                matches.append((free[0][i], free[1][j]))
            i, j = i + (early or not late), j + (not early)
        free = [np.setdiff1d(free[side], [pair[side] for pair in matches]) for side in (0, 1)]
    return np.array(matches, int).reshape(-1, 2)


def _kappa(first: float, second: float, both: float, whole: float) -> float:
    """Cohen's kappa from seconds, which is its limit for ever finer samples of time."""
    by_chance = first + second - 2 * first * second / whole
    return 1 - (first + second - 2 * both) / by_chance if by_chance > 1e-9 else np.nan


def intraclass_correlation(totals: ArrayLike) -> float:
    """Absolute agreement of single measures, in a two-way model, of (clip, coder) totals.

    It is ICC(A,1) of McGraw and Wong, and ICC(2,1) of Shrout and Fleiss.

    >>> round(intraclass_correlation([[1, 2], [4, 4], [6, 8]]), 3)
    0.898
    """
    values = np.asarray(totals, float)
    clips, coders = values.shape
    if clips < 3 or np.ptp(values) == 0:
        return np.nan
    rows, columns = values.mean(1, keepdims=True), values.mean(0)
    between_clips, between_coders = coders * rows.var(ddof=1), clips * columns.var(ddof=1)
    error = np.square(values - rows - columns + values.mean()).sum() / ((clips - 1) * (coders - 1))
    spread = between_clips + (coders - 1) * error + coders * (between_coders - error) / clips
    return float((between_clips - error) / spread)
