"""Peak memory, and the first and last minute's speed, on an hour of a dog at 25 fps (Unix only)."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def measure(path):
    import mien
    from mien.batch.runner import use_one_thread
    from mien.models.options import TrackingOptions
    from mien.tracking.detection import detect_file

    use_one_thread()
    marks = []
    tracks = detect_file(
        path,
        TrackingOptions(),
        on_progress=lambda share: marks.append((share, time.process_time())),
    )
    mien.write(tracks, path.with_suffix(".nc"))
    row = mien.dynamics(tracks).iloc[0]
    minute = 60 / row["end"]
    clock = np.interp([0, minute, 1 - minute, 1], *np.transpose(marks))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 976.6
    )
    print(f"{row['end'] / 60:.0f} minutes, {row['steps']} steps, peak memory {peak:.0f} MB")
    print("CPU seconds in the first and last minute:", np.diff(clock)[::2].round(2))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(Path(sys.argv[1]))
    else:
        from tracking_speed import looped_clip

        with tempfile.TemporaryDirectory() as folder:
            clip = looped_clip(Path(folder, "hour.mp4"), (640, 360), 25, 600_000, 3600)
            subprocess.run([sys.executable, __file__, clip], check=True)
