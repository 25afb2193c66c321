from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import mien
from mien.core.tracks import build_tracks, logged, signal
from mien.io.track_files import WRITERS

NAMES = st.sampled_from(
    ["1", "NA", "None", "Ünal", "=1+1", "a,b", 'say "hi"', "left.ear", "007", "face"]
)


def some_tracks(seed=0, frames=6, points=("a", "b"), individuals=("1",), stride=1, scheme=None):
    random = np.random.default_rng(seed)
    shape = (frames, len(points), len(individuals))
    position = random.uniform(1, 2000, (frames, 2, *shape[1:]))
    position = np.where(random.random(shape)[:, None] < 0.3, np.nan, position)
    pose = signal(
        random.normal(size=(frames, 2, shape[2])), "angle", ["yaw", "roll"], units="degrees"
    )
    frame = 4 + stride * np.arange(frames)
    return build_tracks(
        time=frame / 29.97, frame=frame, position=position, confidence=random.random(shape),
        keypoints=points, individuals=individuals, scheme=scheme, signals={"head_pose": pose},
        software="test", source="clip.mp4",
    )  # fmt: skip


@pytest.mark.parametrize("to", WRITERS)
@settings(max_examples=8)
@given(
    tracks=st.builds(
        some_tracks,
        st.integers(0, 99),
        st.integers(2, 8),
        st.lists(NAMES, min_size=1, max_size=3, unique=True),
        st.lists(NAMES, min_size=1, max_size=3, unique=True),
        st.integers(1, 3),
    )
)
def test_what_is_written_reads_back_equal(tmp_path_factory, to, tracks):
    path = tmp_path_factory.mktemp("out") / "tracks"
    mien.write(tracks, path, to=to)
    back = mien.read(path, fps=29.97 if to == "deeplabcut" else None)
    if to in ("netcdf", "parquet"):
        xr.testing.assert_identical(back, tracks)
    kept = list(tracks) if to in ("long", "wide") else ["position", "confidence", "face_confidence"]
    xr.testing.assert_allclose(back[kept], tracks[kept], rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("to", WRITERS)
def test_a_built_in_scheme_is_known_again_by_its_points(tmp_path, to):
    dog = mien.load_scheme("dog")
    mien.write(some_tracks(points=dog.points, scheme=dog), tmp_path / "dog", to=to)
    assert mien.read(tmp_path / "dog", fps=30).attrs["scheme"] == dog.text


@pytest.mark.parametrize("to", WRITERS)
def test_a_clip_without_a_face_reads_back(tmp_path, to):
    empty = build_tracks(
        time=[0, 0.04],
        position=np.full((2, 2, 1, 1), np.nan),
        keypoints=["a"],
        software="t",
        source="c",
    )
    mien.write(empty, tmp_path / "empty", to=to)
    xr.testing.assert_equal(mien.read(tmp_path / "empty", fps=25), empty)


@pytest.mark.parametrize("individuals", [["1"], ["rex", "bo"]])
def test_deeplabcut_csv_opens_as_deeplabcut_opens_it(tmp_path, individuals):
    import pandas as pd

    tracks = some_tracks(individuals=individuals)
    mien.write(tracks, tmp_path / "clip.csv", to="deeplabcut")
    table = pd.read_csv(
        tmp_path / "clip.csv", header=list(range(2 + len(individuals))), index_col=0
    )
    column = table["mien", *individuals[1:], "b", "y"]
    np.testing.assert_allclose(
        column, tracks["position"].sel(space="y", keypoint="b")[:, -1], rtol=1e-6
    )


def test_deeplabcut_csv_opens_in_sleap_io(tmp_path):
    sleap_io = pytest.importorskip("sleap_io", reason="needs sleap-io, from the test extra")
    from PIL import Image

    pictures = [f"labeled-data/clip/img{number}.png" for number in range(6)]
    (tmp_path / "labeled-data/clip").mkdir(parents=True)
    for name in pictures:
        Image.new("L", (4, 4)).save(tmp_path / name)
    tracks = some_tracks(seed=1).assign_coords(picture=("time", pictures))
    mien.write(tracks, path := tmp_path / "labeled-data/clip/labels.csv", to="deeplabcut")
    points = sleap_io.load_dlc(str(path)).numpy()
    np.testing.assert_allclose(points, tracks["position"].values.transpose(0, 3, 2, 1), rtol=1e-6)


@pytest.mark.parametrize("suffix", ["nc", "parquet", "csv"])
def test_format_1_stays_readable(suffix):
    """Never write these files again: they stand for those that users have stored."""
    tracks = mien.read(Path(__file__).with_name(f"format_1.{suffix}"))
    assert tracks.attrs["format_version"] == 1
    assert tracks["frame"].values.tolist() == [0, 2, 4]
    assert tracks["status"].values.ravel().tolist() == [1, 0, 1]
    assert tracks["position"].sel(
        time=0.08, keypoint="left_ear_inner_base"
    ).values.ravel().tolist() == [185, 231]
    assert mien.dynamics(tracks)["reason"].item() == "fewer than 10 usable steps"


@pytest.mark.parametrize("to", WRITERS)
def test_what_the_tracker_knows_of_points_and_frames_survives(tmp_path, to):
    tracks, random = some_tracks(individuals=["rex", "bo"]), np.random.default_rng(0)
    for name, like in {
        "visibility": "confidence",
        "step_error": "confidence",
        "slip": "position",
    }.items():
        tracks[name] = tracks[like].dims, random.random(tracks[like].shape, np.float32)
    tracks["view"] = tracks["status"].dims, random.integers(5, size=(6, 2), dtype=np.int8)
    tracks["states"] = signal(random.random((6, 2, 2)), "state", ["lick", "pant"], units="")
    tracks["brightness"] = "time", random.random(6, np.float32)
    mien.write(tracks, tmp_path / "clip", to=to)
    back = mien.read(tmp_path / "clip", fallback_fps=29.97)
    for name in ["position"] if to in ("deeplabcut", "coco") else tracks:
        xr.testing.assert_allclose(back[name], tracks[name], rtol=1e-7)
        assert back[name].dtype == tracks[name].dtype


@pytest.mark.parametrize("to", ["long", "wide"])
def test_a_header_in_capitals_keeps_the_points(tmp_path, to):
    mien.write(tracks := some_tracks(points=["A", "B"]), path := tmp_path / "a.csv", to=to)
    header, rows = path.read_text().split("\n", 1)
    path.write_text(f"{header.upper()}\n{rows}")
    xr.testing.assert_allclose(mien.read(path)["position"], tracks["position"])


@pytest.mark.parametrize("to", WRITERS)
def test_no_absolute_path_is_written(tmp_path, to):
    pictures = ["/home/ann/a/1.png", "/home/ann/b/1.png", "C:\\Users\\ann\\c\\2.png"]
    tracks = some_tracks(frames=3).assign_coords(picture=("time", pictures))
    tracks = logged(tracks.assign_attrs(source_file="/home/ann/x.mp4"), "a", m=Path("/home/ann/m"))
    mien.write(tracks, tmp_path / "clip", to=to)
    back = mien.read(tmp_path / "clip")
    assert back["picture"].values.tolist() == ["a/1.png", "b/1.png", "c/2.png"]
    content = (tmp_path / "clip").read_bytes() + str(back.attrs).encode()
    assert b"/home" not in content and b"Users" not in content
