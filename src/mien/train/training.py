"""Train a detector and a landmark network, and write them as a model folder."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import timm
import torch
from torch import Tensor, nn

from mien.core.errors import InputError, UsageError
from mien.core.files import write_text
from mien.core.scheme import Scheme
from mien.evaluate.accuracy import evaluate
from mien.io.labels import Labelled
from mien.models.assembly import load_model, model_folder, weights_of
from mien.models.folders import (
    DETECTOR_FILE,
    LANDMARKS_FILE,
    MODEL_FORMAT,
    SETTINGS_FILE,
    read_manifest,
)
from mien.models.interfaces import Model
from mien.models.networks import OnnxDetector
from mien.models.options import TrackingOptions
from mien.train.detector_task import detector_batch, detector_loss
from mien.train.export import export_detector, export_landmarks, onnx_weights
from mien.train.landmark_task import landmark_task
from mien.train.loop import Task, fit
from mien.train.material import (
    Material,
    Pool,
    compact_example,
    find_decoys,
    load_negative,
    teacher_examples,
    with_traits,
)
from mien.train.networks import (
    ConvolutionalNetwork,
    DetectorNetwork,
    TransformerNetwork,
    is_transformer,
)
from mien.train.recipe import Recipe

CHECKPOINTS = "checkpoints"
FINE_TUNING_RATE, STUDENT_RATE = 5e-4, 1e-3
MOST_MODEL_LABELLED = 3  # for each of people's labels in a batch
# Layers that do not depend on which points are sought. A base may lack some of the others.
GENERAL_LAYERS = ("backbone.", "pyramid.", "detail.", "transformer.")
Progress = Callable[[float], None]


@dataclass(frozen=True)
class Pictures:
    """What `train_model` learns from.

    Args:
        labelled: From `read_labels`.
        negatives: Pictures that hold no face of the species.
        unlabelled: Pictures for the recipe's teacher to label.

    Examples:
        >>> Pictures([], negatives=[Path("kitchen.jpg")]).unlabelled
        ()
    """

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
    out: str | Path,
    recipe: Recipe = Recipe(),  # noqa: B008
    *,
    device: str = "cpu",
    on_progress: Progress = lambda share: None,
) -> None:
    """Train a detector and a landmark network. The same call again goes on where it was stopped.

    Args:
        pictures: What to learn from.
        scheme: What the labels' points mean, from `mien.load_scheme`.
        out: A new or empty folder, which `--model` and `mien.detect` then take.
        recipe: How to train.
        device: "cpu" or "cuda".
        on_progress: Called with the share done, from 0 to 1.

    Examples:
        >>> dog = mien.load_scheme("dog")  # doctest: +SKIP
        >>> labels = mien.train.read_labels("my_dogs", dog)  # doctest: +SKIP
        >>> train_model(Pictures(labels), dog, "my_model", Recipe(base="fast"))  # doctest: +SKIP
    """
    out = Path(out)
    _check(recipe, device, pictures)
    base = load_model(recipe.base) if recipe.base else None
    teacher = _teacher(recipe, scheme) if pictures.unlabelled else None
    seen, held_out = _split(pictures.labelled)
    pools = [Pool([compact_example(entry.read(), entry.faces, scheme) for entry in seen])]
    negatives = [load_negative(path) for path in pictures.negatives]
    _claim_folder(out, pictures, scheme, recipe)
    torch.manual_seed(recipe.seed)
    run = _Training(recipe, out / CHECKPOINTS, device, _costs(pictures, recipe), on_progress)
    if teacher:
        known = {entry.path.stem for entry in pictures.labelled}
        paths = [path for path in pictures.unlabelled if path.stem not in known]
        report = partial(run.report, "teacher")
        taught = teacher_examples(paths, teacher, run.checkpoints / "teacher", report)
        pools.append(Pool(taught, min(len(taught) / len(seen), MOST_MODEL_LABELLED)))
    material = Material(scheme, pools, negatives)
    same_points = base is not None and base.scheme.points == scheme.points
    if base and same_points:
        material = with_traits(material, base)

    export_detector(_train_detector(material, run), out / DETECTOR_FILE)
    decoys = find_decoys(negatives, OnnxDetector(out / DETECTOR_FILE))
    network = _train_landmarks(replace(material, decoys=decoys), run, same_points)
    unseen = [compact_example(entry.read(), entry.faces, scheme) for entry in held_out]
    calibration = replace(material, pools=[Pool(unseen or pools[0].examples)])
    export_landmarks(network, calibration, out / LANDMARKS_FILE)
    write_text(out / "scheme.toml", scheme.text)
    states = json.dumps(list(material.states))
    write_text(out / SETTINGS_FILE, f"format = {MODEL_FORMAT}\nstates = {states}\n")
    write_text(out / "README.md", _model_card(out, material, held_out, recipe))


def _check(recipe: Recipe, device: str, pictures: Pictures) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise UsageError("--device cuda: PyTorch finds no CUDA GPU here")
    if not pictures.labelled:
        raise UsageError("training needs labelled pictures")
    if bool(recipe.teacher) != bool(pictures.unlabelled):
        raise UsageError("--unlabelled and --teacher go together: pictures, and their labeller")
    if not timm.is_model(recipe.backbone):
        raise UsageError(f'"{recipe.backbone}" is not a timm model')


def _teacher(recipe: Recipe, scheme: Scheme) -> Model:
    teacher = load_model(str(recipe.teacher))
    if teacher.scheme.points != scheme.points:
        raise UsageError(f'the teacher\'s points are not those of scheme "{scheme.name}"')
    return teacher


def _split(labelled: Sequence[Labelled]) -> tuple[list[Labelled], list[Labelled]]:
    """What to train on and what to hold out; nothing is held out if nothing would be left."""
    seen = [entry for entry in labelled if not entry.held_out]
    return (seen, [entry for entry in labelled if entry.held_out]) if seen else (list(labelled), [])


def _costs(pictures: Pictures, recipe: Recipe) -> dict[str, float]:
    return {
        "teacher": len(pictures.unlabelled) / 4,
        "detector": recipe.detector_steps,
        "landmarks": recipe.steps * (5 if is_transformer(recipe.backbone) else 1),
    }


def _claim_folder(out: Path, pictures: Pictures, scheme: Scheme, recipe: Recipe) -> None:
    """Resume only the same training; never write over anything else."""
    labels = hashlib.sha256(b"".join(entry.faces.tobytes() for entry in pictures.labelled))
    others = len(pictures.negatives), len(pictures.unlabelled)
    settings = json.dumps([labels.hexdigest(), others, scheme.points, asdict(recipe)])
    plan = json.dumps(hashlib.sha256(settings.encode()).hexdigest())  # no path is written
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
        source = _base_weights(recipe.base, "detector")
        _inherit(network, onnx_weights(source), source)
        task = replace(task, learning_rate=FINE_TUNING_RATE)
    return run.learn("detector", task, recipe.detector_steps)


def _train_landmarks(material: Material, run: _Training, same_points: bool) -> nn.Module:
    recipe, transformer = run.recipe, is_transformer(run.recipe.backbone)
    source = recipe.base and _base_weights(recipe.base, "refiner" if transformer else "landmarker")
    stored = onnx_weights(source) if source else {}
    if transformer and not any(name.startswith("transformer.") for name in stored):
        stored = {}  # a base with no transformer gives only its detector
    kind = TransformerNetwork if transformer else ConvolutionalNetwork
    sizes = len(material.scheme.points), len(material.states)
    network = kind(recipe.backbone, *sizes, pretrained=not stored)
    task = landmark_task(network, material)
    if source and stored:
        _inherit(network, stored, source, "" if same_points else GENERAL_LAYERS)
        if same_points:
            rate = STUDENT_RATE if len(material.pools) > 1 else FINE_TUNING_RATE
            task = replace(task, learning_rate=rate)
    return run.learn("landmarks", task, recipe.steps)


def _base_weights(base: str, role: str) -> Path:
    """The file of the base's network in that role, or else of its landmarker."""
    held = read_manifest(model_folder(TrackingOptions(model=base)), accurate=base == "accurate")
    return weights_of(held.get(role, held["landmarker"]))


