"""Refit the landmark network's last word on "is this a dog's head?", leaving its points alone.

Training shows it few crops of other things, and a head in profile is much like any animal's. Here
it meets the crops on which a thorough search of pictures without dogs really ends.
"""

import math

import numpy as np
import pandas as pd
import torch
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

import mien
from mien.media.frames import Frame
from mien.media.video import read_frames
from mien.tracking.tracker import find_faces, settle
from mien.tracking.tuning import TO_KEEP, TO_START
from mien.train.landmark_task import Mix, landmark_batch
from mien.train.material import Example, Pool, compact_example, load_negative
from recipes.data import DATA

# Shares of spoiled and half-covered faces that may be too doubtful to start a track, and to go on.
MISSED = (0.03, 0.012)
# ImageNet's numbers for sighthounds and other breeds that would be lost with the horses.
HORSE_LIKE = (
    *("n02088094", "n02090622", "n02091032", "n02091134", "n02091831"),
    *("n02092339", "n02093647", "n02099429", "n02104365", "n02105056"),
    *("n02105162", "n02105412", "n02106030", "n02106166", "n02107142"),
)
TRUST = 10  # the scale of the network's present word among the features, so that it is built on


def false_crops(pictures):
    """(picture number, crop) of each likeliest false face, in the picture and its mirror image."""
    model = mien.load_model()
    for number, picture in enumerate(pictures):
        for step in (1, -1):
            frame = Frame.from_rgb(np.ascontiguousarray(picture[:, ::step]))
            for window in model.detector(frame, thorough=True)[:4]:
                face = settle(frame, window, model, passes=3, tolerance=0.03)
                if face.presence > 0.01:
                    yield number, face.crop


def found_dogs(paths, every=1):
    """Pools of the heads that are found now, in the pictures and in the tuning clips."""
    model, facing, turned, long, filmed = mien.load_model(), [], [], [], []
    for number, path in enumerate(paths[::every]):
        if not (is_long := path.name[:9] in HORSE_LIKE) and number % 6:
            continue
        image = load_negative(path)
        for face in find_faces(Frame.from_rgb(image), model, thorough=False)[:1]:
            pool = long if is_long else facing if face.outputs["view"][0] > 0.2 else turned
            pool.append(Example(image, face.points[None]))
    clips = pd.read_csv(DATA / "dog_clips/SOURCES.tsv", sep="\t")
    for name in clips.query("kind != 'other species' and split == 'tune'")["file"][::every]:
        tracks = mien.detect(DATA / "dog_clips" / name, max_faces=1)
        points = dict(
            zip(tracks["frame"].values, tracks["position"].values[..., 0].mT, strict=True)
        )
        for frame in read_frames(DATA / "dog_clips" / name, rate=4):
            if np.isfinite(face := points.get(frame.index, np.nan)).all():
                filmed.append(compact_example(frame.whole()[0], face[None], model.scheme))
    return [Pool(pool, 0.25) for pool in (facing, turned, long, filmed) if pool]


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
    others = np.vstack([_features(network, part.float()) for part in others])
    layers = network.presence.weight.data[0], network.species.weight.data[0]
    weights, bias = _line(dogs, others, numbers, torch.cat(layers).numpy())
    for layer, part in zip(layers, np.split(weights, [len(layers[0])]), strict=True):
        layer.copy_(torch.from_numpy(part))
    network.presence.bias.data[0] = bias + math.log(Mix().odds)  # which the export takes off


def _line(dogs, others, numbers, present):
    """Weights and bias whose logit loses the shares `MISSED` at the tracker's two thresholds."""
    features = np.vstack([dogs, others])
    is_dog, middle = np.arange(len(features)) < len(dogs), features.mean(0)
    scaling = np.c_[
        np.diag(1 / (features.std(0) + 0.05)), TRUST * present / (features @ present).std()
    ]
    scaled = (features - middle) @ scaling
    line = LogisticRegression(C=0.01, class_weight="balanced", max_iter=200)
    groups = np.r_[-1 - np.arange(len(dogs)), numbers]
    logits = cross_val_predict(
        line, scaled, is_dog, groups=groups, cv=GroupKFold(4), method="decision_function"
    )
    least = np.quantile(logits[is_dog], MISSED)
    print(
        f"{(logits[~is_dog] > least[0]).sum()} of {len(others)} false crops pass, cross-validated"
    )
    slope, offset = np.polyfit(least, logit([TO_START[0], TO_KEEP[0]]), 1)
    weights = scaling @ line.fit(scaled, is_dog).coef_[0]
    return slope * weights, float(slope * (line.intercept_[0] - weights @ middle) + offset)
