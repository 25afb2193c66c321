"""One clip at four frame rates, mirrored and at half size: D and E should not change.

The synthetic clip is rendered anew at each rate. The real one (59.94 fps) is resampled by dropping
frames, which keeps their true times.
"""

import tempfile
from pathlib import Path

import cv2
import pandas as pd
from common import DATA

import mien
from mien.media.video import Video, write_video
from mien.simulate.portraits import Motion, Portrait, render_clip

COLUMNS = ["D_face", "E_face", "E_left_ear", "E_right_ear", "E_nose_mouth"]
CHANGES = {
    "mirrored": lambda image: cv2.flip(image, 1),
    "half size": lambda image: cv2.resize(
        image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA
    ),
}


def measured(path, mirrored=False):
    row = mien.dynamics(mien.detect(path)).iloc[0]
    swapped = {"E_left_ear": "E_right_ear", "E_right_ear": "E_left_ear"} if mirrored else {}
    return row.rename(swapped)[COLUMNS].astype(float)


def rewritten(source, target, change=lambda image: image, rate=None):
    with Video(source, rate=rate) as video:
        frames = ((frame.time, change(frame.whole()[0])) for frame in video)
        write_video(target, frames, fps=rate or video.fps, quality=14)
    return target


def show(title, rows):
    table = pd.DataFrame(rows).T
    print(f"{title}: first row as measured, the others relative to it")
    print(pd.concat([table[:1], table[1:] / table.iloc[0]]).round(3), flush=True)


def altered(source, folder):
    return {
        name: measured(rewritten(source, folder / "altered.mp4", change), name == "mirrored")
        for name, change in CHANGES.items()
    }


with tempfile.TemporaryDirectory() as scratch:
    folder, rows = Path(scratch), {}
    motion = Motion(left_ear=0.15, right_ear=0.08, pan=0.3, roll=12, noise=2)
    for fps in (25, 30, 50, 60):
        path = folder / f"{fps}.mp4"
        render_clip(path, Portrait.averaged("corgi"), motion, seconds=3, fps=fps, size=(512, 512))
        rows[f"{fps} fps"] = measured(path)
    show("synthetic", rows | altered(folder / "25.mp4", folder))
    for name in ("golden_approaches", "corgi_begging"):
        source = DATA / f"dog_videos/{name}.mp4"
        show(name, {"as filmed": measured(source)} | altered(source, folder))
    source = DATA / "dog_videos/puppy_chewing_60fps.mp4"
    thinned = {
        f"{rate} fps": rewritten(source, folder / f"r{rate}.mp4", rate=rate)
        for rate in (29.97, 19.98)
    }
    show(
        "puppy_chewing",
        {"59.94 fps": measured(source)} | {k: measured(v) for k, v in thinned.items()},
    )
