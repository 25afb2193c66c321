"""Tracking speed beside one EfficientNetV2-S pass and beside decoding alone. Needs a quiet machine.

Usage: python benchmarks/tracking_speed.py [FOLDER_TO_KEEP_THE_CLIPS]
"""

import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
from common import DATA, best_time

import mien
from mien.media.video import Video
from mien.models.assembly import load_model
from mien.models.options import TrackingOptions
from mien.tracking.tracker import track

SOURCE = DATA / "dog_videos/golden_approaches.mp4"
DECODE = """
import av, sys
with av.open(sys.argv[1]) as container:
    container.streams.video[0].thread_type = "AUTO"
    for frame in container.decode(video=0): pass
"""


def looped_clip(path, size, fps, bitrate, seconds, piece=4):
    """A real dog, back and forth with sensor noise: `piece` seconds are encoded, then repeated."""
    if path.exists():
        return path
    with av.open(str(SOURCE)) as container:
        source = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)][60:]
    once, count = path.with_suffix(".piece.mp4"), piece * fps
    grain = np.random.default_rng(0).integers(0, 9, (size[1] + 64, size[0], 3), np.uint8)
    with av.open(str(once), "w") as container:
        stream = container.add_stream("h264", fps, {"preset": "veryfast"}, bit_rate=bitrate)
        stream.width, stream.height = size
        for i in range(count):
            image = source[min(i, count - i) * min(len(source) - 1, count // 2) // (count // 2)]
            image = cv2.copyMakeBorder(image, 0, 0, 293, 293, cv2.BORDER_REPLICATE)
            image = cv2.add(cv2.resize(image, size), grain[i * 7 % 64 :][: size[1]])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
    with av.open(str(path), "w") as container:
        for repeat in range(seconds // piece):
            with av.open(str(once)) as part:
                if not repeat:
                    stream = container.add_stream_from_template(part.streams.video[0])
                for packet in filter(lambda packet: packet.size, part.demux()):
                    shift = int(repeat * piece / packet.time_base)
                    packet.pts, packet.dts, packet.stream = (
                        packet.pts + shift,
                        packet.dts + shift,
                        stream,
                    )
                    container.mux(packet)
    return path


def efficientnet_seconds(folder, threads):
    import onnxruntime

    path = Path(folder, "efficientnet.onnx")
    if not path.exists():
        import timm
        import torch

        network = timm.create_model("tf_efficientnetv2_s").eval()
        torch.onnx.export(
            network, (torch.zeros(1, 3, 224, 224),), path, input_names=["x"], dynamo=False
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session, image = onnxruntime.InferenceSession(path, options), np.ones((1, 3, 224, 224), "f4")
    return best_time(lambda: session.run(None, {"x": image}), 15)


def model_seconds(path):
    """Time inside the landmarker and detector, cropping included, for each tracked frame."""
    spent, model = [], load_model(TrackingOptions())

    def timed(part):
        def call(*arguments, **options):
            started = time.perf_counter()
            result = part(*arguments, **options)
            spent.append(time.perf_counter() - started)
            return result

        return call

    with Video(path, rate=25) as video:
        frames = [frame for _, frame in zip(range(240), video, strict=False)]
    track(
        frames, replace(model, detector=timed(model.detector), landmarker=timed(model.landmarker))
    )
    return sum(spent) / len(frames)


def command_seconds(*arguments, repeats=2):
    call = [sys.executable, *map(str, arguments)]
    return best_time(lambda: subprocess.run(call, check=True, capture_output=True), repeats)


def main(folder):
    hd = looped_clip(Path(folder, "720p30.mp4"), (1280, 720), 30, 6_000_000, 32)
    full_hd = looped_clip(Path(folder, "1080p50.mp4"), (1920, 1080), 50, 20_000_000, 60)
    own = model_seconds(hd)
    print(f"model work for a tracked frame, one thread: {1000 * own:.1f} ms")
    for threads in (1, 2):
        peer = efficientnet_seconds(folder, threads)
        print(
            f"EfficientNetV2-S on {threads} threads: {1000 * peer:.1f} ms, {peer / own:.1f} x ours"
        )
    print(f"720p30, API: {960 / best_time(lambda: mien.detect(hd), 1):.0f} frames a second")
    piece = hd.with_suffix(".piece.mp4")
    seconds = best_time(lambda: mien.detect(piece, model="accurate"), 1)
    print(f"720p30, API, the accurate model: {120 / seconds:.1f} frames a second")
    print(f"720p30, command: {960 / command_seconds('-m', 'mien', 'dynamics', hd, repeats=1):.0f}")
    decoding = command_seconds("-c", DECODE, full_hd, repeats=1)
    with tempfile.TemporaryDirectory() as out:
        detecting = command_seconds("-m", "mien", "detect", full_hd, "--out", out, repeats=1)
        seen = mien.read(Path(out, f"{full_hd.name}.nc"))["face_confidence"][:, 0].notnull().mean()
    print(
        f"a minute of 1080p50 at {full_hd.stat().st_size * 8 / 60e6:.0f} Mbit/s, "
        f"dog in {seen:.0%}: decoding "
        f"{decoding:.1f} s, mien detect {detecting:.1f} s, {detecting / decoding:.2f} x"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1] if len(sys.argv) > 1 else scratch)
