"""Accuracy from the whole picture on DogFLW's test split, for both model sizes."""

from common import DOGFLW

import mien
from mien.models.assembly import load_model
from mien.models.options import SIZES, TrackingOptions

for size in SIZES:
    model = load_model(TrackingOptions(model=size))
    for name in ("crops_test", "photos_test"):
        labelled = mien.train.read_labels(DOGFLW / f"{name}.json", model.scheme)
        scores = mien.train.evaluate(model, labelled)
        print(size, name, dict(scores.summary.round(3).to_numpy()), flush=True)
        if name == "crops_test":
            print(scores.calibration.round(2).to_string(index=False))
