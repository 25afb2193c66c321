"""Wall time of whole commands, start-up included, and how a batch grows. Needs a quiet machine."""

import shutil
import tempfile
from pathlib import Path

from common import DATA
from tracking_speed import command_seconds

from mien.simulate.portraits import FACES, render_clip

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    render_clip(folder / "clip.mp4", seconds=1)
    for count in (12, 120):
        (folder / str(count)).mkdir()
        for number in range(count):
            shutil.copy(folder / "clip.mp4", folder / f"{count}/{number}.mp4")
    calls = {
        "--help": ["--help"],
        "detect, one photo": ["detect", FACES / "corgi.jpg", "--out", folder / "photo"],
        "dynamics, 5 s clip": ["dynamics", DATA / "dog_videos/golden_approaches.mp4"],
        "detect, 12 clips of 1 s": ["detect", folder / "12", "--out", folder / "few"],
        "detect, 120 clips": ["detect", folder / "120", "--out", folder / "many"],
        "detect, those 120 again": ["detect", folder / "120", "--out", folder / "many"],
        "demo": ["demo", "--out", folder / "demo"],
    }
    for name, arguments in calls.items():
        print(f"{name}: {command_seconds('-m', 'mien', *arguments, repeats=1):.2f} s", flush=True)
