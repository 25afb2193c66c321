"""Steadiness and responsiveness on H.264 clips made from the test photos.

The camera pans, zooms and rolls by 12 degrees, with sensor noise. Each photo is filmed still, with
one ear moving, with that ear barely twitching, and with a three-frame blink.

Usage: python benchmarks/steadiness.py [PHOTOS [MODEL]]
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from common import DOGFLW

import mien
from mien.io.labels import read_labels
from mien.simulate.portraits import Motion, Portrait, render_clip
from mien.simulate.warping import close_eyes

SCHEME = mien.load_scheme("dog")
STILL = Motion(pan=0.3, zoom=0.08, roll=12, noise=3, hertz=3)


class EarShift(Motion):
    """All of the ear moves by the amplitude; in a swing, only its far end does."""

    def ears_at(self, time, points):
        moved, wave = points.copy(), np.sin(2 * np.pi * self.hertz * time)
        direction = np.array([0.8, 0.6])
        moved[SCHEME.regions["left_ear"]] += self.left_ear * SCHEME.iod(points) * wave * direction
        return moved


class SplineBlink(Motion):
    """A blink drawn by bending the picture, and not by the lid model that the tracker also uses."""

    def ears_at(self, time, points):
        return close_eyes(points, SCHEME, super().closure_at(time))

    def closure_at(self, time):
        return 0.0


MOTIONS = {
    "still": STILL,
    "ear shift": EarShift(**vars(STILL) | {"left_ear": 0.08}),
    "ear swing": replace(STILL, left_ear=0.08),
    "twitch": replace(STILL, left_ear=0.02),
    "blink": replace(STILL, blinks=(0.8, 1.6)),
    "blink by spline": SplineBlink(**vars(STILL) | {"blinks": (0.8, 1.6)}),
}
SECONDS = 2.4


def in_head_frame(points, reference):
    """Complex coordinates in IOD, with the camera's movement, known from `reference`, undone."""
    right, left = ((reference @ (1, 1j))[:, [corner]] for corner in SCHEME.eye_corners)
    return (points @ (1, 1j) - right) / (left - right)


def score(name, tracks, truth):
    """The figures that one clip gives, for the individual nearest the labelled face."""
    positions = tracks["position"].values.transpose(3, 0, 2, 1)
    own = np.argmin(np.nan_to_num(np.abs(positions - truth), nan=1e3).mean((1, 2, 3)))
    row = mien.dynamics(tracks).iloc[own]
    seen, true = (in_head_frame(points, truth) for points in (positions[own], truth))
    if name == "still":
        return {
            "E": row["E_face"],
            "D": row["D_face"],
            "floor": row["noise_floor"],
            "ear": row["E_left_ear"],
        }
    if name == "twitch":
        return {"twitching ear": row["E_left_ear"]}
    if name.startswith("ear"):
        seen, true = (
            p[:, SCHEME.regions["left_ear"]] for p in (seen - seen.mean(0), true - true.mean(0))
        )
        return {f"{name} kept": (seen * true.conj()).real.sum() / (np.abs(true) ** 2).sum()}
    upper, lower = np.transpose(SCHEME.lids)
    seen, true = ((p[:, lower] - p[:, upper]).imag.mean(1) for p in (seen, true))
    shut = true < true.max() / 2
    return {f"{name} kept": (np.median(seen) - seen[shut].mean()) / (true.max() - true.min())}


def clips(labelled, folder):
    for seed, entry in enumerate(labelled):
        portrait = Portrait(entry.read(), entry.faces[0])
        size = tuple(side // 2 * 2 for side in portrait.image.shape[1::-1])
        for name, motion in MOTIONS.items():
            path = Path(folder, f"{seed}_{name}.mp4")
            truth = render_clip(
                path, portrait, replace(motion, seed=seed), seconds=SECONDS, size=size
            )
            yield seed, name, path, truth


def summarise(figures):
    table = pd.DataFrame.from_dict(figures, orient="index")
    measured = table.dropna()
    print(
        f"{len(measured)} of {len(table)} photos measured; medians:",
        measured.median().round(3).to_dict(),
    )
    print("twitch raises the ear's E in", (measured["twitching ear"] > measured["ear"]).sum())


def main(count=20, model="fast"):
    labelled, figures = read_labels(DOGFLW / "photos_test.json", SCHEME), {}
    with tempfile.TemporaryDirectory() as folder:
        for seed, name, path, truth in clips(labelled[:: len(labelled) // int(count)], folder):
            tracks = mien.detect(path, model=model)
            figures.setdefault(seed, {}).update(score(name, tracks, truth))
    summarise(figures)


if __name__ == "__main__":
    main(*sys.argv[1:])
