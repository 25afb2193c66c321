import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import mien
from mien.media.windows import window_around

DOG = mien.load_scheme("dog")


@pytest.mark.parametrize("yaw", [0, 30, 60, 85, 90, -90, 110])
@pytest.mark.parametrize("roll", [0, 40, -150])
def test_a_window_stays_upright_through_a_turn_to_profile(yaw, roll):
    turn = Rotation.from_euler("yz", [yaw, roll], degrees=True)
    points = 100 * turn.apply(DOG.shape)[:, :2]
    points[DOG.eye_corners[0]] += (0, 1)  # in profile, enough to swing the eyes' line anywhere
    assert np.degrees(window_around(points, DOG).roll) == pytest.approx(roll, abs=3)
