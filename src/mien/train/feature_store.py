"""Run a frozen trunk once over augmented crops, so that its head trains over ten times faster."""

import math
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from onnxruntime.quantization import quant_pre_process, quantize_dynamic
from safetensors.torch import load_file, save_file

from mien.core.files import atomic_path
from mien.simulate.spoiling import Rng
from mien.train.examples import Material
from mien.train.export import export_onnx
from mien.train.landmark_task import FACES, NEGATIVES, TWINS, LandmarkBatch, augmented_batch
from mien.train.transformer import Trunk

VIEWS = 4  # of each example, every other one mirrored
Encoder = Callable[[torch.Tensor], torch.Tensor]


def store_features(
    trunk: Trunk, material: Material, folder: Path, on_progress: Callable[[float], None]
) -> list[LandmarkBatch]:
    """Batches with features for images, mapped from files. Those already there are kept."""
    examples = material.labelled + material.model_labelled
    encode: Encoder | None = None  # slow to build, and a resumed run may not need it
    count, stored = math.ceil(VIEWS * len(examples) / FACES), []
    for index in range(count):
        on_progress(index / count)
        path = folder / f"{index}.safetensors"
        if not path.exists():
            encode = encode or _encoder(trunk)
            turns = (divmod(index * FACES + row, len(examples)) for row in range(FACES))
            chosen = [material.mirrored(examples[i]) if v % 2 else examples[i] for v, i in turns]
            rng = np.random.default_rng(index)
            shuffled = [chosen[row] for row in rng.permutation(FACES)]
            batch = augmented_batch(shuffled, material, rng, trunk.size)
            parts = batch._replace(images=encode(batch.images))._asdict()
            with atomic_path(path) as partial:
                save_file({name: part.contiguous() for name, part in parts.items()}, partial)
        stored.append(LandmarkBatch(**load_file(path)))
    return stored


def stored_batch(stored: list[LandmarkBatch], rng: Rng, progress: float) -> LandmarkBatch:
    """A new batch, each row from the same row of a random stored one; twins stay together."""
    sources = rng.integers(len(stored), size=FACES + TWINS + NEGATIVES)
    sources[FACES : FACES + TWINS] = sources[:TWINS]
    features, targets, to_iod = (
        torch.stack([stored[sources[row]][part][row] for row in range(len(stored[0][part]))])
        for part in range(3)
    )
    return LandmarkBatch(features.float().permute(0, 3, 1, 2), targets, to_iod)


def _encoder(trunk: Trunk) -> Encoder:
    """The trunk in 8-bit arithmetic, which is twice as fast; a head does not mind its noise."""
    with tempfile.TemporaryDirectory() as scratch:
        exact, rounded = Path(scratch, "exact.onnx"), Path(scratch, "rounded.onnx")
        example = torch.zeros(1, 3, trunk.size, trunk.size)
        export_onnx(trunk, example, exact, ["features"], quantise=False)
        quant_pre_process(exact, exact, skip_symbolic_shape=True)
        quantize_dynamic(exact, rounded, ["MatMul"], per_channel=True, reduce_range=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(rounded.read_bytes(), options)

    def encode(images: torch.Tensor) -> torch.Tensor:
        maps = [session.run(None, {"image": one[None]})[0] for one in images.contiguous().numpy()]
        return torch.from_numpy(np.concatenate(maps)).permute(0, 2, 3, 1).half()

    return encode
