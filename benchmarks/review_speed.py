"""How long `mien review` takes to list 2,000 clips, and to seek and step in an hour of 1080p.

Usage: python benchmarks/review_speed.py [KEY_FRAME_SECONDS]
The hour is ten seconds of a real clip, enlarged, and repeated with its tracks (2 GB of disk). Times
run from the action until the browser has drawn the result.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import cv2
import numpy as np
import psutil
from common import DATA
from playwright.sync_api import sync_playwright

import mien
from mien.media.video import read_frames
from mien.study import run_study
from mien.study.record import RECORD

CLIPS, FPS, FRAMES, REPEATS = 2000, 25, 250, 360
PLAYER = "(await import('./clip.js')).player"


def film(path, key_every):
    source = read_frames(DATA / "dog_clips/jack_russell_head_tilts.mp4", indices=range(FRAMES))
    options = {"preset": "veryfast", "b": "4M", "g": str(key_every), "sc_threshold": "0"}
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", FPS, options)
        stream.codec_context.width, stream.codec_context.height = 1920, 1080
        stream.codec_context.pix_fmt = "yuv420p"
        for frame in source:
            large = av.VideoFrame.from_ndarray(cv2.resize(frame.whole()[0], (1920, 1080)), "rgb24")
            container.mux(stream.encode(large))
        container.mux(stream.encode())


def lengthen(video, out):
    """Repeat the video and its tracks, and list the clip under 2,000 names."""
    short = video.rename(video.with_name("short.mp4"))
    with av.open(str(video), "w") as target:
        for repeat in range(REPEATS):
            with av.open(str(short)) as source:
                own = source.streams.video[0]
                stream = target.streams.video[0] if repeat else target.add_stream_from_template(own)
                shift = round(repeat * FRAMES / FPS / own.time_base)
                for packet in (packet for packet in source.demux(own) if packet.size):
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = stream
                    target.mux(packet)
    frames, stored = np.arange(FRAMES * REPEATS), out / f"tracks/{video.name}.nc"
    tracks = mien.read(stored).isel(time=frames % FRAMES)
    mien.write(tracks.assign_coords(time=frames / FPS, frame=("time", frames)), stored)
    record = json.loads((out / RECORD).read_text())
    hour = record["clips"][0] | {"end": frames[-1] / FPS}
    others = [hour | {"file": f"{n}.mp4", "coverage": 1, "confidence": 1} for n in range(1, CLIPS)]
    (out / RECORD).write_text(json.dumps(record | {"clips": [hour | {"coverage": 0}, *others]}))


def measure(page, address, server):
    def timed(name, actions):
        walls, before = [], sum(server.cpu_times()[:2])
        for action in actions:
            started = time.perf_counter()
            action()
            page.evaluate("new Promise(requestAnimationFrame)")
            walls.append(time.perf_counter() - started)
            page.wait_for_timeout(300)
        cpu = (sum(server.cpu_times()[:2]) - before) / len(walls)
        spread = f"median {np.median(walls):.2f} s, slowest {max(walls):.2f} s"
        print(
            f"{name}: {spread} ({len(walls)} times; the server's CPU {cpu:.2f} s each)", flush=True
        )

    def listing():
        page.goto(address)
        page.wait_for_selector(f"#counts:has-text('{CLIPS} clips')")

    def opening():
        page.evaluate("document.querySelector('#clips a').click()")
        page.wait_for_selector("#player-face[data-frame]")

    def jumps(targets):
        return [lambda to=to: page.evaluate(f"async () => {PLAYER}.jump({to})") for to in targets]

    timed("list", [listing] * 3)
    timed("open the hour", [opening])
    timed("seek", jumps(np.random.default_rng(0).integers(FRAMES * REPEATS, size=20)))
    timed("step on", jumps([f"{PLAYER}.frame + 1"] * 30))
    timed("step back", jumps([f"{PLAYER}.frame - 1"] * 60))


with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    video, out = Path(folder, "hour.mp4"), Path(folder, "results")
    film(video, round(FPS * float(sys.argv[1] if len(sys.argv) > 1 else 2)))
    run_study(video, out, previews=False)
    lengthen(video, out)
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    page.set_default_timeout(300_000)
    command = [sys.executable, "-m", "mien", "review", out, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            measure(page, server.stdout.readline().strip(), psutil.Process(server.pid))
        finally:
            server.kill()
