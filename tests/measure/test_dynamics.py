import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import mien
from mien.core.scheme import parse_scheme
from mien.core.tracks import build_tracks
from mien.measure import head
from mien.measure.geometry import head_signals, signal_of
from mien.measure.series import pad_gaps

DOG = mien.load_scheme("dog")
EAR_TIP = DOG.points.index("left_ear_tip")


def still(frames):
    return np.tile(DOG.shape, (frames, 1, 1))


def filmed(shapes, time=None, angles=None, scheme=DOG, **more):
    """Tracks of 3-D faces at 100 pixels an IOD; `angles` are degrees about x, y and z."""
    if angles is not None:
        shapes = shapes @ Rotation.from_euler("xyz", angles, degrees=True).as_matrix().mT
    position = (100 * shapes[..., :2] + 300).mT[..., None]
    time = np.arange(len(shapes)) / 25 if time is None else time
    return build_tracks(
        time=time, position=position, scheme=scheme, software="", source="a", **more
    )


def row(tracks, **options):
    return mien.dynamics(tracks, **options).iloc[0]


def swinging_ear(time):
    shapes = still(len(time))
    shapes[:, EAR_TIP, 0] += 0.1 * np.sin(2 * np.pi * 2.7 * time)
    return shapes


def test_gaps_grow_by_a_quarter_and_at_least_one_frame():
    missing = np.zeros(30, bool)
    missing[[3, *range(12, 20)]] = True
    assert np.flatnonzero(pad_gaps(missing)).tolist() == [2, 3, 4, *range(10, 22)]


def test_one_moving_point_by_hand():
    shapes = still(21)
    shapes[:, EAR_TIP, :2] += np.arange(21)[:, None] * (0.03, 0.04)
    result = row(filmed(shapes))
    assert (result["steps"], result["coverage"], result["reason"]) == (20, 1, "")
    assert result["D_left_ear"] == pytest.approx(7 / 7, rel=1e-4)
    assert result["D_face"] == pytest.approx(7 / 46, rel=1e-4)
    assert result["E_left_ear"] == pytest.approx(5 / 7, rel=1e-3)
    assert result["E_right_ear"] == pytest.approx(0, abs=1e-3)


def test_the_papers_clips_give_the_expected_values(shared, paper_clips):
    expected = pd.read_csv(shared / "data/study/expected_dynamics.csv")
    table = pd.concat(mien.dynamics(mien.read(paper_clips / name)) for name in expected["file"])
    columns = ["steps", *expected.filter(like="D_")]
    np.testing.assert_allclose(table[columns], expected[columns], atol=1e-4, rtol=0)


def test_nothing_is_measured_across_a_break():
    shapes = still(30)
    shapes[15:, EAR_TIP] += 1
    by_segment = row(filmed(shapes, segment=(np.arange(30) >= 15)[:, None]))
    by_hole = row(filmed(shapes, time=np.r_[0:15, 50:65] / 25))
    for result in (by_segment, by_hole):
        assert (result["steps"], result["D_face"]) == pytest.approx((28, 0))


def test_missing_values_come_with_their_reason():
    doubtful = filmed(still(30), face_confidence=np.full((30, 1), 0.59))
    assert row(doubtful)["reason"] == "fewer than 10 usable steps"
    assert np.isnan(row(doubtful)["D_face"])
    assert row(filmed(still(30) * np.nan))["reason"] == "no face found"
    assert row(filmed(still(1)))["reason"] == "a single frame has no movement"
    assert row(filmed(still(30)), start=5)["reason"] == "no frames between start and end"
    assert row(filmed(still(11)))["reason"] == ""


@pytest.mark.parametrize("fps", [23.976, 30, 48, 50, 59.94, 120, "variable"])
def test_the_frame_rate_does_not_matter(fps):
    steady = np.arange(151) / 25
    if fps == "variable":
        time = np.r_[0, np.random.default_rng(0).uniform(0.025, 0.045, 180).cumsum()]
    else:
        time = np.arange(6 * fps) / fps
    result, reference = (row(filmed(swinging_ear(t), t)) for t in (time, steady))
    for name in ("D_left_ear", "E_left_ear"):
        assert result[name] == pytest.approx(reference[name], rel=0.02)
    assert result["coverage"] == 1


