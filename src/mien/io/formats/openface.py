"""OpenFace 1 and 2 CSV.

Any group of columns can be absent. Rows with `success` 0 hold zeros or stale numbers. Angles are
radians about the camera's axes. Frames count from 1, but a live recording numbers them all 0, and
usually ends in half a row.
"""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mien.core.errors import InputError
from mien.core.scheme import load_scheme
from mien.core.tracks import POSE_SIGNS
from mien.io.formats.frames import frames_from_times, number_within, whole_frames
from mien.io.formats.records import Records, Signal, Source, to_tracks
from mien.io.number_tables import NumberTable

_KEYS = ("confidence", "frame", "timestamp", "face_id", "success")
_POSE = ("pose_Ry", "pose_Rx", "pose_Rz")
_GAZE = [f"gaze_{eye}_{axis}" for eye in "01" for axis in "xyz"]
_GAZE_SIGNS = "yaw: to the subject's left; pitch: up; both from the camera's axis"
_SIGNS = {"head_pose": POSE_SIGNS, "gaze": _GAZE_SIGNS}


def read(source: Source) -> xr.Dataset:
    """An individual for each `face_id`."""
    table = NumberTable(source.path, "confidence", "success")
    plain = table.named([*_KEYS, *_POSE, *_GAZE, "gaze_angle_x", "gaze_angle_y"])
    columns = plain | point_columns(table) | table.units(r"AU(\d\d)_r", "action_unit_intensity.")
    columns |= table.units(r"AU(\d\d)_c", "action_unit_presence.")
    columns |= table.named({axis: f"pose_T{axis}" for axis in "xyz"}, "head_position.")
    place = plain.get("frame", len(table.names))
    is_live = [row[place : place + 1] for row in table.first_rows] == [["0"]] * 2
    cells = table.load(columns, drop_cut_row=is_live)
    key = {name: cells[name].to_numpy() for name in plain}
    found = key.get("success", np.ones(len(cells))) > 0
    records = Records.from_table("OpenFace", _frames(key, len(cells)), cells, signs=_SIGNS)
    records.face_confidence = np.where(found, key.get("confidence", 1.0), np.nan)
    records.time = key.get("timestamp")
    if gaze := _gaze(key):
        records.signals["gaze"] = gaze
    if set(_POSE) <= key.keys():
        yaw, pitch, roll = np.degrees([key[name] for name in _POSE])
        records.signals["head_pose"] = {"yaw": -yaw, "pitch": -pitch, "roll": roll}
    if "face_id" in key:
        ids, records.individual = np.unique(whole_frames(key["face_id"]), return_inverse=True)
        records.individuals = [str(number + 1) for number in ids]
    elif table.named(["face"]):  # the faces of one picture
        records.frame = np.zeros(len(cells), int)
        records.individual, records.individuals = number_within(records.frame)
    return to_tracks(records, source)


def point_columns(table: NumberTable) -> dict[str, int]:
    """x_0 to y_67, which Py-Feat also writes, if the file has points. X and Y are millimetres."""
    points = load_scheme("human").points
    names = {f"{axis}.{point}": f"{axis}_{n}" for axis in "xy" for n, point in enumerate(points)}
    places = {name: place for place, name in enumerate(table.names)}
    absent = [name for name in names.values() if name not in places]
    if 0 < len(absent) < len(names):
        raise InputError(f'has some of the {len(points)} points, but no column "{absent[0]}"')
    return {} if absent else {column: places[name] for column, name in names.items()}


def _frames(key: Signal, rows: int) -> NDArray[np.number]:
    if "frame" in key and (np.ptp(frames := whole_frames(key["frame"])) or frames[0]):
        return frames - min(1, frames.min())
    if "timestamp" in key and np.ptp(key["timestamp"]):
        return frames_from_times(key["timestamp"])
    return number_within(whole_frames(key.get("face_id", np.zeros(rows))))[0]


def _gaze(key: Signal) -> Signal:
    if {"gaze_angle_x", "gaze_angle_y"} <= key.keys():
        across, down = key["gaze_angle_x"], key["gaze_angle_y"]
    elif set(_GAZE) <= key.keys():
        x, y, z = np.reshape([key[name] for name in _GAZE], (2, 3, -1)).sum(0)
        across, down = np.arctan2(x, -z), np.arctan2(y, -z)
    else:
        return {}
    return {"yaw": np.degrees(across), "pitch": np.degrees(-down)}
