"""From what the page asks, in faces' numbers and frames, to edits, in times and places."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mien.core.edits import (
    EVENT_ACTIONS,
    NEEDS,
    Action,
    Edit,
    apply_edits,
    places,
    recording_of,
)
from mien.core.errors import InputError
from mien.io.edits import faults_of
from mien.review.clip_view import ClipView
from mien.study.corrections import BY_SUBJECT, subject_of

MAX_TEXT = 500
_NEED_A_REASON = (Action.CLIP, Action.STRETCH, Action.REGION)
_SURE = 0.9  # of a face's best confidence; new tracks are likely to have such a frame


def edit_for(view: ClipView, asked: Mapping[str, Any]) -> Edit:
    """The edit that the page asks for, if it can be applied."""
    if asked.get("action") not in list(Action):
        raise InputError("no such correction")
    action, row = Action(asked["action"]), view.clip.row
    cells: dict[str, Any] = {name: _text(asked, name) for name in ("what", "reason")}
    cells |= {n: _number(asked, n) for n in ("start", "end", "to_start", "to_end", "to_x", "to_y")}
    if action in _NEED_A_REASON and not cells["reason"]:
        raise InputError("Give a reason; the study's readers will want it.")
    if action in EVENT_ACTIONS and cells["what"] not in view.coding:
        raise InputError("Choose a behaviour.")
    if action in BY_SUBJECT and len(set(map(subject_of, view.rows))) > 1:
        cells["subject"] = row["subject"]
    if action in (Action.CLIP, Action.REGION) and math.isnan(cells["start"]) and len(view.rows) > 1:
        cells |= {"start": row["start"], "end": row["end"]}
    # Commands that have no design tell by the face whose frames are left out.
    is_seen = view.subject is not None and np.isfinite(view.confidence[view.records, view.subject])
    is_shared = "subject" in cells and np.any(is_seen)
    if "time" in NEEDS[action] or is_shared:
        exact = action in (Action.SPLIT, Action.MOVE_POINT, Action.HIDE_POINT)
        cells["time"], cells["x"], cells["y"] = _anchor(view, asked.get("face"), asked, exact)
    if action == Action.JOIN:
        other = _anchor(view, asked.get("other"), asked, exact=False)
        cells["to_time"], cells["to_x"], cells["to_y"] = other
    blind = "no" if view.session.revealed or view.clip.code in view.session.named else "yes"
    edit = Edit(view.clip.file, action, recording=recording_of(view.tracks), blind=blind)
    edit = replace(edit, **cells)
    _check(view, edit)
    return edit


def _check(view: ClipView, edit: Edit) -> None:
    tried = apply_edits(view.edited.tracks, [edit])
    if faults := [*faults_of(edit), *tried.unplaced.values()]:
        raise InputError(f"That cannot be done: {faults[0]}.")
    if edit.action in (Action.SPLIT, Action.JOIN) and tried.tracks is view.edited.tracks:
        splits = edit.action == Action.SPLIT
        raise InputError("The face begins here already." if splits else "Choose another face.")


def _anchor(
    view: ClipView, name: Any, asked: Mapping[str, Any], exact: bool
) -> tuple[float, float, float]:
    """A time and place at which the face is: the frame shown, or the nearest clear one."""
    face, record = view.face(name), view.record(asked.get("frame"))
    confidence = view.confidence[view.records, face]
    if np.isnan(view.confidence[record, face]) if exact else np.isnan(confidence).all():
        raise InputError(f"Face {name} is not in this {'frame' if exact else 'clip'}.")
    if not exact:
        clear = view.records[confidence >= _SURE * np.nanmax(confidence)]
        record = int(clear[np.abs(clear - record).argmin()])
    x, y = places(view.tracks, record)[0][:, face].tolist()
    return float(view.time[record]), round(x, 2), round(y, 2)


def _text(asked: Mapping[str, Any], name: str) -> str:
    if not isinstance(text := asked.get(name, ""), str) or len(text) > MAX_TEXT:
        raise InputError(f"The {name} must be text of at most {MAX_TEXT} characters.")
    return " ".join(text.split())


def _number(asked: Mapping[str, Any], name: str) -> float:
    if (value := asked.get(name)) is None:
        return math.nan
    if not isinstance(value, int | float) or not abs(value) < 1e9:
        raise InputError(f"{name} must be a number")
    return float(value)
