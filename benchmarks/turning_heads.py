"""E against the truth on simulated 3-D heads that are not the estimator's own shape.

Each head has its own muzzle length, width and ear position, and every point is displaced at random.
It is seen in perspective from 12 IOD away (about a metre) while it turns by 25 degrees.
"""

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

import mien
from mien.core.tracks import build_tracks

SCHEME = mien.load_scheme("dog")
TIME = np.arange(150) / 25
MUZZLES = {"flat": 0.35, "long": 1.6}
TURNS = {"yaw": (0, 25, 0), "pitch": (25, 0, 0), "yaw, pitch and roll": (15, 25, 10)}


def individual_head(muzzle, rng):
    shape = SCHEME.shape * (rng.uniform(0.9, 1.1), rng.uniform(0.85, 1.15), 1)
    shape[SCHEME.regions["nose_mouth"]] *= (1, 0.5 + 0.5 * muzzle, muzzle)
    ears = SCHEME.regions["left_ear"] + SCHEME.regions["right_ear"]
    shape[ears] += (0, rng.uniform(-0.5, 0.1), rng.uniform(-0.3, 0.2))
    shape += rng.normal(0, 0.03, shape.shape)
    return shape / np.linalg.norm(np.subtract(*shape[list(SCHEME.eye_corners)]))


def expression(rng):
    """Ears, brows and jaw moving at their own pace: (time, point, xyz) in IOD."""
    moved = np.zeros((len(TIME), len(SCHEME.points), 3))
    parts = {
        "left_ear": (0.08, 0.04),
        "right_ear": (-0.08, 0.04),
        "brow": (0, 0.03),
        "lip": (0, 0.06),
    }
    for word, amplitude in parts.items():
        points = [i for i, name in enumerate(SCHEME.points) if word in name]
        wave = np.sin(2 * np.pi * rng.uniform(1, 3) * TIME + rng.uniform(0, 6))
        moved[:, points, :2] += wave[:, None, None] * amplitude
    return moved


def filmed(shapes, turn, rng):
    waves = np.sin(2 * np.pi * rng.uniform(0.3, 0.6, 3) * TIME[:, None] + rng.uniform(0, 6, 3))
    rotations = Rotation.from_euler("xyz", waves * turn, degrees=True).as_matrix()
    world = (shapes - (0, 0.2, 0.8)) @ rotations.transpose(0, 2, 1)
    pixels = 1200 * world[..., :2] / (12 + world[..., 2:]) + 500
    position = pixels.transpose(0, 2, 1)[..., None]
    tracks = build_tracks(time=TIME, position=position, scheme=SCHEME, software="", source="")
    return mien.dynamics(tracks).iloc[0]


def simulate(heads=10):
    rows, rng = [], np.random.default_rng(0)
    for (kind, muzzle), (name, turn) in [(m, t) for m in MUZZLES.items() for t in TURNS.items()]:
        for _ in range(heads):
            shape, moved = individual_head(muzzle, rng), expression(rng)
            still, lively = filmed(shape + 0 * moved, turn, rng), filmed(shape + moved, turn, rng)
            truth = 100 * np.linalg.norm(np.diff(moved, axis=0), axis=-1).mean()
            rows.append((kind, name, still["E_face"] / still["D_face"], lively["E_face"] / truth))
    return pd.DataFrame(rows, columns=["muzzle", "turn", "still E / D", "E / truth"])


if __name__ == "__main__":
    print(simulate().groupby(["muzzle", "turn"]).agg(["min", "median", "max"]).round(3))
