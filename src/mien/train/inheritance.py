"""Start a network from the weights of a finished model."""

from pathlib import Path

from torch import Tensor, nn

from mien.core.errors import InputError
from mien.core.scheme import Scheme
from mien.models.assembly import load_model, model_folder, weights_of
from mien.models.folders import DETECTOR_FILE, read_manifest
from mien.models.options import TrackingOptions
from mien.train.export import onnx_weights
from mien.train.transformer import TransformerNetwork

# The layers that do not depend on which points are sought.
GENERAL_LAYERS = ("backbone.", "pyramid.", "detail.", "trunk.")


def base_folder(base: str) -> Path:
    """The folder of "fast", "accurate" or a trained model, checked for completeness."""
    return model_folder(TrackingOptions(model=base))


def inherit_detector(network: nn.Module, base: str) -> None:
    """Copy the base's detector into the network."""
    source = base_folder(base) / DETECTOR_FILE
    _copy(network, onnx_weights(source), source)


def inherit_landmarks(network: nn.Module, base: str, scheme: Scheme) -> bool:
    """Copy what fits from the base's landmark network; true if that was all of it."""
    is_transformer = isinstance(network, TransformerNetwork)
    held = read_manifest(base_folder(base), accurate=is_transformer and base == "accurate")
    source = weights_of(held.get("refiner", held["landmarker"]))
    stored = onnx_weights(source)
    if is_transformer and not any(".trunk." in name for name in stored):
        return False
    same_points = load_model(TrackingOptions(model=base)).scheme.points == scheme.points
    _copy(network, stored, source, "" if same_points else GENERAL_LAYERS)
    return same_points


def _copy(
    network: nn.Module,
    stored: dict[str, Tensor],
    source: Path,
    prefixes: str | tuple[str, ...] = "",
) -> None:
    weights = {name.removeprefix("network."): value for name, value in stored.items()}
    for name, value in network.state_dict().items():
        if value.is_floating_point() and name.startswith(prefixes):
            if name not in weights or weights[name].shape != value.shape:
                raise InputError(f"{source}: was built on another backbone; give it as --backbone")
            value.copy_(weights[name])