def test_slow_clips_keep_their_own_steps_scaled():
    shapes = still(21)
    shapes[:, EAR_TIP, 0] += np.arange(21) * 0.07
    result = row(filmed(shapes, np.arange(21) / 10))
    assert (result["rate"], result["steps"]) == (10, 20)
    assert result["D_left_ear"] == pytest.approx(0.4, rel=1e-4)


def test_a_point_that_is_sometimes_missing_spoils_only_its_own_steps():
    time = np.arange(60) / 30
    shapes = swinging_ear(time)
    shapes[20:25, DOG.points.index("chin")] = np.nan
    result, whole = row(filmed(shapes, time)), row(filmed(swinging_ear(time), time))
    assert result["steps"] == whole["steps"]
    assert result["E_left_ear"] == pytest.approx(whole["E_left_ear"], rel=1e-3)


@pytest.mark.parametrize("muzzle", [0.4, 1.5])
def test_turning_a_still_face_reads_as_d_but_not_as_e(muzzle):
    shapes = still(100)
    shapes[:, DOG.regions["nose_mouth"], 2] *= muzzle
    angles = np.sin(np.arange(100)[:, None] * (0.11, 0.08, 0.05)) * (12, 25, 10)
    result = row(filmed(shapes, angles=angles))
    assert result["D_face"] > 0.8
    assert result["E_face"] < result["D_face"] / 10


def test_a_scheme_without_depth_is_aligned_by_similarity_and_says_so():
    text = DOG.text[: DOG.text.index("shape = [")] + DOG.text[DOG.text.index("[regions]") :]
    angles = np.outer(np.linspace(-170, 170, 40), (0, 0, 1))
    shapes = still(40) * np.linspace(1, 2, 40)[:, None, None]
    result = row(filmed(shapes, angles=angles, scheme=parse_scheme(text)))
    assert result["alignment"] == "similarity"
    assert result["E_face"] == pytest.approx(0, abs=1e-3)


def test_jitter_is_no_movement_and_hides_none():
    time = np.arange(300) / 25
    jitter = np.random.default_rng(0).normal(0, 0.004, (300, 46, 3))
    moving = still(300)
    moving[:, DOG.regions["left_ear"], 1] += 0.15 * np.sin(7 * time)[:, None]
    only_jitter, both = row(filmed(still(300) + jitter)), row(filmed(moving + jitter))
    assert only_jitter["D_face"] > 0.8 > 0.1 > only_jitter["E_face"]
    assert only_jitter["noise_floor"] == pytest.approx(only_jitter["E_face"], abs=0.01)
    assert both["E_left_ear"] == pytest.approx(15 * 7 / 25 * 2 / np.pi, rel=0.15)


@given(st.floats(0.3, 5), st.floats(-180, 180), st.booleans())
def test_e_ignores_size_roll_and_mirroring(size, roll, mirrored):
    shapes = swinging_ear(np.arange(15) / 25)
    reference = row(filmed(shapes))["E_left_ear"]
    shapes = shapes[:, DOG.mirror] * (-1, 1, 1) if mirrored else shapes
    result = row(filmed(shapes * size, angles=(0, 0, roll)))
    assert result["E_right_ear" if mirrored else "E_left_ear"] == pytest.approx(reference, rel=1e-3)


def test_chunks_leave_no_seam(monkeypatch):
    tracks = filmed(still(50) + np.random.default_rng(0).normal(0, 0.01, (50, 46, 3)))
    whole = mien.dynamics(tracks)
    monkeypatch.setattr(head, "CHUNK_FRAMES", 7)
    pd.testing.assert_frame_equal(mien.dynamics(tracks), whole)


@pytest.mark.parametrize(
    ("angle", "about", "point", "moves"),
    [
        ("yaw", (0, -20, 0), "nose_middle", (1, 0)),
        ("pitch", (-20, 0, 0), "nose_middle", (0, -1)),
        ("roll", (0, 0, 20), "left_eye_outer", (0, 1)),
    ],
)
def test_head_pose_has_the_stated_signs(angle, about, point, moves):
    tracks = filmed(still(21), angles=np.linspace(0, 1, 21)[:, None] * about)
    path = tracks["position"].sel(keypoint=point).values[..., 0]
    assert (path[-1] - path[0]) @ moves > 10
    pose = mien.head_pose(tracks).isel(time=-1, individual=0)
    assert float(pose.sel(angle=angle)) == pytest.approx(20, abs=1.5)
    assert np.abs(pose.drop_sel(angle=angle)).max() < 1.5


