"""Small files made here, each with one of the ways in which real ones differ or go wrong."""

import json
import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import mien
from mien.io.track_files import holds_tracks

DLC = (
    "scorer,DLC,DLC,DLC,DLC,DLC,DLC\nbodyparts,eye,eye,eye,ear,ear,ear\ncoords"
    + ",x,y,likelihood" * 2
)
ROWS = "\n0,1.5,2,0.9,3,4,0.8\n1,5,6,0.7,7,8,0.6\n"
FEAT = "FaceRectX,FaceRectY,FaceRectWidth,FaceRectHeight,FaceScore,AU12,frame,input\n"


@pytest.fixture
def load(tmp_path):
    def read_as_file(content, name="clip.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return mien.read(tmp_path / name, **{"fps": 25, **options})

    return read_as_file


def flat(variable):
    return variable.values.ravel()


@pytest.mark.parametrize("marker", [",,", "NaN,NaN,1", "-1,-1,-1", "0,0,0", "NA,NA,NA", "inf,3,1"])
def test_every_missing_marker_becomes_nan_and_beats_confidence(load, marker):
    eye = load(f"{DLC}\n0,{marker},3,4,1\n").sel(keypoint="eye")
    assert eye["position"].isnull().all() and eye["confidence"].isnull().all()


def test_the_frame_index_counts_and_not_the_row(load):
    tracks = load(DLC + "".join(f"\n{frame},1,2,1,3,4,1" for frame in (50, 51, 53)))
    assert tracks["time"].values.tolist() == [2, 2.04, 2.08, 2.12]
    assert flat(tracks["status"]).tolist() == [1, 1, 0, 1]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace(",", ";").replace(".", ",").encode(),
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: f"My dog\n\n{text}\n,,,,,,\n".replace(",", ", ").encode(),
        lambda text: text.replace("\n", ",\n").replace("coords,x", "Coords,X").encode(),
    ],
)
def test_a_file_saved_again_by_a_spreadsheet_reads_the_same(load, saved):
    xr.testing.assert_identical(load(saved(DLC + ROWS)), load(DLC + ROWS))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (DLC + ROWS[:-8], "row 5 is cut short"),
        (DLC + "\n", "no frames"),
        ("frame,timestamp,confidence,success\n", "no frames"),
        (DLC[:20], "cut short"),
        (DLC + ROWS + "2,1,2,3,4,5,6,7\n", "row 6 has 8 cells"),
        (DLC + ROWS.replace("0.7", "high"), 'row 5: "high"'),
        (DLC + "\n0,1,2,1,3,4,1\n1000000000000,1,2,1,3,4,1\n", "over the limit"),
        (DLC + ROWS + "900000000,1,2,1,3,4,1\n", "over the limit"),
        ("frame,timestamp,confidence,success\n1,0,1,1\n2,0.04", "row 3 is cut short"),
        (DLC + ROWS + "2.5,1,2,1,3,4,1\n", "2.5 is not a frame"),
        (DLC + ROWS + ROWS, "two recordings"),
        (DLC.replace("likelihood", "z") + ROWS, "3-D"),
        (DLC.replace("ear", "eye") + ROWS, "two columns"),
        (FEAT + "0,0,9,9,1,1,0,a.mp4\n0,0,9,9,1,1,0,b.mp4\n", "--part"),
        ("file,subject\na.mp4,rex\n", "unknown format"),
        (b"\x89HDF\r\n\x1a\n" + bytes(99), "damaged"),
        ("", "empty"),
    ],
)
def test_bad_files_are_named_with_the_cause(load, content, cause):
    with pytest.raises(mien.InputError, match=f"clip.csv: .*{cause}"):
        load(content)


@pytest.mark.parametrize("fps", [0, -25, np.nan, np.inf, "25"])
def test_an_impossible_fps_is_a_wrong_call(load, fps):
    with pytest.raises(mien.UsageError, match="fps"):
        load(DLC + ROWS, fps=fps)


def test_damaged_track_files_do_not_vanish_from_a_folder(tmp_path):
    files = {"a.csv": "", "b.h5": "junk", "c.csv": DLC[:12], "d.slp": "", "e.json": '{"images": [{'}
    others = {"design.csv": "scorer,file\nann,a.mp4\n", "notes.txt": "", "run.json": "{}"}
    for name, text in (files | others).items():
        (tmp_path / name).write_text(text)
        assert holds_tracks(tmp_path / name) == (name in files), name


