import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import mien
from mien.io.labels import read_labels
from mien.media.frames import Frame
from mien.media.images import read_image
from mien.media.video import read_frames, write_video
from mien.models.assembly import load_model
from mien.models.human import downloads
from mien.models.human.mesh import MeshNetwork, mesh_window
from mien.models.options import TrackingOptions
from mien.simulate.warping import warp_face

SCHEME = mien.load_scheme("human")


def detect(path, **options):
    return mien.detect(path, species="human", **options)


def test_five_faces_with_every_output_named_and_scaled(human, tmp_path):
    tracks = detect(human / "media/multi_face.jpg", mesh=True)
    sizes = {"individual": 5, "keypoint": 68, "unit": 20, "emotion": 7, "blendshape": 52}
    assert sizes.items() <= tracks.sizes.items()
    assert tracks["mesh"].shape == (1, 478, 3, 5)
    assert (tracks["face_confidence"] > 0.8).all()
    np.testing.assert_allclose(tracks["emotions"].sum("emotion"), 1, atol=1e-5)
    for name in ("head_pose", "gaze", "blendshapes", "action_units", "emotions"):
        assert tracks[name].attrs["units"]
    assert "left" in tracks["head_pose"].attrs["positive"]
    mien.write(tracks, tmp_path / "faces.nc")
    xr.testing.assert_equal(mien.read(tmp_path / "faces.nc"), tracks)


def test_a_video_without_faces_gives_one_empty_individual(human):
    tracks = detect(human / "media/no_face.mp4", rate=5)
    assert tracks.sizes["individual"] == 1
    assert tracks["position"].isnull().all() and tracks["action_units"].isnull().all()


def test_frames_are_missing_where_the_face_is_gone(human):
    tracks = detect(human / "media/face_noface.mov", rate=8)
    seen = tracks["face_confidence"].notnull().any("individual")
    assert 0.2 < seen.mean() < 0.9
    xr.testing.assert_equal(tracks["emotions"].notnull().any(["emotion", "individual"]), seen)


def test_blinks_of_one_or_two_frames_survive_steadying(human):
    video = human / "media/WolfgangLanger_Pexels.mp4"
    pictures = [frame.whole()[0] for frame in read_frames(video, indices=range(235, 300))]
    tracks = detect(pictures, fps=24, unit_model="off", emotion_model="off")
    opening = tracks["measures"].sel(measure="eye_opening").values.ravel()
    shut = np.array([248, 288]) - 235
    assert (opening[shut] < 0.5 * opening[shut - 3]).all()
    assert (tracks["measures"].sel(measure="blink")[shut] == 1).all()


def test_a_result_does_not_depend_on_other_files_or_threads(human):
    paths = [human / "media/single_face.jpg", human / "media/multi_face.jpg"]
    alone = [detect(path) for path in paths]
    with ThreadPoolExecutor(4) as pool:
        for together, expected in zip(pool.map(detect, paths * 2), alone * 2, strict=True):
            xr.testing.assert_identical(together, expected)


