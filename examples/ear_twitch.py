"""Track a clip, then filter, transform and plot one ear's movement.

    python examples/ear_twitch.py FOLDER

The clip is synthetic: a dog whose left ear swings at 3 Hz. It and a figure are written to FOLDER.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import mien


def main(folder):
    clip = Path(folder, "synthetic_ear_twitch.mp4")
    mien.simulate.render_clip(clip, motion=mien.simulate.Motion(left_ear=0.15, hertz=3), seconds=2)
    tracks = mien.detect(clip, max_faces=1)

    position = mien.signals.select(tracks, "position")
    tip = position.sel(keypoint="left_ear_tip", space="x", individual="1")
    swing = mien.signals.bandpass(tip, low=1.5)  # the camera drifts more slowly than this
    power = mien.signals.wavelet(swing, np.arange(1.5, 8, 0.5), cycles=5).mean("time")
    hertz = float(power.idxmax("frequency"))
    print(f"The left ear swings at {hertz:g} Hz.")

    page, axes = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")
    mien.plot.detections(tracks, clip, time=1.0, ax=axes[0, 0])
    mien.plot.face_heatmap(tracks, ax=axes[0, 1])
    mien.plot.timeseries(swing, ax=axes[1, 0])
    mien.plot.spectrogram(swing, ax=axes[1, 1])
    page.savefig(clip.with_suffix(".png"))
    return hertz


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