def test_own_points_get_d_and_e_from_a_scheme_file(load, tmp_path):
    names = ["tail", "Right", "left", "nose"]
    parts = "".join(f",{name}" * 3 for name in names)
    header = f"scorer{',DLC' * 12}\nbodyparts{parts}\ncoords{',x,y,likelihood' * 4}"
    text = header + "".join(
        f"\n{n},0,5,0.1,0,9,0.9,100,9,0.9,50,{50 + 3 * n},0.1" for n in range(20)
    )
    with pytest.raises(mien.InputError, match=r'points = \["tail", "Right", "left", "nose"\]'):
        mien.dynamics(load(text))
    with pytest.raises(mien.InputError, match=r'clip\.csv: does not fit scheme "dog"'):
        load(text, scheme="dog")
    scheme = tmp_path / "mine.toml"
    scheme.write_text(
        'points = ["nose", "left", "right"]\neye_corners = ["right", "left"]\n'
        'rigid = ["right", "left"]'
    )
    assert mien.dynamics(load(text, scheme=scheme))["reason_face"].item() == "doubtful points"
    row = mien.dynamics(load(text, scheme=scheme), min_confidence=0.1).iloc[0]
    assert row[["D_face", "E_face"]].tolist() == pytest.approx([1, 1], rel=1e-3)
    mien.write(load(text), tmp_path / "stored.nc")
    xr.testing.assert_identical(
        mien.read(tmp_path / "stored.nc", scheme=scheme), load(text, scheme=scheme)
    )


def test_openface_failures_and_faces(load):
    tracks = load(
        "frame, face_id, timestamp, confidence, success, AU01_r\n1, 0, 0, 0.9, 1, 2\n"
        "1, 1, 0, 0.8, 1, 3\n2, 0, 0.04, 0.9, 0, 2\n3, 0, 0.08, 0.9, 1, -nan(ind)\n",
        fps=None,
    )
    np.testing.assert_array_equal(flat(tracks["action_unit_intensity"]), [2, 3, *[np.nan] * 4])
    assert flat(tracks["status"]).tolist() == [1, 1, 0, 0, 1, 0]


def test_pyfeat_rows_are_followed_by_place_and_a_jump_breaks_the_track(load):
    rows = [(0, 0.1, 0), (100, 0.9, 0), (101, 0.9, 1), (1, 0.1, 1), (102, 0.9, 2), (400, 0.5, 3)]
    text = "".join(f"{x},0,20,20,1,{unit},{frame},a.mp4\n" for x, unit, frame in rows)
    tracks = load(FEAT + text + ",,,,,,4,a.mp4\n")
    expected = [[0.9, 0.9, 0.9, 0.5, np.nan], [0.1, 0.1, np.nan, np.nan, np.nan]]
    np.testing.assert_allclose(tracks["action_units"][:, 0].T, expected, rtol=1e-6)
    assert (tracks["segment"][:, 0].diff("time") != 0).values.tolist() == [False, False, True, True]


def test_imotions_affectiva_keeps_the_face_sensor(load):
    tracks = load(
        "\ufeff#INFO,\n#DATA,\n"
        "Row,Timestamp,EventSource,SourceStimuliName,EventSource,Joy,Brow Furrow\n"
        "1,0,1,film,,,\n2,10,,film,1,80,5\n3,43,,film,1,,\n4,76,,film,1,70,6\n",
        fps=None,
    )
    assert tracks["time"].values.tolist() == [0.01, 0.043, 0.076]
    np.testing.assert_array_equal(flat(tracks["action_unit_score"]), [5, np.nan, 6])


def test_coco_results_and_unlabelled_points(load):
    results = [{"image_id": 7, "category_id": 1, "keypoints": [1, 2, 0.5, 0, 0, 0], "score": 0.75}]
    tracks = load(json.dumps(results), "r.json")
    np.testing.assert_array_equal(flat(tracks["position"]), [1, np.nan, 2, np.nan])
    assert (flat(tracks["confidence"])[0], tracks["face_confidence"].item()) == (0.5, 0.75)


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_old_movement_layout(tmp_path, engine):
    position = np.arange(12.0).reshape(3, 1, 2, 2)
    poses = xr.Dataset(
        {"position": (("time", "individuals", "keypoints", "space"), position)},
        {
            "time": [0, 0.1, 0.2],
            "individuals": ["rex"],
            "keypoints": ["a", "b"],
            "space": ["x", "y"],
        },
        {"time_unit": "seconds", "fps": 10.0},
    )
    poses.to_netcdf(tmp_path / "poses.nc", engine=engine)
    tracks = mien.read(tmp_path / "poses.nc")
    assert tracks["position"].sel(time=0.1, keypoint="b", individual="rex").values.tolist() == [
        6,
        7,
    ]


def test_a_pickle_in_an_h5_file_is_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with h5py.File(tmp_path / "clip.h5", "w") as file:
        file["df/table"] = np.zeros(1, [("index", int), ("values_block_0", float, 3)])
        file["df"].attrs["pandas_type"] = "frame_table"
        file["df/table"].attrs["values_block_0_kind"] = np.bytes_(pickle.dumps(Trap(), 0))
    with pytest.raises(mien.InputError, match="does not unpickle"):
        mien.read(tmp_path / "clip.h5", fps=25)
    assert not (tmp_path / "ran").exists()