def test_people_keep_their_identity_after_leaving_and_changing_places(human, tmp_path):
    first, second = (
        cv2.resize(read_image(human / f"london/neutral/{name}_03.jpg"), (200, 200))
        for name in ("001", "004")
    )
    scenes = [np.hstack([first, second]), np.full((200, 400, 3), 200, np.uint8)]
    scenes.append(np.hstack([second, first]))
    write_video(tmp_path / "two.mp4", ((n / 10, scenes[n // 6]) for n in range(18)), fps=10)
    x = detect(tmp_path / "two.mp4")["position"].sel(space="x", keypoint="nose_tip")
    assert x.sizes["individual"] == 2
    assert ((x[0] < 200) == (x[-1] > 200)).all() and x[-1].notnull().all()


def test_points_agree_with_londons(human):
    labels = json.loads((human / "london/landmarks189.json").read_text())
    errors = []
    for name in list(labels)[::20]:
        truth = np.array(labels[name])[[18, 22, 23, 27, 55, 87, 93]]
        position = detect(human / f"london/neutral/{name}.jpg")["position"]
        points = position.values[0, :, :, 0].T[[36, 39, 42, 45, 33, 48, 54]]
        errors.append(np.linalg.norm(points - truth, axis=1) / np.linalg.norm(truth[3] - truth[0]))
    assert np.mean(errors, axis=0).max() < 0.04


def test_the_jaw_of_a_turned_head_follows_its_outline(human):
    """The mesh's own far jaw lies behind the cheek."""
    table = pd.read_csv(human / "pointing04/labels.csv").query("tilt == 0 and pan == -45")
    face = detect(human / "pointing04" / table["file"].iloc[0], mesh=True).squeeze()
    x, mesh_x = face["position"].sel(space="x").values, face["mesh"].values[:, 0]
    width, cheek = np.ptp(mesh_x), mesh_x[[345, 352, 346]].max()
    assert mesh_x[356] < cheek - 0.06 * width
    assert abs(x[14:17].max() - cheek) < 0.04 * width


def test_there_is_one_head_pose_however_it_is_asked_for(human, tmp_path):
    table = pd.read_csv(human / "pointing04/labels.csv").query("tilt == -30 and pan == 30")
    tracks = detect(human / "pointing04" / table["file"].iloc[0], unit_model="off")
    mien.write(tracks, tmp_path / "face.nc")
    mien.write(tracks, tmp_path / "face.csv", to="wide")
    for each in (tracks, *(mien.read(tmp_path / f"face.{kind}") for kind in ("nc", "csv"))):
        for pose in (mien.head_pose(each), mien.signals.select(each, "head_pose")):
            np.testing.assert_allclose(pose, tracks["head_pose"], atol=0.01)


def test_pose_and_gaze_are_degrees_with_the_stated_signs(human, portrait, detect_pixels):
    table = pd.read_csv(human / "pointing04/labels.csv").set_index(["tilt", "pan"])
    for tilt, pan in ((30, -30), (-30, 30)):
        face = detect(
            human / "pointing04" / table["file"].sort_index()[tilt, pan].iloc[0]
        ).squeeze()
        x = face["position"].sel(space="x")
        nose_to_own_left = np.sign(x[30] - x[[0, 16]].mean())
        assert 15 < face["head_pose"][0] * nose_to_own_left < 45
        assert face["gaze"][0] * nose_to_own_left > 5
        assert 5 < face["head_pose"][1] * np.sign(tilt) < 45
    clockwise = cv2.warpAffine(portrait, cv2.getRotationMatrix2D((270, 270), -25, 1), (540, 540))
    level, tilted = detect_pixels(portrait), detect_pixels(clockwise)
    assert (tilted["head_pose"] - level["head_pose"])[2] == pytest.approx(25, abs=1.5)
    assert abs(tilted["action_units"] - level["action_units"]).max() < 0.15


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_a_face_on_its_side_or_upside_down_is_read_that_way(portrait, detect_pixels, quarters):
    roll = detect_pixels(np.rot90(portrait, -quarters))["head_pose"].sel(angle="roll")
    assert abs((roll - 90 * quarters + 180) % 360 - 180) < 5


def test_dogs_are_seldom_taken_for_people(shared, makers_weights):
    model, proposed, kept = load_model(TrackingOptions("human")), 0, 0
    for entry in read_labels(shared / "data/dogflw/photos_test.json", mien.load_scheme("dog")):
        frame = Frame.from_rgb(entry.read())
        low, high = np.nanmin(entry.faces[0], axis=0), np.nanmax(entry.faces[0], axis=0)
        windows = model.detector(frame, thorough=False)
        for _, window in model.detector.candidates(frame, thorough=False):
            if (low < window[:2]).all() and (high > window[:2]).all():
                proposed, kept = proposed + 1, kept + (window in windows)
    assert proposed >= 8 and kept <= proposed / 2


@pytest.mark.parametrize("name", ["shiba_squints_ears_back_licks", "cat_kitten_petted"])
def test_an_animal_that_the_mesh_takes_for_a_face_is_no_person(shared, makers_weights, name):
    model = load_model(TrackingOptions("human"))
    network, readings = MeshNetwork(downloads.weights_path(downloads.MESH)), []
    for frame in read_frames(shared / f"data/dog_clips/{name}.mp4", rate=2):
        for _, window in model.detector.candidates(frame, thorough=False):
            reading = network(frame, window := mesh_window(network(frame, window).mesh))
            if reading.logit > 3:
                readings.append(model.landmarker(frame, window).presence)
    assert len(readings) >= 2 and np.median(readings) < 0.5


def test_gaze_follows_the_irises_in_a_still_head(portrait, detect_pixels):
    before = detect_pixels(portrait, mesh=True)
    mesh = before["mesh"].values[:, :2]
    source = mesh[[33, 133, 263, 362, 27, 257, 23, 253, 6, 1, *range(468, 478)]]
    target = source + np.r_[np.zeros((10, 2)), np.tile([4, 0], (10, 1))]
    after = detect_pixels(warp_face(portrait, source, target))
    assert after["gaze"][0] - before["gaze"][0] > 6
    assert abs(after["head_pose"] - before["head_pose"]).max() < 3


def test_left_is_the_persons_own(portrait, detect_pixels):
    before = detect_pixels(portrait)
    points = before["position"].values.T
    moved = points.copy()
    moved[SCHEME.regions["left_brow"], 1] -= 12
    rise = detect_pixels(warp_face(portrait, points, moved))["blendshapes"] - before["blendshapes"]
    assert points[SCHEME.regions["left_brow"], 0].min() > points[27, 0]
    assert rise.sel(blendshape="browOuterUpLeft") > rise.sel(blendshape="browOuterUpRight")


def test_shut_eyes_have_no_gaze(portrait, detect_pixels):
    image, points = portrait.copy(), detect_pixels(portrait)["position"].values.T
    for eye in (points[36:42], points[42:48]):
        x, y = eye.mean(0).astype(int).tolist()
        cv2.ellipse(image, (x, y - 2), (24, 12), 0, 0, 360, portrait[y + 25, x].tolist(), -1)
        cv2.ellipse(image, (x, y), (19, 5), 0, 0, 180, (50, 35, 30), 2)
    face = detect_pixels(cv2.GaussianBlur(image, (0, 0), 1))
    assert face["gaze"].isnull().all()
    assert face["action_units"].sel(unit="AU43") > 0.5


def test_points_outside_the_picture_have_no_confidence(portrait, detect_pixels):
    confidence = detect_pixels(portrait[:380])["confidence"]
    assert confidence.sel(keypoint="chin") == 0 < 0.8 < confidence.sel(keypoint="nose_root")


def test_pytorch_is_never_loaded(human):
    code = (
        "import sys, mien; mien.detect(sys.argv[1], species='human'); print('torch' in sys.modules)"
    )
    command = [sys.executable, "-c", code, human / "media/single_face.jpg"]
    assert subprocess.run(command, capture_output=True, text=True).stdout.strip() == "False"
