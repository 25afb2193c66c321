"""A study's behaviours, found by mien or coded by the user, and each clip's totals of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from mien.batch.inputs import Input
from mien.behaviour.definitions import ALL, Definition, Ethogram, load_ethogram
from mien.behaviour.detection import code_tracks, recording, usable_definitions
from mien.behaviour.sources import Sources
from mien.core.edits import Edit, revised
from mien.core.errors import InputError, UsageError, notice
from mien.core.events import (
    OBSERVED,
    Coding,
    Spans,
    behaviours_in,
    bouts_in,
    event_rows,
    tabulated,
    union,
    without,
)
from mien.io.coding import by_subject, names_faces, read_coding
from mien.io.media_folder import one_spelling
from mien.io.names import InputIndex, NotAmongInputs
from mien.measure.series import MIN_CONFIDENCE, true_runs
from mien.study.clip_signals import SEEN, TESTED_AS, TOTALS, SignalKey, split_total
from mien.study.footage import Stretch

CODED = "the user's coding"
_TIMED = ("duration", "share")


@dataclass(frozen=True)
class Behaviours:
    """Where a study's events come from: the `ethogram`, unless the user's are `coded`.

    `coded` says of each behaviour whether it has durations, and `rows` are by input.
    """

    ethogram: Ethogram = field(default_factory=Ethogram)
    analysed: bool = False  # whether any outcome is a total of a behaviour
    coded: Mapping[str, bool] = field(default_factory=dict)
    rows: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def keys(self, tracks: xr.Dataset) -> list[SignalKey]:
        """The totals that could be asked of such tracks, since naming one brings its behaviour."""
        every = replace(self.ethogram, names=(ALL,))
        ways = [] if self.coded else usable_definitions(Sources(tracks), every)[0]
        names = self.coded or [way.name for way in ways]
        return [key for name in names for key in self.keys_of(name, ways).values()]

    def keys_of(self, name: str, ways: Sequence[Definition]) -> dict[str, SignalKey]:
        """A behaviour's columns, by total. What was told by different signals is never pooled."""
        told = (" and ".join(dict.fromkeys(way.signals)) for way in ways if way.name == name)
        source = next(told, CODED)
        keys = {
            total: SignalKey(f"{name}_{total}", family, units, source)
            for total, (family, units) in TOTALS.items()
            if self.coded.get(name, True) or total not in _TIMED
        }
        return keys | {"seen": SignalKey(f"{name}_{SEEN}", SEEN, "seconds", "")}


def load_behaviours(
    asked: Sequence[str | Path],
    coding: str | Path | None,
    outcomes: Sequence[str],
    inputs: Sequence[Input],
) -> Behaviours:
    """Read the definitions or the coding, before any work. An outcome brings its behaviour."""
    totals = [split_total(name.casefold()) for name in outcomes]
    implied = tuple(total[0] for total in totals if total)
    families = {family for family, _ in TOTALS.values()}
    analysed = bool(implied or families & {name.casefold() for name in outcomes})
    notes = [
        f"{name}_{total} is tested as {name}_{TESTED_AS[total]}: the same events, allowing for how "
        "long they could be seen in each clip."
        for name, total in filter(None, totals)
        if total in TESTED_AS
    ]
    if not coding:
        return Behaviours(replace(load_ethogram(asked), also=implied), analysed, notes=notes)
    if asked:
        raise UsageError("give --behaviours or --coding, not both")
    try:
        events = read_coding(coding)
    except InputError as error:
        raise UsageError(str(error)) from error
    found = InputIndex({entry.name: entry.path for entry in inputs}).find_all(events["file"])
    matched = {typed: name for typed, name in found.items() if isinstance(name, str)}
    for fault in (own for own in found.values() if isinstance(own, InputError)):
        if not (matched and isinstance(fault, NotAmongInputs)):
            raise UsageError(f"{Path(coding).name}: {fault}")
    lasting = behaviours_in(events[events["end"] > events["start"]].assign(modifiers=""))
    happened = behaviours_in(events.assign(modifiers=""))
    coded = {name: name in lasting or name not in happened for name in behaviours_in(events)}
    rows = dict(list(events.groupby(events["file"].map(matched))))
    if strays := len(found) - len(matched):
        notes.append(f"{strays} of the coding's files are not among the inputs.")
    if uncoded := [entry.name for entry in inputs if entry.name not in rows]:
        notes.append(
            f"The coding does not name {len(uncoded)} of the inputs, such as {uncoded[0]}, so "
            f'their behaviours are unknown. Where nothing happened, add a row "{OBSERVED}" from '
            "the video's start to its end."
        )
    return Behaviours(analysed=analysed, coded=coded, rows=rows, notes=notes)


@dataclass(frozen=True)
class ClipEvents:
    """One clip's events. `windows` is the time that the design asks for, and `ways` are mien's."""

    coding: Coding
    windows: Spans
    ways: Sequence[Definition]
    slowed: float


