"""Landmarks on the London set; pose, gaze and measures on Pointing'04. About 20 s."""

import json

import numpy as np
import pandas as pd
from human_common import HUMAN, NEUTRAL, SMILING, frame_of

import mien
from mien.core.tracks import build_tracks
from mien.models.assembly import load_model
from mien.models.options import TrackingOptions
from mien.tracking.tracker import find_faces

MODEL = load_model(TrackingOptions("human", unit_model="off"))
# London's template has no tip of the nose, so the two points beside it stand in.
LONDON_POINTS = {
    "right_eye_outer": [18],
    "right_eye_inner": [22],
    "left_eye_inner": [23],
    "left_eye_outer": [27],
    "nose_tip": [54, 60],
    "nose_base": [55],
    "right_mouth_corner": [87],
    "left_mouth_corner": [93],
}


def read(frame):
    """The first face's signals and points; empty if there is none."""
    for face in find_faces(frame, MODEL, thorough=False):
        return MODEL.describe(frame, face) | {"points": face.points}
    return {}


def column(readings, name):
    size = len(MODEL.signals[name].labels)
    return np.array([reading.get(name, np.full(size, np.nan)) for reading in readings])


def london():
    plain = [read(frame_of(path)) for path in NEUTRAL + SMILING]
    labels = json.loads((HUMAN / "london/landmarks189.json").read_text())
    truth = np.array([labels[path.stem] for path in NEUTRAL])
    points = np.array([reading["points"] for reading in plain[: len(NEUTRAL)]])
    iod = np.linalg.norm(truth[:, 18] - truth[:, 27], axis=1)
    for name, own in LONDON_POINTS.items():
        gap = points[:, MODEL.scheme.points.index(name)] - truth[:, own].mean(1)
        error = 100 * np.linalg.norm(gap, axis=1) / iod
        print(f"{name}: mean {error.mean():.1f}% of IOD, within 4% in {(error <= 4).mean():.0%}")
    gaze = np.nanstd(column(plain, "gaze"), 0).round(1)
    print("gaze of people who look at the camera, sd:", gaze)


def pointing():
    table = pd.read_csv(HUMAN / "pointing04/labels.csv").query("abs(tilt) <= 30")
    readings = [read(frame_of(HUMAN / "pointing04" / name)) for name in table["file"]]
    asked = np.c_[-table["pan"], table["tilt"]]
    table["points"] = [reading.get("points") for reading in readings]
    table["found"], table["turn"] = list(map(bool, readings)), table["pan"].abs()
    table[["yaw_error", "pitch_error"]] = np.abs(column(readings, "head_pose")[:, :2] - asked)
    table[["gaze_yaw_error", "gaze_pitch_error"]] = np.abs(column(readings, "gaze") - asked)
    # These people kept one expression, so whatever changes with the pose is error.
    table["person"], emotion = table["file"].str[:8], column(readings, "emotions").argmax(1)
    frontal = table.assign(emotion=emotion).query("pan == 0 and tilt == 0").set_index("person")
    same = table["person"].map(frontal["emotion"]) == emotion
    table["same_emotion"] = np.where(table["found"], same, np.nan)
    scores = table.drop(columns="person").loc[:, "found":]
    print(scores.groupby("turn").mean().round(2).to_string())
    print(f"within 45 degrees of yaw, {(scores['turn'] <= 45).sum()} photos:")
    print(scores.query("turn <= 45").mean().round(2).to_string())
    near = table.query("turn <= 45 and found")
    spreads = near.groupby("person")["points"].apply(spread_of_measures).unstack()
    print("sd of a person's measures over those poses, % of IOD:")
    print(spreads.mean().round(2).to_string())


def spread_of_measures(points):
    """The photos are taken for the frames of one clip."""
    position, time = np.stack(points).mT[..., None], np.arange(len(points))
    tracks = build_tracks(time=time, position=position, scheme=MODEL.scheme, software="", source="")
    return mien.face_measures(tracks)[..., 0].drop_sel(measure="blink").to_pandas().std()


if __name__ == "__main__":
    london()
    pointing()
