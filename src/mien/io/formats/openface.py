"""OpenFace 1 and 2 CSV.

Any group of columns can be absent. Rows with `success` 0 hold zeros or stale numbers. Angles are
radians about the camera's axes. Frames count from 1, but a live recording numbers them all 0, and
usually ends in half a row.
"""

import re

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mien.core.tracks import POSE_SIGNS
from mien.io.delimited import Delimited
from mien.io.formats.faces68 import named_columns, point_columns, points_of
from mien.io.formats.records import (
    ANGLES,
    Columns,
    Records,
    Request,
    frames_from_times,
    number_within,
    take_columns,
    to_tracks,
    whole_frames,
)

_KEYS = ("confidence", "frame", "timestamp", "face_id", "success")
_POSE = {"yaw": "pose_Ry", "pitch": "pose_Rx", "roll": "pose_Rz"}
_GAZE = [f"gaze_{eye}_{axis}" for eye in "01" for axis in "xyz"]


def read(request: Request) -> xr.Dataset:
    """An individual for each `face_id`."""
    table = Delimited(request.path, "confidence", "success")
    keys = named_columns(table, {name: name for name in _KEYS})
    pose, points = named_columns(table, _POSE), point_columns(table)
    gaze = named_columns(table, {name: name for name in (*_GAZE, "gaze_angle_x", "gaze_angle_y")})
    groups = {
        "action_unit_intensity": _units(table, "r"),
        "action_unit_presence": _units(table, "c"),
        "head_position": named_columns(table, {axis: f"pose_T{axis}" for axis in "xyz"}),
    }
    wanted = [place for group in (keys, pose, gaze, *groups.values()) for place in group.values()]
    is_live = (
        "frame" in keys
        and [row[keys["frame"] :][:1] for row in table.first_rows[:2]] == [["0"]] * 2
    )
    cells = table.load(wanted + points, drop_cut_row=is_live)
    key = {name: cells[place].to_numpy() for name, place in keys.items()}
    signals = take_columns(cells, groups) | _gaze(cells, gaze)
    if len(pose) == len(_POSE):
        angles = np.degrees(cells[list(pose.values())].to_numpy()) * [-1, -1, 1]
        signals["head_pose"] = Columns(ANGLES, angles, POSE_SIGNS)
    found = key.get("success", np.ones(len(cells))) > 0
    records = Records(
        "OpenFace",
        _frames(key, len(cells)),
        face_confidence=np.where(found, key.get("confidence", 1.0), np.nan),
        signals=signals,
        time=key.get("timestamp"),
    )
    records.points, records.keypoints = points_of(cells, points)
    if "face_id" in key:
        ids, records.individual = np.unique(whole_frames(key["face_id"]), return_inverse=True)
        records.individuals = [str(number + 1) for number in ids]
    elif table.find("face") is not None:  # the faces of one picture
        records.frame = np.zeros(len(cells), int)
        records.individual, records.individuals = number_within(records.frame)
    return to_tracks(records, request)


def _units(table: Delimited, kind: str) -> dict[str, int]:
    return {
        name[:4].upper(): place
        for place, name in enumerate(table.names)
        if re.fullmatch(rf"AU\d\d_{kind}", name, re.IGNORECASE)
    }


def _frames(key: dict[str, NDArray[np.floating]], rows: int) -> NDArray[np.number]:
    if "frame" in key and (np.ptp(frames := whole_frames(key["frame"])) or frames[0]):
        return frames - min(1, frames.min())
    if "timestamp" in key and np.ptp(key["timestamp"]):
        return frames_from_times(key["timestamp"])
    return number_within(whole_frames(key.get("face_id", np.zeros(rows))))[0]


def _gaze(cells: pd.DataFrame, places: dict[str, int]) -> dict[str, Columns]:
    if {"gaze_angle_x", "gaze_angle_y"} <= places.keys():
        across, down = (cells[places[f"gaze_angle_{axis}"]].to_numpy() for axis in "xy")
    elif set(_GAZE) <= places.keys():
        x, y, z = cells[[places[name] for name in _GAZE]].to_numpy().reshape(-1, 2, 3).sum(1).T
        across, down = np.arctan2(x, -z), np.arctan2(y, -z)
    else:
        return {}
    signs = "yaw: to the subject's left; pitch: up; both from the camera's axis"
    return {"gaze": Columns(ANGLES[:2], np.degrees(np.c_[across, -down]), signs)}
