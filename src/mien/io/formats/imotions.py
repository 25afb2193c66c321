"""iMotions exports of FACET and Affectiva (AFFDEX): signals only.

`#` lines come before the header. Sensors' rows are interleaved, and face values repeat on the rows
of other sensors. Times are milliseconds. A file can hold several respondents and stimuli.
"""

import re

import numpy as np
import pandas as pd
import xarray as xr

from mien.core.errors import InputError
from mien.io.delimited import Delimited
from mien.io.formats import affectiva
from mien.io.formats.faces68 import named_columns
from mien.io.formats.records import (
    ANGLES,
    SOURCE_SIGNS,
    Columns,
    Records,
    Request,
    box_from_size,
    take_columns,
    to_tracks,
)

_BOX = {name: f"FaceRect {name}" for name in ("X", "Y", "Width", "Height")}


def read(request: Request) -> xr.Dataset:
    """One respondent; each stimulus is a segment, and is named in the coordinate `stimulus`."""
    table = Delimited(request.path, "eventsource")
    is_facet = table.find("Joy Evidence") is not None
    groups = _facet_groups(table) if is_facet else affectiva.groups(dict(enumerate(table.names)))
    if not any(group for name, group in groups.items() if name != "head_pose"):
        raise InputError("an iMotions export without FACET or Affectiva columns")
    keys = {"time": table.need("Timestamp"), **named_columns(table, {"faces": "NoOfFaces"})}
    labels = named_columns(table, {"name": "Name", "stimulus": "StimulusName"})
    labels |= named_columns(table, {"stimulus": "SourceStimuliName"})
    sources = [i for i, name in enumerate(table.names) if name.lower() == "eventsource"]
    numbers = [place for group in (keys, *groups.values()) for place in group.values()]
    cells = table.load(numbers, [*labels.values(), *sources])
    cells = cells[_face_rows(cells, sources, numbers[len(keys) :], is_facet=is_facet)]
    if not len(cells):
        raise InputError("has no rows from the face sensor")
    name, stimulus = (
        cells.get(labels.get(k), pd.Series("", cells.index)) for k in ("name", "stimulus")
    )
    restarts = (cells[keys["time"]].groupby(name).diff() < 0).any()
    part = name + "/" + stimulus if restarts else name
    cells = cells[part == request.choose(part.unique(), "recordings")]
    cells = cells.drop_duplicates(keys["time"])
    stimuli = stimulus[cells.index].to_numpy(dtype=str)
    signals = take_columns(cells, groups)
    if box := signals.get("box"):
        signals["box"] = box_from_size(box.values)
    if pose := signals.get("head_pose"):
        signals["head_pose"] = Columns(pose.labels, pose.values, SOURCE_SIGNS)
    found = cells[keys["faces"]] > 0 if "faces" in keys else affectiva.has_face(signals)
    records = Records(
        "iMotions FACET" if is_facet else "iMotions Affectiva",
        np.arange(len(cells)),
        face_confidence=np.where(found, 1.0, np.nan),
        signals=signals,
        time=cells[keys["time"]].to_numpy() / 1000,
        new_segment=np.r_[False, stimuli[1:] != stimuli[:-1]],
    )
    return to_tracks(records, request).assign_coords(stimulus=("time", stimuli))


def _face_rows(
    cells: pd.DataFrame, sources: list[int], measures: list[int], *, is_facet: bool
) -> pd.Series:
    sensor = "facet" if is_facet else "affdex|affectiva"
    named = [
        cells[place].isin([s for s in cells[place].unique() if re.search(sensor, s.lower())])
        for place in sources
    ]
    if is_facet or np.any(named):
        return pd.Series(np.any(named, axis=0), cells.index)
    # Newer exports number their sensors: each has its own EventSource, just before its columns.
    own = max((place for place in sources if place < min(measures)), default=sources[-1])
    return (cells[own] != "") | cells[measures].notna().any(axis=1)


def _facet_groups(table: Delimited) -> dict[str, dict[str, int]]:
    groups: dict[str, dict[str, int]] = {}
    for place, name in enumerate(table.names):
        if unit := re.fullmatch(r"au(\d+) evidence", name.lower()):
            groups.setdefault("action_unit_evidence", {})[f"AU{int(unit[1]):02}"] = place
        elif emotion := re.fullmatch(r"(\w+) (evidence|intensity)", name.lower()):
            label = "happiness" if emotion[1] == "joy" else emotion[1]
            groups.setdefault(f"emotion_{emotion[2]}", {})[label] = place
    box = named_columns(table, _BOX)
    pose = named_columns(table, {angle: f"{angle} Degrees" for angle in ANGLES})
    return {**groups, "head_pose": pose, "box": box if len(box) == len(_BOX) else {}}
