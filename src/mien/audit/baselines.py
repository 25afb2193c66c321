"""What a linear classifier learns from the same pictures: a yardstick, and a test for leaks."""

import io
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from mien.audit.data import Dataset, Progress, stepped
from mien.audit.dogs import Cutouts, dog_model, largest_face, network, normalised
from mien.audit.pictures import digest, load_picture, picture_digest, resize
from mien.audit.scenes import ORIGINAL
from mien.core.files import write_bytes
from mien.measure.head import fit_head
from mien.media.frames import Frame, Image
from mien.stats.prediction import subject_folds

BASELINES = ("dinov2", "landmarks", "background")
DINO, DINO_SIDE = "facebook/dinov2-small", 224
PENALTY = 0.01  # scikit-learn's C; fixed, since a search would need data of its own
ALIKE = 0.9  # cosine of two class tokens; above it, one picture is an edited copy of the other

Describe = Callable[[Image], np.ndarray | None]


class Features:
    """A method for each baseline: a picture's features, or None if it has no dog or face."""

    def __init__(self, cutouts: Cutouts, folder: Path, device: str) -> None:
        self.cutouts, self.folder, self.device = cutouts, folder, device

    def dinov2(self, picture: Image) -> np.ndarray:
        """The class token and the mean patch."""
        path = self.folder / f"{digest(DINO, DINO_SIDE, picture_digest(picture))}.npy"
        if not path.exists():
            pixels = normalised(resize(picture, DINO_SIDE, DINO_SIDE), self.device)
            tokens = self._dino(pixel_values=pixels).last_hidden_state[0].cpu().numpy()
            np.save(file := io.BytesIO(), np.r_[tokens[0], tokens[1:].mean(0)])
            write_bytes(path, file.getvalue())
        return np.load(path)

    def likeness(self, picture: Image) -> np.ndarray:
        """The class token, of length one."""
        token = np.split(self.dinov2(picture), 2)[0]
        return token / np.linalg.norm(token)

    def background(self, picture: Image) -> np.ndarray | None:
        """The same, with every dog's box blanked."""
        return None if (rest := self.cutouts.blanked(picture)) is None else self.dinov2(rest)

    def landmarks(self, picture: Image) -> np.ndarray | None:
        """The face's points as seen from the front, without the head's place, size or pose."""
        if (face := largest_face(Frame.from_rgb(picture))) is None:
            return None
        return fit_head(face.points[None], dog_model().scheme).frontal.ravel()

    @cached_property
    def _dino(self) -> Any:
        return network("AutoModel", DINO, self.device).float()


def join_copies(dataset: Dataset, features: Features, progress: Progress) -> Dataset:
    """Make one group of lone pictures that are turned, mirrored or recoloured copies of each other.

    Sets from the web have many, and a copy in the training folds gives the answer away.
    """
    sizes = Counter(item.group for item in dataset.items)
    if not (lone := [item for item in dataset.items if sizes[item.group] == 1]):
        return dataset
    steps = stepped(lone, f"Looking for copies in {dataset.name}", progress)
    tokens = [features.likeness(load_picture(item.path)) for item in steps]
    _, sets = connected_components(np.inner(tokens, tokens) > ALIKE)
    first = np.unique(sets, return_index=True)[1][sets]
    joined = {item: replace(item, group=lone[n].group) for item, n in zip(lone, first, strict=True)}
    return replace(dataset, items=[joined.get(item, item) for item in dataset.items])


def baseline_answers(
    dataset: Dataset, name: str, describe: Describe, seed: int, progress: Progress
) -> pd.DataFrame:
    """Predictions for held-out subjects, in the form of a model's answers."""
    steps = stepped(dataset.items, f"Baseline {name} on {dataset.name}", progress)
    features = [describe(load_picture(item.path)) for item in steps]
    rows = pd.DataFrame(
        {"dataset": dataset.name, "model": name, "prompt": "", "scene": ORIGINAL, "file": item.name}
        | {"subject": item.group, "label": item.label, "prediction": None, "error": ""}
        for item in dataset.items
    )
    usable = rows[[vector is not None for vector in features]]
    if usable["subject"].nunique() > 1:
        matrix = np.array([vector for vector in features if vector is not None], float)
        rows.loc[usable.index, "prediction"] = _cross_predict(matrix, usable, seed)
    return rows


def _cross_predict(features: np.ndarray, rows: pd.DataFrame, seed: int) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    labels, predicted = rows["label"].to_numpy(object), np.full(len(rows), None)
    for train, test in subject_folds(rows["subject"].tolist(), labels=labels, seed=seed):
        if len(set(labels[train])) > 1:
            classifier = LogisticRegression(C=PENALTY, class_weight="balanced", max_iter=1000)
            fitted = make_pipeline(StandardScaler(), classifier).fit(features[train], labels[train])
            predicted[test] = fitted.predict(features[test])
    return predicted
