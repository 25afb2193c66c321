"""Train the bundled dog model in three stages, each of which puts its weights into the package.

Usage: python benchmarks/train_dog.py STAGE OUT --negatives FOLDER... [--unlabelled FOLDER]
Run a stage again to resume it. The model card lists the negatives; none may show a dog, or be an
odd-numbered test scene. The student's unlabelled pictures come from unlabelled_dogs.py.
"""

import argparse
import shutil
from pathlib import Path

from common import DATA, DOGFLW

import mien
from mien.batch.progress import progress_bar
from mien.models.folders import BUNDLED, DETECTOR_FILE, LANDMARKS_FILE
from mien.train.material import pictures_in
from mien.train.recipe import Recipe

# Each stage's recipe, and where the files that it contributes go.
STAGES = {
    "first": (
        Recipe(steps=12400, detector_steps=4000),
        {name: BUNDLED / "dog" / name for name in (DETECTOR_FILE, LANDMARKS_FILE)},
    ),
    "transformer": (
        Recipe(3200, 1, base="fast", backbone="vit_small_patch14_dinov2.lvd142m"),
        {LANDMARKS_FILE: BUNDLED / "dog" / "accurate" / LANDMARKS_FILE},
    ),
    "student": (
        Recipe(16000, 1, base="fast", teacher="accurate"),
        {LANDMARKS_FILE: BUNDLED / "dog" / LANDMARKS_FILE},
    ),
}


def dog_pictures(negative_folders, unlabelled_folders):
    reserved = set((DOGFLW / "never_train.txt").read_text().split())
    # An uncropped photo, where there is one, takes the place of its crop.
    labelled = {
        entry.path.stem: entry
        for name in ("crops_train.json", "photos_train.json")
        for entry in mien.train.read_labels(DOGFLW / name, mien.load_scheme("dog"))
        if entry.path.stem not in reserved
    }
    negatives = pictures_in([*negative_folders, DATA / "human/london"])
    negatives += 3 * sorted(DATA.glob("scenes/*/*[02468].jpg"))
    unlabelled = [path for path in pictures_in(unlabelled_folders) if path.stem not in reserved]
    return mien.train.Pictures(list(labelled.values()), negatives, unlabelled)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", choices=STAGES)
    parser.add_argument("out", type=Path)
    parser.add_argument("--negatives", type=Path, nargs="+", required=True)
    parser.add_argument("--unlabelled", type=Path, nargs="+", default=[])
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    recipe, destinations = STAGES[arguments.stage]
    with progress_bar("Training") as advance:
        mien.train.train_model(
            dog_pictures(arguments.negatives, arguments.unlabelled),
            mien.load_scheme("dog"),
            arguments.out,
            recipe,
            device=arguments.device,
            on_progress=advance,
        )
    for name, destination in destinations.items():
        shutil.copyfile(arguments.out / name, destination)


if __name__ == "__main__":
    main()
