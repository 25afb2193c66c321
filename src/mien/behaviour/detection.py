"""From tracks to events: score each frame by a definition, then join the frames into bouts."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mien.behaviour.definitions import (
    ALL,
    BEGINS,
    GOES_ON,
    Asked,
    Criterion,
    Definition,
    Ethogram,
    load_ethogram,
)
from mien.behaviour.learned import FAMILY
from mien.behaviour.sources import Array, Sources, brief, usual, wobble
from mien.core.errors import InputError, notice
from mien.core.events import Bouts, Coding, Spans, events_table, merged, union, without
from mien.core.tracks import source_of
from mien.measure.series import true_runs

_ROUNDING = 1e-4  # seconds
_HOLE = 2.5  # frame intervals; phones drop single frames, and anything longer could hide an event


def find_events(
    tracks: xr.Dataset, behaviours: Asked = (), *, unseen: bool = False
) -> pd.DataFrame:
    """Blinks, licks, head turns and other behaviours, each with its onset and end.

    Args:
        tracks: From `mien.detect` or `mien.read`.
        behaviours: Names such as "blink", "all", TOML files of definitions, or folders from
            `mien train-units`. By default, those offered for the species that the tracks support.
        unseen: Add the rows `observed` and `unseen`, whose `modifiers` list behaviours. Only
            outside its `unseen` stretches does the lack of an event mean that none happened.

    Returns:
        A row for each event, with the columns of `read_events`, `individual` and `confidence`.
        `start` and `end` are on the tracks' `time`; `coded_start` and `coded_end` are what a
        video player shows, which differs only in slow motion. `confidence`, from 0 to 1, says how
        clearly the definition was met.

    Examples:
        >>> from mien.simulate.portraits import example_tracks
        >>> events = find_events(example_tracks(), ["blink", "head_turn"], unseen=True)
        >>> events[["behavior", "modifiers", "start", "end"]].values.tolist()
        [['observed', 'blink,head_turn', 0.0, 2.0]]
    """
    sources = Sources(tracks)
    codings = code_tracks(sources, choose_definitions(sources, load_ethogram(behaviours)))
    observed = recording(sources.time, sources.rate) if unseen else None
    return events_table(source_of(tracks), codings, observed, float(tracks.attrs.get("slowed", 1)))


def recording(time: Array, rate: float) -> Spans:
    """From the first frame to the end of the last."""
    return np.array([[time[0], time[-1] + 1 / rate]])


def usable_definitions(
    sources: Sources, ethogram: Ethogram
) -> tuple[list[Definition], dict[str, list[str]]]:
    """The best way to tell each behaviour that is wanted, and what the tracks lack for the rest."""
    scheme = sources.scheme.name if sources.scheme else ""
    known, chosen, lacking = ethogram.for_scheme(scheme), [], {}
    named = [name for name in (*ethogram.names, *ethogram.also) if name != ALL]
    is_open = ALL in ethogram.names or not ethogram.names
    for name in dict.fromkeys([*known, *named] if is_open else named):
        is_asked = name in named or ALL in ethogram.names
        ways = known.get(name, [])
        lacks = [_lacks(way, sources) for way in ways]
        if [] in lacks:
            best = ways[lacks.index([])]
            chosen += [best] if best.offered or is_asked else []
        elif is_asked or ways[0].offered:
            lacking[name] = lacks[0] if lacks else ["a definition for this species"]
    return chosen, lacking


def choose_definitions(sources: Sources, ethogram: Ethogram) -> list[Definition]:
    """`usable_definitions`, with an error for what was named in vain and a notice for the rest."""
    if sources.are_stills:
        raise InputError(f"{source_of(sources.tracks)}: still pictures have no events")
    chosen, lacking = usable_definitions(sources, ethogram)
    refused = {name: needs for name, needs in lacking.items() if name in ethogram.names}
    if lacking:
        needs = list(dict.fromkeys(need for own in (refused or lacking).values() for need in own))
        message = f"{', '.join(refused or lacking)} cannot be told without {', '.join(needs[:5])}"
        if "states" not in sources.tracks and any(need.startswith("states.") for need in needs):
            message += "; only mien's present dog model gives states, so track the video with it"
        elif "position" in sources.tracks and not sources.scheme:
            message += "; say what its points mean with --scheme"
        elif refused and (close := get_close_matches(needs[0].casefold(), sources.names, 1)):
            message += f'. Did you mean "{close[0]}"?'
        elif refused:
            families = dict.fromkeys(family for family, _ in sources.names.values())
            message += f"; the tracks have signals of {', '.join(families)}"
        if refused or not chosen:
            raise InputError(f"{source_of(sources.tracks)}: {message}")
        notice(Path(source_of(sources.tracks)), message)
    return chosen


def _lacks(way: Definition, sources: Sources) -> list[str]:
    learned = [f"{FAMILY}.{name}" for name in way.learned.behaviours] if way.learned else []
    lacks = [name for name in way.signals if name not in sources and name not in learned]
    if way.learned and set(learned) & set(way.signals):
        lacks += way.learned.lacks(sources)
    return lacks + [f"{way.least_rate:g} frames a second"] * (sources.rate < 0.98 * way.least_rate)


def code_tracks(sources: Sources, definitions: Sequence[Definition]) -> dict[str, Coding]:
    """Each individual's bouts of each behaviour."""
    names, segments = sources.tracks["individual"].values, sources.tracks["segment"].values
    codings: dict[str, Coding] = {str(name): {} for name in names}
    learned = cache(lambda classifiers: classifiers(sources))
    for way in definitions:
        is_learned = way.learned and any(name not in sources for name in way.signals)
        scores = frame_scores(way, sources, learned(way.learned) if is_learned else {})
        for coding, score, segment in zip(codings.values(), scores.T, segments.T, strict=True):
            coding[way.name] = bouts_of(way, score, sources.time, sources.rate, segment)
    return codings


