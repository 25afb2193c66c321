"""Other tools' real files, against values read from the raw files."""

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import mien
from mien.core.tracks import POSE_SIGNS
from mien.io.track_files import holds_tracks

MOUSE = "m3v1mp4DLC_resnet50_openfieldAug20shuffle1_30000"
# File: frames, individuals, and one point as (frame, keypoint, individual, x, y).
POINTS = {
    "coco/mixed_animals.json": (3, 1, (1, "left_ear", "1", 57, 200)),
    "deeplabcut/CollectedData_Pranav.csv": (116, 1, (1, "leftear", "1", 19.984, 297.198)),
    "deeplabcut/CollectedData_Pranav.h5": (116, 1, (1, "leftear", "1", 19.984, 297.198)),
    "deeplabcut/maudlc_testdata_v2.csv": (4, 2, (1, "C", "Animal2", 20, 21)),
    "deeplabcut/multi_predictions.csv": (
        97,
        2,
        (1, "Center", "mouse_black_tail", 322.755, 340.131),
    ),
    "deeplabcut/single_predictions.csv": (97, 1, (2, "Left_ear", "1", 264.957947, 325.284973)),
    "nwb/0.3.0_poseestimation_one_camera.nwb": (
        10,
        1,
        (1, "front_right_paw", "1", 0.135097, 0.721488),
    ),
    "sleap/legacy_transpose_false.analysis.h5": (1, 1, (0, "tail", "animal1", 200, 250)),
    "sleap/typical.slp": (1, 2, (0, "B", "2", 278.635214, 203.365866)),
}


@pytest.fixture
def formats(shared):
    return shared / "data/formats"


