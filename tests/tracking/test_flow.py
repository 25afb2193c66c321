import cv2
import numpy as np
import pytest

import mien
from mien.media.frames import Frame
from mien.media.windows import window_around
from mien.simulate.portraits import Motion, Portrait, render_frames
from mien.tracking.flow import SIZE, Glimpse, bend, departures, follow_points

DOG = mien.load_scheme("dog")


def texture(seed):
    noise = np.random.default_rng(seed).normal(0, 250, (80, 80))
    return np.clip(128 + cv2.GaussianBlur(noise, None, 1.8), 0, 255).astype(np.uint8)


@pytest.mark.parametrize("seed", range(3))
def test_a_bending_patch_finds_a_point_that_turns_and_stretches(seed):
    matrix = np.array([[1.06, 0.09, -4.0], [-0.08, 0.97, 5.0]])
    start = np.array([[30.3, 42.0], [47.0, 35.6]], np.float32)
    truth = (start @ matrix[:, :2].T + matrix[:, 2]).astype(np.float32)
    after = cv2.warpAffine(texture(seed), matrix, (80, 80), flags=cv2.INTER_CUBIC)
    np.testing.assert_allclose(bend(texture(seed), after, start, truth + 0.7), truth, atol=0.1)


def test_a_patch_with_no_texture_or_off_the_crop_stays_put():
    flat, points = np.full((80, 80), 90, np.uint8), np.array([[40, 40], [-30, 200]], np.float32)
    np.testing.assert_allclose(bend(flat, flat + 20, points, points + 1), points + 1)


def test_departures_ignore_shift_roll_and_zoom():
    points = Portrait.averaged().points
    flow = points @ np.array([[0.05, 0.1], [-0.1, 0.05]]) + (3, -2)
    flow[7] += (3, 4)
    np.testing.assert_allclose(departures(points, flow, DOG.rigid), 5 * np.eye(46)[7], atol=1e-6)


@pytest.mark.parametrize("breed", ["beagle", "boston", "corgi"])
def test_flow_keeps_the_size_of_an_ears_swing(breed):
    face, times = Portrait.averaged(breed), np.array([0, 0.04])
    motion = Motion(left_ear=0.08, hertz=3, pan=0, zoom=0, roll=0)
    window, glimpses = window_around(face.points, DOG), []
    for image in render_frames(face, motion, times, face.image.shape[1::-1]):
        crop = Frame.from_rgb(image).view(window.matrix(SIZE), (SIZE, SIZE))
        glimpses.append(Glimpse(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), window, face.points))
    flow, _ = follow_points(*glimpses, DOG)
    truth = motion.face_at(times[1], face.points) - face.points
    assert (flow * truth).sum() / np.square(truth).sum() == pytest.approx(1, abs=0.06)
