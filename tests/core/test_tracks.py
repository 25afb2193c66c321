import numpy as np
import pytest

import mien
from mien.core.tracks import Status, build_tracks, frame_rate, scheme_of


def two_points(position, **more):
    time = np.arange(len(position)) / 25
    return build_tracks(
        time=time, position=position, keypoints=["a", "b"], software="t", source="t.csv", **more
    )


def test_a_missing_position_wins_over_its_confidence():
    position = np.ones((3, 2, 2, 1))
    position[1, 0] = np.nan
    tracks = two_points(position, confidence=np.ones((3, 2, 1)), face_confidence=np.ones((3, 1)))
    assert tracks["position"][1].isnull().all()
    assert tracks["confidence"][1].isnull().all()
    assert np.isnan(tracks["face_confidence"][1, 0])
    assert tracks["status"].values.ravel().tolist() == [Status.FOUND, Status.NO_FACE, Status.FOUND]
    assert tracks["segment"][0, 0] != tracks["segment"][2, 0]


def test_points_without_a_scheme_get_a_template():
    with pytest.raises(mien.InputError, match=r't\.csv.*--scheme[^$]*points = \["a", "b"\]'):
        scheme_of(two_points(np.ones((3, 2, 2, 1))))


def test_a_dropped_dimension_is_explained():
    with pytest.raises(mien.InputError, match="select with a list"):
        mien.dynamics(two_points(np.ones((3, 2, 2, 1))).sel(individual="1"))


def test_frame_rate_ignores_gaps_and_rounding():
    time = np.delete(np.arange(600) / 59.94, np.s_[100:200]).round(3)
    assert frame_rate(time) == pytest.approx(59.94, rel=1e-3)
