"""The heads, backdrops and planted movements that steadiness.py films."""

import json

import cv2
import numpy as np
from common import DATA, DOGFLW
from scipy.ndimage import gaussian_filter1d

import mien
from mien.io.labels import read_labels
from mien.measure.head import fit_head
from mien.media.images import read_image
from mien.simulate.heads import IOD, SIDE, Placement, SolidHead
from mien.simulate.portraits import Portrait
from mien.simulate.scenes import Scene
from recipes.dog import labrador

DOG = mien.load_scheme("dog")
FRAMES = 50
TIME = np.arange(FRAMES) / 25
# The part, how far it has moved in each frame (IOD), and the regions that should show it.
PLANTED = {
    "frozen": ("", 0 * TIME, []),
    "ear": ("ear", 0.08 * np.sin(2 * np.pi * 2 * TIME), ["left_ear"]),
    "mouth": ("mouth", 0.05 - 0.05 * np.cos(2 * np.pi * 2.5 * TIME), ["nose_mouth"]),
    "brow": ("brow", 0.03 - 0.03 * np.cos(2 * np.pi * 2 * TIME), ["right_eye"]),
    "lids": ("lids", 0.1 * np.sin(np.pi * 1.5 * TIME) ** 8, ["left_eye", "right_eye"]),
    "slow_ear": ("ear", 0.15 * np.sin(np.pi * TIME + 1), ["left_ear"]),
    # Twice a second the ear flicks out and back, within four frames.
    "twitch": ("ear", 0.02 * np.resize([0] * 6 + [0.5, 1, 0.5] + [0] * 3, FRAMES), ["left_ear"]),
}
PATH_CLIPS = [
    *("cavalier_studio_head_turns", "elkhound_nose_lick_ears", "white_puppy_ears_back_then_up"),
    *("golden_walks_looking_up", "shiba_party_hat_pants", "malinois_in_car"),
]


class Labrador:
    """The rigged model, whose turns hide and reveal what a relief cannot."""

    scheme, upright_ears = DOG, False

    def _posture(self, placement, part, amount):
        jaw, ear = 50 * amount * (part == "mouth"), 70 * amount * (part == "ear")
        return labrador.Posture(*placement[:3], jaw=jaw - 8, left_ear=(8 + ear, 0))

    def picture(self, placement, part="", amount=0.0):
        drawn = labrador.render(self._posture(placement, part, amount), SIDE, IOD)
        cutout = np.dstack([drawn.image, (255 * drawn.cover).astype(np.uint8)])
        shift = np.c_[np.eye(2), IOD * np.array(placement[3:])]
        return cv2.warpAffine(cutout, shift, (SIDE, SIDE))

    def landmarks(self, placement, part="", amount=0.0):
        chosen = json.loads(labrador.LANDMARKS.read_text())
        places = labrador.posed(self._posture(placement, part, amount))[chosen]
        seen = places[:, :2] / (1 + places[:, 2:] / 14) + placement[3:]
        return IOD * seen + (SIDE - 1) / 2


def photo_heads(split, count):
    """The first near-frontal photos that hold a whole, large head; half have upright ears."""
    heads = {True: [], False: []}
    for number, photo in enumerate(read_labels(DOGFLW / f"photos_{split}.json", DOG)):
        points = photo.faces[0]
        if np.isnan(points).any() or DOG.iod(points) < 55:
            continue
        yaw, pitch, _ = fit_head(points[None], DOG).pose.angles()[0]
        if abs(yaw) > 18 or abs(pitch) > 20 or np.ptp(points, axis=0).max() > 3.3 * DOG.iod(points):
            continue
        head = SolidHead.lifted(Portrait(photo.read(), points), seed=number)
        if len(heads[head.upright_ears]) < count // 2:
            heads[head.upright_ears].append(head)
        if sum(map(len, heads.values())) == count:
            break
    return heads[True] + heads[False]


def backdrops(split):
    """Scenes with an odd number are for testing only."""
    digits = "13579" if split == "test" else "02468"
    paths = [sorted(DATA.glob(f"scenes/{kind}/*[{digits}].jpg")) for kind in ("grass", "clinic")]
    return [read_image(path) for pair in zip(*paths, strict=False) for path in pair]


def real_path(number):
    """A scene in which the head moves as a real dog's does in the first two seconds of a clip."""
    tracks = mien.detect(DATA / f"dog_clips/{PATH_CLIPS[number % len(PATH_CLIPS)]}.mp4")
    seen = tracks.isel(individual=0).dropna("time", subset=["face_confidence"])
    pose = fit_head(seen["position"].values.mT, DOG).pose
    path = gaussian_filter1d(np.c_[pose.angles(), pose.shift / np.median(pose.scale)], 1, axis=0)
    times = seen["time"].values - seen["time"].values[0]
    path = np.transpose([np.interp(TIME, times, column) for column in path.T])
    limits = np.array([30, 25, 40, 0.7, 0.7])  # what a relief can show, and the picture hold
    path = limits * np.tanh((path - path.mean(0)) / limits)
    return Scene(lambda time: Placement(*path[round(25 * time)].tolist()))
