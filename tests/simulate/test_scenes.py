"""The test bench in small: a frozen face is never scored without a moving one beside it."""

import numpy as np
import pytest

import mien
from mien.simulate.heads import Placement, SolidHead
from mien.simulate.portraits import Portrait
from mien.simulate.scenes import SCENES, Scene, film

DOG = mien.load_scheme("dog")
HEAD = SolidHead.lifted(Portrait.averaged("corgi"))
BACKDROP = np.random.default_rng(0).integers(60, 200, (12, 12, 3), np.uint8)
SWING = 0.08 * np.sin(4 * np.pi * np.arange(26) / 25)


@pytest.mark.parametrize(
    ("scene", "limit"), [("turning", 0.2), ("specks", 0.15), ("flicker", 0.05)]
)
def test_only_the_swinging_ear_counts(tmp_path, scene, limit):
    truth = film(tmp_path / "clip.mp4", HEAD, SCENES[scene], BACKDROP, SWING, "ear")
    result = mien.dynamics(mien.detect(tmp_path / "clip.mp4")).iloc[0]
    swing = np.nanmean(truth[:, DOG.regions["left_ear"]])
    assert result["E_left_ear"] == pytest.approx(swing, rel=0.15)
    assert result["E_face"] < limit
    assert result["E_right_ear"] < swing / 4
    assert result["coverage_face"] > 0.6


def test_e_is_withheld_where_compression_has_erased_small_movement(tmp_path):
    film(tmp_path / "clip.mp4", HEAD, Scene(quality=40), BACKDROP, SWING[:16] / 3, "brow")
    result = mien.dynamics(mien.detect(tmp_path / "clip.mp4")).iloc[0]
    assert np.isnan(result["E_right_eye"])
    assert result["reason_right_eye"] == result["reason_face"] == "too dark or compressed"


def test_the_truth_is_where_the_picture_puts_it():
    marked, nose = HEAD.image.copy(), DOG.points.index("nose_middle")
    x, y = HEAD.points[nose].round().astype(int)
    marked[y - 2 : y + 3, x - 2 : x + 3, :3] = 0, 255, 0
    head, placement = SolidHead(marked, HEAD.points, HEAD.depth), Placement(20, -10, 15, 0.2, 0.1)
    picture = head.picture(placement).astype(int)
    green = np.argwhere(picture[..., 1] - picture[..., 0] > 128).mean(0)[::-1]
    assert green == pytest.approx(head.landmarks(placement)[nose], abs=1)
    assert green[0] > x + 20
