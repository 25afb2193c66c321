import json

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import mien
from mien.core.tracks import build_tracks
from mien.io.labels import read_labels
from mien.media.video import read_frames

DOG = mien.load_scheme("dog")
FACE = (100 * DOG.shape[:, :2] + 200).round()
NUMBERED = [f"kp{number}" for number in range(1, 47)]


def table(project, video, names=DOG.points, keep=slice(None), *, at=None):
    """Write one labelled picture; `keep` picks and orders the table's points."""
    picture = f"labeled-data/{video}/img0.png"
    (project / picture).parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (4, 4)).save(project / picture)
    levels = [["me"], np.array(names)[keep], ["x", "y"]]
    columns = pd.MultiIndex.from_product(levels, names=["scorer", "bodyparts", "coords"])
    path = at or (project / picture).with_name("CollectedData_me.csv")
    rows = pd.DataFrame([FACE[keep].ravel()], [picture], columns)
    rows.to_csv(path, mode="a", header=not path.exists())
    return path


def test_numbered_points_follow_their_numbers_in_labels_as_in_tracks(tmp_path):
    order = np.argsort(NUMBERED)
    path = table(tmp_path, "a", NUMBERED, order)
    np.testing.assert_array_equal(read_labels(path, DOG)[0].faces[0], FACE)
    np.testing.assert_array_equal(mien.read(path, scheme=DOG)["position"][0, ..., 0].T, FACE)
    coco = {
        "images": [{"id": 1, "file_name": "labeled-data\\a\\img0.png"}],
        "categories": [{"id": 1, "keypoints": sorted(NUMBERED)}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "keypoints": np.c_[FACE[order], [2] * 46].tolist()}
        ],
    }
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    np.testing.assert_array_equal(read_labels(tmp_path / "coco.json", DOG)[0].faces[0], FACE)


def test_names_that_merely_end_in_digits_are_not_taken_in_order(tmp_path):
    path = table(tmp_path, "a", [f"{part}{n}" for part in ("ear", "lip") for n in range(23)])
    with pytest.raises(mien.InputError, match="lacks right_ear_inner_base"):
        read_labels(path, DOG)


@pytest.mark.parametrize("names", [DOG.points, NUMBERED])
def test_a_point_added_later_is_unlabelled_before(tmp_path, names, caplog):
    table(tmp_path, "early", names, np.r_[0:3, 4:46])
    table(tmp_path, "late", names)
    early, late = (entry.faces[0] for entry in read_labels(tmp_path, DOG))
    np.testing.assert_array_equal(early, np.where(np.arange(46)[:, None] == 3, np.nan, FACE))
    np.testing.assert_array_equal(late, FACE)
    assert DOG.points[3] in caplog.text


def test_a_table_at_the_root_finds_each_videos_picture_once(tmp_path):
    for video in "ab":
        table(tmp_path, video, at=tmp_path / "CollectedData.csv")
    table(tmp_path, "a")
    assert [entry.path.parent.name for entry in read_labels(tmp_path, DOG)] == ["a", "b"]


@pytest.mark.parametrize("shift", [0, 5])
def test_an_h5_with_two_tables_gives_them_if_they_agree_and_else_its_csv(tmp_path, shift):
    csv = table(tmp_path, "a")
    with h5py.File(csv.with_suffix(".h5"), "w") as file:
        for key, face in {"df_with_missing": FACE + shift, "keypoints": FACE}.items():
            group = file.create_group(key)
            group.attrs.update(pandas_type="frame", nblocks=1, block0_items_nlevels=3)
            group["axis1"], group["block0_values"] = [b"img0.png"], [face.ravel()]
            codes = [[0] * 92, np.arange(92) // 2, np.arange(92) % 2]
            for n, level in enumerate([["me"], DOG.points, ["x", "y"]]):
                group[f"block0_items_level{n}"] = np.array(level, "S")
                group[f"block0_items_label{n}"] = codes[n]
    if not shift:
        csv.unlink()
    np.testing.assert_array_equal(read_labels(tmp_path, DOG)[0].faces[0], FACE)


def tracks_of(source, frames):
    position = np.tile(FACE.T[None, ..., None], (len(frames), 1, 1, 1))
    time = np.array(frames) / 25
    return build_tracks(
        time=time, frame=frames, position=position, scheme=DOG, software="mien", source=source
    )


@pytest.mark.parametrize(("to", "suffix"), [("deeplabcut", "csv"), ("coco", "json")])
def test_miens_own_exports_are_labels(tmp_path, dog_clip, to, suffix):
    Image.new("L", (4, 4)).save(tmp_path / "bo.png")
    mien.write(tracks_of("bo.png", [0]), tmp_path / f"export.{suffix}", to=to)
    mien.write(tracks_of("rex.mp4", [2, 9]), tmp_path / f"rex.{suffix}", to=to)
    with pytest.raises(mien.InputError, match=r"missing|video beside"):
        read_labels(tmp_path, DOG)
    (tmp_path / "rex.mp4").write_bytes(dog_clip[0].read_bytes())
    labelled = read_labels(tmp_path, DOG)
    assert [(e.path.name, e.frame) for e in labelled] == [
        ("bo.png", None),
        ("rex.mp4", 2),
        ("rex.mp4", 9),
    ]
    np.testing.assert_array_equal([entry.faces[0] for entry in labelled], [FACE] * 3)
    frames = [frame.whole()[0] for frame in read_frames(dog_clip[0], indices=[2, 9])]
    errors = [np.abs(labelled[2].read() - frame.astype(float)).mean() for frame in frames]
    assert errors[1] < min(1.5, errors[0])
