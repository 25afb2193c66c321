"""Fit person.npz, which tells people from animals by the mesh network's textures. About 90 s.

It learns from the faces that the mesh accepts: dogs' and cats', and people's of every quality.
"""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

from mien.core.scheme import load_scheme
from mien.io.labels import read_labels
from mien.media.frames import Frame
from mien.media.video import read_frames
from mien.media.windows import Window, overlap, window_around
from mien.models.human import downloads
from mien.models.human.mesh import MeshNetwork, mesh_window, person_cues
from mien.models.human.yunet import YuNet
from mien.simulate.spoiling import degrade, occlude
from mien.tracking.tuning import TO_KEEP, TO_START
from recipes.human.common import DATA, DOGFLW, HUMAN, NEUTRAL, SMILING, frame_of, recipe_parser
from recipes.human.ferplus import FRAMING, read_ferplus

NETWORK = MeshNetwork(downloads.weights_path(downloads.MESH))
DETECTOR = YuNet(downloads.weights_path(downloads.YUNET))
VIEW, CONTEXT = 224, 2.2  # pixels, and windows, across a copy that is spoiled
FER_FACES = 1500
# Of the fitted log odds. A person who is followed is given far more benefit of the doubt.
STARTS_ABOVE, ENDS_BELOW = -0.5, -3.5


def lfpw(folder):
    scheme = load_scheme("human")
    for number, path in enumerate(sorted(folder.glob("*.png"))):
        points = np.loadtxt(path.with_suffix(".pts"), skiprows=3, max_rows=68)
        yield f"lfpw {number // 20}", frame_of(path), window_around(points, scheme)


def portraits():
    london = [path for path in NEUTRAL + SMILING if int(path.name[:3]) % 3]
    posed = sorted((HUMAN / "pointing04").glob("*.jpg"))
    for path, letters in [(path, 3) for path in london] + [(path, 8) for path in posed]:
        frame = frame_of(path)
        for _, window in DETECTOR.candidates(frame, thorough=False)[:1]:
            yield f"portrait {path.name[:letters]}", frame, window


def ferplus():
    for number, image in enumerate(read_ferplus(HUMAN / "ferplus")["Training"].images[:FER_FACES]):
        yield f"ferplus {number}", Frame.from_rgb(np.dstack([image] * 3)), FRAMING


def dog_photos():
    barred, scheme = set((DOGFLW / "never_train.txt").read_text().split()), load_scheme("dog")
    for entry in read_labels(DOGFLW / "crops_train.json", scheme):
        if entry.path.stem not in barred:
            frame, head = Frame.from_rgb(entry.read()), window_around(entry.faces[0], scheme)
            for _, window in DETECTOR.candidates(frame, thorough=False):
                if overlap(window, head) > 0.7:  # or it may be the owner
                    yield f"dog {entry.path.stem}", frame, window


def animal_clips():
    sources = pd.read_csv(DATA / "dog_clips/SOURCES.tsv", sep="\t")
    for name in sources.query("split == 'tune'")["file"]:
        for frame in read_frames(DATA / "dog_clips" / name, rate=4):
            for _, window in DETECTOR.candidates(frame, thorough=False):
                yield f"clip {name}", frame, window


def spoiled(frame, window, rng):
    """Small, often grey and sometimes covered, so that none of that marks either kind."""
    size = round(VIEW * rng.uniform(0.3, 1))
    image = frame.view(window._replace(side=CONTEXT * window.side).matrix(size), (size, size))
    image = degrade(cv2.flip(image, 1), rng)
    if rng.random() < 0.4:
        middle = np.s_[size // 4 : -size // 4, size // 4 : -size // 4]
        image[middle] = covered = image[middle].copy()
        occlude(covered, rng.integers(0, 256, covered.shape, np.uint8), rng)
        image[middle] = covered
    if rng.random() < 0.3:
        image = np.dstack([cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)] * 3)
    return Frame.from_rgb(image), Window((size - 1) / 2, (size - 1) / 2, size / CONTEXT)


def examples(faces, copies):
    """The group, spoiling and cues of each reading that the tracker would follow."""
    rng = np.random.default_rng(0)
    for group, frame, window in faces:
        views = [(frame, window), *(spoiled(frame, window, rng) for _ in range(copies))]
        for copy, (view, first) in enumerate(views):
            reading = NETWORK(view, first)
            if reading.logit > logit(0.05):
                reading = NETWORK(view, mesh_window(reading.mesh))
            if reading.logit > logit(TO_KEEP[0]):
                yield group, copy > 0, person_cues(reading.textures)


def table_of(lfpw_folder):
    people = [(lfpw(lfpw_folder), 1), (portraits(), 1), (ferplus(), 0)]
    kinds = {True: people, False: [(dog_photos(), 2), (animal_clips(), 2)]}
    rows = [(kind, *row) for kind in kinds for source in kinds[kind] for row in examples(*source)]
    return pd.DataFrame(rows, columns=["is_person", "group", "spoiled", "cues"])


def fit(table, out):
    """Write the weights, scaled to the tracker's thresholds, and print the shares that pass."""
    cues, is_person = np.stack(table["cues"]), table["is_person"]
    mean, spread, model = cues.mean(0), cues.std(0), LogisticRegression(C=0.02, max_iter=300)
    standard = (cues - mean) / spread
    weights = model.fit(standard, is_person).coef_[0] / spread
    slope, shift = np.polyfit([STARTS_ABOVE, ENDS_BELOW], logit([TO_START[0], TO_KEEP[0]]), 1)
    bias = slope * (model.intercept_[0] - weights @ mean) + shift
    np.savez_compressed(out / "person.npz", weights=np.float32(slope * weights), bias=bias)
    folds = {"groups": table["group"], "cv": GroupKFold(4)}
    unseen = cross_val_predict(model, standard, is_person, method="decision_function", **folds)
    passes = pd.DataFrame({"starts": unseen > STARTS_ABOVE, "goes on": unseen > ENDS_BELOW})
    print(passes.groupby([table["group"].str.split().str[0], table["spoiled"]]).mean().round(3))


def main():
    parser = recipe_parser(__doc__)
    parser.add_argument("lfpw", type=Path, help="the folder that holds trainset")
    arguments = parser.parse_args()
    fit(table_of(arguments.lfpw / "trainset"), arguments.out)


if __name__ == "__main__":
    main()
