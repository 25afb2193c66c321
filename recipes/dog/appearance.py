"""Fit appearance.onnx, which tells dogs apart. About four minutes on one core.

Usage: python -m recipes.dog.appearance PHOTOS... --out src/mien/models/weights/dog

PHOTOS are folders of Stanford Dogs pictures, whose names start with their breed's code. The early
layers of an ImageNet network, pooled over the head, and the head's colours are the features. A
linear map is fitted that spreads different dogs, one to a photo, and shrinks what changes in one
dog: between frames of the `tune` clips, and between spoilt copies of a photo.
"""

import argparse
import csv
import json
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from scipy.linalg import eigh
from torch import nn
from torch.nn import functional

import mien
from mien.media.frames import GREY
from mien.media.video import read_frames
from mien.models.networks import head_alone
from mien.tracking.tracker import find_faces
from mien.train.export import export_onnx
from recipes.data import DATA

BACKBONE = "mobilenetv3_large_100.ra_in1k"
SIZE, DIMENSIONS = 96, 40
PHOTOS, CALIBRATION_PHOTOS, SMALLEST = 6000, 1200, 60
SECONDS_APART, MOST_PAIRS = 1.5, 60  # frames of a pair; a clip counts as no more pairs than this
# Weights of the spoilt copies' scatter, and of a ridge, beside the clips'. Chosen, with the
# features, by cross-validation over the `tune` clips.
SPOILT_SHARE, RIDGE = 0.1, 0.1
UNIT_QUANTILE = 0.01  # of the distances between different dogs of one breed, which is made 1


class Features(nn.Module):
    """From (batch, row, column, rgba) heads to what does not depend on where in the crop it is."""

    def __init__(self):
        super().__init__()
        backbone = timm.create_model(BACKBONE, pretrained=True).eval()
        self.stem = nn.Sequential(backbone.conv_stem, backbone.bn1, backbone.blocks[0])
        self.stages = nn.ModuleList([*backbone.blocks[1:5], backbone.blocks[5][0]])

    def forward(self, heads):
        planes = heads.permute(0, 3, 1, 2).float() / 255
        rgb, inside = planes[:, :3], planes[:, 3:]
        features = colours(functional.avg_pool2d(rgb, 3), functional.avg_pool2d(inside, 3))
        maps = self.stem((rgb - 0.45) / 0.225)
        for stage, stride in zip(self.stages, (4, 8, 16, 16, 32), strict=True):
            maps, weight = stage(maps), functional.avg_pool2d(inside, stride) + 1e-3
            weight = weight / weight.sum((2, 3), keepdim=True)
            mean = (maps * weight).sum((2, 3), keepdim=True)
            spread = (((maps - mean).square() * weight).sum((2, 3)) + 1e-4).sqrt()
            features += [mean.flatten(1), spread]
        return torch.cat(features, 1)


def colours(rgb, inside):
    """Colours on a grid folded down the middle, and the area and hue of each band of lightness."""
    light, logs = rgb.mean(1, keepdim=True), (rgb + 0.05).log()
    planes = torch.cat([light, logs.mean(1, keepdim=True), logs[:, :2] - logs[:, 1:]], 1)
    mean = (planes * inside).mean((2, 3), True) / (inside.mean((2, 3), True) + 1e-4)
    cells, weight = (functional.avg_pool2d(maps, 4) for maps in (planes * inside, inside))
    grid = (cells + cells.flip(3) + 0.5 * mean) / (weight + weight.flip(3) + 0.5)
    levels = torch.linspace(0.05, 0.95, 8)[:, None, None]
    bands = (-((light - levels) / 0.12).square()).exp() * inside
    area = bands.mean((2, 3))
    hues = [
        ((bands * planes[:, i : i + 1]).mean((2, 3)) + 0.02 * mean[:, i, 0]) / (area + 0.02)
        for i in (2, 3)
    ]
    return [grid[..., :4].flatten(1), (area + 1e-4).sqrt(), *hues]


def heads_in(path, model, rate=None):
    """(time, crop, points across it) of the largest face in each frame that has a fair one."""
    for frame in read_frames(path, rate=rate, threads=1):
        faces = find_faces(frame, model, thorough=False)
        face = max(faces, key=lambda face: face.next_window.side, default=None)
        if face and face.clarity > 0.05 and (window := face.next_window).side > SMALLEST:
            crop = frame.view(window.matrix(SIZE), (SIZE, SIZE))
            yield frame.time, crop, window.to_unit(face.points)


