"""Put a model together from its four parts, each bundled, switched off or read from a folder.

A folder from `mien train` holds `model.toml`, `scheme.toml`, two ONNX files and a model card.
"""

from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from mien.core.errors import UsageError, require
from mien.core.scheme import Scheme, load_scheme
from mien.media.frames import Frame
from mien.models.folders import BUNDLED, checked_folder, hash_files, model_files, read_settings
from mien.models.human import downloads
from mien.models.human.emotions import EMOTION_FILES, Emotions
from mien.models.human.mesh import MeshLandmarker, MeshOutputs
from mien.models.human.units import EstimatedUnits
from mien.models.human.yunet import YuNet
from mien.models.interfaces import Describer, Detector, Face, Landmarker, Model, Readings
from mien.models.learned_units import UNIT_FILES, LearnedUnits
from mien.models.networks import OnnxDetector, OnnxLandmarker
from mien.models.options import DEFAULT, OFF, PARTS, TrackingOptions
from mien.models.stand_ins import BoxLandmarker, whole_picture

DETECTOR_FILE, LANDMARKS_FILE, SETTINGS_FILE = "detector.onnx", "landmarks.onnx", "model.toml"
SIZES = ("fast", "accurate")
HUMAN, DOG = BUNDLED / "human", BUNDLED / "dog"
DOG_TRANSFORMER = DOG / "accurate" / LANDMARKS_FILE
_PART_FILES = {
    "detector": (DETECTOR_FILE,),
    "landmarker": (SETTINGS_FILE, LANDMARKS_FILE),
    "unit_model": UNIT_FILES,
    "emotion_model": EMOTION_FILES,
}


def model_folder(options: TrackingOptions) -> Path:
    """The folder that `species` and `model` name, checked for completeness."""
    if options.model not in SIZES:
        return checked_folder(Path(options.model), SETTINGS_FILE, DETECTOR_FILE, LANDMARKS_FILE)
    if options.species not in (folder.name for folder in BUNDLED.iterdir()):
        raise UsageError(
            f'no bundled model for species "{options.species}". Choose dog or human, '
            "or give --model a folder from mien train"
        )
    return BUNDLED / options.species


def model_hash(options: TrackingOptions) -> str:
    """Changes whenever the model's files do. Fetches what is missing, or raises."""
    folders = {part: _part_folder(options, part) for part in PARTS}
    files = [path for one in dict.fromkeys(folders.values()) if one for path in model_files(one)]
    if folders["landmarker"] == HUMAN:
        require("ai_edge_litert", extra="human")
        files.append(downloads.weights_path(downloads.MESH))
    elif options.mesh:
        raise UsageError("only the bundled human landmarker gives a mesh")
    if _takes_second_opinion(options):
        files.append(DOG_TRANSFORMER)
    if folders["detector"] == HUMAN:
        files.append(downloads.weights_path(downloads.YUNET))
    return hash_files(*files)


def load_model(options: TrackingOptions) -> Model:
    """The model that the options name; loading it again is free until its files change."""
    return _assemble(replace(options, rate=1.0, max_faces=None, neutral=None), model_hash(options))


def _part_folder(options: TrackingOptions, part: str) -> Path | None:
    choice = getattr(options, part)
    if choice == DEFAULT:
        return model_folder(options)
    return None if choice == OFF else checked_folder(Path(choice), *_PART_FILES[part])


def _takes_second_opinion(options: TrackingOptions) -> bool:
    return options.model == "accurate" and _part_folder(options, "landmarker") == DOG


@lru_cache(maxsize=2)
def _assemble(options: TrackingOptions, digest: str) -> Model:
    folder = _part_folder(options, "landmarker") or model_folder(options)
    scheme = load_scheme(
        read_settings(folder / SETTINGS_FILE).get("scheme") or folder / "scheme.toml"
    )
    detector = _detector(options)
    landmarker = _landmarker(options, scheme, detector)
    describers = _describers(options, scheme, has_mesh=isinstance(landmarker, MeshLandmarker))
    model = Model(
        name=_name(options, scheme),
        hash=digest,
        scheme=scheme,
        detector=detector,
        landmarker=landmarker,
        describe=partial(_describe, describers) if describers else None,
        signals={name: kind for one in describers for name, kind in one.signals.items()},
        finds_points=options.landmarker != OFF,
    )
    if not _takes_second_opinion(options):
        return model
    transformer = OnnxLandmarker(DOG_TRANSFORMER, scheme, options.device)
    return replace(model, refine=transformer.second_opinion)


def _name(options: TrackingOptions, scheme: Scheme) -> str:
    """Studies pool a signal only within one name, so it tells apart whatever shifts a scale."""
    words = [f"mien {scheme.name} {Path(options.model).name}"]
    for part in PARTS[1:]:
        if (folder := _part_folder(options, part)) and getattr(options, part) != DEFAULT:
            digest = hash_files(*model_files(folder))[:8]
            words.append(f"{part.replace('_', ' ')} {folder.resolve().name} {digest}")
    return ", ".join(words + ["no landmarker"] * (options.landmarker == OFF))


def _detector(options: TrackingOptions) -> Detector:
    folder = _part_folder(options, "detector")
    if folder is None:
        return whole_picture
    if folder == HUMAN:
        return YuNet(downloads.weights_path(downloads.YUNET), options.device)
    return OnnxDetector(folder / DETECTOR_FILE, options.device)


def _landmarker(options: TrackingOptions, scheme: Scheme, detector: Detector) -> Landmarker:
    folder, mirrored = _part_folder(options, "landmarker"), options.model == "accurate"
    if folder is None:
        return BoxLandmarker(detector, scheme)
    if folder == HUMAN:
        return MeshLandmarker(downloads.weights_path(downloads.MESH), mirrored=mirrored)
    return OnnxLandmarker(folder / LANDMARKS_FILE, scheme, options.device, mirrored=mirrored)


def _describers(options: TrackingOptions, scheme: Scheme, *, has_mesh: bool) -> list[Describer]:
    """Those that were named, and the bundled ones that this landmarker can serve."""
    describers: list[Describer] = []
    if has_mesh:
        task = downloads.weights_path(downloads.MESH)
        describers.append(MeshOutputs(task, keep_mesh=options.mesh))
    if options.unit_model not in (DEFAULT, OFF):
        if options.landmarker == OFF:
            raise UsageError("a unit model needs landmarks, and the landmarker is off")
        describers.append(LearnedUnits(Path(options.unit_model), scheme))
    elif options.unit_model == DEFAULT and has_mesh:
        describers.append(EstimatedUnits(scheme))
    if options.emotion_model not in (DEFAULT, OFF):
        describers.append(Emotions(Path(options.emotion_model), scheme, options.device))
    elif options.emotion_model == DEFAULT and scheme.name == "human":
        describers.append(Emotions(HUMAN, scheme, options.device))
    return describers


def _describe(describers: list[Describer], frame: Frame, face: Face) -> Readings:
    readings: Readings = {}
    for describer in describers:
        readings |= describer(frame, face, readings)
    return readings
