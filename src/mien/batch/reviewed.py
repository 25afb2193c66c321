"""Stored tracks with their results folder's edits.csv, for the commands that have no design.

`mien dynamics`, `events` and `convert` then give for a whole recording what `mien run` does.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mien.batch.inputs import TRACKS, Input
from mien.core.edits import (
    DECISIVE,
    WITHHELD,
    Action,
    Edit,
    apply_edits,
    erase,
    faces_at,
    revised,
    without_regions,
)
from mien.core.errors import InputError, UsageError, notice
from mien.core.events import Coding, union
from mien.core.files import stamp_of, walk_files
from mien.core.tracks import frame_rate, source_of
from mien.io.edits import EDITS, LEFT_OUT, describe_misfit, read_edits
from mien.io.names import InputIndex
from mien.measure.geometry import head_signals
from mien.measure.movement import (
    MIN_STEPS,
    Movement,
    dynamics,
    frame_dynamics,
    measure_movement,
    summarise_movement,
)
from mien.measure.series import face_series, true_runs
from mien.tracking.subjects import JOIN, with_joins


@dataclass(frozen=True)
class Reviewed:
    """`tracks` have every face. `edits` are the placed ones, and `picked` is a name or ""."""

    tracks: xr.Dataset
    edits: Sequence[Edit] = ()
    picked: str = ""

    def left_out(self, face: int) -> NDArray[np.bool_]:
        """The records that do not count. An edit for one of several subjects names its face."""
        time = self.tracks["time"].values
        spans = [
            edit.during(time)
            for edit in self.edits
            if edit.action in (Action.CLIP, Action.STRETCH)
            if face in (faces_at(self.tracks, edit.time, edit.x, edit.y) or [face])
        ]
        return np.any([np.zeros(len(time), bool), *spans], axis=0)

    def dynamics(self) -> pd.DataFrame:
        """As `mien.dynamics`. Coverage is that of the time which is not left out."""
        if not self.edits:
            return dynamics(self.tracks)
        rows, steps = [], np.diff(self.tracks["time"].values)
        for face, movement in zip(self._faces, self._movements(), strict=True):
            row, gone = summarise_corrected(movement), self.left_out(face)
            if gone.any() and (kept := steps[~(gone[1:] | gone[:-1])].sum() / steps.sum()):
                row |= {k: min(1.0, v / kept) for k, v in row.items() if k.startswith("coverage")}
            rows.append({"file": source_of(self.tracks), **row})
        return pd.DataFrame(rows)

    def frame_dynamics(self) -> pd.DataFrame:
        """As `mien.frame_dynamics`."""
        if not self.edits:
            return frame_dynamics(self.tracks)
        table = frame_dynamics(self._measured)
        if WITHHELD in self.tracks:
            by_region = (
                [own.at_frames(f"D_{region}") for region in own.series.scheme.regions]
                for own in self._movements()
            )
            table["D"] = np.concatenate([np.transpose(own).ravel() for own in by_region])
        records = self.tracks.get_index("time").get_indexer(table["time"])
        faces = self.tracks.get_index("individual").get_indexer(table["individual"])
        gone = np.array(list(map(self.left_out, range(faces.max() + 1))))[faces, records]
        table["reason"] = table["reason"].cat.add_categories(LEFT_OUT).mask(gone, LEFT_OUT)
        table.loc[gone, ["D", "head_speed", "usable"]] = np.nan, np.nan, False
        return table

    def revise(self, codings: Mapping[str, Coding]) -> dict[str, Coding]:
        """Individuals' events as they were judged. Time that is left out counts as unseen."""
        found, time = dict(codings), self.tracks["time"].values
        edges = np.r_[time, time[-1] + 1 / frame_rate(time)]
        for name in found if self.edits else ():
            face = self.tracks.get_index("individual").get_loc(name)
            kept = union(edges[true_runs(~self.left_out(face))])
            coding = revised(found[name], self.tracks, face, self.edits)
            found[name] = {behaviour: own.within(kept) for behaviour, own in coding.items()}
        return found

    def exported(self) -> xr.Dataset:
        """Every face, with what is hidden or left out missing, as every format can say that."""
        if not self.edits:
            return self.tracks
        refitted = head_signals(self.tracks) if "measures" in self.tracks else {}
        tracks = self.tracks.assign(refitted).copy(deep=True)
        for name in ("position", "confidence") if WITHHELD in tracks else ():
            tracks[name] = tracks[name].where(~tracks[WITHHELD])
        for face in range(tracks.sizes["individual"]):
            erase(tracks, face, self.left_out(face))
        return tracks.drop_vars(WITHHELD, errors="ignore")

    @property
    def _faces(self) -> list[int]:
        names = self.tracks["individual"].values
        return [face for face, name in enumerate(names) if self.picked in ("", name)]

    @property
    def _measured(self) -> xr.Dataset:
        """Each frame that is left out is a segment of its own, so no step touches it."""
        tracks = self.tracks.isel(individual=self._faces)
        gone = np.transpose([self.left_out(face) for face in self._faces])
        breaks = (np.diff(tracks["segment"].values, axis=0) != 0) | gone[1:] | gone[:-1]
        segment = np.pad(breaks.cumsum(0), [(1, 0), (0, 0)])
        return tracks.assign(segment=tracks["segment"].copy(data=segment))

    def _movements(self) -> Iterator[Movement]:
        for face, series in zip(self._faces, face_series(self._measured), strict=True):
            yield without_withheld(measure_movement(series), self.tracks, face)