def close(actual, expected):
    np.testing.assert_allclose(np.squeeze(actual), np.squeeze(expected), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", POINTS)
def test_spot_values(formats, name):
    frames, individuals, (frame, keypoint, individual, *xy) = POINTS[name]
    tracks = mien.read(formats / name, fps=30)
    assert (tracks.sizes["time"], tracks.sizes["individual"]) == (frames, individuals)
    close(tracks["position"].sel(keypoint=keypoint, individual=individual)[frame], xy)
    close(tracks["time"], np.arange(frames) / 30)


def test_a_folder_search_takes_tracks_and_leaves_the_rest(formats):
    for path in [*formats.glob("*/*"), formats / "SOURCES.tsv"]:
        assert holds_tracks(path) == (path.parent.name not in ("boris", "formats")), path


@pytest.mark.parametrize(
    "name",
    ["deeplabcut/single_predictions.csv", f"nwb/{MOUSE}.nwb", "openface/OpenFace_Test.csv",
     "pyfeat/v2_video.csv", "sleap/deepof_mouse.slp"],
)  # fmt: skip
def test_a_missing_or_impossible_rate_is_asked_for(formats, name):
    with pytest.raises(mien.InputError, match=f"{name.split('/')[1]}.*--fps"):
        mien.read(formats / name)


def test_deeplabcut_h5_under_any_key_and_its_nwb_copy(formats):
    with h5py.File(formats / f"deeplabcut/{MOUSE}.h5") as file:
        raw = file["df_with_missing/table"]["values_block_0"].reshape(-1, 4, 3)
    for name in (f"deeplabcut/{MOUSE}.h5", f"nwb/{MOUSE}.nwb"):
        tracks = mien.read(formats / name, fps=30)
        close(tracks["position"], raw[..., :2].swapaxes(1, 2))
        close(tracks["confidence"], raw[..., 2])
    with h5py.File(formats / "deeplabcut/multi_predictions.h5") as file:
        raw = file["tracks/block0_values"][:].reshape(-1, 2, 14, 3)
    raw[(raw == 0).all(-1)] = np.nan
    tracks = mien.read(formats / "deeplabcut/multi_predictions.h5", fps=30)
    close(tracks["position"], raw[..., :2].transpose(0, 3, 2, 1))


def test_unique_body_parts_are_no_animal_and_pictures_are_no_video(formats):
    path = formats / "deeplabcut/maudlc_testdata_v2.csv"
    tracks = mien.read(path)
    assert tracks["keypoint"].values.tolist() == ["A", "B", "C"]
    assert tracks["picture"][2] == "labeled-data/video/img002.png"
    assert tracks["position"][2].isnull().all()
    assert (tracks["segment"].diff("time") != 0).all()
    close(mien.read(path, part="single")["position"][1], [[22, 24], [23, 25]])


def test_coco_categories_are_read_one_at_a_time(formats):
    flies = mien.read(formats / "coco/mixed_animals.json", part="fly")
    assert flies.sizes["keypoint"] == 13
    close(flies["position"].sel(keypoint="thorax")[2], [257, 320])


@pytest.mark.parametrize("name", ["deepof_mouse", "predictions_1.2.7_provenance_and_tracking"])
def test_sleap_projects_equal_sleap_io(formats, name):
    sleap_io = pytest.importorskip("sleap_io", reason="needs sleap-io, from the test extra")
    labels = sleap_io.load_slp(str(formats / f"sleap/{name}.slp"), open_videos=False)
    expected, tracks = (
        labels.numpy(return_confidence=True),
        mien.read(formats / f"sleap/{name}.slp", fps=30),
    )
    assert tracks["keypoint"].values.tolist() == labels.skeleton.node_names
    close(tracks["position"], expected[..., :2].transpose(0, 3, 2, 1))


def test_sleap_axis_orders_and_project_agree(formats):
    with h5py.File(formats / "sleap/centered_pair_standard.analysis.h5") as file:
        raw, scores = file["tracks"][::50], file["point_scores"][::50]
    for name in ("standard.analysis.h5", "matlab.analysis.h5", "predictions.slp"):
        tracks = mien.read(formats / f"sleap/centered_pair_{name}", fps=15).isel(
            time=slice(0, None, 50)
        )
        close(tracks["position"], raw.transpose(0, 3, 2, 1))
        close(
            tracks["confidence"],
            np.where(np.isnan(raw[..., 0]), np.nan, scores.clip(0, 1)).swapaxes(1, 2),
        )


@pytest.mark.parametrize(
    ("name", "fps", "frames"), [("OpenFace_Test", 25, 100), ("openface2_full", None, 474)]
)
def test_openface(formats, name, fps, frames):
    path = formats / f"openface/{name}.csv"
    raw, tracks = pd.read_csv(path, skipinitialspace=True)[:frames], mien.read(path, fps=fps)
    close(tracks["time"], np.arange(frames) / 25)
    close(tracks["position"].sel(keypoint="nose_tip"), raw[["x_30", "y_30"]])
    close(tracks["face_confidence"], raw["confidence"])
    close(tracks["action_unit_intensity"].sel(unit="AU12"), raw["AU12_r"])
    close(tracks["action_unit_presence"].sel(unit="AU28"), raw["AU28_c"])
    close(tracks["head_pose"], np.degrees(raw[["pose_Ry", "pose_Rx", "pose_Rz"]]) * [-1, -1, 1])
    assert tracks["head_pose"].attrs["positive"] == POSE_SIGNS
    # The signs are right if the angles move with those that mien fits to the same points.
    assert (
        xr.corr(tracks["head_pose"], mien.head_pose(tracks, from_points=True), "time") > 0.7
    ).all()
    assert mien.dynamics(tracks)["E_face"].item() > 0


@pytest.mark.parametrize(
    ("name", "happy", "per_unit"),
    [
        ("Feat_Test", "happiness", 1),
        ("v1_video", "happiness", 1),
        ("v2_video", "Happy", 180 / np.pi),
    ],
)
def test_pyfeat(formats, name, happy, per_unit):
    path = formats / f"pyfeat/{name}.csv"
    raw, tracks = pd.read_csv(path), mien.read(path, fps=25)
    close(tracks["time"], raw["frame"] / 25)
    close(tracks["position"].sel(keypoint="chin"), raw[["x_8", "y_8"]])
    close(tracks["action_units"].sel(unit="AU12"), raw["AU12"])
    close(tracks["emotions"].sel(emotion="happiness"), raw[happy])
    close(tracks["box"].sel(edge="right"), raw["FaceRectX"] + raw["FaceRectWidth"])
    close(abs(tracks["head_pose"]), abs(raw[["Yaw", "Pitch", "Roll"]]) * per_unit)
    if len(raw) > 1:
        agreement = xr.corr(tracks["head_pose"], mien.head_pose(tracks, from_points=True), "time")
        assert (agreement.sel(angle=["pitch", "roll"]) > 0.5).all()


@pytest.mark.parametrize(("version", "frames"), [(5, 264), (6, 519)])
def test_imotions_facet(formats, version, frames):
    path = formats / f"imotions/iMotions_Test_v{version}.txt"
    raw, tracks = pd.read_csv(path, sep="\t", skiprows=5), mien.read(path)
    raw = raw[raw["EventSource"].str.contains("FACET")]
    assert tracks.sizes["time"] == frames
    assert "position" not in tracks
    close(tracks["time"], raw["Timestamp"] / 1000)
    close(
        tracks["action_unit_evidence"].sel(unit="AU04"),
        raw["AU4 Evidence"].where(raw["NoOfFaces"] > 0),
    )
    close(
        tracks["emotion_evidence"].sel(emotion="happiness"),
        raw["Joy Evidence"].where(raw["NoOfFaces"] > 0),
    )


def test_affectiva(formats):
    tracks = mien.read(formats / "imotions/sample_affectiva-api-app_output.json")
    close(tracks["emotion_score"].sel(emotion="happiness"), 99.930573)
    close(tracks["action_unit_score"].sel(unit="AU06"), 94.181007)
