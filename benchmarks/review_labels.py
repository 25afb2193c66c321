"""Whether labelling 40 frames in `mien review`, then fine-tuning, helps on the clip's other frames.

Usage: python benchmarks/review_labels.py FOLDER
The dog is the rigged Labrador, made unlike any that the model knows: a dark coat with pale eyes and
nose, a long muzzle and large ears. The app proposes the frames, and the true points stand in for
the user's. A second clip shows the same dog in other movements, and has no labels.
"""

import subprocess
import sys
import time
from pathlib import Path

import common  # noqa: F401
import cv2
import numpy as np
import psutil

import mien
from mien.media.video import write_video
from mien.review.server import Api
from mien.review.session import Session
from mien.study import run_study
from recipes.dog import labrador

LABELS, STEPS, SIDE, IOD, FPS = 40, 250, 288, 56, 25


def film(path, frames, seed):
    """Returns the true (frame, point, xy) landmarks, and which of them are visible."""
    rng = np.random.default_rng(seed)
    hertz, phase = rng.uniform(0.15, 0.5, 6), rng.uniform(0, 2 * np.pi, 6)
    wall = cv2.resize(rng.uniform(110, 200, (6, 6, 3)), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    pictures, truths = [], []
    for second in np.arange(frames) / FPS:
        yaw, pitch, roll, jaw, left, right = np.sin(2 * np.pi * hertz * second + phase)
        ears = {"left_ear": (20 + 20 * left, 0), "right_ear": (20 + 20 * right, 0)}
        build = {"muzzle": 1.3, "ear_size": 1.4}
        posture = labrador.Posture(35 * yaw, 15 * pitch, 15 * roll, 8 * jaw - 6, **ears, **build)
        image, cover, *truth = labrador.render(posture, SIDE, IOD)
        coat = (255 - image.mean(2, keepdims=True)) * [0.9, 0.7, 0.55]
        picture = coat * cover[..., None] + wall * (1 - cover[..., None])
        pictures.append((second, picture.clip(0, 255).astype(np.uint8)))
        truths.append(truth)
    write_video(path, pictures, fps=FPS, quality=20)
    return tuple(map(np.array, zip(*truths, strict=True)))


def errors(video, model, truth, frames):
    """Each frame's mean distance of visible points from the truth, in percent of IOD; or NaN."""
    found = mien.detect(video, model=model)["position"].values.transpose(3, 0, 2, 1)[:, frames]
    points, visible = (own[frames] for own in truth)
    apart = (np.linalg.norm(found - points, axis=-1) * visible).sum(-1) / visible.sum(-1)
    return 100 * np.fmin.reduce(apart) / IOD


def label(out, truth):
    api, done = Api(Session(out)), []
    code = api.clips()["clips"][0]["code"]
    clip = api.clip(code)
    if clip["subject"] is None:
        longest = max(clip["faces"], key=lambda face: np.diff(face["runs"]).sum())
        pick = {"action": "pick subject", "face": longest["name"], "frame": 0}
        clip = api.edit(code, pick | {"version": clip["version"]})
    frame = api.propose(code, {})["next"]
    while frame is not None and len(done) < LABELS:
        done.append(frame)
        own = {"points": truth[0][frame], "hidden": np.flatnonzero(~truth[1][frame])}
        frame = api.label(code, {"version": clip["version"], "frame": frame, **own})["next"]
    api.close()
    return done


folder = Path(sys.argv[1])
first, second, out, model = (folder / n for n in ("first.mp4", "second.mp4", "results", "model"))
truths = {first: film(first, 150, 0), second: film(second, 60, 1)}
run_study(first, out, previews=False)
labelled = label(out, truths[first])
frames = {first: np.setdiff1d(np.arange(150), labelled), second: np.arange(60)}
options = ["--base", "fast", "--steps", str(STEPS), "--detector-steps", "1", "--out", model]
started = time.perf_counter()
subprocess.run([sys.executable, "-m", "mien", "train", out / "labelled", *options], check=True)
cpu = sum(psutil.Process().cpu_times()[2:4])
print(
    f"{len(labelled)} labels; training took {time.perf_counter() - started:.0f} s, CPU {cpu:.0f} s"
)
for video, truth in truths.items():
    both = np.array([errors(video, own, truth, frames[video]) for own in ("fast", model)])
    found = np.isfinite(both)
    for when, own, seen in zip(("before", "after"), both, found, strict=True):
        print(
            f"{video.stem} clip, {when}: found in {seen.sum()} of {len(seen)} frames; error "
            f"{own[seen].mean():.1f}%, and {own[found.all(0)].mean():.1f}% where both found it"
        )
