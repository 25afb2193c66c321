"""Spread a few thousand labels of views and states over every face, by linear probes.

The labels are a model's, read off contact sheets; `draw_sheets` chooses the next round's faces.
"""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from mien.io.labels import Labelled
from mien.media.frames import cut
from mien.media.images import read_image
from mien.media.windows import window_around
from recipes.dog import sources
from recipes.dog.faces import FRAME_LABELS
from recipes.dog.sources import DOG, STATES

PICTURE_LABELS = FRAME_LABELS.with_name("pictures.csv")
SPANS = [
    ("right_eye_outer", "left_eye_outer", 8),
    ("right_upper_lid", "right_lower_lid", 50),
    ("left_upper_lid", "left_lower_lid", 50),
    ("upper_lip", "lower_lip", 12),
    ("upper_lip", "tongue_tip", 12),
    ("tongue_tip", "nose_middle", 20),
    ("lower_lip", "nose_middle", 20),
]  # with the weights that put them on a par with the features


def held_out(faces):
    """The twentieth of the pictures that `mien train` would hold out, by name."""
    by_name = [Labelled(Path(path), None).held_out for path in faces["path"]]
    return np.array(by_name) & (faces["origin"] != "frame")


def known_labels(faces):
    """(face, view and states), NaN where there is none. A view of 0 is no dog's head."""
    pictures = pd.read_csv(PICTURE_LABELS).query("split == 'train' and alone == 1")
    frames = pd.read_csv(FRAME_LABELS).query("split == 'tune'")
    stems = [Path(name).stem for name in pictures["picture"]]
    stems += [f"{Path(row.file).stem}_{row.frame}" for row in frames.itertuples()]
    table = pd.concat([pictures, frames])[["view", *STATES]].set_axis(stems)
    table = table[~table.index.duplicated()]
    return table.reindex([Path(path).stem for path in faces["path"]]).to_numpy(float)


def _cues(faces):
    """For the view and each state: the teacher's features at the parts that show it, and shape."""
    whole, mean, *parts = faces["features"].astype("f4").swapaxes(0, 1)
    eyes, mouth, tongue, ears = parts[0] + parts[1], parts[2], parts[3], parts[4] + parts[5]
    level = np.array([window_around(points, DOG).to_unit(points) for points in faces["points"]])
    spans = [
        weight
        * np.linalg.norm(level[:, DOG.points.index(a)] - level[:, DOG.points.index(b)], axis=1)
        for a, b, weight in SPANS
    ]
    ear_shape = (level + level[:, DOG.mirror] * (-1, 1))[:, DOG.regions["right_ear"]]
    yaw = abs(sources.yaws(faces["points"]))
    shape = np.c_[yaw / 30, (yaw / 45) ** 2, *spans, 3 * ear_shape.reshape(len(yaw), -1)]
    lips = np.c_[0.5 * whole, mouth, tongue]
    seen = np.c_[whole, mean], np.c_[0.4 * whole, eyes / 2], lips[:, : -len(tongue.T)], lips, lips
    for features in (*seen, np.c_[0.7 * whole, ears / 2]):
        yield np.c_[features / features.std(0).mean() / 6, shape]


def traits(faces):
    """(face, trait) probabilities of the four views and the states; a label overrules its probe."""
    labels, columns = known_labels(faces), []
    for truth, cues, classes in zip(
        labels.T, _cues(faces), [[1, 2, 3, 4]] + [[1]] * 5, strict=True
    ):
        known = np.isfinite(truth) & (labels[:, 0] != 0)
        chances = np.zeros((len(truth), 5))
        if len(set(truth[known])) > 1:
            probe = LogisticRegression(max_iter=300).fit(
                (cues := cues - cues.mean(0))[known], truth[known]
            )
            chances[:, probe.classes_.astype(int)] = probe.predict_proba(cues)
        chances[known] = np.eye(5)[truth[known].astype(int)]
        columns.append(chances[:, classes])
    return np.hstack(columns)


def draw_sheets(faces, out, side=153):
    """For each state, the 48 unlabelled faces that its probe is least sure of."""
    out.mkdir(exist_ok=True)
    is_free = np.isnan(known_labels(faces)[:, 0]) & ~held_out(faces) & (faces["origin"] != "dogflw")
    for name, chances in zip(STATES, traits(faces).T[4:], strict=True):
        rows = np.argsort(abs(chances - 0.5) + ~is_free)[:48]
        windows = (window_around(faces["points"][row], DOG, margin=1.3) for row in rows)
        tiles = [
            cut(read_image(Path(faces["path"][row])), window.matrix(side), (side, side))
            for row, window in zip(rows, windows, strict=True)
        ]
        sheet = np.vstack([np.hstack(tiles[first : first + 8]) for first in range(0, 48, 8)])
        cv2.imwrite(str(out / f"{name}.png"), sheet[..., ::-1])
        (out / f"{name}.txt").write_text("\n".join(Path(faces["path"][row]).name for row in rows))
