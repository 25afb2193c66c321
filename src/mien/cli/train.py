"""`mien train`."""

import argparse
from pathlib import Path

from mien.batch.progress import progress_bar
from mien.cli import shared
from mien.train.recipe import Recipe

LABELS_HELP = "COCO keypoints file, DogFLW or CatFLW folder, or DeepLabCut project"


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("labels", nargs="+", type=Path, metavar="LABELS", help=LABELS_HELP)
    add("--out", type=Path, required=True, metavar="DIR", help="model folder; run again to resume")
    add("--scheme", default="dog", help="dog (default), cat, or a scheme file")
    add("--base", metavar="MODEL", help="fine-tune this (fast is our dog model), not ImageNet")
    add(
        "--negatives",
        nargs="+",
        type=Path,
        default=[],
        metavar="DIR",
        help="pictures with no such face",
    )
    add(
        "--unlabelled",
        nargs="+",
        type=Path,
        default=[],
        metavar="DIR",
        help="for --teacher to label",
    )
    add("--teacher", metavar="MODEL", help="accurate, or a model folder")
    add("--steps", type=int, default=Recipe.steps, help="landmark batches (%(default)s)")
    add("--detector-steps", type=int, default=Recipe.detector_steps, metavar="STEPS")
    add("--backbone", default=Recipe.backbone, help="a timm CNN or ViT (%(default)s)")
    add("--seed", type=int, default=Recipe.seed)
    add("--device", type=str.lower, choices=["cpu", "cuda"], default="cpu")


def run(arguments: argparse.Namespace) -> int:
    """Train, with a progress bar."""
    from mien.core.errors import require
    from mien.core.files import pictures_in
    from mien.core.scheme import load_scheme
    from mien.io.labels import read_labels

    recipe = Recipe(**shared.given(arguments, Recipe))
    scheme = load_scheme(arguments.scheme)
    labelled = [entry for path in arguments.labels for entry in read_labels(path, scheme)]
    others = pictures_in(arguments.negatives), pictures_in(arguments.unlabelled)
    training = require("mien.train.training", extra="train")
    with progress_bar("Training") as advance:
        pictures = training.Pictures(labelled, *others)
        training.train_model(
            pictures, scheme, arguments.out, recipe, device=arguments.device, on_progress=advance
        )
    shared.say(f"Use it with --model {arguments.out}; its README.md has the held-out scores")
    return 0
