"""Real clips against themselves under flicker, and at CRF 35: no finding may go unqualified.

Usage: python benchmarks/filming_confounds.py [CLIPS]
The smallest files of the `test` dog clips are used, each as one subject.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA

import mien
from mien.media.video import Video, write_video
from mien.study import run_study

FOLDER = DATA / "dog_clips"


def flickering(time, image):
    """A lamp that beats against the shutter: 5% either way, at 7 Hz."""
    return (image * (1 + 0.05 * np.sin(2 * np.pi * 7 * time))).clip(0, 255).astype(np.uint8)


CHANGES = {"flicker": (flickering, 23), "crf35": (lambda time, image: image, 35)}


def compare(sources, name, folder):
    change, quality = CHANGES[name]
    for source in sources:
        with Video(source) as video:
            frames = ((frame.time, change(frame.time, frame.whole()[0])) for frame in video)
            target = folder / "clips" / f"{name}-{source.name}"
            write_video(target, frames, fps=video.fps, quality=quality)
    inputs = [folder / "clips" / f"{kind}-{s.name}" for kind in ("original", name) for s in sources]
    study = run_study(
        inputs, folder / "out", pattern="{condition}-{subject}", previews=False, batch=mien.Batch(1)
    )
    print(f"\n{name} against the originals", *study.warnings, *study.findings, sep="\n  ")
    tests = study.tables["tests"]
    found = list(tests["outcome"][tests["p_holm"] < 0.05])
    said = (
        (folder / "out/report.html").read_text(encoding="utf-8").count("the clips also differ in")
    )
    # E and D have a sentence each, and all other outcomes share one.
    owed = len({outcome if outcome.endswith("_face") else "" for outcome in found})
    print(f"  Effects in {found or 'nothing'}: {owed} sentences, {said} qualified", flush=True)
    return said >= owed


def main(count=10):
    listed = pd.read_csv(FOLDER / "SOURCES.tsv", sep="\t").query("split == 'test'")
    dogs = listed["file"][~listed["file"].str.match("cat_|horse_")]
    sources = sorted((FOLDER / name for name in dogs), key=lambda path: path.stat().st_size)[:count]
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "clips").mkdir()
        for source in sources:
            shutil.copy(source, Path(name, "clips", f"original-{source.name}"))
        return sum(not compare(sources, change, Path(name)) for change in CHANGES)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
