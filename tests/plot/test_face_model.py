import numpy as np
import pytest
from PIL import Image

import mien
from mien.core.tracks import signal
from mien.media.video import Video
from mien.plot.face_model import HEAT, action_face, action_points, animate_action_face

SCHEME = mien.load_scheme("human")
UNITS = (1, 2, 4, 5, 6, 7, 9, 10, 11, 12, 14, 15, 17, 20, 23, 24, 25, 26, 28, 43)


def shift(unit):
    return action_points({unit: 1}) - action_points({})


@pytest.mark.parametrize(
    ("unit", "point", "downward"),
    [
        ("AU1", "left_brow_inner", False),
        ("AU04", "right_brow_inner", True),
        ("au12", "left_mouth_corner", False),
        ("AU15", "left_mouth_corner", True),
        (26, "chin", True),
        ("AU43", "left_upper_lid_inner", True),
    ],
)
def test_units_move_the_face_as_facs_says(unit, point, downward):
    dy = shift(unit)[SCHEME.points.index(point), 1]
    assert abs(dy) > 0.01 and (dy > 0) == downward


def test_every_unit_moves_the_face_and_heats_a_muscle():
    ax = action_face({}).axes[0]
    for unit in UNITS:
        assert np.abs(shift(unit)).max() > 0.005
    action_face(dict.fromkeys(UNITS, 1.0), style="muscles", ax=ax)
    assert {patch.get_facecolor() for patch in ax.patches[2:-2]} == {HEAT(1.0)}
    smile = action_face({"AU12": 1.0, "AU11": np.nan}, style="muscles").axes[-1]
    hot = [patch.center[0] for patch in smile.patches if patch.get_facecolor() == HEAT(1.0)]
    assert hot == pytest.approx([-0.5, 0.5], abs=0.1)


def test_arrows_run_from_the_neutral_face():
    arrows = action_face({"AU26": 1}, style="arrows").axes[0].collections[1]
    chin = arrows.Y.argmax()
    assert (arrows.Y + arrows.V)[chin] == pytest.approx(action_points({"AU26": 1})[8, 1])


@pytest.mark.parametrize(("units", "message"), [({"AU12": 3}, "divide"), ({"AU99": 1}, "no unit")])
def test_other_scales_and_units_are_refused(units, message):
    with pytest.raises(mien.InputError, match=message):
        action_face(units)


def test_animations_have_their_stated_length(tmp_path):
    animate_action_face([{}, {"AU26": 1}], tmp_path / "jaw.gif", seconds=0.5, fps=6)
    with Image.open(tmp_path / "jaw.gif") as gif:
        assert gif.n_frames == 4
    values = np.reshape([0, np.nan, 1], (3, 1, 1))
    units = signal(values, "unit", ["AU12"], units="0-1").assign_coords(time=[0, 0.5, 1])
    animate_action_face(units, tmp_path / "smile.mp4", fps=2)
    with Video(tmp_path / "smile.mp4") as video:
        ink = [(frame.planes[0] < 100).sum() for frame in video]
    assert len(ink) == 3 and ink[1] < ink[0] / 5, "a frame without a face shows none"
