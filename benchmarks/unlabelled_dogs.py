"""Prepare Stanford Dogs' body crops as unlabelled pictures for train_dog.py.

Usage: python benchmarks/unlabelled_dogs.py SQUASHED_CROPS OUT
The crops (GitHub: kassya-rosa/IA_Racas_Caninas, data/) were squashed into squares. A small network
learns their true shape from DogFLW's training crops. DogFLW's own pictures, and look-alikes of its
reserved and held-out ones, are left out.
"""

import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import timm
import torch
from common import DOGFLW

import mien
from mien.media.images import read_image
from mien.train.loop import Task, fit
from mien.train.material import pictures_in
from mien.train.networks import normalised

SIZE, STEPS, BATCH = 128, 600, 48
LOOK_ALIKE = 0.93  # correlation of thumbnails


class Shapes(NamedTuple):
    images: torch.Tensor
    log_aspects: torch.Tensor


def squares(images):
    resized = [cv2.resize(image, (SIZE, SIZE), interpolation=cv2.INTER_AREA) for image in images]
    return normalised(torch.from_numpy(np.stack(resized)).permute(0, 3, 1, 2).float())


def shapes(images):
    return Shapes(squares(images), torch.tensor([np.log(i.shape[1] / i.shape[0]) for i in images]))


def trimmed(image, rng):
    (top, left), (bottom, right) = (rng.uniform(0, 0.12, (2, 2)) * image.shape[:2]).astype(int)
    return image[top : -1 - bottom, left : -1 - right][:, :: rng.choice([-1, 1])]


def aspect_network(labelled):
    known, unseen = ([e.read() for e in labelled if e.held_out == side] for side in (False, True))
    task = Task(
        timm.create_model("mobilenetv3_small_100.lamb_in1k", pretrained=True, num_classes=1),
        lambda rng, _: shapes([trimmed(known[i], rng) for i in rng.choice(len(known), BATCH)]),
        lambda output, batch: {"aspect": (output[:, 0] - batch.log_aspects).abs().mean()},
        learning_rate=1e-3,
    )
    torch.nn.init.zeros_(task.network.classifier.weight)
    with tempfile.TemporaryDirectory() as folder:
        network = fit(task, STEPS, Path(folder, "aspect.safetensors")).requires_grad_(False)
    images, truth = shapes(unseen)
    print(f"log aspect: SD {truth.std():.2f}, error {(network(images)[:, 0] - truth).std():.2f}")
    return network


def thumbnail(image):
    small = cv2.resize(image, (16, 16), interpolation=cv2.INTER_AREA).mean(2).ravel()
    return (small - small.mean()) / (16 * small.std() + 1e-6)


def main(source, out):
    labelled = mien.train.read_labels(DOGFLW / "crops_train.json", mien.load_scheme("dog"))
    barred = set((DOGFLW / "never_train.txt").read_text().split())
    barred |= {entry.path.stem for entry in labelled if entry.held_out}
    used = barred | {entry.path.stem for entry in labelled}
    paths, network = pictures_in([source]), aspect_network(labelled)
    taboo = np.array([thumbnail(read_image(path)) for path in paths if path.stem in barred])
    out.mkdir(parents=True)
    for path in (path for path in paths if path.stem not in used):
        image = read_image(path)
        if max((taboo @ thumbnail(view)).max() for view in (image, image[:, ::-1])) < LOOK_ALIKE:
            stretch = network(squares([image])).exp().item()
            image = cv2.resize(image, None, fx=max(stretch, 1), fy=max(1 / stretch, 1))
            cv2.imwrite(str(out / path.name), image[..., ::-1])
    print(f"kept {len(list(out.iterdir()))} of {len(paths)}; {len(taboo)} were barred by name")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
