"""Put a model together from the networks that the options and the folders' manifests name."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from mien.core.errors import InputError, UsageError, require
from mien.core.scheme import Scheme, load_scheme
from mien.media.frames import Frame
from mien.models import folders, networks
from mien.models.folders import BUNDLED, Network, checked_folder, hash_files, read_manifest
from mien.models.human import downloads, emotions, mesh, units, yunet
from mien.models.interfaces import Face, Model, Readings
from mien.models.learned_units import UNIT_FILES, LearnedUnits
from mien.models.options import DEFAULT, OFF, PARTS, SIZES, TrackingOptions

# How to start each runner that `folders.ROLES` allows.
RUNNERS: dict[str, Callable[[Network, Scheme, TrackingOptions], Any]] = {
    "onnx_detector": lambda n, scheme, o: networks.OnnxDetector(weights_of(n), o.device),
    "onnx_landmarker": lambda n, scheme, o: networks.OnnxLandmarker(n, scheme, o.device),
    "onnx_appearance": lambda n, scheme, o: networks.OnnxAppearance(weights_of(n), o.device),
    "yunet": lambda n, scheme, o: yunet.YuNet(weights_of(n), o.device),
    "mesh": lambda n, scheme, o: mesh.MeshLandmarker(weights_of(n), scheme, mirrored=n.mirrored),
    "mesh_outputs": lambda n, scheme, o: mesh.MeshOutputs(weights_of(n), keep_mesh=o.mesh),
    "estimated_units": lambda n, scheme, o: units.EstimatedUnits(),
    "learned_units": lambda n, scheme, o: LearnedUnits(n.folder, scheme),
    "emotions": lambda n, scheme, o: emotions.Emotions(n.folder, scheme, o.device),
}
PUBLISHED = {weights.name: weights for weights in (downloads.MESH, downloads.YUNET)}
# Folders that hold one describer have no manifest: its runner, and the files that it needs.
LONE_DESCRIBERS = {
    "unit_model": ("learned_units", UNIT_FILES),
    "emotion_model": ("emotions", emotions.EMOTION_FILES),
}


def model_folder(options: TrackingOptions) -> Path:
    """The folder that `species` and `model` name."""
    if options.model not in SIZES:
        return checked_folder(Path(options.model), folders.SETTINGS_FILE)
    if options.species not in (species := sorted(folder.name for folder in BUNDLED.iterdir())):
        raise UsageError(
            f'no bundled model for species "{options.species}". Choose {" or ".join(species)}, '
            "or give --model a folder from mien train"
        )
    return BUNDLED / options.species


def weights_of(network: Network) -> Path:
    """The network's file, fetched if it is its makers' and missing."""
    if network.download in PUBLISHED:
        return downloads.weights_path(PUBLISHED[network.download])
    if not network.file:
        raise InputError(f"{network.folder}: its manifest names no file for {network.runner}")
    return checked_folder(network.folder, network.file) / network.file


def model_hash(options: TrackingOptions) -> str:
    """Changes whenever the model's files do. Fetches what is missing, or raises."""
    used = _plan(options)[1].values()
    if any(network.runner == "mesh" for network in used):
        require("ai_edge_litert", extra="human")
    named = [weights_of(network) for network in used if network.role not in LONE_DESCRIBERS]
    return hash_files(*(network.folder for network in used), *named)


def load_model(model: str | Path | TrackingOptions = SIZES[0], **options: Any) -> Model:
    """Load a model, for `mien.train.evaluate` and `mien.train.stress_test`.

    Loading it again is free until its files change.

    Args:
        model: "fast", "accurate" or a folder from `mien train`.
        **options: `species`, `device` and the parts, as for `mien.detect`.

    Returns:
        The networks, ready to run, with their `name`, `hash` and `scheme`.

    Examples:
        >>> len(load_model("fast", species="dog").scheme.points)
        46
    """
    chosen = model if isinstance(model, TrackingOptions) else TrackingOptions(model=str(model))
    chosen = replace(replace(chosen, **options), rate=1.0, max_faces=None, neutral=None)
    return _assemble(chosen, model_hash(chosen))


def _plan(options: TrackingOptions) -> tuple[Scheme, dict[str, Network]]:
    """The scheme and the networks by role: those of the landmarker's folder, then the options'."""
    named = {p: Path(vars(options)[p]) for p in PARTS if vars(options)[p] not in (DEFAULT, OFF)}
    own = checked_folder(named.get("landmarker", model_folder(options)), folders.SETTINGS_FILE)
    settings = folders.read_settings(own / folders.SETTINGS_FILE)
    scheme = load_scheme(settings.get("scheme") or own / "scheme.toml")
    plan = read_manifest(own, accurate=options.model == "accurate")
    plan["detector"] = read_manifest(named.get("detector", model_folder(options)))["detector"]
    # Emotions need only the scheme's points, so the bundled ones serve any landmarker.
    if bundled := read_manifest(BUNDLED / scheme.name).get("emotion_model"):
        plan.setdefault("emotion_model", bundled)
    if options.landmarker == OFF:
        plan = {role: plan[role] for role in ("detector", "emotion_model") if role in plan}
    for part, (runner, files) in LONE_DESCRIBERS.items():
        if part in named:
            plan[part] = Network(checked_folder(named[part], *files), part, runner)
    plan = {role: network for role, network in plan.items() if vars(options).get(role) != OFF}
    if options.model not in SIZES and options.species not in (TrackingOptions.species, scheme.name):
        raise UsageError(
            f'{options.model} is a model of "{scheme.name}"; leave out species "{options.species}"'
        )
    if options.mesh and "mesh" not in plan:
        raise UsageError("only the bundled human landmarker gives a mesh")
    if "unit_model" in plan and "landmarker" not in plan:
        raise UsageError("a unit model needs landmarks, and the landmarker is off")
    return scheme, plan


@lru_cache(maxsize=2)
def _assemble(options: TrackingOptions, digest: str) -> Model:
    scheme, plan = _plan(options)
    parts = {role: RUNNERS[one.runner](one, scheme, options) for role, one in plan.items()}
    detector = parts.get("detector", networks.whole_picture)
    landmarker = parts.get("landmarker") or networks.BoxLandmarker(detector, scheme)
    has_points = options.landmarker != OFF
    describers = [parts[role] for role in folders.DESCRIBERS if role in parts]
    # Studies pool a signal only within one name, so it tells apart whatever shifts a scale.
    words = [f"mien {scheme.name} {Path(options.model).name}"]
    for part in PARTS[1:]:
        if getattr(options, part) not in (DEFAULT, OFF):
            folder = plan[part].folder.resolve()
            words.append(f"{part.replace('_', ' ')} {folder.name} {hash_files(folder)[:8]}")
    has_flow = options.flow != OFF
    name = ", ".join(words + ["no landmarker"] * (not has_points) + ["no flow"] * (not has_flow))

    def describe(frame: Frame, face: Face) -> Readings:
        readings = dict(face.outputs)
        for describer in describers:
            readings |= describer(frame, face, readings)
        return readings

    # A landmarker has signals too, if it gives more than points.
    signals = dict(getattr(landmarker, "signals", {}))
    for describer in describers:
        signals |= describer.signals
    model = Model(name, digest, scheme, detector, landmarker, describe, signals, has_points)
    return replace(
        model,
        refine=parts["refiner"].refine if "refiner" in parts else model.refine,
        appearance=parts.get("appearance"),
        flow=has_flow,
        reread=getattr(landmarker, "reread", model.reread),
        slack=getattr(landmarker, "slack", model.slack),
    )
