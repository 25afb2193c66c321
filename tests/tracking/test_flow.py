from types import SimpleNamespace

import cv2
import numpy as np
import pytest

import mien
from mien.media.frames import Frame
from mien.media.windows import window_around
from mien.simulate.portraits import Motion, Portrait, render_frames
from mien.simulate.warping import close_eyes, draw_lids
from mien.tracking.flow import SIZE, follow_points, glimpse
from mien.tracking.steadying import steady

DOG = mien.load_scheme("dog")
CORGI = Portrait.averaged("corgi")
IOD = DOG.iod(CORGI.points)


def followed(before, after, points=CORGI.points):
    """Steps and errors between two pictures, by a network that saw no movement."""
    window = window_around(points, DOG)
    crops = (Frame.from_rgb(one).view(window.matrix(SIZE), (SIZE, SIZE)) for one in (before, after))
    faces = (SimpleNamespace(crop=crop, window=window, points=points) for crop in crops)
    return follow_points(*(glimpse(face, DOG) for face in faces), DOG)


@pytest.mark.parametrize("gain", [1, 0.8])
def test_a_shift_is_found_to_a_fraction_of_a_pixel_whatever_the_light(gain):
    shifted = cv2.warpAffine(CORGI.image, np.array([[1, 0, 2.3], [0, 1, -1.6]]), (384, 384))
    step, error = followed(CORGI.image, cv2.convertScaleAbs(shifted, alpha=gain))
    assert np.isfinite(error).all()
    assert np.linalg.norm(step - (2.3, -1.6), axis=1).mean() < 0.002 * IOD


def test_what_covers_a_point_is_not_taken_for_its_movement():
    nose, covered = DOG.points.index("nose_middle"), CORGI.image.copy()
    x, y = CORGI.points[nose].astype(int)
    patch = np.random.default_rng(0).integers(0, 255, (10, 10, 3), np.uint8)
    covered[y - 25 : y + 25, x - 25 : x + 25] = cv2.resize(patch, (50, 50))
    step, error = followed(CORGI.image, covered)
    assert np.isnan(error[nose])
    assert np.abs(step[nose]).max() < 0.002 * IOD
    assert np.isfinite(error[DOG.regions["left_eye"]]).all()


def test_a_picture_with_no_texture_confirms_nothing():
    flat = np.full_like(CORGI.image, 90)
    step, error = followed(flat, flat + 20)
    assert np.isnan(error).all()
    np.testing.assert_allclose(step, 0, atol=1e-3)


def swing_found(breed):
    face, times = Portrait.averaged(breed), np.array([0, 0.04])
    motion = Motion(left_ear=0.08, hertz=3, pan=0, zoom=0, roll=0)
    step, _ = followed(*render_frames(face, motion, times, face.image.shape[1::-1]), face.points)
    truth = motion.face_at(times[1], face.points) - face.points
    return (step * truth).sum() / np.square(truth).sum()


def test_an_ears_swing_keeps_its_size():
    shares = [swing_found(breed) for breed in ("beagle", "boston", "corgi")]
    assert np.mean(shares) == pytest.approx(1, abs=0.04)
    assert shares == pytest.approx([1] * 3, abs=0.12)  # each is a single step of seven points


@pytest.mark.parametrize("closure", [0.0, 0.5, 0.9])
def test_lids_are_followed_both_ways(closure):
    pair, narrow = list(DOG.lids[0]), draw_lids(CORGI.image, CORGI.points, DOG, closure)
    true = (close_eyes(CORGI.points, DOG, closure) - CORGI.points)[pair]
    assert followed(CORGI.image, narrow)[0][pair] == pytest.approx(true, abs=0.7)
    assert followed(narrow, CORGI.image)[0][pair] == pytest.approx(-true, abs=0.7)


def test_a_speck_before_an_eye_is_no_blink():
    pair, specked = list(DOG.lids[0]), CORGI.image.copy()
    place = (CORGI.points[pair].T @ (0.7, 0.3)).astype(int).tolist()
    cv2.circle(specked, place, 6, (245,) * 3, -1, cv2.LINE_AA)
    assert np.abs(followed(CORGI.image, specked)[0][pair]).max() < 0.02 * IOD


def test_steadying_removes_jitter_keeps_confirmed_movement_and_loses_no_step():
    time = np.arange(100) / 25
    truth = np.tile(100 * DOG.shape[:, :2], (100, 1, 1))
    truth[:, 0, 0] += 8 * np.sin(2 * np.pi * 3 * time)
    points = truth + np.random.default_rng(0).normal(0, 1, truth.shape)
    slips = np.diff(truth, axis=0, prepend=truth[:1])
    steady(time, points, slips, np.full((100, 46), 0.05), np.full(100, 100.0))
    assert np.abs(np.diff(points - truth, axis=0)).mean(0).max() < 0.1
    np.testing.assert_allclose(
        np.diff(points, axis=0) + slips[1:], np.diff(truth, axis=0), atol=1e-9
    )
