"""Where the data lies, and what the human recipes share."""

import argparse
import json
import os
import textwrap
from pathlib import Path

import numpy as np

from mien.media.frames import Frame
from mien.media.images import read_image
from mien.models.human.mesh import FITTED

DATA = Path(os.environ.get("MIEN_TEST_DATA", Path(__file__).parents[3] / "shared")) / "data"
HUMAN, DOGFLW = DATA / "human", DATA / "dogflw"
NEUTRAL, SMILING = (
    sorted((HUMAN / "london" / kind).glob("*.jpg")) for kind in ("neutral", "smiling")
)


def recipe_parser(description):
    """A recipe's command line. Each replaces the shipped files unless told another folder."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=_folder, default=FITTED, help="default: the shipped weights")
    return parser


def _folder(text):
    Path(text).mkdir(parents=True, exist_ok=True)
    return Path(text)


def frame_of(path):
    return Frame.from_rgb(read_image(path))


def toml_array(name, values, decimals=4):
    values = np.asarray(values)
    values = values.astype(float).round(decimals) + 0 if values.dtype.kind == "f" else values
    text = json.dumps(values.tolist())
    if len(text) + len(name) < 96:
        return f"{name} = {text}\n"
    lines = textwrap.wrap(
        text[1:-1].replace(", ", ",~").replace("],~", "], ") if values.ndim > 1 else text[1:-1], 96
    )
    return f"{name} = [\n" + "".join(f"  {line.replace('~', ' ')}\n" for line in lines) + "]\n"


def ict_unit_shapes():
    """ICT-FaceKit's neutral 68 (point, xyz), and each action unit's offsets, in a scheme's axes."""
    kit = np.load(HUMAN / "ict_facekit/ict.npz")
    neutral, names = kit["neutral68"] * (1, -1, -1), kit["names"].tolist()
    iod = np.linalg.norm(neutral[45] - neutral[36])

    def shape(*starts):
        chosen = [i for i, name in enumerate(names) if name.startswith(starts)]
        return kit["expr68"][chosen].sum(0) * (1, -1, -1) / iod

    shapes = {
        "AU01": shape("browInnerUp"),
        "AU02": shape("browOuterUp"),
        "AU04": shape("browDown"),
        "AU05": shape("eyeWide"),
        "AU06": shape("cheekSquint"),
        "AU07": shape("eyeSquint"),
        "AU09": shape("noseSneer"),
        "AU10": shape("mouthShrugUpper"),
        "AU11": shape("mouthUpperUp"),
        "AU12": shape("mouthSmile"),
        "AU14": shape("mouthDimple"),
        "AU15": shape("mouthFrown"),
        "AU17": shape("mouthShrugLower"),
        "AU20": shape("mouthStretch"),
        # The kit's table lacks AU23, AU25, AU26 and AU43, so they are mixed from its shapes.
        "AU23": 0.35 * shape("mouthPucker") + 0.4 * shape("mouthRoll"),
        "AU24": shape("mouthPress"),
        "AU25": 0.4 * shape("mouthLowerDown") + 0.2 * shape("mouthUpperUp"),
        "AU26": 0.45 * shape("jawOpen"),
        "AU28": shape("mouthRoll"),
        "AU43": shape("eyeBlink"),
    }
    return (neutral - neutral[[36, 45]].mean(0)) / iod, shapes
