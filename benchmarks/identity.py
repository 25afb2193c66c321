"""Whether a series ever mixes two dogs, and how often one dog is split. About three minutes.

Usage: python benchmarks/identity.py [--tune] [--pairs N] [--colour]

Each scene shows two different dogs of one breed: heads cut from DogFLW's test photos, swaying on a
shared background. A dog that comes back is mirrored, resized and in other light. Real clips of one
dog then show how often it is split. `--tune` takes the photos and clips that the thresholds were
chosen on, and `--colour` leaves out the appearance network.
"""

import argparse
import csv
from collections import defaultdict
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
from common import DATA, DOGFLW

import mien
from mien.media.frames import Frame, cut
from mien.media.video import read_frames
from mien.media.windows import Window, window_around
from mien.tracking import tuning
from mien.tracking.detection import assemble_tracks
from mien.tracking.subjects import choose_subject, with_joins
from mien.tracking.tracker import track

DOG = mien.load_scheme("dog")
WIDTH, HEIGHT, SIDE, SPRITE, FPS = 480, 200, 120, 192, 25
LEFT, MIDDLE, RIGHT = 80, 240, 400
# Clips whose notes name a second dog, or none that is alive
NOT_ONE_DOG = ("two_", "lab_puppies", "chow_", "shiba_squints", "shiba_eyes", "puppy_still_photo")

# The scenes' heads are photos, and would rightly be passed over as pictures.
tuning.FEWEST_STILL = 1000

# For each scene, its visits from back to front: dog, (second, x) at both ends, and whether it looks
# otherwise than at first. Then the time of a cut, if any.
SCENES = {
    "cross": ([(0, (0, LEFT), (3, RIGHT), 0), (1, (0, RIGHT), (3, LEFT), 0)], None),
    "meet and turn back": (
        [
            *((0, (0, LEFT), (1.5, MIDDLE), 0), (0, (1.5, MIDDLE), (3, LEFT), 0)),
            *((1, (0, RIGHT), (1.5, MIDDLE), 0), (1, (1.5, MIDDLE), (3, RIGHT), 0)),
        ],
        None,
    ),
    "one runs in and past": (
        [(0, (0, MIDDLE), (3.5, MIDDLE), 0), (1, (1.1, -70), (2.9, WIDTH + 70), 0)],
        None,
    ),
    "both leave, and return exchanged": (
        [
            *((0, (0, LEFT), (1, LEFT), 0), (1, (0, RIGHT), (1, RIGHT), 0)),
            *((1, (2.2, LEFT), (3.2, LEFT), 1), (0, (2.2, RIGHT), (3.2, RIGHT), 1)),
        ],
        None,
    ),
    "one leaves, the other comes": (
        [(0, (0, LEFT), (1, LEFT), 0), (1, (2.2, RIGHT), (3.2, RIGHT), 0)],
        None,
    ),
    "cut to the other": ([(0, (0, MIDDLE), (1, MIDDLE), 0), (1, (1, MIDDLE), (2, MIDDLE), 0)], 1),
    "jump cut to the other": (
        [(0, (0, MIDDLE), (1, MIDDLE), 0), (1, (1, MIDDLE), (2, MIDDLE), 0)],
        None,
    ),
    "one dog returns": ([(0, (0, LEFT), (1, LEFT), 0), (0, (2.2, RIGHT), (3.2, RIGHT), 1)], None),
    "one dog, cut": ([(0, (0, LEFT), (1, LEFT), 0), (0, (1, RIGHT), (2, RIGHT), 1)], 1),
}


def sprite(entry):
    """A head's pixels, how opaque they are, and its points from 0 to 1."""
    window = window_around(entry.faces[0], DOG, margin=1.4)
    unit = window.to_unit(entry.faces[0])
    outline = cv2.convexHull(((0.5 + 1.2 * (unit - 0.5)) * SPRITE).astype(np.int32))
    solid = cv2.fillConvexPoly(np.zeros((SPRITE, SPRITE), np.float32), outline, 1)
    image = cut(entry.read(), window.matrix(SPRITE), (SPRITE, SPRITE))
    return image, cv2.blur(solid, (9, 9)), unit


def pairs_of_one_breed(split, count, rng):
    breeds = defaultdict(list)
    for entry in mien.train.read_labels(DOGFLW / f"crops_{split}.json", DOG):
        if np.isfinite(entry.faces[0]).all():
            breeds[entry.group].append(entry)
    pairs = [pair for own in breeds.values() for pair in zip(own[::2], own[1::2], strict=False)]
    return [[sprite(entry) for entry in pairs[i]] for i in rng.permutation(len(pairs))[:count]]


