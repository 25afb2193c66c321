"""OpenFace: the CSV of versions 1 and 2, and version 3's CSV or TSV.

Versions 1 and 2: any group of columns can be absent. Rows with `success` 0 hold zeros or stale
numbers. Angles are radians about the camera's axes. Only letter case tells pixels (x_0) from
millimetres (X_0). Frames count from 1, but a live recording numbers them all 0, and usually ends in
half a row.

Version 3 prints lists into cells: a box with its score, WFLW's 98 points, and eight unnamed action
units. Its `timestamp` is when it ran, and `face_id` a rank in the frame. It works out units and
gaze for the first face alone, and copies them to the others. The meaning of its emotion index is
disputed, so that is not read.
"""

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mien.core.errors import InputError
from mien.core.scheme import load_scheme
from mien.core.tracks import POSE_SIGNS
from mien.io.formats.frames import (
    check_one_recording,
    frames_from_times,
    number_within,
    whole_frames,
)
from mien.io.formats.records import SOURCE_SIGNS, Records, Signal, Source, to_tracks
from mien.io.number_tables import BRACKETS, NumberTable

_KEYS = ("confidence", "frame", "timestamp", "face_id", "success")
_POSE = ("pose_Ry", "pose_Rx", "pose_Rz")
_GAZE = [f"gaze_{eye}_{axis}" for eye in "01" for axis in "xyz"]
_GAZE_SIGNS = "yaw: to the subject's left; pitch: up; both from the camera's axis"
_SIGNS = {"head_pose": POSE_SIGNS, "gaze": _GAZE_SIGNS}
# The usual 68 points among WFLW's 98: jaw, brows, nose, eyes and mouth.
_OF_98 = np.r_[0:33:2, 33:38, 42:47, 51:62, 63:66, 67:70, 71:74, 75:96]
_UNITS_OF_3 = ("AU01", "AU02", "AU04", "AU06", "AU09", "AU12", "AU25", "AU26")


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


def read_version_3(source: Source) -> xr.Dataset:
    """One video, whose faces are followed by place, or a set of pictures."""
    table = NumberTable(source.path, "face_detection")
    lists = table.need("face_detection", "landmarks") | table.named(["action_units"])
    texts = lists | table.named(["image_path", "video_path"])
    keys = table.named(["frame", "face_id", "gaze_yaw", "gaze_pitch"])
    cells = table.load(keys | table.named({"frame": "frame_index"}) | texts, texts)
    if "video_path" in cells:
        cells = cells[cells["video_path"] == source.choose(cells["video_path"], "videos")]
    detection = _printed(cells["face_detection"], 5, more=True)
    points = _printed(cells["landmarks"], 2 * 98).reshape(-1, 98, 2)[:, _OF_98]
    records = Records("OpenFace 3", np.asarray(cells.get("frame", 0)), signs={"gaze": SOURCE_SIGNS})
    records.points, records.keypoints = points.swapaxes(1, 2), load_scheme("human").points
    records.face_confidence = detection[:, 4]
    records.signals["box"] = dict(
        zip(("left", "top", "right", "bottom"), detection.T, strict=False)
    )
    own = np.where(cells.get("face_id", 0) > 0, np.nan, 1)
    if "action_units" in cells:
        units = _printed(cells["action_units"], len(_UNITS_OF_3)).T * own
        records.signals["action_units"] = dict(zip(_UNITS_OF_3, units, strict=True))
    if gaze := [name for name in ("yaw", "pitch") if f"gaze_{name}" in cells]:
        records.signals["gaze"] = {n: np.degrees(cells[f"gaze_{n}"].to_numpy()) * own for n in gaze}
    if "frame" in cells:
        check_one_recording(whole_frames(records.frame))
        records.follow_faces(records.points)
    else:
        records.as_pictures(cells["image_path"])
    return to_tracks(records, source)


def _printed(cells: pd.Series, count: int, *, more: bool = False) -> NDArray[np.floating]:
    """(row, `count`) numbers from cells with a list or nothing; `more` allows a longer one."""
    numbers = np.full((len(cells), count), np.nan)
    for row, text in zip(numbers, cells, strict=True):
        if (values := text.translate(BRACKETS).split()) and text not in ("None", "NA"):
            if len(values) < count or (len(values) > count and not more):
                raise InputError(f"a cell of {cells.name} has {len(values)} numbers, not {count}")
            row[:] = np.array(values[:count], dtype=float)
    return numbers


def point_columns(table: NumberTable) -> dict[str, int]:
    """x_0 to y_67 in pixels, which Py-Feat also writes, if the file has them."""
    points = load_scheme("human").points
    wanted = {f"{axis}.{point}": f"{axis}_{n}" for axis in "xy" for n, point in enumerate(points)}
    names = _without_millimetres(table.names, len(wanted))
    places = {name: place for place, name in enumerate(names)}
    absent = [name for name in wanted.values() if name not in places]
    if 0 < len(absent) < len(wanted):
        raise InputError(f'has some of the {len(points)} points, but no column "{absent[0]}"')
    return {} if absent else {column: places[name] for column, name in wanted.items()}


def _without_millimetres(header: list[str], width: int) -> list[str]:
    """The header in lower case, with "" for the 3-D points, even if its case has been changed."""
    names, spelt = [name.lower() for name in header], set(header)
    if {"Z_0", "x_0"} <= spelt or ("z_0" not in names and {"X_0", "confidence"} <= spelt):
        names = ["" if name.startswith(("X_", "Y_", "Z_")) else name.lower() for name in header]
    # They still stand just before their Z columns; pandas renames the second x_0 to x_0.1.
    start = names.index("z_0") - width if "z_0" in names else -1
    if start >= 0 and names[start].partition(".")[0] == "x_0":
        names[start : start + width + 1] = [""] * (width + 1)
    if names.count("x_0") + names.count("z_0") > 1:
        raise InputError("its header no longer tells pixels (x_0) from millimetres (X_0)")
    return names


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
