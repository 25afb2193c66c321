"""E's mask, and what uses a model's visibility, view and states."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.spatial.transform import Rotation

import mien
from mien.core.scheme import parse_scheme
from mien.core.tracks import POSITION_DIMS, build_tracks, signal
from mien.measure import expression
from mien.measure.series import FAINT_ERROR

DOG = mien.load_scheme("dog")
FRAMES = 75
TIME = np.arange(FRAMES) / 25
POINT_DIMS = ("time", "keypoint", "individual")
LEFT_EAR, LEFT_EYE, RIGHT_EYE = (DOG.regions[n] for n in ("left_ear", "left_eye", "right_eye"))
JAW = [*DOG.jaw, DOG.points.index("tongue_tip")]


def circling(points=(), speed=0.01):
    """(frame, point, xyz) faces in which those points go round at `speed` IOD a frame."""
    shapes, angle = np.tile(DOG.shape, (FRAMES, 1, 1)), 0.4 * np.arange(FRAMES)
    shapes[:, list(points), :2] += speed / 0.4 * np.c_[np.cos(angle), np.sin(angle)][:, None]
    return shapes


def filmed(shapes, yaw=0.0, **more):
    angles = np.outer(np.broadcast_to(yaw, FRAMES), (0, -1, 0))
    shapes = shapes @ Rotation.from_euler("xyz", angles, degrees=True).as_matrix().mT
    position = (100 * shapes[..., :2] + 300).mT[..., None]
    return build_tracks(time=TIME, position=position, scheme=DOG, software="", source="a", **more)


def by_point(points, value, rest=1.0, frames=slice(None)):
    values = np.full((FRAMES, len(DOG.points), 1), rest, np.float32)
    values[frames, points] = value
    return xr.DataArray(values, dims=POINT_DIMS)


def confirmed(tracks, errors=None):
    """The tracks as mien's own tracker gives them."""
    errors = by_point([], 0, 0.03) if errors is None else errors
    return tracks.assign(slip=0 * tracks["position"], step_error=errors)


def row(tracks, **options):
    return mien.dynamics(tracks, **options).iloc[0]


def test_ears_have_their_own_e_and_no_part_in_the_faces():
    result = row(filmed(circling(LEFT_EAR)))
    assert result["E_left_ear"] == pytest.approx(1, rel=0.02)
    assert result["E_face"] < 0.001


@pytest.mark.parametrize(
    ("lose", "reason"),
    [
        (lambda t: t.assign(confidence=by_point(LEFT_EAR, 0.3)), "doubtful points"),
        (lambda t: t.assign(visibility=by_point(LEFT_EAR, 0.1)), "hidden"),
        (lambda t: t.assign(position=t["position"] * by_point(LEFT_EAR, np.nan)), "hidden"),
        (lambda t: t.assign_attrs(width=370, height=600), "outside the picture"),
        (lambda t: confirmed(t, by_point(LEFT_EAR, np.nan, 0.03)), "not confirmed by the pixels"),
        (lambda t: confirmed(t, by_point(LEFT_EAR, FAINT_ERROR, 0.03)), "too dark or compressed"),
        (lambda t: t.assign_attrs(width=412, height=600), "outside the picture"),  # only its rim
    ],
)
def test_a_lost_ear_has_a_reason_and_leaves_the_rest_alone(lose, reason):
    result = row(lose(filmed(circling(LEFT_EAR + JAW))))
    assert np.isnan(result["E_left_ear"])
    assert (result["reason_left_ear"], result["coverage_left_ear"]) == (reason, 0)
    assert result["E_face"] == pytest.approx(5 / 32, rel=0.03)
    assert (result["reason_face"], result["coverage_face"]) == ("", 1)


@pytest.mark.parametrize("unseen", [["chin"], ["lower_lip", "left_lip_side"], ["nose_top"]])
def test_a_region_keeps_its_value_when_a_few_points_are_unseen(unseen):
    tracks = filmed(circling(JAW))
    hidden = tracks.assign(visibility=by_point([DOG.points.index(name) for name in unseen], 0))
    assert row(hidden)["E_nose_mouth"] == pytest.approx(row(tracks)["E_nose_mouth"], rel=0.15)