def reviewed(path: Path, tracks: xr.Dataset) -> Reviewed | None:
    """The tracks read from `path`, with any edits that it has; None if all of it is left out."""
    if not (edits := stored_edits(path)):
        return Reviewed(tracks)
    edited = apply_edits(tracks, edits)
    for edit, why in edited.unplaced.items():
        if edit.action in DECISIVE:
            raise InputError(f"{path}: {describe_misfit(edit, why)}")
        notice(path, describe_misfit(edit, why))
    picks, picked = [edit for edit in edited.placed if edit.action == Action.PICK], ""
    if picks and not picks[-1].subject:
        for face in faces_at(edited.tracks, picks[-1].time, picks[-1].x, picks[-1].y)[:1]:
            picked = str(edited.tracks["individual"].values[face])
    tracks = edited.tracks if picks else _with_one_presumed(edited.tracks)
    review = Reviewed(without_regions(tracks, edited.placed), edited.placed, picked)
    if all(review.left_out(face).all() for face in review._faces):
        notice(path, f"passed over, since {EDITS} leaves it out")
        return None
    notice(path, f"corrected as {EDITS} says")
    return review


def _with_one_presumed(tracks: xr.Dataset) -> xr.Dataset:
    """Review shows pieces that are presumed to be one face as that face, and corrects it so."""
    joined = with_joins(tracks)
    added = joined["individual"].values[tracks.sizes["individual"] :]
    return joined.drop_sel(individual=[part for name in added for part in name.split(JOIN)])


def stored_edits(path: Path) -> list[Edit]:
    """The edits of a file in a results folder's tracks; none for any other file."""
    path = Path(path.parent.resolve(), path.name)
    for folder in path.parents if path.suffix == ".nc" else ():
        if folder.name == TRACKS and (table := folder.with_name(EDITS)).is_file():
            edits = _edits_of_stored(folder, stamp_of(folder), stamp_of(table))
            name = path.relative_to(folder).as_posix()
            both = [*edits.get(name.removesuffix(".nc"), ()), *edits.get(name, ())]
            return sorted(both, key=lambda edit: edit.row)
    return []


@lru_cache(1)
def _edits_of_stored(folder: Path, *stamps: object) -> dict[str, list[Edit]]:
    """A study's inputs were the files that the tracks are named after, or the tracks themselves."""
    stored = [path.relative_to(folder).as_posix() for path in walk_files(folder)]
    names = {*stored, *(name.removesuffix(".nc") for name in stored)}
    return edits_by_input(folder.parent, [Input(Path(name), name) for name in names])[0]


def edits_by_input(out: Path, inputs: Sequence[Input]) -> tuple[dict[str, list[Edit]], list[Edit]]:
    """Each input's edits in the results folder, and those that are for other files."""
    try:
        edits = read_edits(out / EDITS)
    except InputError as error:
        raise UsageError(str(error)) from error
    index = InputIndex({entry.name: entry.path for entry in inputs})
    names, by_file = index.find_all({edit.file for edit in edits}), defaultdict(list)
    for edit in edits:
        if isinstance(name := names[edit.file], str):
            by_file[name].append(edit)
    return dict(by_file), [edit for edit in edits if not isinstance(names[edit.file], str)]


def without_withheld(movement: Movement, tracks: xr.Dataset, individual: int) -> Movement:
    """Without D in the steps that need a point which was hidden or left out in review.

    E leaves out hidden points by itself. D is a mean over fixed points, less the stable ones' move.
    """
    if WITHHELD not in tracks or not len(movement.time):
        return movement
    withheld, scheme = tracks[WITHHELD].values[..., individual], movement.series.scheme
    time = tracks["time"].values
    before = np.searchsorted(time, movement.time - 1 / movement.rate + 1e-4, side="right") - 1
    after = np.searchsorted(time, movement.time - 1e-4).clip(max=len(time) - 1) + 1
    steps = dict(movement.steps)
    for region, members in scheme.regions.items():
        total = np.r_[0, withheld[:, [*members, *scheme.stable]].any(1).cumsum()]
        spoiled = total[after] > total[before.clip(0)]
        steps[f"D_{region}"] = np.where(spoiled, np.nan, steps[f"D_{region}"])
    return replace(movement, steps=steps)


def summarise_corrected(movement: Movement) -> dict[str, Any]:
    """`summarise_movement` after `without_withheld`, which may leave D too few of its steps."""
    row = summarise_movement(movement)
    names = [f"D_{region}" for region in movement.series.scheme.regions]
    short = [name for name in names if np.isfinite(movement.steps[name]).sum() < MIN_STEPS]
    if "D_face" in short and not row["reason"]:
        row["reason"] = f"points that D needs were {LEFT_OUT}"
    return row | dict.fromkeys(short, np.nan)