def test_a_small_file_that_declares_a_vast_array_is_refused(tmp_path):
    with h5py.File(tmp_path / "clip.h5", "w") as file:
        file["track_occupancy"] = [1]
        file.create_dataset("tracks", (1, 2, 9, 10**12), float, chunks=(1, 1, 1, 9))
    with pytest.raises(mien.InputError, match="over the limit"):
        mien.read(tmp_path / "clip.h5", fps=25)


def test_a_rate_for_other_files_does_not_retime_one_that_has_times(load):
    timed = "frame,timestamp,confidence,success,AU01_r\n1,0,1,1,2\n2,0.1,1,1,2\n"
    own, forced = load(timed, fps=None, fallback_fps=25), load(timed, fps=50, fallback_fps=25)
    assert (own["time"][1], "fps_given" in own.attrs) == (0.1, False)
    assert (forced["time"][1], forced.attrs["fps_given"]) == (0.02, 50)
    for untimed in (DLC + ROWS, timed.replace("0.1", "0.0001")):
        tracks = load(untimed, fps=None, fallback_fps=25)
        assert (tracks["time"][1], tracks.attrs["fps_given"]) == (0.04, 25)


@pytest.mark.parametrize("content", [DLC + ROWS, FEAT + "0,0,9,9,1,1,0,a.mp4\n"])
def test_a_part_that_the_file_lacks_is_refused(load, content):
    with pytest.raises(mien.InputError, match="part"):
        load(content, part="b.mp4")


def two_dogs(scorer, names, swap):
    """Still dogs at x = 100 and 500, whose columns change places in frames 3-5 if `swap`."""
    columns = pd.MultiIndex.from_product(
        [[scorer], names, ["eye", "ear"], ["x", "y", "likelihood"]],
        names=["scorer", "individuals", "bodyparts", "coords"],
    )
    rows = np.tile([[x, 50, 1, x + 60, 20, 1] for x in (100.0, 500.0)], (8, 1, 1))
    rows[3:6] = rows[3:6, ::-1] if swap else rows[3:6]
    rows[7, 1] = -1
    return pd.DataFrame(rows.reshape(8, -1), columns=columns).to_csv()


def test_superanimals_ranks_are_followed_by_place(load, caplog):
    swapped, in_order = (
        load(two_dogs("superanimal_quadruped", ["animal0", "animal1"], swap)) for swap in (1, 0)
    )
    xr.testing.assert_identical(swapped, in_order)
    assert (swapped["position"].sel(individual="animal0", keypoint="eye", space="x") == 100).all()
    assert not caplog.text


def test_named_individuals_keep_their_names_but_break_where_they_jump(load, caplog):
    tracks = load(two_dogs("DLC", ["rex", "bo"], swap=True))
    assert tracks["segment"].sel(individual="rex").values.tolist() == [0, 0, 0, 1, 1, 1, 2, 2]
    assert "jump at 0.12 s (4 in all)" in caplog.text


def test_a_quick_head_and_unsure_points_are_no_jump(load):
    rows = [f"{n},{20 * n},0,1,{20 * n + 60},0,1" for n in range(4)] + ["4,900,0,0.1,700,9,0.1"]
    assert not load("\n".join([DLC, *rows]))["segment"].any()


@pytest.mark.parametrize("case", [str, str.upper, str.lower, str.swapcase])
@pytest.mark.parametrize("groups", ["xyXYZ", "xy", "XYZ"])
def test_openface_pixels_are_told_from_millimetres_in_any_case(load, case, groups):
    header = "frame,confidence,success,AU01_r," + ",".join(
        f"{axis}_{n}" for axis in groups for n in range(68)
    )
    values = (str(n + 100 * "xyXYZ".index(axis)) for axis in groups for n in range(68))
    tracks = load(f"{case(header)}\n1,1,1,2,{','.join(values)}\n")
    if "x" in groups:
        assert flat(tracks["position"].sel(keypoint="chin")).tolist() == [8, 108]
    else:
        assert "position" not in tracks