def test_in_profile_the_near_side_stands_for_the_face():
    brows = [DOG.points.index(f"{side}_inner_brow") for side in ("left", "right")]
    shapes = circling()
    shapes[:, brows, 1] += 0.05 * np.sin(10 * TIME)[:, None]
    profile = filmed(shapes, yaw=75, face_confidence=np.full((FRAMES, 1), 0.05)).assign(
        visibility=by_point(LEFT_EYE + LEFT_EAR, 0),
        view=(("time", "individual"), np.full((FRAMES, 1), 3, np.int8)),
    )
    result = row(confirmed(profile))
    assert result["E_face"] == pytest.approx(row(filmed(shapes))["E_face"], rel=0.15)
    assert (result["reason_left_eye"], result["steps"]) == ("hidden", 0)
    assert mien.head_pose(profile).sel(angle="yaw").values == pytest.approx(75, abs=2)


def test_eyes_that_coincide_give_no_value():
    scheme = parse_scheme(
        'points = ["right", "left", "nose", "lip"]\n'
        'eye_corners = ["right", "left"]\nrigid = ["right", "left", "nose"]'
    )
    points = np.array([[200, 200], [201.5, 200], [240, 215], [238, 222]])
    position = points.T[..., None] + np.random.default_rng(0).normal(0, 0.5, (FRAMES, 2, 4, 1))
    result = row(build_tracks(time=TIME, position=position, scheme=scheme, software="", source=""))
    assert np.isnan([result["D_face"], result["E_face"]]).all()
    assert result["reason"] == result["reason_face"] == "in full profile, where the eyes coincide"


def test_e_is_of_the_confirmed_step_and_follows_edited_points():
    still, moving = (filmed(circling(points)) for points in ([], LEFT_EAR))
    steps = np.diff(moving["position"], axis=0, prepend=moving["position"][:1])
    network_missed_it = confirmed(still).assign(slip=(POSITION_DIMS, steps))
    assert row(network_missed_it)["E_left_ear"] > 0.5
    edited = confirmed(still).assign(position=moving["position"])
    assert row(edited)["E_left_ear"] == pytest.approx(1, rel=0.02)


@pytest.mark.parametrize("distance", [5, 10, 1000])
def test_perspective_is_not_read_as_movement_of_the_ears(distance):
    shapes, yaw = circling(), np.outer(20 * np.sin(np.pi * TIME), (0, 1, 0))
    shapes[:, DOG.regions["right_ear"][1:-1] + LEFT_EAR[1:-1], 1] -= 1  # upright
    shapes = shapes @ Rotation.from_euler("xyz", yaw, degrees=True).as_matrix().mT
    result = row(confirmed(filmed(shapes / (1 + shapes[..., 2:] / distance))))
    assert result[["E_left_ear", "E_right_ear", "E_face"]].max() < 0.1


def test_one_patch_needs_more_evidence_than_a_whole_ear():
    errors = by_point(LEFT_EAR, 0.4, 0.03)
    whole, alone = (confirmed(filmed(circling(p)), errors) for p in (LEFT_EAR, LEFT_EAR[3:4]))
    assert row(whole)["E_left_ear"] > 0.9
    assert row(alone)["E_left_ear"] < 0.2 / 7


def test_a_hanging_ear_does_not_move_the_cheek_beside_it():
    shapes, cheek = circling(LEFT_EAR, 0.04), DOG.points.index("left_cheek")
    shapes[:, cheek] = circling([cheek], 0.002)[:, cheek]
    alone = row(confirmed(filmed(circling([cheek], 0.002))))["E_nose_mouth"]
    shapes[:, LEFT_EAR[2:5], :2] += DOG.shape[cheek, :2] - DOG.shape[LEFT_EAR[3], :2] + (0.2, 0)
    assert alone == pytest.approx(0.2 / 22, rel=0.2)
    assert row(confirmed(filmed(shapes)))["E_nose_mouth"] < alone / 10


def test_a_patch_that_is_often_too_faint_is_left_out_throughout():
    errors = by_point(LEFT_EAR, FAINT_ERROR, 0.03, frames=slice(0, None, 3))
    assert row(confirmed(filmed(circling(LEFT_EAR)), errors))["coverage_left_ear"] == 0


def test_no_step_crosses_a_cut():
    tracks = filmed(circling(JAW), segment=(np.arange(FRAMES) >= 40)[:, None])
    face = mien.frame_dynamics(tracks).query("region == 'face'")[["D", "E", "head_speed"]]
    assert face.iloc[39:42].isna().sum(axis=1).tolist() == [0, 3, 0]


