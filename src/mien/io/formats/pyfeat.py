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
from mien.io.delimited import Delimited
from mien.io.formats.faces68 import named_columns, point_columns, points_of
from mien.io.formats.records import (
    ANGLES,
    SOURCE_SIGNS,
    Columns,
    Records,
    Request,
    box_from_size,
    check_one_recording,
    codes_and_names,
    link_faces,
    number_within,
    take_columns,
    to_tracks,
    whole_frames,
)

_EMOTIONS = ("anger", "disgust", "fear", "happiness", "sadness", "surprise", "neutral")
_SHORT_NAMES = {"happiness": "happy", "sadness": "sad"}
_BLENDSHAPE = re.compile(r"_neutral|(brow|cheek|eye|jaw|mouth|nose)[A-Z]\w+")
_BOX = ("FaceRectX", "FaceRectY", "FaceRectWidth", "FaceRectHeight")


def read(request: Request) -> xr.Dataset:
    """One video, or a set of pictures."""
    table = Delimited(request.path, "facerectx")
    box, points = [table.need(name) for name in _BOX], point_columns(table)
    keys = named_columns(table, {name: name for name in ("frame", "facescore")})
    labels = named_columns(table, {name: name for name in ("input", "identity")})
    groups = _groups(table)
    wanted = [place for group in (keys, *groups.values()) for place in group.values()]
    cells = table.load(wanted + box + points, list(labels.values()))
    inputs = cells[labels["input"]] if "input" in labels else pd.Series("", cells.index)
    sources = inputs.unique()
    are_pictures = all(is_image(Path(name)) for name in sources)
    if not are_pictures and len(sources) > 1:
        cells = cells[inputs == request.choose(sources, "videos")]
    signals = take_columns(cells, groups)
    signals["box"] = box_from_size(cells[box].to_numpy())
    found = (cells[box[2]] > 0).to_numpy()
    records = Records(
        "Py-Feat",
        cells[keys["frame"]].to_numpy() if "frame" in keys else np.arange(len(cells)),
        face_confidence=np.where(found, cells.get(keys.get("facescore"), 1.0), np.nan),
        signals=signals,
    )
    records.points, records.keypoints = points_of(cells, points)
    _convert_angles(records, in_radians=all(table.find(axis) is not None for axis in "XYZ"))
    if are_pictures:
        records.frame, records.pictures = codes_and_names(inputs)
        records.individual, records.individuals = number_within(records.frame)
    else:
        _identify(records, cells.get(labels.get("identity")), found)
    return to_tracks(records, request)


def _groups(table: Delimited) -> dict[str, dict[str, int]]:
    emotions = {name: name for name in _EMOTIONS}
    return {
        "action_units": {
            f"AU{int(name[2:]):02}": place
            for place, name in enumerate(table.names)
            if re.fullmatch(r"AU\d+", name, re.IGNORECASE)
        },
        "emotions": named_columns(
            table, emotions | (_SHORT_NAMES if table.find("happy") is not None else {})
        ),
        "affect": named_columns(table, {name: name for name in ("valence", "arousal")}),
        "blendshapes": {n: i for i, n in enumerate(table.names) if _BLENDSHAPE.fullmatch(n)},
        "head_pose": named_columns(table, {name: name for name in ANGLES}),
        "gaze": named_columns(table, {name: f"gaze_{name}" for name in ANGLES[:2]}),
    }


def _convert_angles(records: Records, *, in_radians: bool) -> None:
    signals = records.signals
    if gaze := signals.get("gaze"):
        signals["gaze"] = Columns(gaze.labels, np.degrees(gaze.values), SOURCE_SIGNS)
    if not (pose := signals.get("head_pose")):
        return
    signs = {"yaw": -1, "pitch": 1, "roll": -1 if in_radians else 1}
    angles = (np.degrees(pose.values) if in_radians else pose.values) * [
        signs[label] for label in pose.labels
    ]
    positive = POSE_SIGNS
    if "affect" in signals and "pitch" in pose.labels:
        # Detectorv2 reversed its pitch after release 2.1.0, and files do not say which wrote them.
        pitch = angles[:, list(pose.labels).index("pitch")]
        agreement = _rises_with_nose(pitch, records)
        pitch *= -1 if agreement < -0.7 else 1
        positive = POSE_SIGNS if abs(agreement) > 0.7 else f"{POSE_SIGNS}; pitch's sign is unsure"
    signals["head_pose"] = Columns(pose.labels, angles, positive)


def _rises_with_nose(pitch: NDArray[np.floating], records: Records) -> float:
    """The correlation of pitch with the height of the face's middle against its outline."""
    if records.points is None:
        return np.nan
    x, y = records.points[:, 0], records.points[:, 1]
    names = list(records.keypoints)
    nose = [i for i, name in enumerate(names) if "nose" in name]
    jaw = [i for i, name in enumerate(names) if "jaw" in name]
    height = (y[:, jaw].mean(1) - y[:, nose].mean(1)) / np.ptp(x, axis=1)
    return pd.Series(pitch).corr(pd.Series(height), min_periods=10)


def _identify(records: Records, identity: pd.Series | None, found: NDArray[np.bool_]) -> None:
    records.individual = np.zeros(len(found), np.intp)
    names = np.array([]) if identity is None else identity.to_numpy()[found]
    faces = pd.DataFrame({"name": names, "frame": records.frame[found]}) if len(names) else None
    if faces is not None and (names != "").all() and not faces.duplicated().any():
        records.individual[found], records.individuals = codes_and_names(names)
        return
    check_one_recording(whole_frames(records.frame))
    corners = records.signals["box"].values.reshape(-1, 2, 2).transpose(0, 2, 1)
    corners = np.where(found[:, None, None], corners, np.nan)
    records.individual, records.individuals, records.new_segment = link_faces(
        records.frame, corners
    )