@pytest.mark.parametrize("separator", [",", "\t"])
def test_openface_3(load, separator):
    def face(frame, rank, x):
        points = [[x + n, 2 * n] for n in range(98)]
        box = [x, 0, x + 97, 194, 0.9, *[0] * 10]
        return ["2026-01-01 10:00:00", "a.mp4", frame, rank, box, points, 1, 0.5, 0, [[0.25] * 8]]

    rows = [face(0, 0, 0), face(0, 1, 500), face(1, 0, 500), face(1, 1, 0), [None, "a.mp4", 2]]
    rows[-1] += [None] * 7
    names = "timestamp video_path frame_index face_id face_detection landmarks emotion"
    table = pd.DataFrame(rows, columns=f"{names} gaze_yaw gaze_pitch action_units".split())
    tracks = load(table.to_csv(sep=separator, index=False)).sel(individual="1")
    numbers = {"chin": 16, "nose_tip": 54, "right_eye_outer": 60, "left_eye_outer": 72}
    numbers |= {"left_eye_inner": 68, "left_brow_outer": 46, "left_mouth_corner": 82}
    assert tracks["position"].sel(keypoint=[*numbers])[1, 0].values.tolist() == [*numbers.values()]
    np.testing.assert_array_equal(tracks["action_units"].sel(unit="AU12"), [0.25, np.nan, np.nan])
    assert tracks["status"].values.tolist() == [1, 1, 0]
    assert tracks["gaze"].sel(gaze_angle="yaw")[0] == pytest.approx(28.648, abs=1e-3)


@pytest.mark.parametrize("layout", ["sleap", "instances", "points", "frames"])
@pytest.mark.parametrize("tracked", [True, False])
def test_sleap_ios_csv_equals_its_project(tmp_path, layout, tracked):
    sio = pytest.importorskip("sleap_io", reason="needs sleap-io, from the test extra")
    skeleton, video = sio.Skeleton(["ear", "nose"]), sio.Video("rex.mp4", open_backend=False)
    dogs = [sio.Track(name) if tracked else None for name in ("rex", "bo")]

    def dog(frame, n):
        points = np.array([[100.0 * n, frame], [100 * n + 30, 40]])
        scores = np.array([0.5, 0.75])
        return sio.PredictedInstance.from_numpy(points, skeleton, scores, 0.9, track=dogs[n])

    frames = [
        sio.LabeledFrame(video, f, [dog(f, n) for n in range(1 + (f < 4))]) for f in (1, 2, 4)
    ]
    sio.save_slp(sio.Labels(frames), tmp_path / "a.slp")
    sio.save_csv(sio.Labels(frames), tmp_path / "a.csv", format=layout)
    table, project = (mien.read(tmp_path / name, fps=25) for name in ("a.csv", "a.slp"))
    xr.testing.assert_equal(table, project)
    assert table["position"].values[2, :, 1, 1].tolist() == [130, 40]


@pytest.mark.parametrize("drop", [False, True])
def test_a_movement_dataset_with_one_individual_selected(tmp_path, drop):
    dims = ("time", "space", "keypoints", "individuals")
    poses = xr.Dataset(
        {"position": (dims, np.arange(8.0).reshape(2, 2, 1, 2))},
        dict(zip(dims, ([0, 0.1], ["x", "y"], ["nose"], ["rex", "bo"]), strict=True)),
        {"time_unit": "seconds", "fps": 10.0},
    )
    poses.sel(individuals="bo", drop=drop).to_netcdf(tmp_path / "bo.nc", engine="h5netcdf")
    tracks = mien.read(tmp_path / "bo.nc").sel(individual="1" if drop else "bo")
    assert flat(tracks["position"]).tolist() == [1, 3, 5, 7]


IMOTIONS = (
    "Name,EventSource,Timestamp,Number of faces,Smile,Yaw,NoOfFaces,Joy Evidence,Yaw Degrees\n"
)


def test_imotions_gives_both_engines_each_with_its_own_faces(load):
    rows = [
        *("P,Emotient FACET,0,,,,1,2.5,7", "P,AffRaw,3,1,80,9,,,", "P,ET,20,1,80,9,1,2.5,7"),
        *("P,Emotient FACET,40,,,,0,0,0", "P,AffRaw,43,1,70,9,,,"),
        "P,AffRaw|Emotient FACET,80,0,0,0,1,1.5,7",
    ]
    tracks = load(IMOTIONS + "\n".join(rows), fps=None)
    assert tracks["time"].values.tolist() == [0, 0.04, 0.08]
    np.testing.assert_array_equal(flat(tracks["emotion_evidence"]), [2.5, np.nan, 1.5])
    np.testing.assert_array_equal(flat(tracks["action_unit_score"]), [80, 70, np.nan])
    assert (flat(tracks["head_pose"])[0], flat(tracks["head_pose_affectiva"])[0]) == (7, 9)


def test_imotions_clock_times_run_on_across_midnight(load):
    stamps = ["20201231_235959950", "20201231_235959990", "20210101_000000030"]
    tracks = load(IMOTIONS + "".join(f"P,Emotient FACET,{s},,,,1,2,0\n" for s in stamps), fps=None)
    assert tracks["time"].values.tolist() == [0, 0.04, 0.08]