def test_a_point_that_drifts_from_where_the_network_sees_it_follows_something_else():
    tracks = confirmed(filmed(circling()))
    tracks["slip"][:, 0, JAW] = 0.7
    assert row(tracks)["E_nose_mouth"] < 0.1 * 0.7 * 5 / 22


def test_ears_are_withheld_around_a_jolt_and_the_face_during_a_whirl():
    shapes = circling()
    shapes[20:, :, 1] += 0.1 * np.minimum(np.arange(55), 5)[:, None]
    tracks = filmed(shapes, yaw=np.interp(np.arange(FRAMES), (55, 59), (-20, 20)))
    reasons = mien.frame_dynamics(tracks).pivot(index="time", columns="region", values="reason")
    assert reasons["left_ear"].iloc[[10, 23, 40]].tolist() == ["", "flung by the head", ""]
    assert reasons["face"].iloc[[23, 57]].tolist() == ["", "head turning too fast"]


def test_margins_are_short_and_a_frame_does_not_depend_on_the_stretch():
    confidence = np.where(np.arange(FRAMES) < 35, 1.0, np.nan)[:, None]
    shapes = circling(JAW) + np.random.default_rng(0).normal(0, 0.002, (FRAMES, 46, 3))
    tracks = filmed(shapes, yaw=15 * np.sin(3 * TIME), face_confidence=confidence)
    whole, part = (mien.frame_dynamics(tracks, **span) for span in ({}, {"start": 0.5, "end": 1.6}))
    assert np.flatnonzero(whole.query("region == 'face'")["E"].notna()).tolist() == [*range(1, 34)]
    columns = ["time", "region", "E", "reason"]
    shared = whole[whole["time"].between(0.5, 1.6)].reset_index()
    pd.testing.assert_frame_equal(part[columns], shared[columns])


def test_long_recordings_leave_no_seam(monkeypatch):
    tracks = filmed(circling(JAW), yaw=15 * np.sin(3 * TIME))
    whole = mien.frame_dynamics(tracks)["E"]
    monkeypatch.setattr(expression, "CHUNK", 30)
    np.testing.assert_allclose(mien.frame_dynamics(tracks)["E"], whole, atol=0.003)


def with_states(tracks, **frames):
    chances = np.full((FRAMES, len(frames), 1), 0.05)
    for column, when in enumerate(frames.values()):
        chances[when, column] = 0.95
    return tracks.assign(states=signal(chances, "state", list(frames), units="probability"))


def test_states_decide_when_there_is_no_gap_or_tongue_to_measure():
    tracks = filmed(circling())
    measures = mien.face_measures(with_states(tracks, eyes_shut=np.r_[10:13], tongue_out=np.r_[40]))
    eyes, tongue, blink = measures.sel(measure=["eye_opening", "tongue_show", "blink"])[..., 0].T
    assert np.flatnonzero(eyes == 0).tolist() == np.flatnonzero(blink).tolist() == [10, 11, 12]
    assert np.flatnonzero(tongue > 0).tolist() == [40]
    assert eyes[0] == mien.face_measures(tracks).sel(measure="eye_opening")[0, 0]


def test_a_far_eye_that_collapses_is_no_blink_and_a_hidden_one_is_not_measured():
    shapes, (upper, lower) = circling(), DOG.lids[0]
    shapes[10:13, upper] = shapes[10:13, lower]
    tracks = filmed(shapes)
    assert mien.face_measures(tracks).sel(measure="blink").sum() == 0
    hidden = tracks.assign(visibility=by_point(RIGHT_EYE, 0))
    opening = mien.face_measures(hidden).sel(measure="eye_opening").values
    assert opening == pytest.approx(15.2, abs=0.3)


def test_a_face_whose_rigid_points_scatter_is_under_something_else():
    shapes, rng = circling(), np.random.default_rng(0)
    sway = 0.05 * np.sin(0.6 * np.arange(20))[:, None, None]
    shapes[30:50, DOG.rigid[:5], :2] += sway * rng.normal(size=(5, 2))
    face = mien.frame_dynamics(confirmed(filmed(shapes))).query("region == 'face'")
    assert face["reason"].iloc[[20, 40, 60]].tolist() == ["", "rigid points disagree", ""]
