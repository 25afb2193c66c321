"""Refit the landmark network's last word on "is this a dog's head?", leaving its points alone.

Training shows it few crops of other things, and a head in profile is much like any animal's. Here
it meets the crops on which a thorough search of pictures without dogs really ends.
"""

import math

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

import mien
from mien.media.frames import Frame
from mien.tracking.tracker import settle
from mien.tracking.tuning import TO_START
from mien.train.landmark_task import Mix, landmark_batch

MISSED = 0.03  # of spoiled and half-covered faces may be too doubtful to start a track


def false_crops(pictures):
    """(picture number, crop) of each likeliest false face. Training never mirrors these."""
    model = mien.load_model()
    for number, picture in enumerate(pictures):
        frame = Frame.from_rgb(np.ascontiguousarray(picture[:, ::-1]))
        for window in model.detector(frame, thorough=True)[:5]:
            face = settle(frame, window, model, passes=3, tolerance=0.03)
            if face.presence > 0.002:
                yield number, face.crop


@torch.no_grad()
def _features(network, images):
    """What the two linear layers behind `presence` read."""
    seen = []
    layers = network.presence, network.species
    hooks = [
        one.register_forward_pre_hook(lambda _, given: seen.append(given[0])) for one in layers
    ]
    network(images)
    for hook in hooks:
        hook.remove()
    return torch.cat(seen, dim=1).numpy()


def refit(network, material, pictures, faces):
    rng, mix = np.random.default_rng(1), Mix(faces=16, twins=0, negatives=0)
    numbers, crops = zip(*false_crops(pictures), strict=True)
    others = torch.from_numpy(np.stack(crops)).permute(0, 3, 1, 2).split(16)
    batches = (landmark_batch(material, rng, network.size, mix) for _ in range(faces // 16))
    dogs = np.vstack([_features(network, batch.images) for batch in batches])
    features = np.vstack([dogs, *(_features(network, part.float()) for part in others)])
    is_dog, spread = np.arange(len(features)) < len(dogs), features.std(0) + 0.05
    line = LogisticRegression(C=0.02, class_weight="balanced", max_iter=200)
    scaled = (features - features.mean(0)) / spread
    groups = np.r_[-1 - np.arange(len(dogs)), numbers]
    logits = cross_val_predict(
        line, scaled, is_dog, groups=groups, cv=GroupKFold(4), method="decision_function"
    )
    least = np.quantile(logits[is_dog], MISSED)
    print(f"{(logits[~is_dog] > least).sum()} of {len(crops)} false crops pass, cross-validated")
    weights = line.fit(scaled, is_dog).coef_[0] / spread
    # The export evens the odds of a training batch, and a track starts at TO_START.
    start = math.log(TO_START[0] / (1 - TO_START[0]) * Mix().odds)
    bias = line.intercept_[0] - weights @ features.mean(0) + start - least
    own, whole = (
        torch.tensor(weights).float().split([2 * network.width, network.species.in_features])
    )
    network.presence.weight.data[0], network.species.weight.data[0] = own, whole
    network.presence.bias.data[0] = float(bias)
