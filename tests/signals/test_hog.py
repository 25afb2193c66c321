import cv2
import numpy as np
import pytest

import mien
from mien.core.scheme import parse_scheme
from mien.core.tracks import build_tracks
from mien.media.frames import Frame
from mien.media.video import write_video
from mien.signals import aligned_hog
from mien.signals.hog import FEATURES, face_hog, hog

HUMAN = mien.load_scheme("human")
POINTS = 60 * HUMAN.shape[:, :2] + (128, 100)


def texture(seed):
    coarse = np.random.default_rng(seed).integers(256, size=(24, 24, 3), dtype=np.uint8)
    return cv2.resize(coarse, (256, 256), interpolation=cv2.INTER_CUBIC)


def likeness(first, second):
    return np.corrcoef(first, second)[0, 1]


def test_stripes_fill_their_own_orientation():
    upright = np.tile(np.uint8([0, 0, 200, 200]), (16, 4))
    for image, orientation in ((upright, 0), (upright.T.copy(), 4)):
        histogram = hog(image, 8).reshape(4, 8).sum(0)
        assert histogram[orientation] > 0.99 * histogram.sum()


@pytest.mark.parametrize("has_shape", [True, False])
def test_features_ignore_placement_and_background(has_shape):
    flat = f"points = {HUMAN.points}\neye_corners = ['right_eye_outer', 'left_eye_outer']\n"
    scheme = HUMAN if has_shape else parse_scheme(flat + "rigid = ['chin', 'nose_tip']")
    image, matrix = texture(0), cv2.getRotationMatrix2D((120, 130), 40, 1.3)
    original = face_hog(Frame.from_rgb(image), POINTS, scheme)
    turned = Frame.from_rgb(cv2.warpAffine(image, matrix, (256, 256)))
    assert (
        likeness(original, face_hog(turned, POINTS @ matrix[:, :2].T + matrix[:, 2], scheme)) > 0.97
    )
    assert likeness(original, face_hog(Frame.from_rgb(texture(1)), POINTS, scheme)) < 0.85
    image[165:, :85] = image[:70] = 255
    np.testing.assert_array_equal(face_hog(Frame.from_rgb(image), POINTS, scheme), original)


def test_each_record_gets_its_own_frame(tmp_path):
    write_video(tmp_path / "clip.mp4", ((n / 10, texture(n)) for n in range(6)), fps=10, quality=10)
    position = np.tile(POINTS.T[None, :, :, None], (3, 1, 1, 1))
    position[1] = np.nan
    facts = {"time": [0, 0.2, 0.4], "position": position, "software": "test", "source": "clip"}
    features = aligned_hog(
        build_tracks(frame=[0, 2, 4], scheme=HUMAN, **facts), tmp_path / "clip.mp4"
    )
    assert features.shape == (3, FEATURES, 1) and features[1].isnull().all()
    assert likeness(features[2, :, 0], face_hog(Frame.from_rgb(texture(4)), POINTS, HUMAN)) > 0.97
    with pytest.raises(mien.InputError, match="no frame 40"):
        aligned_hog(build_tracks(frame=[0, 2, 40], scheme=HUMAN, **facts), tmp_path / "clip.mp4")