def spoilt(crop, unit, rng):
    """The head as another frame might show it: mirrored, askew, in other light, less sharp."""
    if rng.random() < 0.5:
        crop, unit = cv2.flip(crop, 1), unit * (-1, 1) + (1, 0)
    skew = np.eye(2) + rng.normal(0, 0.07, (2, 2))
    shift = 0.5 + rng.normal(0, 0.03, 2) - skew @ (0.5, 0.5)
    crop = cv2.warpAffine(crop, np.c_[skew, shift * SIZE], (SIZE, SIZE), borderValue=(GREY,) * 3)
    sidelight = rng.normal(0, 0.15) * np.linspace(-1, 1, SIZE)[:, None]
    gain = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.02, 3) + sidelight)
    crop, scale = (crop * gain).clip(0, 255).astype(np.uint8), min(1, rng.uniform(0.35, 1.3))
    small = cv2.resize(crop, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.resize(small, (SIZE, SIZE)), unit @ skew.T + shift + rng.normal(0, 0.025, unit.shape)


@torch.no_grad()
def features_of(network, heads):
    batches = torch.tensor(np.array([head_alone(*head) for head in heads])).split(32)
    return torch.cat([network(batch) for batch in batches]).double().numpy()


def photo_heads(folders, model, rng):
    """Each photo's breed and head. DogFLW's are left for benchmarks/identity.py."""
    reserved = set((DATA / "dogflw/never_train.txt").read_text().split())
    listed = json.loads((DATA / "dogflw/crops_train.json").read_text())["images"]
    reserved |= {Path(image["file_name"]).stem for image in listed}
    paths = {path.stem: path for folder in folders for path in sorted(folder.rglob("n0*_*.*"))}
    for stem in rng.permutation(sorted(paths.keys() - reserved)):
        for _, *head in heads_in(paths[stem], model):
            yield stem.partition("_")[0], head


def changes_in_clips(network, model):
    """Differences of features between frames of one dog, weighted so that clips count alike."""
    with (DATA / "dog_clips/SOURCES.tsv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["split"] == "tune"]
    changes, total = [], 0
    for row in rows:
        seen = list(heads_in(DATA / "dog_clips" / row["file"], model, rate=5))
        if row["kind"] != "other species" and seen:
            time = np.array([head[0] for head in seen])
            features = features_of(network, [head[1:] for head in seen])
            later, earlier = np.nonzero(time[:, None] - time > SECONDS_APART)
            weight = 1 / max(len(later), MOST_PAIRS)
            changes.append((features[later] - features[earlier]) * np.sqrt(weight))
            total += weight * len(later)
    return np.concatenate(changes) / np.sqrt(2 * total)


def fit_metric(photos, copies, changes):
    """The (dimension, feature) map: the directions in which dogs differ most and a dog least."""
    scale = copies[0].std(0) + 1e-6
    views = np.stack([photos, *copies]) / scale
    residuals = (views - views.mean(0)).reshape(-1, len(scale))
    within = (changes / scale).T @ (changes / scale) + RIDGE * np.eye(len(scale))
    within += SPOILT_SHARE * np.cov(residuals.T) * len(views) / (len(views) - 1)
    last = len(scale) - 1
    ratios, axes = eigh(np.cov(views[1].T), within, subset_by_index=(last - DIMENSIONS + 1, last))
    return (axes * np.sqrt(np.maximum(1 - 1 / ratios, 0))).T / scale


class Looks(nn.Module):
    """The map is no `weight`, so that the export does not round it to 8 bits."""

    def __init__(self, features, metric, mean):
        super().__init__()
        self.features = features
        self.register_buffer("metric", torch.tensor(metric.T).float())
        self.register_buffer("mean", torch.tensor(mean).float())

    def forward(self, heads):
        return (self.features(heads) - self.mean) @ self.metric


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    rng, model, network = np.random.default_rng(0), mien.load_model(), Features().eval()
    found = zip(range(PHOTOS), photo_heads(arguments.photos, model, rng), strict=False)
    breeds, heads = zip(*(photo for _, photo in found), strict=True)
    held, fitted = heads[:CALIBRATION_PHOTOS], heads[CALIBRATION_PHOTOS:]
    photos = features_of(network, fitted)
    copies = [features_of(network, [spoilt(*head, rng) for head in fitted]) for _ in range(2)]
    metric = fit_metric(photos, copies, changes_in_clips(network, model))

    looks, breed = features_of(network, held) @ metric.T, np.array(breeds[: len(held)])
    first, second = np.nonzero(np.triu(breed[:, None] == breed, 1))
    distances = np.linalg.norm(looks[first] - looks[second], axis=1)
    unit = np.quantile(distances, UNIT_QUANTILE)
    shares = [0.002, 0.05, 0.1, 0.2, 0.5]
    print(f"{len(first)} pairs of one breed; {shares}:", np.quantile(distances / unit, shares))
    example = torch.zeros((1, SIZE, SIZE, 4), dtype=torch.uint8)
    deployed = Looks(network, metric / unit, photos.mean(0))
    export_onnx(deployed, example, arguments.out / "appearance.onnx", ["look"])


if __name__ == "__main__":
    main()
