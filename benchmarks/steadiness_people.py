"""E on people's photos, lifted into reliefs as the dogs' are, frozen and with the jaw moving.

Usage: python benchmarks/steadiness_people.py
"""

import tempfile
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from common import DATA
from steadiness_heads import PLANTED, backdrops

import mien
from mien.media.images import read_image
from mien.media.windows import window_around
from mien.simulate.heads import IOD, NECK_DEPTH, SIDE, SolidHead
from mien.simulate.scenes import SCENES, film

HUMAN, PEOPLE = mien.load_scheme("human"), 3
MOUTH = HUMAN.regions["mouth"]
UPPER, LOWER = (
    [HUMAN.points.index(f"{side}{lip}_lip_inside") for side in ("right_", "", "left_")]
    for lip in ("upper", "lower")
)
PIXELS = np.dstack(np.mgrid[:SIDE, :SIDE][::-1])


class Person(SolidHead):
    scheme = HUMAN

    @classmethod
    def of(cls, path):
        photo = read_image(path)
        points = mien.detect(photo, species="human")["position"].values[0, ..., 0].T
        window = window_around(points, HUMAN)._replace(side=SIDE * HUMAN.iod(points) / IOD)
        flat = cv2.warpAffine(
            photo, window.matrix(SIDE), (SIDE, SIDE), flags=cv2.WARP_INVERSE_MAP | 1
        )
        points = window.to_unit(points) * SIDE - 0.5
        # Closed lips' points can cross, and the jaw would then carry the upper ones.
        line = (points[UPPER] + points[LOWER]) / 2
        points[UPPER], points[LOWER] = (line + np.array([0, dy]) for dy in (-0.3, 0.3))
        cover = cv2.ellipse(
            np.zeros((SIDE, SIDE), np.uint8), (160, 140), (72, 105), 0, 0, 360, 255, -1
        )
        weights = (np.square((PIXELS[:, :, None] - points) / IOD).sum(-1) + 0.15**2) ** -3
        depth = (weights @ HUMAN.shape[:, 2] / weights.sum(-1) - NECK_DEPTH) * IOD
        return cls(np.dstack([flat, cover]), points, cv2.blur(depth.astype("f4"), (9, 9)))

    @cached_property
    def _fields(self):
        across, down = (self.points[UPPER] + self.points[LOWER]).T / 2
        below = (PIXELS[..., 1] - np.interp(PIXELS[..., 0], across, down)) / IOD
        aside = np.abs(PIXELS[..., 0] - across[1]) / IOD
        share = np.interp(below, (0, 0.06), (0, 1)) * np.interp(aside, (0.15, 0.6), (1, 0))
        return {"mouth": (share[..., None] * (0, 1)).astype("f4")}


def rows(clip):
    for path in sorted((DATA / "human/london/neutral").glob("*.jpg"))[:PEOPLE]:
        person, behind = Person.of(path), backdrops("test")[1]
        for scene in ("still", "turning", "lead", "flicker"):
            row = {"scene": scene}
            for kind in ("frozen", "mouth"):
                part, amounts, _ = PLANTED[kind]
                steps = film(clip, person, SCENES[scene], behind, amounts, part)
                tracks = mien.detect(clip, species="human", unit_model="off", emotion_model="off")
                result = mien.dynamics(tracks).iloc[0]
                if part:
                    row["mouth over truth"] = result["E_mouth"] / np.nanmean(steps[:, MOUTH])
                else:
                    row |= result[["E_face", "coverage_face", "D_face"]].to_dict()
            yield row


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame(rows(Path(folder, "clip.mp4")))
    print(table.groupby("scene", sort=False).agg(["median", "min", "max"]).round(2).to_string())