def _inherit(
    network: nn.Module, stored: dict[str, Tensor], source: Path, layers: str | tuple[str, ...] = ""
) -> None:
    for name, value in network.state_dict().items():
        if value.is_floating_point() and name.startswith(layers):
            if name in stored and stored[name].shape == value.shape:
                value.copy_(stored[name])
            elif name.startswith(GENERAL_LAYERS):
                raise InputError(f"{source}: was built on another backbone; give it as --backbone")


def _model_card(out: Path, material: Material, held_out: list[Labelled], recipe: Recipe) -> str:
    labelled, *taught = (len(pool.examples) for pool in material.pools)
    lines = [
        f"# Face model for scheme {material.scheme.name}\n",
        f"Trained by `mien train` on {labelled} labelled pictures, {sum(taught)} model-labelled "
        f"ones and {len(material.negatives)} negatives.\n",
        *(f"- {name}: {Path(str(value)).name}" for name, value in asdict(recipe).items()),
        "\nThe terms of the labels apply, and those of any base or teacher model: "
        "mien's dog model is CC BY-NC 4.0 (DogFLW, Martvel et al. 2025).\n",
    ]
    if held_out:
        summary = evaluate(load_model(out), held_out).summary
        lines += [
            "## Held-out pictures\n\nThey were chosen by name, so frames of one video fall on both "
            "sides. Run `mien evaluate` on other animals before trusting these figures.\n",
            *(f"- {figure}: {value:.4g}" for figure, value in summary.to_numpy()),
        ]
    return "\n".join(lines) + "\n"
