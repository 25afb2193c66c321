import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from mien.media.frames import Frame
from mien.media.windows import Window
from mien.tracking.ahead import ReadAhead

PIXELS = np.zeros((4, 4, 3), np.uint8)


def readings(places, *, damaged=(), threads=2, delay=lambda: 0):
    """Where each frame's faces were read, and how many readings were made in all."""
    made = []

    def landmarker(frame, window):
        time.sleep(delay())
        made.append(frame.planes[0])
        return frame.index, window.x

    frames = (Frame(() if n in damaged else (PIXELS,), 4, 4, n) for n in range(len(places)))
    with ThreadPoolExecutor(threads) as pool:
        ahead = ReadAhead(landmarker, 0.04, pool)
        seen = [
            ahead(frame, Window(x, 0, 100))
            for frame in ahead.frames(frames)
            if frame.planes
            for x in np.atleast_1d(places[frame.index]).tolist()
        ]
    return seen, len(made)


def test_a_calm_face_is_read_once_a_frame_through_the_last_frames_window():
    assert readings([0, 1, 2, 3]) == ([(0, 0), (1, 1), (2, 1), (3, 2)], 4)


def test_a_swift_face_is_read_where_it_is_asked_for_and_wastes_one_guess():
    seen, made = readings([0, 1, 11, 21, 31])
    assert seen == [(0, 0), (1, 1), (2, 11), (3, 21), (4, 31)] and made == 6


def test_no_guess_reaches_into_or_across_a_damaged_frame():
    assert readings([0, 1, 2, 3], damaged=[2]) == ([(0, 0), (1, 1), (3, 3)], 3)


def test_two_faces_keep_their_own_readings_whatever_the_threads_do():
    places, rng = [(n, 300 - n) for n in range(12)], random.Random(0)
    seen, _ = readings(places, threads=4, delay=lambda: rng.random() / 500)
    assert seen == readings(places, threads=1)[0]
    assert seen[-2:] == [(11, 10), (11, 290)]
