"""`mien run` on 2,000 clips of 200 subjects, made by copying the dynamics paper's 230 files."""

import itertools
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from common import DATA

SUBJECTS, CLIPS = 200, 10
CONDITIONS = ("called", "play", "separation", "stranger")

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    with tarfile.open(DATA / "study/landmarks.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    sources = itertools.cycle(sorted((folder / "landmarks").rglob("*.csv")))
    (folder / "clips").mkdir()
    for clip, subject in itertools.product(range(CLIPS), range(SUBJECTS)):
        copy = f"g{subject % 2}_s{subject}_{CONDITIONS[clip % 4]}_{clip}.csv"
        shutil.copy(next(sources), folder / "clips" / copy)
    command = [sys.executable, "-m", "mien", "run", folder / "clips", "--out", folder / "out"]
    started, before = time.perf_counter(), os.times()
    subprocess.run([*command, "--pattern", "{group}_{subject}_{condition}_*"], check=True)
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    print(f"mien run: {time.perf_counter() - started:.1f} s, {cpu:.1f} s of CPU")