def clips_events(clips: Sequence[tuple[str, str, ClipEvents]]) -> pd.DataFrame:
    """The events of each (file, individual, clip), as `mien events` writes them."""
    rows = [
        (file, *row, row[3] * clip.slowed, row[4] * clip.slowed)
        for file, individual, clip in clips
        for row in event_rows({individual: clip.coding}, clip.windows)
    ]
    table = tabulated(rows).drop_duplicates()
    return table.assign(start=table["coded_start"], end=table["coded_end"])


class RecordingEvents:
    """One input's events, from which each clip takes its own.

    `design` has its rows, `fitted` is its `head_signals`, and `edits` are those made in review.
    """

    def __init__(
        self,
        behaviours: Behaviours,
        name: str,
        design: Sequence[Mapping[str, object]],
        tracks: xr.Dataset,
        fitted: Mapping[str, xr.DataArray],
        edits: Sequence[Edit],
    ) -> None:
        self.behaviours, self.sources = behaviours, Sources(tracks, fitted)
        self.name, self.slowed = name, float(tracks.attrs.get("slowed", 1))
        self.is_shared = len({row.get("subject") for row in design}) > 1
        self.edits = edits
        self.whole = recording(self.sources.time, self.sources.rate)
        self.ways: list[Definition] = []
        self._found: dict[float, list[Coding]] = {}
        self._coded: dict[tuple[int, str], Coding] = {}
        named = behaviours.ethogram.names
        # Tracks whose head has not been fitted wait until behaviours are asked for.
        is_wanted = bool(fitted or named or behaviours.analysed or not self.sources.scheme)
        if is_wanted and not (behaviours.coded or self.sources.are_stills):
            self.ways, lacking = usable_definitions(self.sources, behaviours.ethogram)
            for own in (own for own in lacking if own in (*named, *behaviours.ethogram.also)):
                notice(Path(name), f"{own} cannot be told without {lacking[own][0]}")

    def clip(
        self, index: int, stretch: Stretch, asked: Mapping[str, object], threshold: float
    ) -> tuple[ClipEvents | None, dict[SignalKey, float]]:
        """An individual's events within a row of the design, and their totals."""
        if threshold != MIN_CONFIDENCE and not self.behaviours.analysed:
            return None, {}
        coding = self._coding(index, asked, threshold)
        if not coding or not len(windows := self._windows(stretch, asked)):
            return None, {}
        coding = revised(coding, self.sources.tracks, index, self.edits)
        coding = {name: bouts.within(windows) for name, bouts in coding.items()}
        values: dict[SignalKey, float] = {}
        for name, bouts in coding.items():
            totals, keys = bouts.totals(windows[0, 0]), self.behaviours.keys_of(name, self.ways)
            values |= {key: totals[total] for total, key in keys.items()}
        return ClipEvents(coding, windows, self.ways, self.slowed), values

    def _windows(self, stretch: Stretch, asked: Mapping[str, object]) -> Spans:
        """A clip ends at its end, and not with that frame, which the next clip may begin with."""
        edges = np.array([[asked.get("start", np.nan), asked.get("end", np.nan)]], float)
        span = np.where(np.isnan(edges), self.whole, edges).clip(*self.whole[0])
        frames = np.r_[self.sources.time, self.whole[0, 1]]
        return without(span, union(frames[stretch.records.start + true_runs(stretch.excluded)]))

    def _coding(self, index: int, asked: Mapping[str, object], threshold: float) -> Coding:
        if self.ways:
            if threshold not in self._found:
                sources = self.sources.at_confidence(threshold)
                self._found[threshold] = list(code_tracks(sources, self.ways).values())
            return self._found[threshold][index]
        whose = index, one_spelling(str(asked.get("subject", "")))
        if whose not in self._coded:
            rows = None if self.sources.are_stills else self._coded_rows(*whose)
            whole = self.whole * self.slowed
            coding = {} if rows is None else bouts_in(rows, self.behaviours.coded, whole)
            self._coded[whose] = {name: own.scaled(1 / self.slowed) for name, own in coding.items()}
        return self._coded[whose]

    def _coded_rows(self, index: int, subject: str) -> pd.DataFrame | None:
        """mien's own exports go by the face's number, and people's coding by the subject's name."""
        if (rows := self.behaviours.rows.get(self.name)) is None:
            return None
        coded = by_subject(rows)
        faces = [one_spelling(str(name)) for name in self.sources.tracks["individual"].values]
        by_face = names_faces(rows, faces)
        name = faces[index] if by_face else subject
        if name not in coded and len(coded) == 1 and not (self.is_shared or by_face):
            return rows
        if name not in coded:
            named = ", ".join(f'"{own}"' for own in coded)
            notice(Path(self.name), f'the coding has no events of "{name}", only of {named}')
        return coded.get(name)
