"""Draw docs/overview.png: the three averaged dogs as mien tracks them, and one's ear trace."""

import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import mien
from mien.measure.movement import measure_movement
from mien.measure.series import face_series
from mien.media.video import Video
from mien.plot.overlay import REGION_COLOURS, draw_frame
from mien.simulate.portraits import Motion, Portrait, render_clip

figure = Figure(figsize=(12, 2.9), layout="constrained")
*pictures, trace = figure.subplots(1, 4, width_ratios=(1, 1, 1, 1.7))
with tempfile.TemporaryDirectory() as folder:
    for axes, breed in zip(pictures, ("beagle", "boston", "corgi"), strict=True):
        path = Path(folder, f"{breed}.mp4")
        render_clip(path, Portrait.averaged(breed), Motion(left_ear=0.1, hertz=0.8, blinks=(1.2,)))
        faces = face_series(mien.detect(path))
        with Video(path) as video:
            axes.imshow(draw_frame(next(iter(video)), faces, 0)[50:570, 60:580])
        axes.set_axis_off()
movement = measure_movement(faces[0])
for region, colour in zip(list(faces[0].scheme.regions)[1:], REGION_COLOURS, strict=True):
    if region in ("left_ear", "right_ear", "left_eye"):
        values, label = movement.at_frames(f"E_{region}"), region.replace("_", " ")
        trace.plot(movement.series.time, values, color=np.divide(colour, 255), label=label)
trace.set(xlabel="seconds", ylabel="movement E (% of IOD)", title="One ear swings; one blink")
trace.spines[["top", "right"]].set_visible(False)
trace.legend(frameon=False, loc="upper left")
figure.savefig(Path(__file__).parents[1] / "docs/overview.png", dpi=90)
