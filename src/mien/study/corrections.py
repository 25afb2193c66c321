"""What the edits made in review mean for a study: for each row of its design, and in its report."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from mien.batch.inputs import Input
from mien.core.edits import SAME_FRAME, WITHHELD, Action, Edit, Edited, faces_at, without_regions
from mien.core.errors import InputError, UsageError
from mien.io.edits import EDITS, read_edits
from mien.io.names import InputIndex
from mien.measure.movement import Movement
from mien.tracking.subjects import with_joins

LEFT_OUT, MISFIT = "left out in review", "an edit no longer fits"
# Passing over one of these could measure another face, or frames that were ruled out.
_DECISIVE = (Action.PICK, Action.JOIN, Action.SPLIT, Action.CLIP, Action.STRETCH, Action.REGION)
BY_SUBJECT = (Action.PICK, Action.CLIP, Action.STRETCH)
_WORDS = {
    Action.PICK: "subjects picked",
    Action.JOIN: "tracks joined",
    Action.SPLIT: "tracks split",
    Action.CLIP: "clips left out",
    Action.STRETCH: "stretches left out",
    Action.REGION: "regions left out",
    Action.MOVE_POINT: "landmarks moved",
    Action.HIDE_POINT: "landmarks marked as hidden",
    Action.ACCEPT_EVENT: "events accepted",
    Action.REJECT_EVENT: "events rejected",
    Action.MOVE_EVENT: "events moved",
    Action.ADD_EVENT: "events added",
}

Row = dict[Any, Any]


@dataclass(frozen=True)
class Decision:
    """What review decided for one row of the design."""

    individual: str  # the design's, unless a face was picked
    barred: str  # why the clip stays out, or ""
    stretches: list[Edit]  # to leave out
    notes: list[str]


def load_edits(out: Path, inputs: Sequence[Input]) -> tuple[dict[str, list[Edit]], list[str]]:
    """Each input's edits in the results folder, and a warning if some are for other files."""
    try:
        edits = read_edits(out / EDITS)
    except InputError as error:
        raise UsageError(str(error)) from error
    index = InputIndex({entry.name: entry.path for entry in inputs})
    names, by_file, strays = index.find_all({edit.file for edit in edits}), defaultdict(list), []
    for edit in edits:
        if isinstance(name := names[edit.file], str):
            by_file[name].append(edit)
        else:
            strays.append(str(edit.row))
    rows = ", ".join(strays[:10]) + " and more" * (len(strays) > 10)
    warning = f"{EDITS} has rows for files that are not among the inputs, and are unused: {rows}."
    return dict(by_file), [warning] * bool(strays)


def subject_of(row: Row) -> str:
    """A row's subject as edits are compared with it."""
    return subject.casefold() if isinstance(subject := row.get("subject"), str) else ""


def misfits(edited: Edited, rows: Sequence[Row]) -> dict[Edit, str]:
    """The edits of one file that cannot be followed, and why. `rows` are the file's."""
    subjects, found = set(map(subject_of, rows)), dict(edited.unplaced)
    for edit in (edit for edit in edited.placed if edit.action in BY_SUBJECT):
        if edit.subject and edit.subject.casefold() not in subjects:
            found[edit] = "the design no longer has its subject in this file"
        elif edit.action == Action.PICK and not edit.subject and len(subjects) > 1:
            found[edit] = "the design now has several subjects in this file"
    return found


def describe_misfit(edit: Edit, why: str) -> str:
    """For a notice, or as the reason why a clip stays out."""
    return f"{MISFIT} ({EDITS}, row {edit.row}, {edit.action}): {why}"


def decide(edited: Edited, row: Row, rows: Sequence[Row]) -> Decision:
    """What the edits decide for `row`, one of the file's `rows`; its start or end may be NaN."""
    own = [e for e in edited.placed if e.subject.casefold() in ("", subject_of(row))]
    individual = named = edited.renamed.get(row["individual"]) or row["individual"]
    picks = [edit for edit in own if edit.action == Action.PICK]
    inside = [e for e in picks if not (e.time < row["start"] - 1e-3 or e.time > row["end"] + 1e-3)]
    # A pick holds for the subject's other stretches too, unless they have their own.
    for pick in (inside or ([] if individual else picks))[-1:]:
        for face in faces_at(edited.tracks, pick.time, pick.x, pick.y)[:1]:
            individual = str(edited.tracks["individual"].values[face])
    why = [
        f"{LEFT_OUT}: {edit.reason}".removesuffix(": ")
        for edit in own
        if edit.action == Action.CLIP and _is_of(edit, row, edited)
    ]
    why += [describe_misfit(*f) for f in misfits(edited, rows).items() if f[0].action in _DECISIVE]
    stretches = [edit for edit in own if edit.action == Action.STRETCH]
    overruled = named and named.casefold() != individual.casefold()
    notes = [f"the design names face {named}, but face {individual} was picked in review"]
    return Decision(individual, why[0] if why else "", stretches, notes * bool(overruled))


def decided_tracks(edited: Edited, decisions: Sequence[Decision]) -> xr.Dataset:
    """The tracks that are measured: with joins such as "1+3", less the regions left out."""
    joined = with_joins(edited.tracks, [decision.individual for decision in decisions])
    return without_regions(joined, edited.placed)


def _is_of(edit: Edit, row: Row, edited: Edited) -> bool:
    """Whether most of the row lies in the edit's stretch; its start and end may have been moved."""
    time = edited.tracks["time"].values
    own = time[~((time < row["start"] - SAME_FRAME) | (time > row["end"] + SAME_FRAME))]
    return bool(len(own) == 0 or edit.during(own).mean() > 0.5)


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


def disclose(edits: Sequence[Edit]) -> Iterator[str]:
    """Sentences for the methods paragraph."""
    if not edits:
        return
    counts, files = Counter(edit.action for edit in edits), len({edit.file for edit in edits})
    listed = "; ".join(f"{_WORDS[action]}: {counts[action]}" for action in Action if counts[action])
    yield f"Corrections were made by hand in {files} file{'s' * (files > 1)} ({listed})."
    blind = sum(edit.blind.lower() == "yes" for edit in edits)
    share = {0: "None", len(edits): "All"}.get(blind, f"{blind} of {len(edits)}")
    yield (
        f"{share} were made with groups, conditions and file names hidden, and {EDITS} lists "
        "each one."
    )
