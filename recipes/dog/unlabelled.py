"""Gather the dog pictures that have no landmarks, less those that DogFLW names.

Stanford Dogs' crops were squashed into squares, so a small network learns their true shape from
DogFLW's training crops.
"""

import tempfile
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import timm
import torch

from mien.core.files import pictures_in
from mien.media.images import read_image
from mien.train.loop import Task, fit
from mien.train.networks import normalised
from recipes.dog import sources

SIZE, BATCH = 128, 48
LONGEST_SIDE = 480
FOLDERS = {
    "imagewoof": ".",
    "stanford": "data",
    "emotions": "data",
}  # an uncropped copy comes first
NOT_DOGS = "unknown"  # the folder of other things among the emotions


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


def aspect_network(entries, steps):
    known, unseen = ([e.read() for e in entries if e.held_out == side] for side in (False, True))
    task = Task(
        timm.create_model("mobilenetv3_small_100.lamb_in1k", pretrained=True, num_classes=1),
        lambda rng, _: shapes([trimmed(known[i], rng) for i in rng.choice(len(known), BATCH)]),
        lambda output, batch: {"aspect": (output[:, 0] - batch.log_aspects).abs().mean()},
        learning_rate=1e-3,
    )
    torch.nn.init.zeros_(task.network.classifier.weight)
    with tempfile.TemporaryDirectory() as folder:
        network = fit(task, steps, Path(folder, "aspect.safetensors")).requires_grad_(False)
    images, truth = shapes(unseen)
    print(f"log aspect: SD {truth.std():.2f}, error {(network(images)[:, 0] - truth).std():.2f}")
    return network


def gather(work, steps, every=1):
    """Write each picture once into `work`/pictures, and the other things into `work`/others."""
    entries = sources.labelled()
    network = aspect_network(entries[::every], steps)
    used = sources.barred_stems() | {entry.path.stem for entry in entries}
    for name, inside in FOLDERS.items():
        for path in pictures_in([work / name / inside])[::every]:
            if path.stem not in used:
                used.add(path.stem)
                image = read_image(path)
                stretch = network(squares([image])).exp().item() if name == "stanford" else 1
                size = np.multiply(image.shape[1::-1], (max(stretch, 1), max(1 / stretch, 1)))
                size = size * min(1, LONGEST_SIDE / size.max())
                image = cv2.resize(image, size.round().astype(int), interpolation=cv2.INTER_AREA)
                folder = work / ("others" if path.parent.name == NOT_DOGS else "pictures")
                folder.mkdir(exist_ok=True)
                cv2.imwrite(str(folder / f"{path.stem}.jpg"), image[..., ::-1])
