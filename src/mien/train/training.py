"""Train a detector and a landmark network, and write them as a model folder."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import timm
import torch
from torch import nn

from mien.core.errors import UsageError
from mien.core.files import write_text
from mien.core.scheme import Scheme
from mien.evaluate.accuracy import evaluate
from mien.io.labels import Labelled
from mien.models.assembly import load_model
from mien.models.folders import DETECTOR_FILE, MODEL_FORMAT, SETTINGS_FILE
from mien.models.interfaces import Model
from mien.models.networks import OnnxDetector
from mien.models.options import TrackingOptions
from mien.train.deployment import export_detector, export_landmarks
from mien.train.detector_task import detector_batch, detector_loss
from mien.train.distillation import teacher_examples
from mien.train.examples import Material
from mien.train.feature_store import store_features, stored_batch
from mien.train.inheritance import base_folder, inherit_detector, inherit_landmarks
from mien.train.landmark_task import CROP_SIZE, landmark_batch, landmark_loss
from mien.train.loop import Task, fit
from mien.train.material import find_decoys, load_example, load_negative
from mien.train.networks import DetectorNetwork, LandmarkNetwork
from mien.train.recipe import Recipe
from mien.train.transformer import TransformerNetwork, is_transformer

CHECKPOINTS = "checkpoints"
FINE_TUNING_RATE, STUDENT_RATE, HEAD_RATE = 5e-4, 1e-3, 3e-3
Progress = Callable[[float], None]


@dataclass(frozen=True)
class Pictures:
    """What to learn from. `negatives` hold no such face; the teacher labels `unlabelled`."""

    labelled: Sequence[Labelled]
    negatives: Sequence[Path] = ()
    unlabelled: Sequence[Path] = ()


@dataclass(frozen=True)
class _Training:
    """One training. `costs` are its stages, in order, with their rough lengths in steps."""

    recipe: Recipe
    checkpoints: Path
    device: str
    costs: dict[str, float]
    on_progress: Progress

    def report(self, stage: str, share: float) -> None:
        before = sum(list(self.costs.values())[: list(self.costs).index(stage)])
        self.on_progress((before + share * self.costs[stage]) / sum(self.costs.values()))

    def learn(self, stage: str, task: Task, steps: int) -> nn.Module:
        return fit(
            task,
            steps,
            self.checkpoints / f"{stage}.safetensors",
            device=self.device,
            seed=self.recipe.seed,
            on_step=lambda step, losses: self.report(stage, step / steps),
        )


def train_model(
    pictures: Pictures,
    scheme: Scheme,
    out: Path,
    recipe: Recipe = Recipe(),  # noqa: B008
    *,
    device: str = "cpu",
    on_progress: Progress = lambda share: None,
) -> None:
    """Write a folder that `--model` takes. The same call again goes on where it was stopped."""
    _check(recipe, device)
    teacher = _teacher(recipe, scheme) if pictures.unlabelled else None
    seen, held_out = _split(pictures.labelled)
    examples = [load_example(entry, scheme) for entry in seen]
    material = Material(scheme, examples, [], [load_negative(p) for p in pictures.negatives])
    _claim_folder(out, pictures, scheme, recipe)
    torch.manual_seed(recipe.seed)
    run = _Training(recipe, out / CHECKPOINTS, device, _costs(pictures, recipe), on_progress)
    if teacher:
        known = {entry.path.stem for entry in pictures.labelled}
        paths = [path for path in pictures.unlabelled if path.stem not in known]
        report = partial(run.report, "teacher")
        taught = teacher_examples(paths, teacher, run.checkpoints / "teacher", report)
        material = replace(material, model_labelled=taught)

    export_detector(_train_detector(material, run), out)
    decoys = find_decoys(material.negatives, OnnxDetector(out / DETECTOR_FILE))
    train = _train_transformer if is_transformer(recipe.backbone) else _train_landmarks
    network, size = train(replace(material, decoys=decoys), run)
    unseen = [load_example(entry, scheme) for entry in held_out] or examples
    export_landmarks(network, size, Material(scheme, unseen, [], []), out)
    write_text(out / "scheme.toml", scheme.text)
    write_text(out / SETTINGS_FILE, f"format = {MODEL_FORMAT}\n")
    write_text(out / "README.md", _model_card(out, material, held_out, recipe))


def _check(recipe: Recipe, device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise UsageError("--device cuda: PyTorch finds no CUDA GPU here")
    if recipe.base:
        base_folder(recipe.base)
    if not timm.is_model(recipe.backbone):
        raise UsageError(f'"{recipe.backbone}" is not a timm model')


def _teacher(recipe: Recipe, scheme: Scheme) -> Model:
    if not recipe.teacher:
        raise UsageError("unlabelled pictures need --teacher, a model to label them")
    teacher = load_model(TrackingOptions(model=recipe.teacher))
    if teacher.scheme.points != scheme.points:
        raise UsageError(f'the teacher\'s points are not those of scheme "{scheme.name}"')
    return teacher


def _split(labelled: Sequence[Labelled]) -> tuple[list[Labelled], list[Labelled]]:
    """What to train on and what to hold out; nothing is held out if nothing would be left."""
    seen = [entry for entry in labelled if not entry.held_out]
    return (seen, [entry for entry in labelled if entry.held_out]) if seen else (list(labelled), [])


def _costs(pictures: Pictures, recipe: Recipe) -> dict[str, float]:
    count = len(pictures.labelled) + len(pictures.unlabelled)
    return {
        "teacher": len(pictures.unlabelled) / 4,
        "detector": recipe.detector_steps,
        "features": count * is_transformer(recipe.backbone),
        "landmarks": recipe.steps,
    }


def _claim_folder(out: Path, pictures: Pictures, scheme: Scheme, recipe: Recipe) -> None:
    """Resume only the same training; never write over anything else."""
    labels = hashlib.sha256(b"".join(entry.faces.tobytes() for entry in pictures.labelled))
    others = len(pictures.negatives), len(pictures.unlabelled)
    plan = json.dumps([labels.hexdigest(), others, scheme.points, asdict(recipe)])
    record = out / CHECKPOINTS / "plan.json"
    if not record.exists() and out.exists() and (out.is_file() or any(out.iterdir())):
        raise UsageError(f"{out}: is not empty; choose a new folder")
    if record.exists() and record.read_text() != plan:
        raise UsageError(
            f"{out}: holds a training with other labels or settings; choose a new folder"
        )
    write_text(record, plan)


def _train_detector(material: Material, run: _Training) -> nn.Module:
    recipe = run.recipe
    network = DetectorNetwork(recipe.detector_backbone, pretrained=not recipe.base)
    task = Task(network, partial(detector_batch, material), detector_loss)
    if recipe.base:
        inherit_detector(network, recipe.base)
        task = replace(task, learning_rate=FINE_TUNING_RATE)
    return run.learn("detector", task, recipe.detector_steps)


def _train_landmarks(material: Material, run: _Training) -> tuple[nn.Module, int]:
    """The network, and the size of the crops that it reads."""
    recipe, scheme = run.recipe, material.scheme
    network = LandmarkNetwork(recipe.backbone, len(scheme.points), pretrained=not recipe.base)
    task = Task(network, partial(landmark_batch, material), partial(landmark_loss, scheme=scheme))
    if recipe.base and inherit_landmarks(network, recipe.base, scheme):
        rate = STUDENT_RATE if material.model_labelled else FINE_TUNING_RATE
        task = replace(task, learning_rate=rate)
    return run.learn("landmarks", task, recipe.steps), CROP_SIZE


def _train_transformer(material: Material, run: _Training) -> tuple[nn.Module, int]:
    """As `_train_landmarks`, but only the head learns, from features that are computed once."""
    recipe, scheme = run.recipe, material.scheme
    network = TransformerNetwork(recipe.backbone, len(scheme.points))
    inherited = recipe.base and inherit_landmarks(network, recipe.base, scheme)
    folder = run.checkpoints / "features"
    stored = store_features(network.trunk, material, folder, partial(run.report, "features"))
    loss, rate = partial(landmark_loss, scheme=scheme), FINE_TUNING_RATE if inherited else HEAD_RATE
    task = Task(network.head, partial(stored_batch, stored), loss, rate)
    network.head.load_state_dict(run.learn("landmarks", task, recipe.steps).state_dict())
    return network, network.trunk.size


def _model_card(out: Path, material: Material, held_out: list[Labelled], recipe: Recipe) -> str:
    lines = [
        f"# Face model for scheme {material.scheme.name}\n",
        f"Trained by `mien train` on {len(material.labelled)} labelled pictures, "
        f"{len(material.model_labelled)} model-labelled ones "
        f"and {len(material.negatives)} negatives.\n",
        *(f"- {name}: {value}" for name, value in asdict(recipe).items()),
        "\nThe terms of the labels apply, and those of any base or teacher model: "
        "mien's dog model is CC BY-NC 4.0 (DogFLW, Martvel et al. 2025).\n",
    ]
    if held_out:
        summary = evaluate(load_model(TrackingOptions(model=str(out))), held_out).summary
        lines += [
            "## Held-out pictures\n\nThey were chosen by name, so frames of one video fall on both "
            "sides. Run `mien evaluate` on other animals before trusting these figures.\n",
            *(f"- {figure}: {value:.4g}" for figure, value in summary.to_numpy()),
        ]
    return "\n".join(lines) + "\n"