@pytest.mark.parametrize(
    ("measure", "word", "shift"),
    [
        ("eye_opening", "upper_lid", (0, -0.05)),
        ("inner_brow_raise", "inner_brow", (0, -0.05)),
        ("ear_forward", "ear_outer_near", (0.05, 0)),
        ("ear_flat", "_near", (0, 0.05)),
        ("ear_apart", "ear_inner", (0.025, 0)),
        ("mouth_opening", "lower_lip", (0, 0.05)),
        ("lip_corner_pull", "mouth_corner", (0.05, 0)),
        ("tongue_show", "tongue", (0, 0.05)),
    ],
)
def test_named_measures_rise_with_their_movement(measure, word, shift):
    shapes = still(2)
    for i in (i for i, name in enumerate(DOG.points) if word in name):
        shapes[1, i, :2] += shift * np.array([np.sign(DOG.shape[i, 0]), 1])
    before, after = mien.face_measures(filmed(shapes, angles=(0, 0, 30))).sel(measure=measure)
    assert (after - before).item() == pytest.approx(5, abs=0.3)


def test_a_brief_closure_is_a_blink_and_a_long_one_is_not():
    shapes = still(120)
    for upper, lower in DOG.lids:
        shapes[np.r_[10:13, 50:70], upper] = DOG.shape[lower]
    blink = mien.face_measures(filmed(shapes)).sel(measure="blink").values[:, 0]
    assert np.flatnonzero(blink).tolist() == [10, 11, 12]


@pytest.mark.parametrize("nose_drop", [-0.2, 0.0, 0.2])
def test_a_blink_that_nudges_the_eye_corners_does_not_bend_a_still_head(nose_drop):
    shapes = still(20) + np.random.default_rng(0).normal(0, 3e-4, (20, 46, 3))
    shapes[:, DOG.regions["nose_mouth"], 1] += nose_drop
    shapes[10:13, [i for i in DOG.rigid if "eye" in DOG.points[i]], 1] += 0.008
    for upper, lower in DOG.lids:
        shapes[10:13, upper] = DOG.shape[lower]
    opening = mien.face_measures(filmed(shapes)).sel(measure="eye_opening").values[:, 0]
    assert opening[[0, 11]] == pytest.approx((15.2, 0), abs=2)


def test_measures_and_pose_follow_edited_points_and_not_their_stored_copy():
    level, turned = filmed(still(3)), filmed(still(3), angles=(0, -20, 0))
    turned["position"].loc[{"keypoint": "lower_lip", "space": "y"}] += 10
    edited = level.assign(head_signals(level)).assign(position=turned["position"])
    assert signal_of(edited, "head_pose").sel(angle="yaw").mean() == pytest.approx(20, abs=1)
    wider = signal_of(edited, "measures") - edited["measures"]
    assert wider.sel(measure="mouth_opening").mean() == pytest.approx(10, abs=0.5)


def test_a_pose_that_the_tracker_saw_is_the_pose():
    tracks = filmed(still(3))
    tracks["head_pose"] = mien.head_pose(tracks).copy(data=np.full((3, 3, 1), 30.0))
    assert (mien.head_pose(tracks) == 30).all()
    assert (signal_of(tracks, "head_pose") == 30).all()
    assert abs(mien.head_pose(tracks, from_points=True)).max() < 1


def test_the_frames_table_averages_to_the_clips_row():
    confidence = np.ones((50, 1))
    confidence[20:24] = 0.1
    tracks = filmed(swinging_ear(np.arange(50) / 25), face_confidence=confidence)
    table = mien.frame_dynamics(tracks).query("region == 'left_ear'")
    assert table[["D", "E"]].mean().tolist() == pytest.approx(
        row(tracks)[["D_left_ear", "E_left_ear"]].tolist()
    )
    assert np.flatnonzero(~table["usable"]).tolist() == [*range(19, 25)]
    assert (table["E"].isna() == (table["reason"] != "")).all()