def frame_scores(way: Definition, sources: Sources, extra: Mapping[str, Array]) -> Array:
    """(time, individual): how well each frame meets the definition; NaN where it cannot be seen."""
    seen = sources.in_view(way.views, way.shows)

    def score(test: Criterion) -> Array:
        values = extra[test.signal] if test.signal in extra else sources[test.signal]
        values = np.where(seen, values, np.nan)
        if test.wobble:
            values = wobble(values, sources.rate, test.around)
        elif test.brief:
            values = brief(values, sources.rate, test.around)
        elif test.usual or test.from_usual or test.of_usual:
            median = usual(values, sources.rate, test.around)
            values = values / np.maximum(median, 1e-6) if test.of_usual else values - median
            values = median if test.usual else values
        return test.score(np.abs(values) if test.absolute else values)

    scores = np.min([score(test) for test in way.when], axis=0)
    if way.or_when:
        other = np.min([score(test) for test in way.or_when], axis=0)
        # Where `when` is not measured, the other tests show an event but never its absence.
        scores = np.where(np.isfinite(scores) | (other > BEGINS), np.fmax(scores, other), np.nan)
    for test in way.unless:
        scores[(score(test) > BEGINS) & np.isfinite(scores)] = 0
    for test in way.seen_if:
        scores[~(score(test) > BEGINS)] = np.nan
    return scores


def bouts_of(
    way: Definition, score: Array, time: Array, rate: float, segment: NDArray[np.integer]
) -> Bouts:
    """The events in one individual's frame scores. A frame lasts until the next one."""
    seen = np.isfinite(score)
    if (window := round(way.smooth * rate) | 1) > 1:
        score = np.where(seen, pd.Series(score).rolling(window, 1, center=True).median(), np.nan)
    follows = np.diff(time) <= _HOLE / rate
    frames = np.c_[time, np.where(np.r_[follows, False], np.roll(time, -1), time + 1 / rate)]
    runs = true_runs(score > GOES_ON)
    clear = np.r_[0, np.cumsum(score > BEGINS)]
    runs = runs[clear[runs[:, 1]] > clear[runs[:, 0]]]
    on = np.bincount(runs.ravel(), np.tile([1, -1], len(runs)), len(time) + 1)[:-1].cumsum() > 0
    spans = merged(_time_of(on, frames), way.gap - _ROUNDING)
    first, stop = np.searchsorted(time, spans.T - _ROUNDING)
    seconds = np.diff(spans).ravel()

    joined = np.r_[False, follows & seen[1:] & seen[:-1] & (np.diff(segment) == 0), False]
    whole = joined[first] & joined[stop]
    long_enough = seconds > way.shortest - _ROUNDING
    too_long = seconds > (way.longest or np.inf) + _ROUNDING
    # Where it runs into unseen time, it may have been longer than it looks.
    unsure = ~whole & (~too_long if way.longest else ~long_enough)
    kept = long_enough & ~too_long & ~unsure

    total, count = (np.r_[0, np.cumsum(own)] for own in (np.nan_to_num(score), seen))
    confidence = (total[stop] - total[first]) / (count[stop] - count[first])
    watched = without(union(_time_of(seen, frames), spans[kept]), spans[unsure])
    return Bouts(spans[kept], confidence[kept], _long_enough(watched, spans[kept], way, rate))


def _time_of(marked: NDArray[np.bool_], frames: Spans) -> Spans:
    """The time of the marked frames, which holes in the recording are no part of."""
    joined = np.r_[False, marked[1:] & marked[:-1] & (frames[1:, 0] <= frames[:-1, 1])]
    return np.c_[frames[marked & ~joined, 0], frames[marked & ~np.roll(joined, -1), 1]]


def _long_enough(watched: Spans, events: Spans, way: Definition, rate: float) -> Spans:
    """A glimpse that is too short to hold an event shows nothing of its absence."""
    least = way.shortest + (3 / rate if way.longest else 0)
    return union(watched[np.diff(watched).ravel() > least - _ROUNDING], events)
