"""Fit dog_veto.npz, which keeps dogs from being tracked as people. About 30 s.

It learns from what YuNet proposes in FER+'s training faces and in Stanford Dogs training photos.
"""

import json

import cv2
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from mien.media.frames import Frame
from mien.models.human import downloads
from mien.models.human.yunet import SURE, YuNet, veto_features
from recipes.human.common import DOGFLW, HUMAN, frame_of, recipe_parser
from recipes.human.ferplus import read_ferplus

PEOPLE_KEPT = 0.99  # of these poor pictures; clear faces are never put to the veto


def people():
    for image in read_ferplus(HUMAN / "ferplus")["Training"].images[:1800]:
        yield Frame.from_rgb(cv2.cvtColor(np.pad(image, 40), cv2.COLOR_GRAY2RGB))


def dogs():
    barred = set((DOGFLW / "never_train.txt").read_text().split())
    for entry in json.loads((DOGFLW / "crops_train.json").read_text())["images"]:
        path = DOGFLW / "crops" / entry["file_name"].split("/")[-1]
        if path.stem not in barred:
            size = entry["true_width"], entry["true_height"]
            yield Frame.from_rgb(cv2.resize(frame_of(path).planes[0], size))


def main():
    out = recipe_parser(__doc__).parse_args().out
    detector = YuNet(downloads.weights_path(downloads.YUNET))
    features, is_dog = [], []
    for label, frames in enumerate((people(), dogs())):
        for frame in frames:
            for score, window in detector.candidates(frame, thorough=False)[:1]:
                if not label or score < SURE:  # a sure face in a dog's photo is its owner's
                    features.append(veto_features(frame, window))
                    is_dog.append(bool(label))
    model, is_dog = LogisticRegression(C=1, max_iter=500), np.array(is_dog)
    unseen = cross_val_predict(model, features, is_dog, method="decision_function")
    threshold = np.quantile(unseen[~is_dog], PEOPLE_KEPT)
    model.fit(features, is_dog)
    weights, above = model.coef_[0].astype(np.float32), threshold - model.intercept_[0]
    np.savez_compressed(out / "dog_veto.npz", weights=weights, threshold=above)
    removed = (unseen[is_dog] > threshold).mean()
    print(f"of {is_dog.sum()} proposals in dog photos, {removed:.1%} removed in cross-validation")


if __name__ == "__main__":
    main()