def film(heads, visits, cut_at, rng):
    """Frames, and each dog's true (frame, dog, point, xy)."""
    time = np.arange(round(FPS * max(visit[2][0] for visit in visits))) / FPS
    truth = np.full((len(time), 2, len(DOG.points), 2), np.nan)
    rooms = [rng.uniform(level - 30, level + 30, (4, 9, 3)) for level in (80, 170)]
    rooms = [cv2.resize(room.astype(np.uint8), (WIDTH, HEIGHT)) for room in rooms]
    phases, light = rng.uniform(0, 6.3, 2), rng.uniform(0.8, 1.2, 2)
    frames = []
    for index, now in enumerate(time):
        canvas = rooms[int(now >= (cut_at or np.inf))]
        for dog, (start, first), (end, last), changed in visits:
            if start <= now < end:
                image, solid, unit = heads[dog]
                if changed:
                    image, solid = cv2.flip(image, 1), cv2.flip(solid, 1)
                    image = cv2.convertScaleAbs(image, alpha=light[dog])
                    unit = unit[DOG.mirror] * (-1, 1) + (1, 0)
                x, sway = np.interp(now, (start, end), (first, last)), np.sin(3 * now + phases[dog])
                window = Window(x, 100 + 6 * sway, SIDE * (1.2 - 0.2 * changed), 0.15 * sway)
                pixels = cv2.warpAffine(image, window.matrix(SPRITE), (WIDTH, HEIGHT))
                opacity = cv2.warpAffine(solid, window.matrix(SPRITE), (WIDTH, HEIGHT))
                canvas = cv2.blendLinear(pixels, canvas, opacity, 1 - opacity)
                truth[index, dog] = window.to_picture(unit)
        frames.append(Frame.from_rgb(canvas, index=index, time=now))
    return frames, truth


def dogs_in_series(tracks, truth):
    """(individual, dog): whether any frame's points are plainly that dog's."""
    points = tracks["position"].transpose("individual", "time", "keypoint", "space").values
    errors = np.median(np.linalg.norm(points[:, :, None] - truth, axis=-1), axis=-1)
    errors = np.nan_to_num(errors, nan=np.inf)
    return ((errors < 0.1 * SIDE) & (2 * errors < errors[..., ::-1])).any(1)


def judge(tracks, truth):
    dogs = dogs_in_series(tracks, truth)
    tracks = with_joins(tracks)
    choice = choose_subject(tracks)
    taken = dogs_in_series(tracks, truth)[choice.candidates[0]]
    return {
        "a series mixes": dogs.all(1).any(),
        "a dog is split": (dogs.sum(0) > 1).any(),
        "run asks": bool(choice.doubt),
        "run joins both, and says so": not choice.doubt and taken.all() and not dogs.all(1).any(),
    }


def scenes(model, split, count):
    """(scene, tracked, truth) of every pair in every scene."""
    rng = np.random.default_rng(0)
    for heads in pairs_of_one_breed("train" if split == "tune" else "test", count, rng):
        for name, scene in SCENES.items():
            frames, truth = film(heads, *scene, rng)
            yield name, track(frames, model), truth


def clips_of_one_dog(model, split):
    """(name, tracked) of each real clip."""
    with (DATA / "dog_clips/SOURCES.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    for row in rows:
        is_one_dog = row["kind"] != "other species" and not row["file"].startswith(NOT_ONE_DOG)
        if is_one_dog and row["split"] == split:
            yield row["file"], track(read_frames(DATA / "dog_clips" / row["file"], rate=25), model)


def scene_table(tracked_scenes):
    rows = [
        {"scene": name, "pairs": 1, **judge(assemble_tracks(tracked, name), truth)}
        for name, tracked, truth in tracked_scenes
    ]
    return pd.DataFrame(rows).groupby("scene", sort=False).sum()


def clip_table(tracked_clips):
    rows = {}
    for name, tracked in tracked_clips:
        tracks = assemble_tracks(tracked, name)
        asks = bool(choose_subject(with_joins(tracks)).doubt)
        rows[name] = {"clips": 1, "split": tracks.sizes["individual"] > 1, "run asks": asks}
    return pd.DataFrame(rows).T.astype(int)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tune", dest="split", action="store_const", const="tune", default="test")
    parser.add_argument("--pairs", type=int, default=30)
    parser.add_argument("--colour", action="store_true")
    arguments = parser.parse_args()
    model = mien.load_model()
    model = replace(model, appearance=None) if arguments.colour else model
    print(scene_table(scenes(model, arguments.split, arguments.pairs)).to_string())
    print(clip_table(clips_of_one_dog(model, arguments.split)).sum().to_string())
