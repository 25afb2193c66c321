"""Small files made here, each with one of the ways in which real ones differ or go wrong."""

import json
import pickle

import h5py
import numpy as np
import pytest
import xarray as xr

import mien
from mien.cli import main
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
    row = mien.dynamics(load(text, scheme=scheme)).iloc[0]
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


def test_convert_overwrites_nothing_unasked(tmp_path, capsys):
    source, target = tmp_path / "in.csv", tmp_path / "out.nc"
    source.write_text(DLC + ROWS)

    def convert(output, *options):
        return main(["convert", str(source), str(output), *options])

    assert (convert(target), target.exists()) == (1, False)
    assert "--fps" in capsys.readouterr().err
    assert [convert(target, "--fps", "10"), convert(target, "--fps", "20")] == [0, 2]
    assert mien.read(target).attrs["fps"] == 10
    assert convert(target, "--fps", "20", "--overwrite") == 0
    assert convert(source, "--fps", "20", "--overwrite") == convert(tmp_path / "out.xyz") == 2
    assert source.read_text() == DLC + ROWS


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
