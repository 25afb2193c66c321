"""Py-Feat 0.x to 2.x CSV.

A row for each face, or a row of NaN. Column order and emotion names vary by version. Pose is in
degrees in old files and in radians in those with X, Y and Z, and its signs have changed more than
once. There is no frame rate, and no identity unless `Identity` is filled in.
"""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mien.core.files import is_image
from mien.core.tracks import POSE_SIGNS
from mien.io.formats.frames import check_one_recording, codes_and_names, whole_frames
from mien.io.formats.openface import point_columns
from mien.io.formats.records import ANGLES, SOURCE_SIGNS, Records, Source, box_from_size, to_tracks
from mien.io.number_tables import NumberTable

_EMOTIONS = ("anger", "disgust", "fear", "happiness", "sadness", "surprise", "neutral")
_SHORT_NAMES = {"happiness": "happy", "sadness": "sad"}
_BLENDSHAPE = re.compile(r"_neutral|(brow|cheek|eye|jaw|mouth|nose)[a-z]+", re.IGNORECASE)
_BOX = ("FaceRectX", "FaceRectY", "FaceRectWidth", "FaceRectHeight")


def read(source: Source) -> xr.Dataset:
    """One video, or a set of pictures."""
    table = NumberTable(source.path, "facerectx")
    box = {f"box.{name}": place for name, place in table.need(*_BOX).items()}
    keys = table.named(["frame", "facescore", "input", "identity"])
    columns = keys | _signal_columns(table) | box | point_columns(table)
    cells = table.load(columns, ["input", "identity"])
    inputs = cells.get("input", pd.Series("", cells.index))
    are_pictures = all(is_image(Path(name)) for name in inputs.unique())
    if not are_pictures:
        cells = cells[inputs == source.choose(inputs.unique(), "videos")]
    frame = np.asarray(cells.get("frame", range(len(cells))))
    records = Records.from_table("Py-Feat", frame, cells)
    records.signals["box"] = box_from_size(records.signals["box"])
    found = (cells["box.FaceRectWidth"] > 0).to_numpy()
    records.face_confidence = np.where(found, cells.get("facescore", 1.0), np.nan)
    _convert_angles(records, in_radians=len(table.named("XYZ")) == 3)
    if are_pictures:
        records.as_pictures(inputs)
    else:
        _identify(records, np.asarray(cells.get("identity", [""] * len(cells)))[found], found)
    return to_tracks(records, source)


def _signal_columns(table: NumberTable) -> dict[str, int]:
    emotions = {name: name for name in _EMOTIONS} | (_SHORT_NAMES if table.named(["happy"]) else {})
    return {
        **table.units(r"AU(\d+)", "action_units."),
        **table.named(emotions, "emotions."),
        **table.named(["valence", "arousal"], "affect."),
        **table.named(filter(_BLENDSHAPE.fullmatch, table.names), "blendshapes."),
        **table.named(ANGLES, "head_pose."),
        **table.named({name: f"gaze_{name}" for name in ANGLES[:2]}, "gaze."),
    }


def _convert_angles(records: Records, *, in_radians: bool) -> None:
    gaze, pose = (records.signals.get(name, {}) for name in ("gaze", "head_pose"))
    signs = {"yaw": -1, "pitch": 1, "roll": -1 if in_radians else 1}
    gaze |= {name: np.degrees(values) for name, values in gaze.items()}
    pose |= {name: signs[name] * (np.degrees(v) if in_radians else v) for name, v in pose.items()}
    records.signs = {"gaze": SOURCE_SIGNS, "head_pose": POSE_SIGNS}
    if "affect" in records.signals and "pitch" in pose:
        # Detectorv2 reversed its pitch after release 2.1.0, and files do not say which wrote them.
        agreement = _rises_with_nose(pose["pitch"], records)
        pose["pitch"] *= -1 if agreement < -0.7 else 1
        records.signs["head_pose"] += "" if abs(agreement) > 0.7 else "; pitch's sign is unsure"


def _rises_with_nose(pitch: NDArray[np.floating], records: Records) -> float:
    """The correlation of pitch with the height of the face's middle against its outline."""
    if records.points is None:
        return np.nan
    x, y = records.points[:, 0], records.points[:, 1]
    nose, jaw = ([part in name for name in records.keypoints] for part in ("nose", "jaw"))
    height = (y[:, jaw].mean(1) - y[:, nose].mean(1)) / np.ptp(x, axis=1)
    return pd.Series(pitch).corr(pd.Series(height), min_periods=10)


def _identify(records: Records, names: NDArray[np.str_], found: NDArray[np.bool_]) -> None:
    """By the `names` of the faces that were found, if those tell them apart, or else by place."""
    faces = pd.DataFrame({"name": names, "frame": records.frame[found]})
    if len(names) and (names != "").all() and not faces.duplicated().any():
        records.individual = np.zeros(len(found), np.intp)
        records.individual[found], records.individuals = codes_and_names(names)
    else:
        check_one_recording(whole_frames(records.frame))
        corners = np.reshape([*records.signals["box"].values()], (2, 2, -1)).T
        records.follow_faces(np.where(found[:, None, None], corners, np.nan))
