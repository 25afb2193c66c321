"""Train emotions.onnx on FER+.

About 20 minutes on one core; run it again to resume. It never reads the test split.
"""

from pathlib import Path

import numpy as np
import torch

from mien.media.frames import cut
from mien.media.windows import Window
from mien.models.assembly import load_model
from mien.models.human.emotions import CROP, EMOTIONS, NETWORK_FILE, anchor_points, emotion_window
from mien.models.options import TrackingOptions
from mien.stats.prediction import accuracy, macro_f1
from mien.train.export import export_onnx
from mien.train.loop import fit
from recipes.human.common import HUMAN, recipe_parser
from recipes.human.emotion_task import EmotionNetwork, EmotionProbabilities, emotion_task
from recipes.human.ferplus import FerPlus, face_points, read_ferplus

STEPS = 2900


def windows_of(split, store):
    if not store.exists():
        model = load_model(TrackingOptions("human", unit_model="off", emotion_model="off"))
        anchors = face_points(split.images, model.landmarker)[:, anchor_points(model.scheme)]
        np.save(store, [emotion_window(points) for points in anchors])
    return [Window(*window) for window in np.load(store).tolist()]


def best_offsets(network, training, validation, windows):
    """The pull toward common classes that gives the best accuracy plus macro-F1 in validation."""
    rows = np.flatnonzero(validation.label >= 0)
    crops = [cut(validation.images[i], windows[i].matrix(CROP), (CROP, CROP)) for i in rows]
    with torch.no_grad():
        batches = torch.from_numpy(np.array(crops)[..., None]).split(64)
        logits = torch.cat([network(batch) for batch in batches]).numpy()
    counts = np.bincount(training.label[training.label >= 0], minlength=len(EMOTIONS))
    prior, scores = np.log(counts.clip(1)), {}
    for pull in (0.0, 0.1, 0.2, 0.3, 0.4):
        pair = validation.label[rows], (logits + pull * prior).argmax(1)
        scores[pull] = accuracy(*pair), macro_f1(*pair)
        print("pull {}: accuracy {:.4f}, macro-F1 {:.3f}".format(pull, *scores[pull]))
    return max(scores, key=lambda pull: sum(scores[pull])) * prior


def main():
    parser = recipe_parser(__doc__)
    parser.add_argument("work", type=Path, help="a folder for checkpoints")
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--images", type=int, help="only so many of each split, for a trial")
    arguments = parser.parse_args()
    (work := arguments.work).mkdir(parents=True, exist_ok=True)
    splits = read_ferplus(HUMAN / "ferplus")
    training, validation = (
        FerPlus(*(part[: arguments.images] for part in splits[name]))
        for name in ("Training", "PublicTest")
    )
    torch.manual_seed(0)
    windows = windows_of(training, work / f"training_{len(training.label)}.npy")
    task = emotion_task(EmotionNetwork(pretrained=True), training, windows)
    network = fit(task, arguments.steps, work / "checkpoint.safetensors")
    windows = windows_of(validation, work / f"validation_{len(validation.label)}.npy")
    final = EmotionProbabilities(network, best_offsets(network, training, validation, windows))
    example = torch.zeros(1, CROP, CROP, 1, dtype=torch.uint8)
    export_onnx(final, example, arguments.out / NETWORK_FILE, ["probabilities"])


if __name__ == "__main__":
    main()
