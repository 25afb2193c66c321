"""Whether pose, covers or a video's noise move the action units. About half a minute.

Usage: human_unit_checks.py LFPW, the folder that recipes/human/data.toml names.
No face here was trained on. recipes/human/unit_faces.py describes the labels.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from human_common import HUMAN

import mien
from mien.media.frames import Frame
from mien.media.video import write_video
from mien.media.windows import Window
from mien.models.human.units import PARTS, UNITS
from recipes.human.unit_faces import picture, read_labels

MODEL, LABELS = mien.load_model(species="human", emotion_model="off"), read_labels()
NEEDS = {"brows": "AU04", "eyes": "AU43", "mouth": "AU25"}


def read(faces, lfpw):
    """The units and their confidences, a row for each face."""
    readings = []
    for face in faces.itertuples():
        frame = Frame.from_rgb(picture(face.source, face.item, lfpw))
        found = MODEL.landmarker(frame, Window(face.x, face.y, face.side, face.roll))
        readings.append(MODEL.describe(frame, found))
    return [
        pd.DataFrame([each[name] for each in readings], faces.index, list(UNITS))
        for name in ("action_units", "unit_confidence")
    ]


def pose(lfpw):
    """Two people at rest. Left out: a unit of which the labeller saw a trace."""
    faces = LABELS[LABELS.split == "pose"]
    units = read(faces, lfpw)[0].dropna(axis=1, how="all")
    for unit in units:
        units.loc[faces.unsure.str.contains(rf"\b{int(unit[2:])}\b"), unit] = np.nan
    angles = pd.read_csv(HUMAN / "pointing04/labels.csv", index_col="file").loc[faces.item]
    turn = pd.cut(angles[["tilt", "pan"]].abs().max(axis=1).values, [-1, 15, 30, 45, 90])
    for degrees, own in units.groupby(turn, observed=True):
        over, means = (own > 0.5).sum(), own.mean()
        print(
            f"turned {degrees}: {len(own)} photos, {over.sum()} of {own.count().sum()} values over "
            f"0.5 {over[over > 0].to_dict()}; highest mean {means.idxmax()} {means.max():.2f}"
        )


def covers(lfpw):
    """Real hands, dark glasses and fringes."""
    faces = LABELS[LABELS.split == "validation"]
    units, confidence = read(faces, lfpw)
    for part in PARTS:
        for covered, own in faces.groupby(faces.covered.str.contains(part)):
            missing = units.loc[own.index, NEEDS[part]].isna().sum()
            median = confidence.loc[own.index, NEEDS[part]].median()
            state = "covered" if covered else "in view"
            print(f"{part} {state}: {missing} of {len(own)} missing, confidence {median:.2f}")


def steadiness(lfpw):
    """London photos filmed for 2 s with a shaking camera and noise: any change is jitter."""
    faces, steps = LABELS.query("split == 'validation' and source == 'london'")[::3], []
    rng, time = np.random.default_rng(0), np.arange(50) / 25
    for face in faces.itertuples():
        photo = Frame.from_rgb(picture(face.source, face.item, lfpw))

        def filmed(t, photo=photo, face=face):
            shake = 6 * np.sin(np.array([5, 7, 3]) * t)
            window = Window(face.x + shake[0], face.y + shake[1], 2 * face.side, shake[2] / 200)
            noisy = photo.view(window.matrix(320), (320, 320)) + rng.normal(0, 3, (320, 320, 1))
            return t, noisy.clip(0, 255).astype(np.uint8)

        with tempfile.TemporaryDirectory() as work:
            write_video(clip := Path(work, "clip.mp4"), map(filmed, time), fps=25)
            units = mien.detect(clip, species="human", emotion_model="off")["action_units"]
        steps.append(abs(units.diff("time")).isel(individual=0).to_pandas())
    steps = pd.concat(steps).dropna(axis=1, how="all")
    print(
        f"{len(faces)} clips: mean step {steps.mean().mean():.4f}, "
        f"worst unit {steps.mean().idxmax()} {steps.mean().max():.4f}, "
        f"largest step {steps.max().max():.2f}"
    )


if __name__ == "__main__":
    for check in (pose, covers, steadiness):
        check(Path(sys.argv[1]))
