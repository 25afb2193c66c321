"""What a linear classifier learns from the same pictures: a yardstick, and a test for leaks."""

import io
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from mien.audit.asking import Progress
from mien.audit.compositing import blank
from mien.audit.cutouts import Cutouts
from mien.audit.data import Dataset
from mien.audit.faces import dog_model, largest_face
from mien.audit.hub import local_library, network, normalised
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
            with local_library("torch").inference_mode():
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
        boxes = self.cutouts.boxes(picture)
        return self.dinov2(blank(picture, boxes)) if len(boxes) else None

    def landmarks(self, picture: Image) -> np.ndarray | None:
        """The face's points as seen from the front, without the head's place, size or pose."""
        if (face := largest_face(Frame.from_rgb(picture), self._dogs)) is None:
            return None
        return fit_head(face.points[None], self._dogs.scheme).frontal.ravel()

    @cached_property
    def _dino(self) -> Any:
        return network("AutoModel", DINO, self.device).float()

    @cached_property
    def _dogs(self) -> Any:
        return dog_model()


def join_copies(dataset: Dataset, features: Features, progress: Progress) -> Dataset:
    """Make one group of lone pictures that are turned, mirrored or recoloured copies of each other.

    Sets from the web have many, and a copy in the training folds gives the answer away.
    """
    sizes = Counter(item.group for item in dataset.items)
    lone, tokens = [item for item in dataset.items if sizes[item.group] == 1], []
    if not lone:
        return dataset
    for done, item in enumerate(lone):
        progress(f"Looking for copies in {dataset.name}", done / len(lone))
        tokens.append(features.likeness(load_picture(item.path)))
    _, sets = connected_components(np.inner(tokens, tokens) > ALIKE)
    first = np.unique(sets, return_index=True)[1][sets]
    joined = {item: replace(item, group=lone[n].group) for item, n in zip(lone, first, strict=True)}
    return replace(dataset, items=[joined.get(item, item) for item in dataset.items])


def baseline_answers(
    dataset: Dataset, name: str, describe: Describe, seed: int, progress: Progress
) -> pd.DataFrame:
    """Predictions for held-out subjects, in the form of a model's answers."""
    features = []
    for done, item in enumerate(dataset.items):
        progress(f"Baseline {name} on {dataset.name}", done / len(dataset.items))
        features.append(describe(load_picture(item.path)))
    rows = pd.DataFrame(
        {"dataset": dataset.name, "model": name, "prompt": "", "scene": ORIGINAL, "file": item.name}
        | {"subject": item.group, "label": item.label, "prediction": None, "error": ""}
        for item in dataset.items
    )
    usable = rows[[vector is not None for vector in features]]
    if usable["subject"].nunique() > 1:
        matrix = np.array([vector for vector in features if vector is not None], float)
        rows.loc[usable.index, "prediction"] = _cross_predict(
            matrix, usable["label"].to_numpy(object), usable["subject"].tolist(), seed
        )
    return rows


def _cross_predict(
    features: np.ndarray, labels: np.ndarray, subjects: Sequence[str], seed: int
) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    predicted = np.full(len(labels), None)
    for train, test in subject_folds(subjects, labels=labels, seed=seed):
        if len(set(labels[train])) > 1:
            classifier = LogisticRegression(C=PENALTY, class_weight="balanced", max_iter=1000)
            fitted = make_pipeline(StandardScaler(), classifier).fit(features[train], labels[train])
            predicted[test] = fitted.predict(features[test])
    return predicted
