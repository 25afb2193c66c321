"""Landmarks and smiles on the London set; pose and gaze on Pointing'04. About 20 s."""

import json

import numpy as np
import pandas as pd
from human_common import HUMAN, NEUTRAL, SMILING, frame_of

from mien.media.frames import Frame
from mien.models.assembly import load_model
from mien.models.options import TrackingOptions
from mien.tracking.tracker import find_faces

MODEL = load_model(TrackingOptions("human"))
UNITS, EMOTIONS = (list(MODEL.signals[name].labels) for name in ("action_units", "emotions"))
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


def mouth_covered(frame, points):
    """Blacked out from just under the nose to the chin, before any network sees it."""
    image, iod = frame.planes[0].copy(), MODEL.scheme.iod(points)
    (x, y), chin = points[MODEL.scheme.points.index("nose_base")], points[:, 1].max()
    image[int(y + 0.03 * iod) : int(chin), int(x - 0.5 * iod) : int(x + 0.5 * iod)] = 0
    return Frame.from_rgb(image)


def column(readings, name):
    size = len(MODEL.signals[name].labels)
    return np.array([reading.get(name, np.full(size, np.nan)) for reading in readings])


def london():
    plain, covered = [], []
    for path in NEUTRAL + SMILING:
        frame = frame_of(path)
        plain.append(read(frame))
        covered.append(read(mouth_covered(frame, plain[-1]["points"])))
    labels = json.loads((HUMAN / "london/landmarks189.json").read_text())
    truth = np.array([labels[path.stem] for path in NEUTRAL])
    points = np.array([reading["points"] for reading in plain[: len(NEUTRAL)]])
    iod = np.linalg.norm(truth[:, 18] - truth[:, 27], axis=1)
    for name, own in LONDON_POINTS.items():
        gap = points[:, MODEL.scheme.points.index(name)] - truth[:, own].mean(1)
        error = 100 * np.linalg.norm(gap, axis=1) / iod
        print(f"{name}: mean {error.mean():.1f}% of IOD, within 4% in {(error <= 4).mean():.0%}")
    for title, readings in (("plain", plain), ("mouth covered", covered)):
        values = np.hstack([column(readings, "action_units"), column(readings, "emotions")])
        neutral, smiling = np.split(values, 2)
        table = {"neutral": np.median(neutral, 0), "smiling": np.median(smiling, 0)}
        table = pd.DataFrame(table | {"higher": (smiling > neutral).mean(0)}, UNITS + EMOTIONS)
        print(f"{title}: {sum(map(bool, readings))} of {len(readings)} found")
        print(table.round(3) if readings is plain else table.loc[["AU06"]].round(3))
    print(
        "gaze of people who look at the camera, sd:", np.nanstd(column(plain, "gaze"), 0).round(1)
    )


def pointing():
    table = pd.read_csv(HUMAN / "pointing04/labels.csv").query("abs(tilt) <= 30")
    readings = [read(frame_of(HUMAN / "pointing04" / name)) for name in table["file"]]
    asked = np.c_[-table["pan"], table["tilt"]]
    table["found"], table["turn"] = list(map(bool, readings)), table["pan"].abs()
    table[["yaw_error", "pitch_error"]] = np.abs(column(readings, "head_pose")[:, :2] - asked)
    table[["gaze_yaw_error", "gaze_pitch_error"]] = np.abs(column(readings, "gaze") - asked)
    # These people kept one expression, so whatever changes with the pose is error.
    frontal = table.reset_index().query("pan == 0 and tilt == 0")
    reference = (
        table["file"].str[:8].map(dict(zip(frontal["file"].str[:8], frontal.index, strict=True)))
    )
    units, emotions = column(readings, "action_units"), column(readings, "emotions")
    table["unit_shift"] = pd.DataFrame(np.abs(units - units[reference])).mean(axis=1).to_numpy()
    same = emotions.argmax(1) == emotions[reference].argmax(1)
    table["same_emotion"] = np.where(table["found"], same, np.nan)
    scores = table.loc[:, "found":]
    print(scores.groupby("turn").mean().round(2).to_string())
    print(f"within 45 degrees of yaw, {(scores['turn'] <= 45).sum()} photos:")
    print(scores.query("turn <= 45").mean().round(2).to_string())


if __name__ == "__main__":
    london()
    pointing()
