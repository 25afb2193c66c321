"""What the edits made in review mean for a study: for each row of its design, and in its report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr

from mien.batch.inputs import Input
from mien.batch.reviewed import edits_by_input, stored_edits
from mien.core.edits import DECISIVE, SAME_FRAME, Action, Edit, Edited, faces_at, without_regions
from mien.core.errors import UsageError
from mien.io.edits import EDITS, LEFT_OUT, describe_misfit
from mien.tracking.subjects import with_joins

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
    unreviewed = [] if (out / EDITS).exists() else inputs
    if path := next((entry.path for entry in unreviewed if stored_edits(entry.path)), None):
        raise UsageError(
            f"{path}: was corrected in review. Copy the {EDITS} of its results folder into {out}, "
            "or give that folder as --out"
        )
    by_file, strays = edits_by_input(out, inputs)
    rows = ", ".join(str(edit.row) for edit in strays[:10]) + " and more" * (len(strays) > 10)
    warning = f"{EDITS} has rows for files that are not among the inputs, and are unused: {rows}."
    return by_file, [warning] * bool(strays)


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
    why += [describe_misfit(*f) for f in misfits(edited, rows).items() if f[0].action in DECISIVE]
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
