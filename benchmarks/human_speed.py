"""Time `mien.detect` on videos of a person, decoding included, beside MediaPipe's FaceLandmarker.

Usage: human_speed.py [PYTHON [VIDEO...]], where PYTHON has mediapipe, which needs an environment of
its own. It runs in video mode, with blendshapes and pose. Both read every frame, and neither is
timed while it loads its networks. Each figure is the best of three alternating runs.
"""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from common import DATA, SHARED

MEDIA = DATA / "human/media"
VIDEOS = [MEDIA / "WolfgangLanger_Pexels.mp4", MEDIA / "face_noface.mov"]
OUTPUTS = {
    "mien, the same outputs": {"unit_model": "off", "emotion_model": "off", "flow": "off"},
    "mien, every output": {},
}


def run_mediapipe(path):
    import cv2
    import mediapipe as mp

    vision = mp.tasks.vision
    options = vision.FaceLandmarkerOptions(
        mp.tasks.BaseOptions(model_asset_path=str(SHARED / "models/face_landmarker.task")),
        running_mode=vision.RunningMode.VIDEO,
        output_face_blendshapes=True,
        output_facial_transformation_matrixes=True,
    )
    with vision.FaceLandmarker.create_from_options(options) as landmarker:
        video, frames = cv2.VideoCapture(path), 0
        interval = 1000 / video.get(cv2.CAP_PROP_FPS)
        wall, cpu = time.perf_counter(), time.process_time()
        while (decoded := video.read())[0]:
            image = mp.Image(mp.ImageFormat.SRGB, cv2.cvtColor(decoded[1], cv2.COLOR_BGR2RGB))
            landmarker.detect_for_video(image, round(interval * frames))
            frames += 1
        return per_frame(wall, cpu, frames)


def time_mediapipe(python, video):
    peer = subprocess.run([python, __file__, "--peer", video], capture_output=True, check=True)
    return tuple(map(float, peer.stdout.split()[-2:]))


def time_mien(options, video):
    import mien

    detect = partial(mien.detect, species="human", mesh=True, rate=1000, **options)
    detect(MEDIA / "single_face.jpg")
    wall, cpu = time.perf_counter(), time.process_time()
    tracks = detect(video)
    return per_frame(wall, cpu, tracks.sizes["time"])


def per_frame(wall, cpu, frames):
    return 1000 * (time.perf_counter() - wall) / frames, 1000 * (time.process_time() - cpu) / frames


def main(python=None, *videos):
    timers = {"MediaPipe": partial(time_mediapipe, python)} if python else {}
    timers |= {name: partial(time_mien, options) for name, options in OUTPUTS.items()}
    for video in map(Path, videos or VIDEOS):
        rounds = [{name: timer(video) for name, timer in timers.items()} for _ in range(3)]
        best = {name: min(times[name] for times in rounds) for name in timers}
        print(video.name)
        for name, (wall, cpu) in best.items():
            ratio = f", {best['MediaPipe'][0] / wall:.2f} times as fast" if python else ""
            print(f"  {name}: {wall:.2f} ms a frame ({cpu:.2f} ms of CPU){ratio}", flush=True)


if __name__ == "__main__":
    print(*run_mediapipe(sys.argv[2])) if "--peer" in sys.argv else main(*sys.argv[1:])
